import { table } from "arquero";
import type { RowColumns } from "../../experiments/journal/row.ts";
import type { Episode } from "../../experiments/journal/run.ts";
import { partition } from "../../util/collections.ts";
import type { StoppingState } from "../stats/sequential.ts";

export const MECHANISMS = ["elisions", "summaries", "recalls", "plan_updates"] as const;
export type Mechanism = (typeof MECHANISMS)[number];

/** What a comparison reads of an episode. A run's row will do. */
export interface ComparedEpisode extends Partial<Pick<RowColumns, "cost_usd" | "cache_aware_cost_usd" | Mechanism>> {
  task: string;
  trial?: string | number;
  /** Null where the episode has no verdict. */
  resolved: boolean | null;
  status?: string;
  stop?: string | null;
  recovery?: string;
  flags?: string | null;
  /** Both are set where the run stops early. */
  task_order?: number | null;
  needed?: boolean | null;
  /** Equal for two episodes that sent the same requests. */
  requestsDigest?: string | null;
  /** Any other column can be compared as a metric. */
  [column: string]: unknown;
}

/** One task and trial in two arms. A side is absent where a table has no row for it. */
export interface Pair {
  treatment?: ComparedEpisode;
  baseline?: ComparedEpisode;
}

/** Whether the two episodes differed in a request, a file or the verdict. */
export const hasDiverged = ({ treatment, baseline }: Required<Pair>) =>
  treatment.requestsDigest !== baseline.requestsDigest || treatment.resolved !== baseline.resolved;

export interface TaskPairs {
  task: string;
  planned: Pair[];
  /** Those that ran to their end in both arms. */
  complete: Required<Pair>[];
  /** Where the run stops early: the task's place in the random order. */
  order?: number;
  /** Why no test may read it: it is past a stopping point, or it or a task before it is still under way. */
  unread?: "skipped" | "waiting";
}

/** An episode's success as 0 or 1, or its value of a metric. Null where that is unknown. */
export function measure(episode: ComparedEpisode | undefined, metric = "resolved"): number | null {
  const value = episode?.[metric];
  return typeof value === "number" || typeof value === "boolean" ? Number(value) : null;
}

const hasEnded = (episode?: ComparedEpisode) =>
  typeof episode?.resolved === "boolean" || episode?.status === "ungraded";
const isComplete = (pair: Pair): pair is Required<Pair> => hasEnded(pair.treatment) && hasEnded(pair.baseline);

/** The tasks of a run that stops early, in its order. Only the leading ones that are needed and have ended are read. */
function inSequence(tasks: TaskPairs[]): TaskPairs[] {
  const episodesOf = ({ planned }: TaskPairs) => planned.flatMap(({ treatment, baseline }) => [treatment, baseline]);
  const orderOf = (task: TaskPairs) => episodesOf(task).find(Boolean)?.task_order ?? undefined;
  if (!tasks[0] || orderOf(tasks[0]) === undefined) return tasks;
  let waiting = false;
  return tasks
    .map((task) => ({ ...task, order: orderOf(task) ?? 0 }))
    .sort((a, b) => a.order - b.order)
    .map((task): TaskPairs => {
      const episodes = episodesOf(task);
      if (episodes.some((episode) => episode?.needed === false)) return { ...task, complete: [], unread: "skipped" };
      waiting ||= episodes.some((episode) => episode?.status === "pending");
      return waiting ? { ...task, complete: [], unread: "waiting" } : task;
    });
}

/** How far a comparison got. Undefined unless its run stops early. */
export function stoppingOf(tasks: TaskPairs[]): StoppingState | undefined {
  if (tasks[0]?.order === undefined) return undefined;
  return tasks.some(({ unread }) => unread) ? "partial" : "finished";
}

/** The place in the sequence of one task that stands for the same task of several comparisons. */
export function placeOf(group: TaskPairs[]): Pick<TaskPairs, "order" | "unread"> {
  const unread = (["skipped", "waiting"] as const).find((why) => group.some((task) => task.unread === why));
  return { order: group[0]?.order, unread };
}

