import { isDeepStrictEqual } from "node:util";
import { html } from "hono/html";
import type { Turn } from "../../../experiments/journal/run.ts";
import { plural } from "../../../util/text.ts";
import { configNames, modelName } from "../../compare/names.ts";
import {
  cohortLink,
  comparisonLink,
  episodeAt,
  episodeLink,
  type QueryParameters,
  turnAnchor,
  turnId,
} from "../address.ts";
import type { OpenEpisode } from "../cohort-reader.ts";
import {
  type FirstDifferences,
  firstDifferences,
  isWhole,
  type PartChange,
  type RequestPart,
  requestChanges,
} from "../difference.ts";
import type { Page } from "../layout.ts";
import { confoundingNotice } from "../parts/confounding.ts";
import { contextChart } from "../parts/context-chart.ts";
import { fold, type Html, type HtmlContent, heading, outcomeTag, tag } from "../parts/elements.ts";
import { endView, episodeFacts, labelStrip, taskView } from "../parts/episode.ts";
import { folded } from "../parts/long-text.ts";
import { turnView } from "../parts/turn.ts";
import type { Snapshot } from "../snapshot.ts";
import { type Marker, sideMarkers } from "../word-diff.ts";

const CHANGES_SHOWN = 2;

interface Pair extends FirstDifferences {
  a: OpenEpisode;
  b: OpenEpisode;
  name(episode: OpenEpisode): string;
}

/** On a narrow screen the sides are stacked under their names, and only the first is shown if they are the `same`. */
function columns({ a, b, name }: Pair, left: HtmlContent, right: HtmlContent, same = false): Html {
  const side = (episode: OpenEpisode, content: HtmlContent) =>
    html`<div>${content && html`<small class="side">${same ? "Both" : name(episode)}</small>${content}`}</div>`;
  return html`<div class="columns ${same && "same"}">${side(a, left)}${side(b, right)}</div>`;
}

function requestDifference(pair: Pair, first: Turn, second: Turn): HtmlContent {
  const [markA, markB] = sideMarkers(true);
  const side = (mark: Marker, part?: RequestPart, other?: RequestPart) =>
    part
      ? html`<small>${part.title}</small>${folded(part.text, "code", other && mark(part.text, other.text))}`
      : html`<small>Not in this request: ${other?.title}</small>`;
  // What was rewritten comes first, so that a summary is not folded away behind the messages that it replaced.
  const isOneSided = ({ a, b }: PartChange) => Number(!a || !b);
  const changes = requestChanges(first, second)
    .sort((x, y) => isOneSided(x) - isOneSided(y))
    .map(({ a, b }) => columns(pair, side(markA, a, b), side(markB, b, a)));
  if (changes.length === 0) return html`<p>They differ only in images or in a provider's opaque fields.</p>`;
  const rest = changes.slice(CHANGES_SHOWN);
  return [changes.slice(0, CHANGES_SHOWN), rest.length > 0 && fold(plural(rest.length, "more change"), rest)];
}

/** Why the two cannot be compared to the end, if they cannot. */
function unfinishedText({ a, b, name }: Pair): string {
  const reasons = [a, b].flatMap((episode) => {
    if (isWhole(episode)) return [];
    if (episode.row.status === "error") return `An error cut ${name(episode)} short.`;
    return `${name(episode)} ${episode.manifest.imported ? "has no recorded turns" : "has not ended yet"}.`;
  });
  return reasons.join(" ");
}

function noDifferenceText(pair: Pair): string {
  const compared = Math.min(...[pair.a, pair.b].map(({ trajectory }) => trajectory.turns.length));
  const unfinished = unfinishedText(pair);
  if (compared === 0) return `There is no turn to compare. ${unfinished}`;
  if (unfinished) return `No difference in the ${plural(compared, "turn")} that both have. ${unfinished}`;
  return `The two did not differ in any of their ${plural(compared, "turn")}.`;
}

