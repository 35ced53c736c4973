import { z } from "zod";
import type { Arm } from "../../harness/config/arm.ts";
import type { Price } from "../../harness/models/prices.ts";
import { isRecord, type JsonObject } from "../../util/json.ts";

export const FORMAT_VERSION = 2;

const text = z.string();
/** Settings are checked when a grid is loaded. A run keeps them as the release that wrote it had them. */
const stored = <T>() => z.custom<T>(isRecord);
const axisValue = z.union([text, z.number()]);

const usd = z.number().nonnegative();
const rates = z.looseObject({ input: usd, output: usd, cached_input: usd.optional(), cache_write: usd.optional() });
const tariff = rates.extend({ long_context: rates.extend({ above: z.number() }).optional() });
const price: z.ZodType<Price> = tariff.extend({ earlier: z.array(tariff.extend({ until: text })).optional() });

/** An arm with a model and a benchmark. */
const config = z.object({
  /** A hash of `identity`. */
  id: text,
  benchmark: text,
  /** A key of the manifest's `models`. */
  model: text,
  /** Short, and unique within a benchmark and model, such as `T4 32k`. */
  label: text,
  /** A value for each of the manifest's axes. */
  axes: z.record(text, axisValue),
  /** Everything that can affect a result. */
  identity: stored<JsonObject>(),
  /** Absent in an imported run. Its `window` is the usable one, which a model's limit may put below the axis's. */
  arm: stored<Arm>().optional(),
});

const modelEntry = z.object({
  /** Part of each cohort's identity. */
  hash: text,
  /** The name sent to the server, and its API. Absent for a route or an import. */
  model: text.optional(),
  api: text.optional(),
  /** No LLM is involved. */
  scripted: z.boolean(),
  price: price.optional(),
  contextLimit: z.number().optional(),
  /** Set for a route: the keys of its models. */
  route: z.object({ fast: text, strong: text, decider: text }).optional(),
});

const taskEntry = z.object({ name: text, hash: text, kind: z.enum(["repair", "terminal"]) });

const benchmarkEntry = z.object({
  format: text,
  tasks: z.array(taskEntry),
  /** Left out of every arm alike, each with its reason. */
  excluded: z.array(z.object({ name: text, reason: text })),
});

/** Tests that are corrected together. `treatment` and `baseline` are config ids. */
const family = z.object({
  benchmark: text,
  by: text,
  baseline: z.record(text, axisValue),
  tests: z.array(z.object({ treatment: text, baseline: text })),
});

const start = z.object({
  at: text,
  ablate: text,
  node: text,
  platform: text,
  share: z.boolean(),
  sandboxes: z.array(text),
});

const fields = z.object({
  version: z.int(),
  name: text,
  /** Set where the episodes came from another tool, to that tool's format. */
  imported: text.optional(),
  /** Set by `ablate solve`, where a person may have had a hand in the episode. `folder` is the one it ran in. */
  byHand: z.object({ folder: text.optional() }).optional(),
  /** The row's axis columns, in order. */
  axes: z.array(text),
  configs: z.array(config),
  models: z.record(text, modelEntry),
  /** Of models that have left the grid, whose calls still count as spent. */
  formerPrices: z.record(text, price.optional()).optional(),
  benchmarks: z.record(text, benchmarkEntry),
  families: z.array(family),
  trials: z.int().positive(),
  /** Set where comparisons stop once they are settled. */
  stopEarly: z.boolean().optional(),
  /** A difference in success too small to matter, as a fraction. */
  margin: z.number().optional(),
  /** Of the random order of tasks. */
  seed: z.int().optional(),
  /** The cap on the run's spend, which holds until a start gives another. */
  budgetUsd: z.number().optional(),
  /** The limit on finished cohorts' checkpoints, where a start has given one. */
  keepCheckpointsGb: z.number().optional(),
  /** The resolved grid, without headers or credentials. */
  grid: stored<JsonObject>().optional(),
  /** The grid's file at the last start, relative to the run's folder. */
  gridFile: text.optional(),
  /** One entry each time the run was started or resumed. */
  starts: z.array(start),
  /** Set as the file is written, so that an edit that loses episodes is noticed. */
  episodesChecksum: text.optional(),
});

/** A name that is repeated, or that refers to nothing, would count episodes twice or not at all. */
function checkNames({ axes, configs, models, benchmarks, families }: Manifest, context: z.RefinementCtx): void {
  const refuse = (message: string, ...path: PropertyKey[]) => context.addIssue({ code: "custom", message, path });
  const distinct = (names: string[], ...path: string[]) => {
    const seen = new Set<string>();
    for (const name of names) if (seen.size === seen.add(name).size) refuse(`${name} is there twice`, ...path);
    return seen;
  };
  const ids = distinct(
    configs.map(({ id }) => id),
    "configs",
  );
  for (const [name, { tasks }] of Object.entries(benchmarks))
    distinct(
      tasks.map((task) => task.name),
      "benchmarks",
      name,
      "tasks",
    );
  for (const [at, { model, benchmark, axes: values }] of configs.entries()) {
    if (!Object.hasOwn(models, model)) refuse(`there is no model ${model}`, "configs", at);
    if (!Object.hasOwn(benchmarks, benchmark)) refuse(`there is no benchmark ${benchmark}`, "configs", at);
    for (const axis of axes) if (!Object.hasOwn(values, axis)) refuse(`it has no ${axis}`, "configs", at, "axes");
  }
  for (const [at, { benchmark, tests }] of families.entries()) {
    if (!Object.hasOwn(benchmarks, benchmark)) refuse(`there is no benchmark ${benchmark}`, "families", at);
    for (const id of tests.flatMap(Object.values)) if (!ids.has(id)) refuse(`there is no config ${id}`, "families", at);
  }
}

/** What a run folder was asked to hold: `run.json`. Its episodes are every config × task × trial. */
export const manifestSchema = fields.superRefine(checkNames);

export type AxisValue = z.output<typeof axisValue>;
export type Config = z.output<typeof config>;
export type ModelEntry = z.output<typeof modelEntry>;
export type TaskEntry = z.output<typeof taskEntry>;
export type BenchmarkEntry = z.output<typeof benchmarkEntry>;
export type Family = z.output<typeof family>;
export type Manifest = z.output<typeof fields>;
