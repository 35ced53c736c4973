import { sum } from "simple-statistics";
import type { Row } from "../../../experiments/journal/row.ts";
import { DESCRIPTIVE_FLAGS, doubtsVerdict } from "../../../experiments/results/flags.ts";
import { partition } from "../../../util/collections.ts";
import { dollars, percent } from "../../compare/format.ts";
import { stoppedEarly } from "../../compare/same-tasks.ts";
import { summarizeRows } from "../../compare/summary.ts";
import { average, countWhere } from "../../stats/sums.ts";
import {
  type Block,
  configColumns,
  counts,
  figures,
  intervalColumn,
  type Section,
  shares,
  table,
  words,
} from "../blocks.ts";
import { byBenchmark, listed, ownOrComparable, type Study, sentences } from "../study.ts";
import { restoreBlocks } from "./restores.ts";

function routeTable(study: Study): Block[] {
  const { manifest, episodes } = study.run;
  const routes = study.entries.filter(({ config }) => manifest.models[config.model]?.route);
  const shown = byBenchmark(routes).map(([, entries]) => ownOrComparable(study, entries));
  const rows = shown
    .flatMap(({ configs }) => configs)
    .flatMap(({ config, means, rows: counted }) => {
      const included = new Set(counted);
      const route = manifest.models[config.model]?.route;
      const own = route ? episodes.filter(({ row }) => included.has(row) && row.status === "scored") : [];
      if (!route || own.length === 0) return [];
      const turnsOf = (model: string) => sum(own.map(({ turnsByModel }) => turnsByModel[model] ?? 0));
      const turns = turnsOf(route.fast) + turnsOf(route.strong);
      const [fast, strong] = [route.fast, route.strong].map((model) => (turns > 0 ? turnsOf(model) / turns : null));
      const decider = average(own.flatMap(({ deciderCostUsd }) => deciderCostUsd ?? []));
      const fallbacks = turns > 0 ? sum(own.map((episode) => episode.fallbacks)) / turns : null;
      return { config, route, fast, strong, fallbacks, decider, cost: means.cost_usd };
    });
  return table(
    "Routes",
    "Each model's share of all steps, and the mean cost of a task at list price, which includes the decider's. " +
      "Fallbacks are steps on which the decider or the fast model failed. " +
      sentences(...shown.map(({ note }) => note)),
    rows,
    [
      words("Benchmark", ({ config }) => config.benchmark),
      ...configColumns,
      words("Fast model", ({ route }) => route.fast),
      shares("Fast steps", ({ fast }) => fast),
      words("Strong model", ({ route }) => route.strong),
      shares("Strong steps", ({ strong }) => strong),
      shares("Fallbacks", ({ fallbacks }) => fallbacks),
      words("Decider", ({ route }) => route.decider),
      figures("Decider cost", ({ decider }) => decider, dollars),
      figures("Cost", ({ cost }) => cost, dollars),
    ],
  );
}

function flagCounts(rows: Row[]): string {
  const all = rows.flatMap(({ flags }) => flags?.split(" ") ?? []);
  return partition(all, (flag) => flag)
    .map((alike) => `${alike[0]} (${alike.length})`)
    .join(", ");
}

function flagTable({ entries }: Study): Block[] {
  const flagged = entries.flatMap(({ config, rows, success }) => {
    if (!rows.some(({ flags }) => flags)) return [];
    const doubted = rows.filter(({ status, flags }) => status === "scored" && doubtsVerdict(flags));
    const [low = null, high = null] = [false, true].map((resolved) => {
      const supposed = rows.map((row) => (doubtsVerdict(row.flags) ? { ...row, resolved } : row));
      return summarizeRows(supposed, { costs: false }).success;
    });
    const bounds = doubted.length > 0 && low !== null && high !== null ? { low, high } : null;
    return { config, rows, doubted, success, audited: low, bounds };
  });
  const harmless = DESCRIPTIVE_FLAGS.filter((flag) =>
    flagged.some(({ rows }) => rows.some(({ flags }) => flags?.includes(flag))),
  );
  const caption = sentences(
    `Each flag with its number of episodes. A flag puts a verdict in doubt${harmless.length > 0 ? `, except for ${listed(harmless)}` : ""}.`,
    entries.some(stoppedEarly) &&
      "Each row is over its config's own tasks, which differ where it stopped early, so read across and not down.",
    "Audited success counts those verdicts as unresolved, and the bounds count them all as unresolved and all as resolved.",
  );
  return table("Flags", caption, flagged, [
    words("Benchmark", ({ config }) => config.benchmark),
    ...configColumns,
    words("Flags", ({ rows }) => flagCounts(rows)),
    counts("In doubt", ({ doubted }) => doubted.length),
    counts("Of them resolved", ({ doubted }) => countWhere(doubted, ({ resolved }) => resolved === true)),
    shares("Success", ({ success }) => success),
    shares("Audited success", ({ audited }) => audited),
    intervalColumn("Bounds", ["worst_case", "best_case"], ({ bounds }) => bounds, percent),
  ]);
}

export function accountSection(study: Study): Section {
  const { spent, alone, manifest } = study.run;
  const spends = [
    ...(manifest.imported
      ? []
      : [
          { name: "Really spent", ...spent },
          { name: "Each arm alone", ...alone },
        ]),
    ...(study.judge ? [{ name: `Labelling by ${study.judge.name}`, ...study.judge.spent }] : []),
  ];
  const excluded = Object.entries(manifest.benchmarks).flatMap(([benchmark, entry]) =>
    entry.excluded.map((task) => ({ benchmark, ...task })),
  );
  const blocks = [
    ...table(
      "Spend",
      "Arms share a step until they differ, so the run pays for it once. Every other cost in this report is as if the arm ran alone.",
      spends,
      [
        words("Account", ({ name }) => name),
        counts("Model calls", ({ calls }) => calls),
        counts("Input tokens", ({ inputTokens }) => inputTokens),
        counts("Output tokens", ({ outputTokens }) => outputTokens),
        figures("Cost", ({ costUsd }) => costUsd, dollars),
      ],
    ),
    ...routeTable(study),
    ...flagTable(study),
    ...restoreBlocks(study),
    ...table("Excluded tasks", "Left out of every arm alike.", excluded, [
      words("Benchmark", ({ benchmark }) => benchmark),
      words("Task", ({ name }) => name),
      words("Reason", ({ reason }) => reason),
    ]),
  ];
  return { title: "Spend and audit", blocks };
}