function explanation(pair: Pair, index: number): Html {
  const { a, b, name, request, reply } = pair;
  const [first, second] = [a.trajectory.turns[index], b.trajectory.turns[index]];
  if (first && second && request === index) {
    const unfinished = unfinishedText(pair);
    const effect =
      reply === undefined
        ? `Every reply and result ${unfinished && "that both have "}is the same. ${unfinished}`
        : html`Replies or results first differ at <a href="${turnAnchor(reply)}">turn ${reply + 1}</a>.`;
    return html`<h2>First request that differs: turn ${index + 1}</h2>${requestDifference(pair, first, second)}<p>${effect}</p>`;
  }
  if (first && second) {
    const cause =
      first.request && second.request ? "Every request up to here is the same" : "Requests were not recorded";
    return html`<h2>First difference: turn ${index + 1}</h2>
<p>${cause}, so this is the first turn whose reply or results differ.</p>`;
  }
  const [short, long] = first ? [b, a] : [a, b];
  return html`<h2>First difference: turn ${index + 1}</h2><p>${name(short)} stopped here${short.row.stop && ` (${short.row.stop})`}, and ${name(long)} went on.</p>`;
}

function turnRow(pair: Pair, index: number): Html {
  const { a, b } = pair;
  const [first, second] = [a.trajectory.turns[index], b.trajectory.turns[index]];
  const shared = Boolean(first?.step) && first?.step === second?.step;
  const [markA, markB] = sideMarkers(index === pair.reply);
  const view = (episode: OpenEpisode, other: Turn | undefined, mark: Marker) =>
    index === episode.trajectory.turns.length
      ? endView(episode)
      : turnView(episode, index, { badge: shared && tag("shared"), other, mark });
  // Arms that share a reply may still differ in its results and in their notes.
  const same = shared && index < (pair.reply ?? Infinity) && isDeepStrictEqual(first?.notes, second?.notes);
  return html`<div id="${turnId(index)}" tabindex="-1" data-item>${columns(pair, view(a, second, markA), view(b, first, markB), same)}</div>`;
}

/** Two episodes of one task, turn beside turn. The browser scrolls to `#difference`. */
export function pairPage(snapshot: Snapshot, query: QueryParameters): Page {
  const [a, b] = [episodeAt(snapshot, query), episodeAt(snapshot, { ...query, config: query.against })];
  const configName = configNames([a.config, b.config]);
  const pair: Pair = { a, b, name: ({ config }) => configName(config), ...firstDifferences(a, b) };
  const { name, request = Infinity, reply = Infinity } = pair;
  const difference = Number.isFinite(Math.min(request, reply)) ? Math.min(request, reply) : undefined;
  const both = (view: (episode: OpenEpisode, other: OpenEpisode) => HtmlContent, same = false) =>
    columns(pair, view(a, b), view(b, a), same);
  const longest = Math.max(a.trajectory.turns.length, b.trajectory.turns.length);
  const rows = Array.from({ length: longest + 1 }, (_, index) => [
    index === difference &&
      html`<section id="difference" class="difference" tabindex="-1" data-item>${explanation(pair, index)}</section>`,
    turnRow(pair, index),
  ]);
  const names = [a, b].map(
    (each) =>
      html`<div><a href="${episodeLink(each.row)}"><b>${name(each)}</b></a> ${outcomeTag(each.row, each.manifest)} <span class="muted">${each.row.stop}</span></div>`,
  );
  const sameTask = a.trajectory.system === b.trajectory.system && a.trajectory.instruction === b.trajectory.instruction;
  const body = html`${heading(a.row.task, [a.row.model === b.row.model && modelName(a.row.model), a.row.benchmark, `trial ${a.row.trial}`])}
<p>${difference === undefined ? html`<span id="no-difference" class="spaced">${noDifferenceText(pair)}</span>` : html`<a class="spaced" href="#difference">First difference: turn ${difference + 1}</a>`}
<a class="spaced" href="${comparisonLink(a.config.id, b.config.id)}">Comparison</a> <a href="${cohortLink(a.row)}">Cohort</a></p>
${confoundingNotice(a.config, b.config)}
<div class="names columns">${names}</div>
${both((own) => episodeFacts(own, snapshot))}
${both((own, other) => contextChart(own, { beside: [other], difference }))}
${both((own) => own.trajectory.turns.length > 0 && labelStrip(own))}
${both(taskView, sameTask)}
<div class="pairs">${rows}</div>`;
  const title = `${a.row.task}: ${name(a)} against ${name(b)}`;
  return { title, section: "Episodes", body, models: [a.row.model, b.row.model] };
}
