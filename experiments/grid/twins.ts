import { COMPONENT_OPTIONS, componentFiles, slotFiles } from "../../harness/components.ts";
import { type Arm, COMPONENT_FILE, splitAxis } from "../../harness/config/arm.ts";
import { mechanismsOf } from "../../harness/context/tiers.ts";
import { groupBy } from "../../util/collections.ts";
import { digest } from "../../util/json.ts";
import { memoized } from "../../util/memo.ts";
import { type Cell, type Design, type LabelledDesign, placeOf } from "./arms.ts";
import type { Axes, Fail } from "./axes.ts";
import type { GridSettings } from "./schema.ts";

// Twins are arms that differ only in settings that nothing reads. A test between them would find no effect of a
// treatment that was never given.

/** Settings that only some built-in parts read. A user's code reads them by name, or through one of `helpers`. */
const CONDITIONAL: { settings: string[]; readIf(arm: Arm): boolean; helpers: string[] }[] = [
  {
    settings: ["elide_at", "summarize_at", "recall"],
    readIf: ({ tier }) => !COMPONENT_FILE.test(tier),
    helpers: ["tieredContext"],
  },
  { settings: ["elide_over"], readIf: (arm) => compacts(arm, "elide_at"), helpers: ["tieredContext"] },
  {
    settings: ["prompts.summary"],
    readIf: (arm) => compacts(arm, "summarize_at"),
    helpers: ["tieredContext", "prompts"],
  },
  {
    settings: ["recent", "recent_turns"],
    readIf: (arm) => compacts(arm, "elide_at") || compacts(arm, "summarize_at"),
    helpers: ["tieredContext", "elide", "summarize", "middle"],
  },
  {
    settings: ["prompts.planning", "prompts.plan_reminder"],
    readIf: ({ planning }) => planning === "on",
    helpers: ["planningOn", "prompts"],
  },
  {
    settings: [
      ...["read_lines", "max_entries", "max_matches", "max_fetch_bytes", "fetch_private"],
      ...["diagnostics", "workspace_guard", "read_before_write"],
    ],
    readIf: ({ actions }) => actions === "tools",
    helpers: ["typedTools"],
  },
  {
    settings: ["aside"],
    readIf: ({ planning, stuck_reminder }) => planning !== "off" || stuck_reminder !== "off",
    helpers: ["aside", "planningOn"],
  },
  {
    settings: ["parallel_reads"],
    readIf: (arm) => arm.actions === "tools" || arm.planning === "on" || mechanismsOf(arm).recall !== "off",
    helpers: ["readOnly", "typedTools", "planningOn", "recallStore", "tieredContext"],
  },
  { settings: ["tool_choice"], readIf: ({ protocol }) => protocol === "tools", helpers: [] },
  { settings: ["clock"], readIf: ({ time_limit }) => time_limit !== "off", helpers: [] },
];

function compacts(arm: Arm, threshold: "elide_at" | "summarize_at"): boolean {
  return !COMPONENT_FILE.test(arm.tier) && mechanismsOf(arm)[threshold] !== "off";
}

const prefixed = (prefix: string, values: object) =>
  Object.entries(values).map(([key, value]) => [`${prefix}.${key}`, value]);

/** An arm with one key for each setting, such as `mask.keep`. */
function flatten({ options, prompts, components = [], ...rest }: Arm): Record<string, unknown> {
  return Object.fromEntries([
    ...Object.entries(rest),
    ...prefixed("options", options),
    ...prefixed("prompts", prompts),
    ...components.flatMap(({ name, options }) => [[name, "on"], ...prefixed(name, options)]),
  ]);
}

