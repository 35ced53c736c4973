import { EARLY_SHARE } from "../../../experiments/stopping/evidence.ts";
import { type Arm, DEFAULT_ARM, splitAxis } from "../../../harness/config/arm.ts";
import type { Rates, Tariff } from "../../../harness/models/prices.ts";
import { partition } from "../../../util/collections.ts";
import { CORRECTIONS } from "../../../util/corrections.ts";
import { isRecord } from "../../../util/json.ts";
import { version } from "../../../util/package.ts";
import { axisText, plural } from "../../../util/text.ts";
import { decimal, percent, points, whole } from "../../compare/format.ts";
import { familyName, modelName } from "../../compare/names.ts";
import { labellerAgreement } from "../../labels/agreement.ts";
import { ENOUGH_TASKS, RESAMPLES } from "../../stats/bootstrap.ts";
import type { Section } from "../blocks.ts";
import { listed, type Study, sentences } from "../study.ts";

const distinct = <T>(items: T[]) => [...new Set(items)];
const EXACT = { minimumFractionDigits: 2, maximumFractionDigits: 8 };
const ALWAYS_STATED = [
  "planning",
  "actions",
  "tier",
  "window",
  "temperature",
  "top_p",
  "max_output",
  "max_steps",
  "time_limit",
];

function tariffText({ long_context: long, ...usual }: Tariff): string {
  const usd = (rate: number) => `$${rate.toLocaleString("en-US", EXACT)}`;
  const both = ({ input, output }: Rates) => `${usd(input)} and ${usd(output)}`;
  const longer = long ? `, or ${both(long)} where a prompt is above ${whole(long.above)} tokens` : "";
  const cached = usual.cached_input === undefined ? "" : `, ${usd(usual.cached_input)} for cached input`;
  const written = usual.cache_write === undefined ? "" : `, ${usd(usual.cache_write)} for writing to the cache`;
  return `${both(usual)} for a million input and output tokens${cached}${written}${longer}`;
}

const MODEL_SETTINGS = ["temperature", "top_p", "seed", "effort", "max_output", "context_limit", "extra_body"];

/** What the grid gives a model itself. These win over an arm's options. */
function ownSettings({ grid }: Study["run"]["manifest"], name: string): Record<string, unknown> {
  const models = grid?.models;
  return isRecord(models) && isRecord(models[name]) ? models[name] : {};
}

function modelText({ run: { manifest, servedBy } }: Study, name: string): string {
  const { model, api, scripted, price, route } = manifest.models[name] ?? {};
  const settings = ownSettings(manifest, name);
  const overrides = MODEL_SETTINGS.flatMap((key) => {
    const value = JSON.stringify(settings[key]);
    if (value === undefined || value === "{}") return [];
    return settings[key] === "omit" ? `no ${key} sent` : `${key} ${value}`;
  });
  const facts = [
    route && `a route between ${route.fast} and ${route.strong}, decided by ${route.decider}`,
    scripted ? "scripted, not an LLM" : api && `${model} through the ${api} API`,
    !scripted && servedBy[name]?.length && `served as ${listed(servedBy[name])}`,
    ...overrides,
    price && `priced at ${tariffText(price)}`,
    ...(price?.earlier ?? []).map((tariff) => `until ${tariff.until}, at ${tariffText(tariff)}`),
  ].filter(Boolean);
  return facts.length > 0 ? `${name} (${facts.join("; ")})` : name;
}

/** The settings that no axis varies: the usual ones, and any that differs from its default. */
function heldSettings({ run: { manifest } }: Study): string[] {
  const arms = manifest.configs.flatMap(({ arm }) => arm ?? []);
  return (Object.keys(DEFAULT_ARM) as (keyof Arm)[]).flatMap((option) => {
    const values = distinct(arms.map((arm) => JSON.stringify(arm[option])));
    const value = arms[0]?.[option];
    const usual = values[0] === JSON.stringify(DEFAULT_ARM[option]) && !ALWAYS_STATED.includes(option);
    if (values.length !== 1 || value === undefined || usual) return [];
    const models = Object.entries(manifest.models).flatMap(([name, { route }]) => (route ? [] : name));
    const overriding = models.filter(
      (name) => MODEL_SETTINGS.includes(option) && option in ownSettings(manifest, name),
    );
    if (overriding.length > 0) {
      const stated = `${option} ${axisText(option, String(value))} (except with ${listed(overriding)})`;
      return overriding.length < models.length ? stated : [];
    }
    if (typeof value === "object") return `custom ${option}`;
    return value === "task" ? "each task's own time limit" : `${option} ${axisText(option, value)}`;
  });
}

