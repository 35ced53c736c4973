import { html } from "hono/html";
import type { Config } from "../../../experiments/journal/manifest.ts";
import type { Row } from "../../../experiments/journal/row.ts";
import type { Episode } from "../../../experiments/journal/run.ts";
import { plural } from "../../../util/text.ts";
import { comparePairs } from "../../compare/comparison.ts";
import { changeText, doubtText, isRough, ROUGH_NOTE, STOPPED_NOTE } from "../../compare/display.ts";
import { type ConfigComparison, isInterim } from "../../compare/families.ts";
import { decimal, dollars, percent, points, probability, range, whole } from "../../compare/format.ts";
import { configNames, modelName } from "../../compare/names.ts";
import { stoppedEarly } from "../../compare/same-tasks.ts";
import { type AveragedColumn, type Summary, summarizeRows } from "../../compare/summary.ts";
import { comparisonLink, configAt, link, NotFound, pairLink, type QueryParameters } from "../address.ts";
import { differingSettings } from "../difference.ts";
import { INTERIM_NOTICE, type Page } from "../layout.ts";
import { confoundingNotice } from "../parts/confounding.ts";
import { facts, fold, type Html, heading, idFor, outcomeTag, table, tag } from "../parts/elements.ts";
import { type FilterChoice, form, select } from "../parts/filters.ts";
import type { DeclaredTest, Snapshot } from "../snapshot.ts";

type Namer = ReturnType<typeof configNames>;
type Both = { a: Episode; b: Episode };

/** Episodes pair by task and trial. */
const slot = ({ task, trial }: Row) => `${trial} ${task}`;

const REVERSED: Record<string, string> = { better: "worse", worse: "better" };

/** Says so where only some of the scored episodes have the figure. */
function meanText({ means, known, scored }: Summary, column: AveragedColumn, write: typeof dollars): string {
  const part = known[column] > 0 && known[column] < scored ? ` (${known[column]} of ${scored})` : "";
  return write(means[column]) + part;
}

/** Rates and means are over the episodes that every one of `configs` has scored, so that they agree with the test. */
function armsTable({ study, cost }: Snapshot, configs: Config[], name: Namer): Html {
  const entries = configs.flatMap((config) => study.entries.filter((entry) => entry.config === config));
  const scored = entries.map(
    ({ rows }) => new Set(rows.filter(({ status, needed }) => status === "scored" && needed !== false).map(slot)),
  );
  const stopping = entries.some(stoppedEarly) ? "partial" : undefined;
  const arms = entries.map((entry) => {
    const rows = entry.rows.filter((row) => scored.every((slots) => slots.has(slot(row))));
    return { ...entry, paired: summarizeRows(rows, { costs: false, stopping }) };
  });
  const isPartial = arms.some((arm) => arm.paired.scored < arm.scored);
  type Arm = (typeof arms)[number];
  return html`${table<Arm>(arms, ({ config }) => idFor(config.id), {
    Arm: ({ config }) => html`<a href="${link("episodes", { config: config.id })}">${name(config)}</a>`,
    ">Scored": (arm) => `${whole(arm.scored)} of ${whole(arm.planned)}`,
    ...(stopping && { ">Skipped": ({ skipped }: Arm) => whole(skipped) }),
    ...(isPartial && { ">Paired": ({ paired }: Arm) => whole(paired.scored) }),
    ">Success": ({ paired }) => percent(paired.success),
    ">95% interval": ({ paired: { interval } }) => range(interval?.low, interval?.high, percent),
    ">Mean cost": ({ paired }) => meanText(paired, cost.column, dollars),
    ">Mean turns": ({ paired }) => meanText(paired, "turns", decimal),
    Stops: ({ config, stops }) =>
      Object.entries(stops).map(
        ([stop, count]) =>
          html`<a class="spaced unbroken" href="${link("episodes", { config: config.id, stop })}">${stop} ${count}</a> `,
      ),
  })}${isPartial && html`<p class="muted">Success and means are over the paired episodes. Stops count every scored one.</p>`}`;
}