/** Gives each distinct value a number from 0. */
function numbering(): (value: unknown) => number {
  const numbers = new Map<unknown, number>();
  return (value) => numbers.get(value) ?? numbers.set(value, numbers.size).size - 1;
}

/** The pairs of each of many comparisons. Episodes pair by task and trial. */
export function pairAll(comparisons: Record<keyof Pair, ComparedEpisode[]>[]): TaskPairs[][] {
  // One join for all comparisons, on one number, takes a third of the time of a join for each on names.
  const [taskNumber, trialNumber] = [numbering(), numbering()];
  const most = comparisons.reduce((count, { treatment, baseline }) => count + treatment.length + baseline.length, 0);
  const keyed = (side: keyof Pair) => {
    const columns = { key: [] as number[], episode: [] as ComparedEpisode[] };
    for (const [index, comparison] of comparisons.entries()) {
      for (const episode of comparison[side]) {
        const slot = trialNumber(episode.trial) * most + taskNumber(episode.task);
        columns.key.push(slot * comparisons.length + index);
        columns.episode.push(episode);
      }
    }
    return table({ [`${side}Key`]: columns.key, [side]: columns.episode });
  };
  const joined = keyed("treatment").join_full(keyed("baseline"), ["treatmentKey", "baselineKey"]);
  const [treatmentKeys, baselineKeys] = [joined.array("treatmentKey"), joined.array("baselineKey")];
  const [treatments, baselines] = [joined.array("treatment"), joined.array("baseline")];
  const byTask = comparisons.map(() => new Map<string, Pair[]>());
  for (let row = 0; row < joined.size; row++) {
    const pair: Pair = { treatment: treatments[row], baseline: baselines[row] };
    const task = (pair.treatment ?? pair.baseline)?.task ?? "";
    const tasks = byTask[(treatmentKeys[row] ?? baselineKeys[row]) % comparisons.length];
    if (!tasks?.get(task)?.push(pair)) tasks?.set(task, [pair]);
  }
  return byTask.map((tasks) =>
    inSequence(
      Array.from(tasks, ([task, planned]) => ({
        task,
        planned,
        complete: planned.every(isComplete) ? planned : planned.filter(isComplete),
      })),
    ),
  );
}

export function pairUp(treatment: ComparedEpisode[], baseline: ComparedEpisode[]): TaskPairs[] {
  return pairAll([{ treatment, baseline }]).flat();
}

/** The tasks, each with only those complete pairs in which both arms have a value of `metric`. */
export function knownPairs(tasks: TaskPairs[], metric?: string): TaskPairs[] {
  const isKnown = ({ treatment, baseline }: Pair) =>
    measure(treatment, metric) !== null && measure(baseline, metric) !== null;
  return tasks
    .map((task) => (task.complete.every(isKnown) ? task : { ...task, complete: task.complete.filter(isKnown) }))
    .filter(({ complete }) => complete.length > 0);
}

/**
 * Several comparisons as one. A task still counts once, since arms share steps. It is complete only where each
 * comparison has it, or the average would be over different arms on different tasks.
 */
export function poolPairs(comparisons: TaskPairs[][]): TaskPairs[] {
  return partition(comparisons.flat(), ({ task }) => task).map((group) => ({
    task: group[0].task,
    ...placeOf(group),
    planned: group.flatMap(({ planned }) => planned),
    complete: group.every(({ complete }) => complete.length > 0) ? group.flatMap(({ complete }) => complete) : [],
  }));
}

export function episodesByConfig(episodes: Episode[]): Map<string, ComparedEpisode[]> {
  return new Map(
    partition(episodes, ({ row }) => row.config).map((group) => [
      group[0].row.config,
      group.map(({ row, requests }) => ({ requestsDigest: requests, ...row })),
    ]),
  );
}