/** The settings that can change the arm's episodes. */
function settingsRead(arm: Arm, axes: Axes): Record<string, unknown> {
  const files = componentFiles(arm).flatMap((name) => axes.file(name) ?? []);
  const mentioned = (name: string) => files.some((file) => file.mentions(name));
  const { preset: _, ...settings } = flatten(arm);
  // One file may be named in two ways.
  for (const option of COMPONENT_OPTIONS)
    settings[option] = axes.file(arm[option])?.userFile.sources.entry ?? arm[option];
  if (!mentioned("command_timeout")) settings.command_timeout = Math.min(arm.command_timeout, arm.max_command_timeout);
  if (!COMPONENT_FILE.test(arm.tier) && !mentioned("tier") && !mentioned("tieredContext")) {
    const mechanisms = mechanismsOf(arm);
    Object.assign(settings, mechanisms, { tier: "built in" });
  }
  for (const { settings: names, readIf, helpers } of CONDITIONAL) {
    if (readIf(arm) || helpers.some(mentioned)) continue;
    for (const name of names) if (!mentioned(name)) delete settings[name];
  }
  const declared = slotFiles(arm).flatMap((name) => axes.file(name)?.optionNames ?? []);
  for (const key of declared) settings[`options.${key}`] = axes.valueOf(arm, `options.${key}`);
  return Object.fromEntries(
    Object.entries(settings).filter(([axis]) => {
      const [name, key] = splitAxis(axis);
      if (key === undefined || name === "prompts") return true;
      if (name !== "options") return axes.components.get(name)?.readsOption(key);
      // An entry of `components` is given its declared options under its own name.
      const readers = files.filter((file) => slotFiles(arm).includes(file.name) || !file.optionNames.includes(key));
      return readers.some((file) => file.readsOption(key));
    }),
  );
}

const behaviours = memoized((axes: Axes) => memoized((arm: Arm) => digest(settingsRead(arm, axes))));

/** Equal for twins. Call it once the arms' components have been loaded. */
export const behaviourOf = (arm: Arm, axes: Axes): string => behaviours(axes)(arm);

function checkUnread({ axes, defaults, cells }: Design, fail: Fail): void {
  const withOptions = cells.filter(({ arm }) => Object.keys(arm.options).length > 0 || slotFiles(arm).length > 0);
  const read = new Set(withOptions.flatMap(({ arm }) => Object.keys(settingsRead(arm, axes))));
  for (const cell of cells) {
    const unread = Object.keys({ ...defaults, ...cell.overrides }).find(
      (axis) => axis.startsWith("options.") && !read.has(axis),
    );
    if (unread) fail(placeOf(cell, unread), "no component of any arm reads this. Check its spelling, or remove it.");
  }
  const late = cells.filter(({ arm }) => arm.recall === "late");
  const delays = ({ arm }: Cell) => mechanismsOf(arm).recall === "late";
  if (late[0] && !late.some(delays)) {
    fail(
      placeOf(late[0], "recall"),
      `late delays the recall of T2 and T4, and ${late[0].arm.tier} has none. Use one of those.`,
    );
  }
}

/** Refuses an axis that makes only twins. Returns a notice for each group of twins that the grid has besides. */
export function checkTwins(design: LabelledDesign, fail: Fail): string[] {
  const { axes, swept, cells } = design;
  checkUnread(design, fail);
  const behaviour = ({ arm }: Cell) => behaviourOf(arm, axes);
  const twins = [...groupBy(cells, behaviour).values()].filter(({ length }) => length > 1);
  if (twins.length === 0) return [];
  for (const axis of swept) {
    // `options` and `prompts` are mappings, which `flatten` splits.
    const isPart = (name: string) => name === axis || (!axes.components.has(axis) && name.startsWith(`${axis}.`));
    const others = ({ arm }: Cell) =>
      digest(Object.fromEntries(Object.entries(flatten(arm)).filter(([name]) => !isPart(name))));
    const lines = [...groupBy(cells, others).values()].filter(({ length }) => length > 1);
    const [first, second] = lines[0] ?? [];
    if (!first || !second || lines.some((line) => new Set(line.map(behaviour)).size > 1)) continue;
    fail(
      placeOf(axis in second.overrides ? second : first, axis),
      `this axis changes nothing: the arms "${first.label}" and "${second.label}" would run alike, ` +
        "because no part of them reads it. Sweep it where it applies, or remove it. For an A/A control, use replicate.",
    );
  }
  return twins.map(
    (group) =>
      `These arms run alike, since nothing reads what differs, and are not tested against each other: ${group.map((cell) => cell.label).join("; ")}.`,
  );
}

const MODEL_OVERRIDES = ["effort", "temperature", "top_p", "max_output"] as const;

/** A model's own sampling settings win over the arm's, so sweeping one of those would give it twins. */
export function checkModelOverrides({ models }: GridSettings, name: string, cells: Cell[], fail: Fail): void {
  for (const option of MODEL_OVERRIDES) {
    if (models[name]?.[option] === undefined || new Set(cells.map(({ arm }) => arm[option])).size < 2) continue;
    fail(
      ["models", name, option],
      `this overrides the arms' ${option}, which the grid sweeps. Remove it, or exclude those arms for this model.`,
    );
  }
}
