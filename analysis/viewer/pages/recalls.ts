import { html } from "hono/html";
import { sum } from "simple-statistics";
import type { Row } from "../../../experiments/journal/row.ts";
import { mechanismsOf } from "../../../harness/context/tiers.ts";
import { groupBy } from "../../../util/collections.ts";
import { plural } from "../../../util/text.ts";
import { decimal, whole } from "../../compare/format.ts";
import { configNames } from "../../compare/names.ts";
import { countWhere } from "../../stats/sums.ts";
import { episodeLink, link, type QueryParameters } from "../address.ts";
import type { Page } from "../layout.ts";
import type { RecallCall } from "../outline.ts";
import { fold, type Html, type HtmlContent, idFor, outcomeTag, table, tag, verbatim } from "../parts/elements.ts";
import { form, rowFilters, select, TURN_LABELS } from "../parts/filters.ts";
import { paged, pagedTable } from "../parts/paging.ts";
import type { Snapshot } from "../snapshot.ts";
import { cohortColumns } from "./lists.ts";

/** A longer table of arms starts folded, so that the calls are in sight. */
const MOST_ARMS_UNFOLDED = 24;

type Found = RecallCall & { row: Row; position: number };

const callsIn = (rows: Row[]) => sum(rows.map(({ recalls }) => recalls ?? 0));

/** Each arm that recalled, or that could have. `rows` all have a count of recalls, and have ended. */
function countsByArm(
  { run: { manifest } }: Snapshot,
  rows: Row[],
  { from, before, ...filters }: QueryParameters,
): HtmlContent {
  const byConfig = groupBy(rows, ({ config }) => config);
  const arms = manifest.configs.flatMap((config) => {
    const own: Row[] = byConfig.get(config.id) ?? [];
    const offered = config.arm ? mechanismsOf(config.arm).recall !== "off" : true;
    return own.length > 0 && (offered || callsIn(own) > 0) ? { config, own } : [];
  });
  if (arms.length === 0) return undefined;
  const name = configNames(manifest.configs);
  type Arm = (typeof arms)[number];
  const counts = table<Arm>(arms, ({ config }) => idFor(config.id), {
    ...(Object.keys(manifest.benchmarks).length > 1 && { Benchmark: ({ config }: Arm) => config.benchmark }),
    Arm: ({ config }) => html`<a href="${link("recalls", { ...filters, config: config.id })}">${name(config)}</a>`,
    ">Episodes": ({ own }) => whole(own.length),
    ">With a recall": ({ own }) => whole(countWhere(own, ({ recalls }) => Boolean(recalls))),
    ">Calls": ({ own }) => whole(callsIn(own)),
    ">Calls per episode": ({ own }) => decimal(callsIn(own) / own.length, 2),
  });
  const title = `Counts for ${plural(arms.length, "arm")}, over finished episodes`;
  return fold(title, counts, { id: "by-arm", open: arms.length <= MOST_ARMS_UNFOLDED });
}

function origin({ row, turn, event, source }: Found): Html {
  if (!source) return tag(`no event ${event}`, "error");
  return html`<a href="${episodeLink(row, turn - source.age)}">${source.tool}, turn ${turn - source.age + 1}</a><br>
${tag(source.label, source.label)} ${tag(source.elided ? "was out of sight" : "was still in sight")}<br>
<span class="muted">event ${event}, ${plural(source.characters, "character")}</span>`;
}

export function recallsPage(snapshot: Snapshot, query: QueryParameters): Page {
  const { cohorts, run } = snapshot;
  const { rows, fields } = rowFilters(snapshot, query);
  const counted = rows.filter(({ recalls }) => recalls !== null);
  // An episode that is under way, or not yet begun, would lower its arm's rate.
  const ended = counted.filter(({ status }) => run.manifest.imported || status === "scored" || status === "ungraded");
  const recalling = counted.filter(({ recalls }) => recalls);
  const pick = (row: Row): Found[] =>
    (cohorts.outline(row)?.recalls ?? []).flatMap((recall, position) =>
      !query.label || recall.source?.label === query.label ? { ...recall, row, position } : [],
    );
  const page = paged("recalls", query, recalling, pick, (rest) => cohorts.searchLimit(rest));
  const list = pagedTable<Found>(page, ({ row, position }) => idFor(row.config, row.task, row.trial, position), {
    Call: ({ row, turn }) => html`<a href="${episodeLink(row, turn)}" data-item>${row.task}, turn ${turn + 1}</a>`,
    ...cohortColumns(snapshot, ({ row }: Found) => row),
    Arm: ({ row }) => html`${snapshot.configs.get(row.config)?.label}<br>${outcomeTag(row, run.manifest)}`,
    "Recalled from": origin,
    "The start of what came back": ({ excerpt }) => verbatim(excerpt.split("\n", 4).join("\n"), "code"),
  });
  const unknown = countWhere(
    rows,
    ({ recalls, status }) => recalls === null && status !== "pending" && status !== "skipped",
  );
  const summary = html`${plural(callsIn(recalling), "call")} of <code>recall_event</code> in ${plural(recalling.length, "episode")}${query.label && ", before the filter by label"}.
The label is that of the call whose output came back.`;
  const isKnown = counted.length > 0 || unknown === 0;
  const body = html`<h1>Recalls</h1>${form([fields, select("label", TURN_LABELS, query.label)])}
<p class="muted">${isKnown && summary} ${run.manifest.imported && recalling.length > 0 && "Calls are listed only where the import has the turns."}
${unknown > 0 && `The number of recalls is unknown for ${plural(unknown, "episode")}.`}</p>
${countsByArm(snapshot, ended, query)}${isKnown && list}`;
  return { title: "Recalls", section: "Recalls", body, unfinished: page.unfinished };
}
