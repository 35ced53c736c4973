import { html } from "hono/html";
import type { Scope, Turn } from "../../../experiments/journal/run.ts";
import type { PlanItem } from "../../../harness/effects.ts";
import { inputTokens } from "../../../harness/models/messages.ts";
import { addCosts } from "../../../harness/models/prices.ts";
import { isRecord, parseJson } from "../../../util/json.ts";
import { plural } from "../../../util/text.ts";
import { decimal, dollars, signedAmount, whole } from "../../compare/format.ts";
import { episodeLink, requestLink, scopesOf, type TurnPath } from "../address.ts";
import type { OpenEpisode } from "../cohort-reader.ts";
import type { Marker } from "../word-diff.ts";
import { fold, type Html, type HtmlContent, tag } from "./elements.ts";
import { folded, marked } from "./long-text.ts";
import { patchView } from "./patch.ts";

type Note = Turn["notes"][number];

const BEFORE_REQUEST: Note["kind"][] = ["elision", "masked", "summary", "summary_failed", "route"];
const BOXES = { pending: "☐", in_progress: "▶", completed: "☑" };
const SHORT_ARGUMENT = 80;
const OPEN_DIFF_LINES = 40;

export function planList(items: PlanItem[]): Html {
  const line = ({ status, content }: PlanItem) =>
    html`<li class="${status}"><span role="img" aria-label="${status}">${BOXES[status]}</span> ${content}</li>`;
  return html`<ul class="plan">${items.map(line)}</ul>`;
}

function noteText(note: Note, { row }: OpenEpisode): HtmlContent {
  const shrank = "before" in note && `${whole(note.before)} → ${whole(note.after)} tokens`;
  switch (note.kind) {
    case "elision":
      return html`<b>Elided</b> ${plural(note.events.length, "output")}: ${shrank}`;
    case "masked":
      return html`<b>Masked</b> ${plural(note.events.length, "output")}`;
    case "summary":
      return html`<b>Summarized</b> ${plural(note.turns, "turn")}: ${shrank}${folded(note.text)}`;
    case "summary_failed":
      return html`<b>The summary failed:</b> ${note.reason}`;
    case "recall":
      if (note.turn === null) return html`<b>Recall</b> of event ${note.event}, which does not exist`;
      return html`<b>Recalled</b> event ${note.event} from <a href="${episodeLink(row, note.turn)}">turn ${note.turn + 1}</a>, which was ${note.elided ? "out of sight" : "still in sight"}`;
    case "plan":
      return html`<b>Plan</b>${planList(note.items)}`;
    case "reminder":
      return html`<b>Reminded</b> after ${note.streak} repeats`;
    case "route":
      return html`<b>Routed</b> to ${note.model}: ${note.reason}`;
    case "metric":
      return html`<b>${note.name}</b> ${signedAmount(note.amount)}`;
    case "custom":
      return html`<b>${note.name}</b>${note.data !== undefined && folded(typeof note.data === "string" ? note.data : JSON.stringify(note.data, null, 2), "code")}`;
  }
}

export const notesView = (notes: Note[], episode: OpenEpisode) =>
  notes.map((note) => html`<div class="note ${note.kind}">${noteText(note, episode)}</div>`);

type Call = Turn["calls"][number];

const NO_MARKS: Marker = () => [];

function argumentsOf(call?: Call): Map<string, string> {
  if (!call) return new Map();
  const parsed = parseJson(call.arguments);
  const entries = Object.entries(isRecord(parsed) ? parsed : { arguments: call.arguments });
  return new Map(entries.map(([key, value]) => [key, typeof value === "string" ? value : JSON.stringify(value)]));
}

interface CallOptions {
  label?: HtmlContent;
  /** The call updated the plan, which is drawn below it. */
  planned?: boolean;
  /** The model calls that the tool made. */
  nested?: HtmlContent;
  other?: Call;
  mark?: Marker;
}

function callView(call: Call, { label, planned, nested, other, mark = NO_MARKS }: CallOptions): Html {
  const { name, result } = call;
  const others = argumentsOf(other);
  const args = [...argumentsOf(call)].map(([key, text]) => {
    const short = key !== "command" && text.length <= SHORT_ARGUMENT && !/\p{Cc}/u.test(text);
    return { key, text, short, marks: mark(text, others.get(key)) };
  });
  const inline = args.map(
    ({ key, text, short, marks }) => short && html` <small>${key}</small> ${marked(text, marks)}`,
  );
  const blocks = args.map(
    ({ key, text, short, marks }) =>
      !short && html`${key !== "command" && html`<small>${key}</small>`}${folded(text, "code", marks)}`,
  );
  const state = result?.denied ? "denied" : result?.failed && "failed";
  const repeatsPlan = planned && name === "update_plan" && !state && args.every(({ marks }) => marks.length === 0);
  return html`<div class="call"><div><code><b>${marked(name, mark(name, other?.name))}</b>${inline}</code>
${label} ${state && tag(state, "unresolved")}</div>
${repeatsPlan ? fold("Arguments", blocks) : blocks}${nested}
${result ? folded(result.text, "code result", mark(result.text, other?.result?.text)) : html`<p class="muted">No result was recorded.</p>`}</div>`;
}

