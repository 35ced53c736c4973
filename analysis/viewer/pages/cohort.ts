import { html } from "hono/html";
import { notesFor } from "../../../experiments/journal/records.ts";
import { plural } from "../../../util/text.ts";
import { modelName } from "../../compare/names.ts";
import { cohortAt, episodeLink, pairLink, type QueryParameters } from "../address.ts";
import type { OpenCohort, OpenEpisode } from "../cohort-reader.ts";
import { differingSettings, requestChanges } from "../difference.ts";
import type { Page } from "../layout.ts";
import { type Html, heading, idFor, outcomeOf } from "../parts/elements.ts";
import type { Snapshot } from "../snapshot.ts";
import { branchesOf, type TreeBranch } from "../tree.ts";

function leaves(arms: OpenEpisode[]): Html {
  const leaf = ({ row, config, manifest }: OpenEpisode) => {
    const outcome = outcomeOf(row, manifest);
    const result = [outcome, row.stop !== "finished" && row.stop].filter(Boolean).join(", ");
    return html`<a id="${idFor(config.id)}" class="tag ${outcome}" href="${episodeLink(row)}" data-item><b>${config.label}</b> ${result}</a> `;
  };
  return html`<div class="leaves">${arms.map(leaf)}</div>`;
}

function turnsText({ from, to }: TreeBranch): string {
  if (to === from) return from === 0 ? "Before turn 1" : `After turn ${from}`;
  return to === from + 1 ? `Turn ${to}` : `Turns ${from + 1} to ${to}`;
}

/** Two arms that parted here and differ in one setting alone. A declared test comes first, then the largest branch. */
function pairFor(
  branch: TreeBranch,
  others: OpenEpisode[],
  { tests }: Snapshot,
): [OpenEpisode, OpenEpisode] | undefined {
  const pairs = others.flatMap((b) =>
    branch.arms.flatMap((a): [[OpenEpisode, OpenEpisode]] | [] =>
      differingSettings(a.config, b.config).length === 1 ? [[a, b]] : [],
    ),
  );
  const isDeclared = (ids: string[]) =>
    tests.some(({ treatment, baseline }) => ids.includes(treatment.id) && ids.includes(baseline.id));
  return pairs.find((pair) => isDeclared(pair.map(({ config }) => config.id))) ?? pairs[0];
}

/** What a branch did first, where that is more than sending its next request. */
function firstAction({ first, arms }: TreeBranch): string | undefined {
  const { effect } = first;
  if (effect.kind === "grade") return "stopped, and was graded";
  if (effect.kind === "tool") return `ran ${effect.operation}`;
  if (effect.kind === "decide" || (effect.kind === "model" && effect.purpose === "decider"))
    return "asked for a decision";
  if (effect.kind === "model" && effect.purpose === "summary") return "asked for a summary";
  if (effect.kind === "model" && effect.purpose !== "agent") return "made a model call inside a turn";
  const kinds = notesFor(arms[0].config.id, first).map(({ kind }) => kind);
  if (kinds.includes("summary")) return "went on from a summary";
  if (kinds.includes("masked")) return "masked outputs";
  return kinds.includes("elision") ? "elided old outputs" : undefined;
}

/** The kinds of part in which two branches' first requests differ. */
function requestDifference(own: TreeBranch, other: TreeBranch): string | undefined {
  const [a, b] = [own, other].map(({ arms, first }) => arms[0].trajectory.turns.find(({ step }) => step === first.id));
  if (!a || !b) return undefined;
  const kinds = requestChanges(a, b).map((change) => {
    const title = (change.a ?? change.b)?.title ?? "";
    if (title.startsWith("tool ")) return "tools";
    return title === "system" ? "system prompt" : title === "settings" ? "settings" : "messages";
  });
  return kinds.length > 0 ? `its request differs in ${[...new Set(kinds)].join(", ")}` : undefined;
}

/** Why a branch is apart from its siblings, from what the journal shows. `other` is the one that it is set against. */
function reasonOf(branch: TreeBranch, siblings: TreeBranch[], other?: TreeBranch): string | undefined {
  const twin = siblings.find((each) => each !== branch && each.first.digest === branch.first.digest);
  if (twin) return `took the same step as ${twin.arms[0].config.label}, but separately`;
  return firstAction(branch) ?? (other && !firstAction(other) ? requestDifference(branch, other) : undefined);
}

/** `stopped` are the arms that ended where these branches begin. The largest branch is the one the others left. */
function tree(snapshot: Snapshot, branches: TreeBranch[], stopped: OpenEpisode[] = []): Html {
  const bySize = branches.toSorted((a, b) => b.arms.length - a.arms.length);
  const view = (branch: TreeBranch) => {
    const siblings = bySize.filter((each) => each !== branch);
    const others = [...siblings.flatMap(({ arms }) => arms), ...stopped];
    const isMain = branch === bySize[0] && siblings.length > 0;
    const [own, other] = (!isMain && pairFor(branch, others, snapshot)) || [];
    const against = isMain ? undefined : (siblings.find(({ arms }) => other && arms.includes(other)) ?? siblings[0]);
    const details = [plural(branch.arms.length, "arm"), others.length > 0 && reasonOf(branch, siblings, against)];
    return html`<li><b>${turnsText(branch)}</b> · <span class="muted">${details.filter(Boolean).join(" · ")}</span>
${own && other && html`· <a href="${pairLink(own.row, other.config.id)}">${own.config.label} beside ${other.config.label}</a>`}
${leaves(branch.ended)}${branch.branches.length > 0 && tree(snapshot, branch.branches, branch.ended)}</li>`;
  };
  return html`<ul class="tree">${branches.map(view)}</ul>`;
}

function sharingText({ run: { manifest } }: Snapshot, { records }: OpenCohort): string {
  const unshared = records.findLast((record) => record.type === "environment")?.unshared;
  if (unshared) return `Arms share no step on this task: ${unshared}`;
  const apart = manifest.starts.filter(({ share }) => !share).length;
  if (apart > 0 && apart === manifest.starts.length)
    return "This run was started with --no-share, so each arm ran alone.";
  const causes = [apart > 0 && "the run was started with --no-share", "a command left a process running"];
  return `Arms share each step until they need different ones. They take the same step separately where ${causes.filter(Boolean).join(", or ")}, or where one was added or resumed later.`;
}

export function cohortPage(snapshot: Snapshot, query: QueryParameters): Page {
  const cohort = cohortAt(snapshot, query);
  const { task, model, benchmark, trial } = cohort.key;
  const roots = branchesOf(cohort);
  const stepless = [...cohort.episodes.values()].filter((arm) => !roots.some(({ arms }) => arms.includes(arm)));
  const why = snapshot.run.manifest.imported
    ? "Imported episodes share no steps."
    : "These arms have no recorded step.";
  const body = html`${heading(task, [modelName(model), benchmark, `trial ${trial}`])}
${roots.length > 0 && html`<p id="sharing" class="muted">${sharingText(snapshot, cohort)}</p>${tree(snapshot, roots)}`}
${stepless.length > 0 && html`<p class="muted">${why}</p>${leaves(stepless)}`}`;
  return { title: `${task}, all arms`, section: "Cohorts", body, models: [model] };
}