/** Always `a` minus `b`. `declared` may have the two the other way round. */
function result({ study, run, cost }: Snapshot, a: Config, b: Config, name: Namer, declared?: ConfigComparison): Html {
  const test = comparePairs(study.pairsOf(a.id, b.id));
  const verdict = declared && ((declared.treatment === b && REVERSED[declared.verdict]) || declared.verdict);
  const doubt = doubtText(test);
  const interim = isInterim(run);
  return html`${interim && html`<p class="caution">${INTERIM_NOTICE}</p>`}
${confoundingNotice(a, b)}
${facts({
  Verdict: verdict && [tag(verdict, verdict), interim && " interim"],
  "Difference, points": points(test.difference),
  "95% interval": range(test.ci_low, test.ci_high),
  p: probability(test.p),
  q: probability(declared?.q),
  "Paired tasks": `${whole(test.pairs)} of ${whole(test.planned_pairs)}`,
  "Wins and losses": `${test.wins} and ${test.losses}`,
  "Arms differed on": percent(test.diverged, 0),
  [`Cost, ${cost.phrase}`]: changeText(test.cost),
  "At list price": changeText(test.list_cost),
})}
<p class="muted">Each difference is ${name(a)} minus ${name(b)}.
${Boolean(test.skipped_pairs) && STOPPED_NOTE}
${!declared && "The grid did not declare this test, so it has no verdict and p is not corrected."}
${doubt && `Episodes in doubt, and the points that they allow: ${doubt}.`} ${isRough({ ...test, time: null }) && ROUGH_NOTE}</p>`;
}

/** The hash of an unfinished episode's requests is of those so far, so it cannot be compared. */
function requestsText({ a, b }: Both): string {
  if ([a, b].some(({ requests, row }) => !requests || row.stop === null)) return "";
  return a.requests === b.requests ? "same" : "differ";
}

function tasks({ run, cost }: Snapshot, a: Config, b: Config, name: Namer): Html {
  const of = (config: Config) => run.episodes.filter(({ row }) => row.config === config.id);
  const others = new Map(of(b).map((episode) => [slot(episode.row), episode]));
  const pairs = of(a).flatMap((own): Both[] => {
    const other = others.get(slot(own.row));
    return other && own.row.needed !== false && other.row.needed !== false ? [{ a: own, b: other }] : [];
  });
  const side = ({ row }: Episode) =>
    html`${outcomeTag(row, run.manifest)} ${[row.stop, row.turns !== null && plural(row.turns, "turn"), row[cost.column] !== null && dollars(row[cost.column])].filter(Boolean).join(" · ")}`;
  const list = (some: Both[]) =>
    table(some, ({ a }) => idFor(slot(a.row)), {
      Task: ({ a: { row } }) =>
        html`<a href="${pairLink(row, b.id)}" data-item>${row.task}${run.manifest.trials > 1 && `, trial ${row.trial}`}</a>`,
      [`A: ${name(a)}`]: (pair) => side(pair.a),
      [`B: ${name(b)}`]: (pair) => side(pair.b),
      ...(some.some(requestsText) && { "Requests and files": requestsText }),
    });
  const where = (first: boolean, second: boolean) =>
    pairs.filter(({ a, b }) => a.row.resolved === first && b.row.resolved === second);
  const discordant = [...where(true, false), ...where(false, true)];
  const rest = {
    "Both resolved": where(true, true),
    "Neither resolved": where(false, false),
    "Without two verdicts": pairs.filter(({ a, b }) => a.row.resolved === null || b.row.resolved === null),
  };
  return html`<h2>Discordant ${run.manifest.trials > 1 ? "trials" : "tasks"} <span class="muted">${discordant.length}</span></h2>
<div id="discordant">${discordant.length > 0 ? list(discordant) : html`<p class="empty">There is no task that only one of the two resolved.</p>`}</div>
${Object.entries(rest).map(([title, some]) => some.length > 0 && fold(`${title}: ${some.length}`, list(some), { id: idFor(title) }))}`;
}

