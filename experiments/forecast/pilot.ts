import { groupBy } from "../../util/collections.ts";
import { UsageError } from "../../util/errors.ts";
import { seededRandom, shuffledByName } from "../../util/random.ts";
import { plural } from "../../util/text.ts";
import type { Task } from "../benchmarks/benchmark.ts";
import { termsOfModels } from "../cohort/job.ts";
import type { Configs } from "../grid/configs.ts";
import type { Grid } from "../grid/load.ts";
import type { Row } from "../journal/row.ts";
import type { Run } from "../journal/run.ts";
import { finishedCohorts } from "../results/cohorts.ts";
import { journalOf } from "../results/open.ts";
import { needsStandIn, playCohort } from "./play.ts";
import { type EpisodeShape, shapeOf } from "./shape.ts";
import { type CohortUsage, playedUsage, recordedUsage, withPlayed } from "./usage.ts";

// What a grid's cohorts would take on a pilot's tasks: as recorded for the arms that it ran, and as played for the rest.

/** Stands in for a task of a benchmark whose data is not at hand. */
const PLAIN_TASK: Task = {
  name: "",
  hash: "",
  format: "",
  kind: "repair",
  instruction: "",
  environment: { env: {}, network: "none", buildSeconds: 0 },
};
/** An episode that stopped for one of these would have gone on under other settings. */
const CUT_SHORT = ["overflow", "step_limit", "time_limit", "cost_limit"];

/** The grid's configs of one benchmark and model. */
export interface ForecastTarget {
  benchmark: string;
  model: string;
  configs: Configs["configs"];
  models: Configs["models"];
  /** Any task of the benchmark, for its environment and time limit. */
  task?: Task;
  /** The most tasks to play. Default: all. */
  mostPlayed?: number;
}

export interface TaskSample {
  task: string;
  usage: CohortUsage;
  /** Where arms were played: equal for two that never parted. */
  lastSteps?: Map<string, string | undefined>;
}

export interface PilotSamples {
  samples: TaskSample[];
  /** The configs that the pilot did not run. */
  played: string[];
  notices: string[];
}

type Cohort = [Row, ...Row[]];

/** The pilot's cohorts of the same benchmark and model, or else of any other. */
function nearestCohorts(pilot: Run, target: ForecastTarget, notices: string[]): Cohort[] {
  // An import has a row for each task that any of its configs has.
  let cohorts = finishedCohorts(pilot).filter((rows) => rows.some(({ turns }) => turns !== null));
  for (const column of ["benchmark", "model"] as const) {
    const same = cohorts.filter(([row]) => row[column] === target[column]);
    const names = [...new Set(cohorts.map(([row]) => row[column]))];
    const others = names.length > 1 ? `its ${plural(names.length, column)}` : names[0];
    if (same.length > 0) cohorts = same;
    else
      notices.push(
        `The pilot lacks the ${column} ${target[column]}, so the sizes of ${others} stand in. The range does not allow for that.`,
      );
  }
  return cohorts;
}

/** The configs that ended in most of the cohorts. A run that shared nothing says nothing of what sharing costs. */
function recordedConfigs({ manifest }: Run, cohorts: Cohort[], { configs }: ForecastTarget): string[] {
  if (manifest.starts.some(({ share }) => !share)) return [];
  const rows = groupBy(cohorts.flat(), ({ config }) => config);
  return configs.flatMap(({ id }) => (2 * (rows.get(id)?.length ?? 0) > cohorts.length ? id : []));
}

/** One cohort for each task, in a random order. Where a task has several, trials and models take turns. */
function oneForEachTask(cohorts: Cohort[]): Cohort[] {
  const tasks = Array.from(
    groupBy(cohorts, ([{ task }]) => task),
    ([name, own]) => ({ name, own }),
  );
  return shuffledByName(tasks, 0).map(({ own }, index) => own[index % own.length] as Cohort);
}

const wasCutShort = ({ stop }: Row) => CUT_SHORT.includes(stop ?? "");

