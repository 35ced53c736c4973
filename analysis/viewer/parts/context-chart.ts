import { html } from "hono/html";
import type { Config } from "../../../experiments/journal/manifest.ts";
import type { Turn } from "../../../experiments/journal/run.ts";
import { windowOf } from "../../../harness/config/arm.ts";
import { mechanismsOf } from "../../../harness/context/tiers.ts";
import { inputTokens } from "../../../harness/models/messages.ts";
import { whole } from "../../compare/format.ts";
import { numberTick } from "../../figures/axes.ts";
import { type Frame, lineThrough, marker, markerAt, ruleX, ruleY, textAt } from "../../figures/marks.ts";
import type { Panel } from "../../figures/panel.ts";
import { COLORS, MUTED, type Style } from "../../figures/theme.ts";
import { type TurnLinker, turnAnchor } from "../address.ts";
import type { OpenEpisode } from "../cohort-reader.ts";
import { chart, type HtmlContent } from "./elements.ts";

const MARKS: Partial<Record<Turn["notes"][number]["kind"], Style>> = {
  elision: { name: "Elision", color: COLORS.orange, shape: "down" },
  summary: { name: "Summary", color: COLORS.purple, shape: "square" },
  recall: { name: "Recall", color: COLORS.green, shape: "diamond" },
};

const SIZE: Style = { name: "", color: COLORS.blue };

function thresholdsOf({ arm }: Config) {
  if (!arm || windowOf(arm) === undefined) return [];
  const { elide_at, summarize_at } = mechanismsOf(arm);
  const shares = [
    { name: "elide", share: elide_at, color: COLORS.orange },
    { name: "summarize", share: summarize_at, color: COLORS.purple },
    { name: "window", share: 1, color: COLORS.vermilion },
  ];
  return shares.flatMap(({ name, share, color }) =>
    share === "off" ? [] : { name, color, tokens: share * arm.window },
  );
}

/** The size of each request, and the size just before each compaction. Turns count from 1. */
function contextSizes({ trajectory: { turns, lastNotes } }: OpenEpisode) {
  const line: [number, number][] = [];
  const marks: { turn: number; tokens: number; style: Style }[] = [];
  for (const [index, { notes, usage }] of [...turns, { notes: lastNotes, usage: undefined }].entries()) {
    const [turn, size] = [index + 1, usage && inputTokens(usage)];
    for (const note of notes) {
      const [style, tokens] = [MARKS[note.kind], "before" in note ? note.before : size];
      if (style && tokens) marks.push({ turn, tokens, style });
      if ("before" in note) line.push([turn, note.before], [turn, size ?? note.after]);
    }
    if (size) line.push([turn, size]);
  }
  return { line, marks };
}

interface ChartOptions {
  /** The axes fit these too, so that charts side by side can be compared. */
  beside?: OpenEpisode[];
  /** A turn to draw a line at. */
  difference?: number;
  linkTo?: TurnLinker;
}

/** Context size by turn. */
export function contextChart(episode: OpenEpisode, options: ChartOptions = {}): HtmlContent {
  const { beside = [], difference, linkTo = turnAnchor } = options;
  const { line, marks } = contextSizes(episode);
  if (line.length === 0) return undefined;
  const sizes = [line, ...beside.map((other) => contextSizes(other).line)].flat();
  const peak = sizes.reduce((most, [, tokens]) => Math.max(most, tokens), 0);
  const last = sizes.reduce((most, [turn]) => Math.max(most, turn), Math.max(2, (difference ?? 0) + 1));
  // A window far above the episode would flatten its line.
  const near = ({ tokens }: { tokens: number }) => tokens <= 5 * peak;
  const limits = [episode, ...beside].flatMap(({ config }) => thresholdsOf(config).filter(near));
  const own = thresholdsOf(episode.config);
  const thresholds = own.filter(near);
  const overlay = (frame: Frame) => {
    const names = thresholds.map(({ name, tokens, color }, at) => {
      const shift = thresholds[at - 1]?.tokens === tokens ? 40 : 0;
      return textAt(frame.left + 10 + shift, frame.y(tokens) - 3, name, `fill="${color}" font-size="10"`);
    });
    const links = marks.map(({ turn, tokens, style }) => {
      const shape = markerAt(frame.x(turn), frame.y(tokens), style);
      return `<a href="${html`${linkTo(turn - 1)}`}" tabindex="-1"><title>${style.name}, turn ${turn}</title>${shape}</a>`;
    });
    return [...names, ...links].join("");
  };
  const panel: Panel = {
    title: "",
    x: { domain: [1, last], insets: [6, 6], ticks: Math.min(8, last - 1), label: "Turn" },
    y: {
      domain: [0, 1.08 * Math.max(peak, ...limits.map(({ tokens }) => tokens))],
      ticks: 4,
      tickFormat: numberTick,
    },
    marks: [
      ...thresholds.map(({ tokens, color }) => ruleY(tokens, { color, dashed: true })),
      ...(difference === undefined ? [] : [ruleX(difference + 1, { color: MUTED, dashed: true })]),
      ...(line.length > 1 ? [lineThrough(line, SIZE)] : line.map((point) => marker(...point, SIZE))),
      overlay,
    ],
  };
  const legend = Object.values(MARKS).filter((style) => marks.some((mark) => mark.style === style));
  const above = own.filter((each) => !near(each)).map(({ name, tokens }) => `${name} ${whole(tokens)}`);
  const caption = above.length > 0 ? `Above the chart: ${above.join("; ")}.` : undefined;
  return chart({ panels: [panel], columns: 1, height: 150, left: 46, legend }, "Context size, in tokens", caption);
}