function declaredTests(tests: DeclaredTest[], config: Config): Html {
  const name = configNames(tests.flatMap(({ treatment, baseline }) => [treatment, baseline]));
  return html`<h2>Declared tests of ${name(config)}</h2>${table(
    tests,
    ({ treatment, baseline, by }) => idFor(by, treatment.id, baseline.id),
    {
      Test: ({ treatment, baseline }) =>
        html`<a href="${comparisonLink(treatment.id, baseline.id)}" data-item>${name(treatment)} against ${name(baseline)}</a>`,
      ">Wins": ({ wins }) => whole(wins),
      ">Losses": ({ losses }) => whole(losses),
      ">Points": ({ difference }) => points(difference),
      ">95% interval": ({ ci_low, ci_high }) => range(ci_low, ci_high),
      ">q": ({ q }) => probability(q),
      Verdict: ({ verdict }) => tag(verdict, verdict),
    },
  )}`;
}

/** The two configs that an address names. Without `against`, it is the config's first declared test. */
function sidesOf(snapshot: Snapshot, config: Config, tests: DeclaredTest[], against?: string): [Config, Config?] {
  if (against) return [config, configAt(snapshot, against)];
  if (tests[0]) return [tests[0].treatment, tests[0].baseline];
  const peers = snapshot.run.manifest.configs.filter((each) => each.benchmark === config.benchmark && each !== config);
  const distance = (peer: Config) => differingSettings(config, peer).length + Number(peer.model !== config.model);
  return [config, peers.toSorted((a, b) => distance(a) - distance(b))[0]];
}

export function comparisonPage(snapshot: Snapshot, query: QueryParameters): Page {
  const config = configAt(snapshot, query.config);
  const all = snapshot.tests;
  const tests = [...all.filter((test) => test.treatment === config), ...all.filter((test) => test.baseline === config)];
  const [a, b] = sidesOf(snapshot, config, tests, query.against);
  if (!b) {
    const body = html`${heading(config.label, [modelName(config.model), config.benchmark])}<p class="muted">Nothing else ran on ${config.benchmark}, so there is no comparison.</p>
${armsTable(snapshot, [config], configNames([]))}
<p><a href="${link("episodes", { config: config.id })}" data-item>Its episodes</a></p>`;
    return { title: config.label, section: "Grid", body, models: [config.model] };
  }
  if (a.benchmark !== b.benchmark) throw new NotFound("A comparison takes two configs of one benchmark.");

  const declared = tests.find(({ treatment, baseline }) =>
    [a, b].every((side) => side === treatment || side === baseline),
  );
  const name = configNames([a, b]);
  const title = `${name(a)} against ${name(b)}`;
  const peers = snapshot.run.manifest.configs.filter(({ benchmark }) => benchmark === a.benchmark);
  const choiceName = configNames(peers);
  const choices = peers.map((peer): FilterChoice => [peer.id, choiceName(peer)]);
  const fields = [
    select("config", choices, a.id, { any: false, title: "Compare" }),
    select("against", choices, b.id, { any: false }),
    html`<a href="${comparisonLink(b.id, a.id)}">Swap</a>`,
  ];
  const content =
    a === b
      ? html`<p class="empty">Choose two different configs.</p>`
      : [result(snapshot, a, b, name, declared), armsTable(snapshot, [a, b], name), tasks(snapshot, a, b, name)];
  const body = html`${heading(title, [a.model === b.model && modelName(a.model), a.benchmark])}
${form(fields)}${content}
${tests.length > 0 && declaredTests(tests, config)}`;
  return { title, section: "Grid", body, models: [a.model, b.model] };
}
