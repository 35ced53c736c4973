import { sum } from "simple-statistics";
import { windowOf } from "../../../harness/config/arm.ts";
import { groupBy, partition } from "../../../util/collections.ts";
import { amount, capitalized, decimal } from "../../compare/format.ts";
import { modelName } from "../../compare/names.ts";
import { bars, profiles } from "../../figures/stacks.ts";
import { COLORS, LABEL_COLORS, type Style } from "../../figures/theme.ts";
import { LABELS, type Label } from "../../labels/labeller.ts";
import { average, countWhere, meanOver } from "../../stats/sums.ts";
import { FAILURES, type FailureStage, TERMINATIONS, type Termination } from "../../trajectories/stages.ts";
import { countStages, labelProfile, labelShares, summarizeMeasures } from "../../trajectories/summaries.ts";
import {
  type Block,
  type Column,
  configColumns,
  counts,
  figure,
  figures,
  type Section,
  shares,
  table,
} from "../blocks.ts";
import {
  type AnalyzedConfig,
  byBenchmark,
  byKind,
  comparable,
  layout,
  ownOrComparable,
  type Study,
  sentences,
  type TrajectoryGroup,
} from "../study.ts";

type Stage = Termination | FailureStage | "unknown";

const STAGE_COLORS: Record<Stage, string> = {
  unknown: COLORS.grey,
  only_looked: COLORS.grey,
  no_edit: COLORS.black,
  unresolved: COLORS.orange,
  resolved: COLORS.blue,
  file_localization: COLORS.black,
  line_localization: COLORS.sky,
  patch: COLORS.orange,
  verification: COLORS.green,
  patch_or_verification: COLORS.vermilion,
};

const MOST_PROFILES = 8;

/** Of many arms, those at the largest window, where context pressure hides the least. */
function profiled(entries: AnalyzedConfig[]): string[] {
  const labels = (group: AnalyzedConfig[]) => [...new Set(group.map(({ config }) => config.label))];
  if (labels(entries).length <= MOST_PROFILES) return labels(entries);
  const axisWindow = ({ config }: AnalyzedConfig) => Number(config.axes.window) || 0;
  const largest = Math.max(...entries.map(axisWindow));
  return labels(entries.filter((entry) => axisWindow(entry) === largest)).slice(0, MOST_PROFILES);
}

function profileFigure({ name, kind, note, entries }: TrajectoryGroup): Block[] {
  const models = [...new Set(entries.map(({ config }) => config.model))];
  const arms = profiled(entries);
  const shown = arms.flatMap((arm) => entries.filter(({ config }) => config.label === arm));
  const styles = LABELS[kind].map((label): Style => ({ name: label, color: LABEL_COLORS[label] }));
  const layers = shown.flatMap(({ config, analyses }) => {
    const profile = groupBy(labelProfile(analyses), ({ label }) => label);
    const title = models.length === shown.length ? "" : config.label;
    const heading = models.length > 1 || shown.length === 1 ? modelName(config.model) || config.label : "";
    return styles.flatMap(
      (style) =>
        profile.get(style.name as Label)?.map(({ turn, share }) => ({ title, heading, turn, value: share, style })) ??
        [],
    );
  });
  const part =
    shown.length < entries.length ? ` It shows ${arms.length} of the arms; the table of labels has all of them.` : "";
  const caption = `The share of episodes still running at each turn, stacked by the turn's label.${part}`;
  return figure(`Trajectory profiles on ${name}`, caption, layers, profiles, note);
}

function stageBlocks<S extends Stage>(
  title: string,
  caption: string,
  { entries, note }: TrajectoryGroup,
  stages: [S, string][],
  tally: (entry: AnalyzedConfig) => Partial<Record<S, number>>,
): Block[] {
  const place = layout(entries);
  const rows = entries.map((entry) => {
    const found = tally(entry);
    return { ...entry, found, episodes: sum(stages.map(([stage]) => found[stage] ?? 0)) };
  });
  const used = stages.filter(([stage]) => rows.some(({ found }) => found[stage]));
  if (used.every(([stage]) => stage === "unknown")) return [];
  const share = (stage: S) => (row: (typeof rows)[number]) =>
    row.episodes > 0 ? (row.found[stage] ?? 0) / row.episodes : null;
  const layers = used.flatMap(([stage, name]) => {
    const style = { name, color: STAGE_COLORS[stage] };
    return rows.map((row) => ({ ...place(row), value: share(stage)(row) ?? 0, style }));
  });
  return [
    ...figure(title, caption, layers, () => bars(layers, { label: "Episodes (%)", shares: true }), note),
    ...table(title, sentences(caption, note), rows, [
      ...configColumns,
      counts("Episodes", ({ episodes }) => episodes),
      ...used.map(([stage, name]) => shares(name, share(stage))),
    ]),
  ];
}

