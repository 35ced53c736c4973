import { html } from "hono/html";
import type { Row } from "../../../experiments/journal/row.ts";
import { cohortName } from "../../../experiments/results/cohorts.ts";
import { groupBy } from "../../../util/collections.ts";
import { plural } from "../../../util/text.ts";
import { amount, dollars, whole } from "../../compare/format.ts";
import { modelName } from "../../compare/names.ts";
import { countWhere } from "../../stats/sums.ts";
import { cohortLink, episodeLink, type QueryParameters } from "../address.ts";
import type { Page } from "../layout.ts";
import { couldHave } from "../outline.ts";
import { type Columns, idFor, outcomeOf, outcomeTag, stopOf } from "../parts/elements.ts";
import { EPISODE_LABELS, form, rowFilters, select } from "../parts/filters.ts";
import { paged, pagedTable } from "../parts/paging.ts";
import { numberIn, type Snapshot } from "../snapshot.ts";

/** The numeric columns that the list of episodes has wherever the run knows them. */
const USUAL_COLUMNS = {
  turns: "Turns",
  peak_context: "Peak context",
  elisions: "Elisions",
  summaries: "Summaries",
  recalls: "Recalls",
};

/** Columns for the benchmark, the model and the trial, where the run has several. */
export function cohortColumns<T>({ run: { manifest } }: Snapshot, rowOf: (item: T) => Row): Columns<T> {
  return {
    ...(Object.keys(manifest.benchmarks).length > 1 && { Benchmark: (item: T) => rowOf(item).benchmark }),
    ...(Object.keys(manifest.models).length > 1 && { Model: (item: T) => modelName(rowOf(item).model) }),
    ...(manifest.trials > 1 && { ">Trial": (item: T) => String(rowOf(item).trial) }),
  };
}

/** The usual columns, the cost, the users' own, and the one that is filtered by. */
function figureColumns({ run, numericColumns, cost }: Snapshot, chosen = ""): Columns<Row> {
  const names = new Map([...Object.entries(USUAL_COLUMNS), [cost.column, "Cost"]]);
  const shown = [...new Set([...names.keys(), ...(run.metrics ?? []), chosen])].filter((name) =>
    numericColumns.includes(name),
  );
  const cell = (column: string) => (row: Row) => (column === cost.column ? dollars : amount)(numberIn(row, column));
  return Object.fromEntries(shown.map((column) => [`>${names.get(column) ?? column}`, cell(column)]));
}

export function episodesPage(snapshot: Snapshot, query: QueryParameters): Page {
  const { rows, fields } = rowFilters(snapshot, query);
  const { label } = query;
  const { cohorts, numericColumns, cost, run } = snapshot;
  const candidates = label ? rows.filter((row) => couldHave(label, row, cohorts.kindOf(row))) : rows;
  const pick = (row: Row) => (!label || cohorts.outline(row)?.labels.includes(label) ? [row] : []);
  const page = paged("episodes", query, candidates, pick, (rest) => (label ? cohorts.searchLimit(rest) : rest.length));
  const list = pagedTable(page, (row) => idFor(row.config, row.task, row.trial), {
    Task: (row) => html`<a href="${episodeLink(row)}" data-item>${row.task}</a>`,
    ...cohortColumns(snapshot, (row: Row) => row),
    Arm: (row) => html`<span class="unbroken">${snapshot.configs.get(row.config)?.label}</span>`,
    Outcome: (row) => html`${outcomeTag(row, run.manifest)} <small>${row.flags}</small>`,
    Stop: (row) => [stopOf(row), row.error?.slice(0, 160)].filter(Boolean).join(": "),
    ...figureColumns(snapshot, query.column),
    Cohort: (row) => html`<a href="${cohortLink(row)}">tree</a>`,
  });
  const body = html`<h1>Episodes</h1>${form([fields, select("label", EPISODE_LABELS, label)])}
<p class="muted">${label && "Those with the label, among "}${plural(rows.length, "episode")}.
${numericColumns.includes(cost.column) && `Costs are ${cost.phrase}.`}</p>${list}`;
  return { title: "Episodes", section: "Episodes", body, unfinished: page.unfinished };
}

/** The filters choose cohorts. Each one's counts are of all its arms. */
export function cohortsPage(snapshot: Snapshot, query: QueryParameters): Page {
  const { rows, fields } = rowFilters(snapshot, query);
  const matching = new Set(rows);
  const isFiltered = rows.length < snapshot.rows.length;
  const cohorts = [...groupBy(snapshot.rows, cohortName).values()].filter((arms) =>
    arms.some((row) => matching.has(row)),
  );
  type Arms = (typeof cohorts)[number];
  const mark = (row: Row) => {
    const outcome = outcomeOf(row, snapshot.run.manifest);
    return html`<i class="mark ${outcome} ${!matching.has(row) && "faint"}" title="${snapshot.configs.get(row.config)?.label}: ${outcome}"></i>`;
  };
  const page = paged("cohorts", query, cohorts, (arms) => [arms]);
  const list = pagedTable<Arms>(page, ([row]) => idFor(cohortName(row)), {
    Task: ([row]) => html`<a href="${cohortLink(row)}" data-item>${row.task}</a>`,
    ...cohortColumns(snapshot, ([row]: Arms) => row),
    ">Arms": (arms) => whole(arms.length),
    ">Scored": (arms) => whole(countWhere(arms, ({ status }) => status === "scored")),
    ">Resolved": (arms) => whole(countWhere(arms, ({ resolved }) => resolved === true)),
    ...(isFiltered && { ">Matching": (arms: Arms) => whole(countWhere(arms, (row) => matching.has(row))) }),
    "Each arm, filled where resolved": (arms) => html`<span class="unbroken">${arms.map(mark)}</span>`,
  });
  const body = html`<h1>Cohorts</h1>${form(fields)}
<p class="muted">${plural(cohorts.length, "cohort")}${isFiltered && " with an arm that matches. Arms that do not match are faint"}.
A cohort is every arm's episode for one task, model and trial.</p>${list}`;
  return { title: "Cohorts", section: "Cohorts", body, unfinished: page.unfinished };
}