/** The components that every arm has, and the options that no axis varies. */
function componentSettings({ run: { manifest } }: Study): string[] {
  const used = manifest.configs.flatMap(({ arm }) => arm?.components ?? []);
  return partition(used, ({ name }) => name).flatMap((uses) => {
    const [{ name, options }] = uses;
    const fixed = Object.keys(options).flatMap((key) => {
      const values = distinct(uses.map((use) => JSON.stringify(use.options[key])));
      return values.length === 1 ? `${key} ${values[0]}` : [];
    });
    const settings = fixed.length > 0 ? listed(fixed) : undefined;
    if (uses.length < manifest.configs.length) return settings ? `Where it was on, ${name} had ${settings}.` : [];
    return `Every arm had the component ${name}${settings ? `, with ${settings}` : ""}.`;
  });
}

function costMethod({ run, cost, entries }: Study): string | false {
  if (entries.every((entry) => entry.cost === null)) return false;
  if (run.manifest.imported) return "Costs are those that the files record.";
  return cost.column === "cost_usd"
    ? "Costs are at list price, with no discount for caching."
    : "Costs are cache-aware: the start of a request that repeats the arm's previous request is priced as cached input. The list price has no such discount.";
}

function design(study: Study): string {
  const { manifest } = study.run;
  const { configs, starts, imported, trials } = manifest;
  const benchmarks = Object.entries(manifest.benchmarks).map(
    ([name, { tasks, excluded }]) =>
      `${name} (${plural(tasks.length, "task")}${excluded.length > 0 ? `, after excluding ${excluded.length} from every arm` : ""})`,
  );
  const varied = manifest.axes.flatMap((axis) => {
    const [component, option] = splitAxis(axis);
    // An arm with a component off only shows the defaults of its options.
    const having = configs.filter(({ axes }) => option === undefined || axes[component] !== "off");
    const values = distinct(having.map(({ axes }) => axisText(axis, axes[axis] ?? "")));
    return values.length > 1 ? `${axis} (${values.join(", ")})` : [];
  });
  const routed = Object.values(manifest.models).flatMap(({ route }) => (route ? [route.fast, route.strong] : []));
  const models = distinct([...configs.map(({ model }) => model), ...routed])
    .filter(modelName)
    .map((name) => modelText(study, name));
  const held = heldSettings(study);
  const sandboxes = distinct(starts.flatMap((start) => start.sandboxes));
  return sentences(
    imported
      ? `We imported ${plural(configs.length, "config")} from ${imported} files,`
      : `We ran ${plural(configs.length, "config")}`,
    `on ${listed(benchmarks)}, with ${plural(trials, "trial")} of each task.`,
    models.length === 0
      ? "The files name no model."
      : `The ${models.length > 1 ? "models were" : "model was"} ${listed(models)}.`,
    varied.length > 0 && `Arms differed in ${listed(varied)}.`,
    held.length > 0 && `Every arm had ${listed(held)}.`,
    ...componentSettings(study),
    starts.length > 0 &&
      `Episodes ran under ablate ${listed(distinct(starts.map(({ ablate }) => ablate)))} on ${listed(distinct(starts.map(({ platform }) => platform)))}${sandboxes.length > 0 ? `, in ${listed(sandboxes)} sandboxes` : ""}, starting on ${starts[0]?.at.slice(0, 10)}.`,
    starts.some(({ share }) => share) &&
      "Arms shared each step of a task until they differed in a request or a command, and each was charged for every step on its path.",
    costMethod(study),
  );
}

