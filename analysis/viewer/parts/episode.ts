import { html } from "hono/html";
import type { Recovery } from "../../../experiments/journal/row.ts";
import type { Trajectory } from "../../../experiments/journal/run.ts";
import type { PlanItem } from "../../../harness/effects.ts";
import { amount, decimal, dollars, whole } from "../../compare/format.ts";
import { FAILURES } from "../../trajectories/stages.ts";
import { type TurnLinker, turnAnchor } from "../address.ts";
import type { OpenEpisode } from "../cohort-reader.ts";
import type { Snapshot } from "../snapshot.ts";
import { facts, fold, type Html, type HtmlContent, outcomeTag, stopOf, tag, verbatim } from "./elements.ts";
import { graderLog } from "./grader-log.ts";
import { folded } from "./long-text.ts";
import { patchView } from "./patch.ts";
import { notesView, planList } from "./turn.ts";

// The parts of an episode that are drawn both on its own page and beside another episode.

const RECOVERIES: Record<Exclude<Recovery, "none">, string> = {
  restored: "It was interrupted, and went on from a checkpoint.",
  replayed: "It was interrupted, and its commands were run again to rebuild its sandbox.",
  rewound:
    "It was interrupted, and took its steps anew: from the first command that gave other output, or for another agent from the start.",
  drifted: "It was interrupted, and a command that was run again gave another exit code.",
};

function costFacts({ row, manifest }: OpenEpisode): Record<string, HtmlContent> {
  const { cost_usd: listed, cache_aware_cost_usd: aware } = row;
  if (manifest.imported) return { "Recorded cost": listed === null ? "unknown" : dollars(listed) };
  if (aware === listed) return { Cost: dollars(listed) };
  return { "Cost, cache-aware": dollars(aware), "At list price": dollars(listed) };
}

export function episodeFacts(episode: OpenEpisode, snapshot: Snapshot): Html {
  const { row, manifest, analysis } = episode;
  const { failure } = analysis();
  const counted = (count: number | null) => Boolean(count) && whole(count);
  return facts({
    Outcome: outcomeTag(row, manifest),
    Stop: stopOf(row),
    "Failed at": failure ? FAILURES[failure] : false,
    Turns: whole(row.turns),
    "Shared turns": counted(row.shared_turns),
    "Tokens in": whole(row.input_tokens),
    "Tokens out": whole(row.output_tokens),
    ...costFacts(episode),
    Seconds: decimal(row.seconds),
    Restores: counted(row.restores),
    Recovery: row.recovery !== "none" && html`<abbr title="${RECOVERIES[row.recovery]}">${row.recovery}</abbr>`,
    Flags: row.flags ?? false,
    ...Object.fromEntries(snapshot.metricsOf(row).map(([column, value]) => [column, amount(value)])),
  });
}

/** Each turn as a block in its label's colour, which links to it. */
export function labelStrip({ analysis }: OpenEpisode, linkTo: TurnLinker = turnAnchor): Html {
  const { labels, labeller } = analysis();
  const block = (label: string, index: number) =>
    html`<a class="${label}" href="${linkTo(index)}" title="Turn ${index + 1}: ${label}" tabindex="-1"></a>`;
  return html`<div class="strip">${labels.map(block)}</div><p>${[...new Set(labels)].map((label) => html`${tag(label, label)} `)}
${labels.length > 0 && html`<small>labelled by ${labeller}</small>`}</p>`;
}

function planChange(before: PlanItem[], after: PlanItem[]): string {
  const statuses = new Map(before.map(({ content, status }) => [content, status]));
  const changes = {
    added: after.filter(({ content }) => !statuses.has(content)),
    dropped: before.filter(({ content }) => !after.some((item) => item.content === content)),
    completed: after.filter(({ content, status }) => status === "completed" && statuses.get(content) !== status),
  };
  const counts = Object.entries(changes).flatMap(([verb, { length }]) => (length > 0 ? `${length} ${verb}` : []));
  const current = after.find(({ status }) => status === "in_progress");
  return [...counts, ...(current ? [`now: ${current.content}`] : [])].join(", ") || "no step added or completed";
}

export function planHistory({ trajectory }: OpenEpisode, linkTo: TurnLinker): HtmlContent {
  const versions = trajectory.turns.flatMap(({ notes }, turn) =>
    notes.flatMap((note) => (note.kind === "plan" ? { turn, items: note.items } : [])),
  );
  const latest = versions.at(-1);
  const change = ({ turn, items }: (typeof versions)[number], at: number) =>
    html`<li><a href="${linkTo(turn)}">Turn ${turn + 1}</a>: ${planChange(versions[at - 1]?.items ?? [], items)}</li>`;
  return latest && html`<h3>Plan</h3>${planList(latest.items)}<ul class="changes">${versions.map(change)}</ul>`;
}

export function taskView({ trajectory: { system, instruction } }: OpenEpisode): HtmlContent {
  if (!system && !instruction) return undefined;
  return html`<article class="turn"><div class="head"><b>Task</b></div>${folded(instruction, "said")}
${system && fold("System prompt", verbatim(system))}</article>`;
}

function diffView({ diff, grade }: Trajectory): HtmlContent {
  const patch = grade?.patch ?? diff;
  if (patch === undefined) return undefined;
  const title = grade?.patch === undefined ? "The episode's diff" : "The graded patch";
  if (patch === "")
    return html`<p class="muted">${title} is empty.</p>${diff && patchView("The episode's diff", diff)}`;
  return [patchView(title, patch), diff && diff !== patch && patchView("All files that changed", diff, 0)];
}

/** How the episode stopped, with its diff and the grader's log. */
export function endView(episode: OpenEpisode): Html {
  const { row, manifest, trajectory } = episode;
  const { grade, errorLog, referencePatch, lastNotes, turns } = trajectory;
  const log = grade?.log ?? errorLog;
  const pending = manifest.imported ? "The import has no verdict for it." : "It has not ended yet.";
  return html`<article class="turn"><div class="head"><b>End</b> ${outcomeTag(row, manifest)} ${row.stop}</div>
${notesView(lastNotes, episode)}
${row.status === "pending" && html`<p class="muted">${pending}</p>`}
${row.status === "skipped" && html`<p class="muted">Its comparisons had stopped early, so it is not needed.</p>`}
${turns.length === 0 && html`<p class="muted">No turn is recorded.</p>`}
${row.stop === "overflow" && html`<p class="muted">The next request did not fit the window.</p>`}
${row.recovery !== "none" && html`<p class="muted">${RECOVERIES[row.recovery]}</p>`}
${row.error && verbatim(row.error)}
${log && html`<h3>Grader's log</h3>${graderLog(log, row.resolved === true)}`}
${diffView(trajectory)}
${referencePatch && patchView("Reference patch", referencePatch, 0)}</article>`;
}