/** What a turn used, and the link to its request. */
function usageView({ row, manifest }: OpenEpisode, turn: Turn, path: TurnPath): Html {
  const { model, usage, costUsd, seconds } = turn;
  const figures = [
    manifest.byHand && !model ? "typed by hand" : model !== row.model && !manifest.imported && model,
    usage && `${whole(inputTokens(usage))} in, ${whole(usage.output)} out${usage.estimated ? " (estimated)" : ""}`,
    costUsd !== null && dollars(costUsd),
    seconds !== null && `${decimal(seconds)} s`,
  ];
  return html`<span class="muted">${figures.filter(Boolean).join(" · ")}</span>
${turn.request && html`<a class="end" href="${requestLink(row, path)}" data-enter>What the model saw</a>`}`;
}

interface TurnOptions {
  /** Goes in the turn's heading. */
  badge?: HtmlContent;
  /** The turn beside it, against which `mark` highlights words. */
  other?: Turn;
  mark?: Marker;
  /** The label of each call. */
  labels?: string[];
}

/** A sub-agent, a tool's model call or a side conversation, folded inside the turn that made it. */
function scopeView(episode: OpenEpisode, { name, instruction, turns }: Scope, path: TurnPath): Html {
  const view = (turn: Turn, index: number) =>
    html`<article class="turn"><div class="head"><b>${name}, turn ${index + 1}</b>${usageView(episode, turn, [...path, index])}</div>
${turnBody(episode, turn, [...path, index], {})}</article>`;
  const cost = turns.reduce<number | null>((sum, { costUsd }) => addCosts(sum, costUsd), 0);
  return html`<details class="scope"><summary><b>${name}</b>: ${plural(turns.length, "model call")}${cost !== null && `, ${dollars(cost)}`}</summary>
${instruction && folded(instruction, "said")}${turns.map(view)}</details>`;
}

function diffView({ trajectory }: OpenEpisode, turn: Turn): HtmlContent {
  const diff = turn.diff?.();
  if (diff !== undefined) return diff && patchView("Changed", diff, OPEN_DIFF_LINES);
  // Where the episode has a diff, silence would say that the turn changed nothing.
  return turn.diff && trajectory.diff !== undefined && html`<small>No checkpoint shows what this turn changed.</small>`;
}

function turnBody(episode: OpenEpisode, turn: Turn, path: TurnPath, options: TurnOptions): Html {
  const { other, labels = [] } = options;
  const mark = (other && options.mark) ?? NO_MARKS;
  const { notes, calls } = turn;
  const before = notes.filter(({ kind }) => BEFORE_REQUEST.includes(kind));
  const after = notes.filter((note) => !before.includes(note));
  const planned = notes.some(({ kind }) => kind === "plan");
  const scopes = scopesOf(turn);
  const nestedView = (own: Scope[] = []) =>
    own.map((scope) => scopeView(episode, scope, [...path, scopes.indexOf(scope)]));
  const drawn = calls.map((call, at) => {
    const label = labels.length > 1 && labels[at] && tag(labels[at], labels[at]);
    return callView(call, { label, planned, other: other?.calls[at], mark, nested: nestedView(call.nested) });
  });
  return html`${notesView(before, episode)}
${turn.reasoning && html`<small>reasoning</small>${folded(turn.reasoning, "reasoning")}`}
${turn.text && folded(turn.text, "said", mark(turn.text, other?.text))}
${drawn}${nestedView(turn.nested)}
${diffView(episode, turn)}
${turn.feedback && html`<div class="note"><b>Feedback</b>${folded(turn.feedback, "", mark(turn.feedback, other?.feedback))}</div>`}
${notesView(after, episode)}`;
}

export function turnView(episode: OpenEpisode, index: number, options: TurnOptions = {}): HtmlContent {
  const turn = episode.trajectory.turns[index];
  if (!turn) return undefined;
  const { labels, units } = episode.analysis();
  const label = labels[index] ?? "Other";
  return html`<article class="turn">
<div class="head"><a href="${episodeLink(episode.row, index)}"><b>Turn ${index + 1}</b></a> ${tag(label, label)} ${options.badge}
${usageView(episode, turn, [index])}</div>
${turnBody(episode, turn, [index], { ...options, labels: units[index] })}</article>`;
}