function trajectoryBlocks(group: TrajectoryGroup): Block[] {
  const { name, kind, note, entries } = group;
  const rows = entries.map(({ config, analyses }) => ({
    config,
    labels: labelShares(analyses),
    ...summarizeMeasures(analyses, windowOf(config.arm)),
  }));
  const perTask = (value: number | null) => decimal(value, 2);
  const terminations = (Object.keys(TERMINATIONS) as Termination[]).reverse();
  return [
    ...profileFigure(group),
    ...table(
      `Labels on ${name}`,
      sentences(`The share of ${kind === "repair" ? "turns" : "tool calls"} with each label.`, note),
      rows,
      [
        ...configColumns,
        ...LABELS[kind].map((label) => shares<(typeof rows)[number]>(label, ({ labels }) => labels[label] ?? 0)),
      ],
    ),
    ...table(
      `Measures on ${name}`,
      sentences(
        "Means for a task, except where a column says median. A re-patch edits a file again, and a whole-file write creates or replaces one.",
        note,
      ),
      rows,
      [
        ...configColumns,
        figures("Median turns", (row) => row.medianTurns),
        figures("Calls", (row) => row.meanCalls),
        counts("Input tokens per call", (row) => row.inputTokensPerCall),
        figures("Re-patches", (row) => row.meanRepatches),
        figures("Median largest edit (lines)", (row) => row.medianLargestEdit),
        shares("Whole-file writes", (row) => row.wholeWriteShare),
        shares("Bash calls", (row) => row.shellShare),
        shares("Peak / window", (row) => row.peakContextShare),
        shares("Overflow", (row) => row.overflowRate),
        figures("Elisions", (row) => row.elisionsPerTask, perTask),
        figures("Summaries", (row) => row.summariesPerTask, perTask),
        figures("Recalls", (row) => row.recallsPerTask, perTask),
      ],
    ),
    ...stageBlocks(
      `Termination stages on ${name}`,
      "How far each scored episode got.",
      group,
      terminations.map((stage) => [stage, TERMINATIONS[stage][kind]]),
      ({ analyses }) => countStages(analyses).termination,
    ),
    ...stageBlocks(
      `Failure stages on ${name}`,
      "The earliest stage at which each unresolved episode failed, against the reference patch. An empty row had no such episode.",
      group,
      Object.entries({ ...FAILURES, unknown: "Not determined" }) as [FailureStage | "unknown", string][],
      ({ analyses }) => ({
        ...countStages(analyses).failure,
        unknown: countWhere(analyses, ({ row, failure }) => row.resolved === false && !failure),
      }),
    ),
  ];
}

function stopTable(study: Study, benchmark: string, all: AnalyzedConfig[]): Block[] {
  const { configs: entries, note } = ownOrComparable(study, all);
  const stops = [...new Set(entries.flatMap((entry) => Object.keys(entry.stops)))];
  // Nothing will continue an import.
  const absent = study.run.manifest.imported ? "Missing" : "Pending";
  const known = stops.some((stop) => stop !== "unknown");
  return table(
    `How episodes ended on ${benchmark}`,
    sentences("Counts of episodes.", note || `Errors and ${absent.toLowerCase()} ones have no verdict.`),
    known ? entries : [],
    [
      ...configColumns,
      ...stops.map((stop) =>
        counts<AnalyzedConfig>(
          stop === "unknown" ? "Not recorded" : capitalized(stop.replaceAll("_", " ")),
          (entry) => entry.stops[stop] ?? 0,
        ),
      ),
      counts("Errors", ({ errors }) => (note ? null : errors)),
      counts(absent, ({ pending }) => (note ? null : pending)),
    ],
  );
}

/** The columns that the user's components added with `metric()`. */
function metricTable(study: Study, benchmark: string, entries: AnalyzedConfig[]): Block[] {
  const metrics = study.run.metrics ?? [];
  if (metrics.length === 0) return [];
  const { configs, note } = comparable(study, entries, { costs: false });
  const column = (metric: string): Column<AnalyzedConfig> => {
    const mean = ({ rows }: AnalyzedConfig) => {
      const known = rows.filter((row) => row.status === "scored" && typeof row[metric] === "number");
      const tasks = partition(known, ({ task }) => task);
      return average(tasks.map((trials) => meanOver(trials, (row) => Number(row[metric]))));
    };
    return { ...figures(metric, mean, amount), data: (entry) => ({ [metric]: mean(entry) }) };
  };
  const caption = sentences("Means for a task. Test a difference with --metric.", note);
  return table(`Components' metrics on ${benchmark}`, caption, configs, [...configColumns, ...metrics.map(column)]);
}

export function behaviourSection(study: Study): Section {
  const blocks = [
    ...byKind(study).flatMap(trajectoryBlocks),
    ...byBenchmark(study.entries).flatMap(([benchmark, entries]) => [
      ...stopTable(study, benchmark, entries),
      ...metricTable(study, benchmark, entries),
    ]),
  ];
  return { title: "Trajectories", blocks };
}
