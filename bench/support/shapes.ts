import { readFileSync } from "node:fs";
import { join } from "node:path";
import { parseArgs } from "node:util";
import PQueue from "p-queue";
import { parse } from "yaml";
import { runCohort } from "../../experiments/cohort/driver.ts";
import { type CohortJob, cohortOf } from "../../experiments/cohort/job.ts";
import type { Services } from "../../experiments/cohort/services.ts";
import { type EpisodeShape, filler, outputFrom, replyFrom } from "../../experiments/forecast/shape.ts";
import { loadGrid } from "../../experiments/grid/load.ts";
import type { Run, Spend } from "../../experiments/journal/run.ts";
import { openRun } from "../../experiments/results/open.ts";
import type { OpenBackend } from "../../experiments/sweep/backend.ts";
import { runSweep, type SweepOptions } from "../../experiments/sweep/sweep.ts";
import type { Endpoint } from "../../harness/models/endpoint.ts";
import type { Sandbox } from "../../harness/sandbox/sandbox.ts";
import { writeFiles } from "../../test/support/files.ts";
import { checkpoints, commandsOnly } from "../../test/support/memory-sandbox.ts";
import { packagePath } from "../../util/package.ts";
import { seededRandom } from "../../util/random.ts";
import { recordedSizes, type ShapeLine, SIZE_OPTIONS } from "./recorded-sizes.ts";

// The real sweep, driver, loop and journal, on the sizes of recorded trajectories. The model and the sandbox are in
// memory, and outcomes are synthetic.

/** By task name. Each shape is used twice. `scale` multiplies its length and its observations. */
export function shapesOf(lines: ShapeLine[], scale = 1): Map<string, EpisodeShape> {
  const shapes = lines.flatMap(({ task, preamble, turns }) => {
    const scaled = turns.map(([said, seen]) => ({ said, seen: seen * scale }));
    const shape = { preamble, turns: [...Array.from({ length: scale }, () => scaled).flat(), { said: 10, seen: 0 }] };
    return [1, 2].map((copy): [string, EpisodeShape] => [`${task}-${copy}`, shape]);
  });
  return new Map(shapes);
}

/** Reads `SIZES [--every N] [--out DIR]`. A folder that is given is kept, and resumed. */
export function shapeArguments(): { lines: ShapeLine[]; out: string | undefined } {
  const options = { ...SIZE_OPTIONS, out: { type: "string" } } as const;
  const { values, positionals } = parseArgs({ options, allowPositionals: true });
  return { lines: recordedSizes(positionals[0], values), out: values.out };
}

export function paperArms() {
  const { defaults, sweep, compare } = parse(readFileSync(packagePath("grids/paper.yaml"), "utf8"));
  return { defaults, sweep, compare };
}

/** The paper's 20 tier arms, tested against T0. */
export function tierArms(defaults: object = {}) {
  const paper = paperArms();
  return { defaults: { ...paper.defaults, ...defaults }, sweep: paper.sweep[0], compare: paper.compare[0] };
}

/** The chance that an episode which reaches its end resolves the task. Two such episodes disagree on 20% of tasks. */
export function chanceOf(...task: (string | number)[]): number {
  return seededRandom("difficulty", ...task)() < 0.6 ? 0.887 : 0.113;
}

/** Its state is the number of commands run and the luck of the last one. Any path reads as that state. */
function sandboxAt(state: string, shape: EpisodeShape, noise: () => string): Sandbox {
  return {
    ...commandsOnly,
    read: async () => Buffer.from(state),
    async run(command) {
      state = `${Number.parseInt(state, 10) + 1} ${/luck=([\d.]+)/.exec(command)?.[1]}`;
      return { exitCode: 0, timedOut: false, output: Buffer.from(noise() + outputFrom(shape, command)) };
    },
    hasLiveProcess: async () => false,
    checkpoint: async () => ({ id: state }),
    close: async () => {},
  };
}

/** Its luck is drawn from the size of each prompt, so arms that have parted have their own, in whatever order they run. */
function endpointFor(shape: EpisodeShape, seed: string): Endpoint {
  return {
    ready: async () => {},
    async call(request) {
      const { reply } = replyFrom(shape, request);
      const luck = seededRandom(seed, reply.usage.fresh)().toFixed(3);
      for (const call of reply.message.calls) call.arguments = call.arguments.replace('"}', ` luck=${luck}"}`);
      return { reply, seconds: 0, day: "2026-01-01" };
    },
  };
}

export interface World {
  shapes: Map<string, EpisodeShape>;
  /** Every command prints a number that no other does. All have one length, so they change no prompt's size. */
  noisy?: boolean;
}

let commands = 0;

function servicesFor({ key }: CohortJob, { shapes, noisy }: World) {
  const shape = shapes.get(key.task) as EpisodeShape;
  const noise = () => (noisy ? `${String(++commands).padStart(9, "0")}\n` : "");
  const openTask: Services["openTask"] = async () => ({
    environment: {
      kind: "bubblewrap",
      takesTurns: false,
      release: async () => {},
      start: async () => sandboxAt("0", shape, noise),
      restore: async (_home, _store, id) => sandboxAt(id, shape, noise),
    },
    async grade(sandbox) {
      const [ran = 0, luck = 1] = String(await sandbox.read("state", 100))
        .split(" ")
        .map(Number);
      // An episode that was cut short, as by an overflow, fails.
      const resolved = ran === shape.turns.length - 1 && luck < chanceOf(key.task);
      return { resolved, reward: Number(resolved), log: "" };
    },
  });
  return { checkpoints, openTask, endpoints: { [key.model]: endpointFor(shape, `${key.task} ${key.trial}`) } };
}

function backendFor(world: World): OpenBackend {
  return async ({ grid, concurrency = 8 }) => {
    const slots = new PQueue({ concurrency });
    return {
      capacity: concurrency + 2,
      sandboxes: ["bubblewrap"],
      contextLimits: {},
      async run(job, journal, signal) {
        const cohort = await cohortOf(job, grid.componentsOf);
        await runCohort(cohort, { ...servicesFor(job, world), journal, slots, signal });
      },
      gateState: () => undefined,
      close: async () => {},
    };
  };
}

/** Writes a task for each shape into `dir`. */
export function shapeStudy(dir: string, world: World) {
  const files = [...world.shapes].flatMap(([name, { preamble }]) => [
    [`tasks/${name}/task.toml`, '[environment]\nnetwork_mode = "no-network"\n'],
    [`tasks/${name}/instruction.md`, filler(preamble)],
    [`tasks/${name}/tests/test.sh`, ""],
  ]);
  writeFiles(dir, { ...Object.fromEntries(files), "model.js": "export default () => ({ text: '' });" });
  const gridOf = (settings: object) => {
    const models = { scripted: { api: "scripted", script: "model.js", price: { input: 0.05, output: 0.2 } } };
    const benchmarks = { shapes: { format: "harbor", path: "tasks" } };
    writeFiles(dir, { "grid.yaml": JSON.stringify({ models, benchmarks, ...settings }) });
    return loadGrid(join(dir, "grid.yaml"));
  };
  return {
    gridOf,
    /** Runs or resumes the run `name`. */
    async run(name: string, settings: object, options: Partial<SweepOptions> = {}): Promise<Run> {
      const out = join(dir, name);
      await runSweep(await gridOf(settings), { out, backend: backendFor(world), ...options });
      return openRun(out);
    },
  };
}

export const tokensOf = ({ inputTokens, outputTokens }: Spend) => inputTokens + outputTokens;