/** The shape of the episode that its harness disturbed least. */
function plainestShape(pilot: Run, cohort: Cohort): { cohort: Cohort; shape: EpisodeShape; isCut: boolean }[] {
  const trajectories = pilot.trajectories(cohort[0]);
  const compactions = (row: Row) => (row.elisions ?? 0) + (row.summaries ?? 0);
  // A component may change what the agent sees, for example by cutting outputs.
  const components = (row: Row) =>
    pilot.manifest.configs.find(({ id }) => id === row.config)?.arm?.components?.length ?? 0;
  const [row] = cohort
    .filter(({ config }) => trajectories.get(config)?.turns.length)
    .sort(
      (a, b) =>
        Number(wasCutShort(a)) - Number(wasCutShort(b)) ||
        (wasCutShort(a)
          ? (b.turns ?? 0) - (a.turns ?? 0)
          : components(a) - components(b) || compactions(a) - compactions(b)),
    );
  const trajectory = row && trajectories.get(row.config);
  return row && trajectory ? [{ cohort, shape: shapeOf(trajectory, row.seconds), isCut: wasCutShort(row) }] : [];
}

/** An episode that was cut short goes on as a longer one did, drawn at random. */
function shapesOf(pilot: Run, cohorts: Cohort[], notices: string[]) {
  const found = cohorts.flatMap((cohort) => plainestShape(pilot, cohort));
  const cut = found.filter(({ isCut }) => isCut).length;
  if (cut > 0) {
    notices.push(
      `On ${cut} of ${plural(found.length, "task")}, a window or a limit cut every episode of the pilot short. Arms that would go on may cost more than forecast.`,
    );
  }
  return found.map(({ cohort, shape, isCut }) => {
    const { length } = shape.turns;
    const longer = isCut ? found.filter((other) => !other.isCut && other.shape.turns.length > length) : [];
    const rest = longer[Math.floor(seededRandom(cohort[0].task)() * longer.length)]?.shape.turns.slice(length) ?? [];
    return { cohort, shape: { ...shape, turns: [...shape.turns, ...rest] } };
  });
}

function playingNotices({ settings }: Grid, { model, configs }: ForecastTarget, played: string[]): string[] {
  const arms = configs.filter(({ id }) => played.includes(id));
  const standIns = arms.filter(({ arm }) => needsStandIn(arm)).map(({ label }) => label);
  const components = [...new Set(arms.flatMap(({ arm }) => arm.components ?? []).map(({ name }) => name))];
  return [
    standIns.length > 0 && `The built-in loop and tools stand in for those of ${standIns.join(", ")}.`,
    components.length > 0 &&
      `A played agent calls no tool that a component adds, and so no sub-agent. If ${components.join(" or ")} adds one, run its arms in the pilot.`,
    ["service", "model"].includes(settings.routes[model]?.decider.type ?? "") &&
      `The route ${model} is played without its decider's answers, as when that fails.`,
  ].filter((notice) => notice !== false);
}

/** Throws a `UsageError` where the pilot has nothing to go by. */
export async function samplePilot(grid: Grid, pilot: Run, target: ForecastTarget): Promise<PilotSamples> {
  const { benchmark, model, configs, task = PLAIN_TASK, mostPlayed } = target;
  const notices: string[] = [];
  const nearest = nearestCohorts(pilot, target, notices);
  const ran = recordedConfigs(pilot, nearest, target);
  const played = configs.flatMap(({ id }) => (ran.includes(id) ? [] : id));
  const cohorts = oneForEachTask(nearest.filter((rows) => ran.every((id) => rows.some(({ config }) => config === id))));
  const recorded = ([row]: Cohort) => recordedUsage(pilot.dir, journalOf(pilot, row), ran, target);
  const samples: TaskSample[] = [];
  if (played.length === 0) {
    for (const cohort of cohorts) samples.push({ task: cohort[0].task, usage: recorded(cohort) });
  } else {
    notices.push(...playingNotices(grid, target, played));
    const job = {
      ...termsOfModels(target),
      id: "played",
      rank: 0,
      task,
      arms: configs.map(({ id, arm }) => ({ config: id, arm })),
      modelName: model,
      route: grid.settings.routes[model],
      share: true,
    };
    for (const { cohort, shape } of shapesOf(pilot, cohorts.slice(0, mostPlayed), notices)) {
      const key = { benchmark, model, task: cohort[0].task, trial: 1 };
      const { usage, lastSteps } = playedUsage(await playCohort({ ...job, key }, shape, grid), played, target);
      if (shape.turns.some(({ seconds }) => seconds === undefined)) usage.seconds = null;
      samples.push({ task: key.task, usage: ran.length > 0 ? withPlayed(recorded(cohort), usage) : usage, lastSteps });
    }
  }
  if (samples.length > 1) return { samples, played, notices };
  throw new UsageError(
    `${pilot.dir} cannot serve as a pilot: it needs finished episodes with their trajectories on at least 2 tasks, and has ${samples.length}. Make one with: ablate run GRID --sample 30 --out DIR`,
  );
}