const INTERVALS = {
  score: "Tango's score interval for one pair of episodes a task",
  bootstrap: "a bootstrap over tasks for several trials",
  adjusted_t: `a t interval, with one won and one lost task added, for an average over configs, and for several trials where fewer than ${ENOUGH_TASKS} tasks differ`,
  t: "a t interval for a metric",
  sequence: "a confidence sequence from the same e-value, for a comparison that did not run every task",
};

function stoppingMethod({ seed = 0, margin }: Study["run"]["manifest"]): string {
  const within =
    margin === undefined
      ? ""
      : `, or once its confidence sequence lay within ${points(margin).slice(1)} points of zero`;
  return sentences(
    `Tasks ran in a random order (seed ${seed}), and a comparison stopped once Benjamini–Hochberg at 0.05 rejected it${within}.`,
    `Its p is the smaller of 1/(${EARLY_SHARE} e), where e is the largest value of a beta-mixture e-value over the leading tasks, and, if it ran every task, that test's p over ${1 - EARLY_SHARE}.`,
    "Every interval is widened to hold wherever the run stopped. Skipped episodes count neither as missing nor as failures.",
  );
}

function inference({ families, options, level, run, entries, judge }: Study): string {
  const { alpha = 0.05, correction = "bh", margin, nonInferiority, midP } = options;
  const named = partition(families, (family) => familyName(family)).map(
    (group) => `${familyName(group[0])} (${listed(distinct(group.map(({ tests }) => plural(tests.length, "test"))))})`,
  );
  const methods = distinct(
    families.flatMap(({ tests, averages }) => [...tests, ...averages].flatMap(({ interval }) => interval ?? [])),
  )
    .sort()
    .reverse();
  const test = run.manifest.trials > 1 ? "sign-flip test on per-task differences" : "McNemar test";
  const labellers = distinct(entries.flatMap(({ analyses }) => distinct(analyses.map(({ labeller }) => labeller))));
  return sentences(
    "The task is the unit of analysis. An episode without a verdict counts as missing, not as a failure.",
    families.length > 0 &&
      `Each comparison holds every other axis fixed, uses complete pairs, and is a two-sided ${midP ? "mid-p" : "exact"} ${test}. We applied the ${CORRECTIONS[correction]} correction at ${alpha} within each family, for each benchmark: ${listed(named)}.`,
    run.manifest.stopEarly && stoppingMethod(run.manifest),
    margin !== undefined &&
      `A difference that is not significant is equivalent when its interval lies within ${points(margin).slice(1)} points of zero.`,
    nonInferiority !== undefined &&
      `Non-inferiority at a margin of ${points(nonInferiority).slice(1)} points is a one-sided test at ${alpha / 2}, corrected within the same families.`,
    methods.length > 0 &&
      `${level} intervals for differences are: ${methods.map((method) => INTERVALS[method]).join("; ")}.`,
    methods.some((method) => method !== "score" && method !== "sequence") &&
      "Where the exact test excludes zero and such an interval does not, that end comes from inverting the test.",
    `Success rates have Wilson intervals${run.manifest.trials > 1 ? ", or bootstrap ones where enough tasks vary" : ""}. Cost and time have seeded percentile bootstrap intervals over tasks, from ${plural(RESAMPLES, "resample")}.`,
    families.length > 0 &&
      "A difference that could easily have been missed is one that a single uncorrected test has under 80% power to find, at the discordance observed.",
    labellers.length > 0 &&
      `Trajectories were labelled by ${listed(labellers.map((name) => (name === "rules" ? "rules that parse each command" : `the judge ${name}`)))}.`,
    ...(judge ? labellerAgreement(run, judge) : []).map(
      ({ kind, units, agreement, kappa }) =>
        `On ${plural(units, kind === "repair" ? "turn" : "tool call")} of ${kind} tasks, judge and rules agreed ${percent(agreement)} of the time (Cohen's kappa ${decimal(kappa, 2)}).`,
    ),
    `The analysis used ablate ${version}.`,
  );
}

export function methodSection(study: Study): Section {
  return { title: "Methods", blocks: [design(study), inference(study)] };
}
