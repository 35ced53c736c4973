import { basename, dirname, resolve } from "node:path";
import { type Components, componentFiles, componentLoader } from "../../harness/components.ts";
import type { Arm } from "../../harness/config/arm.ts";
import { loadUserFile, USER_FILE, type UserFile } from "../../harness/config/modules.ts";
import { loadYaml } from "../../harness/config/yaml.ts";
import { withAcceptedSampling } from "../../harness/models/sampling.ts";
import { routeModels, routeProblems } from "../../harness/routing/settings.ts";
import { loadUserBackend } from "../../harness/sandbox/user-backend.ts";
import { groupBy, mapValues } from "../../util/collections.ts";
import { messageOf } from "../../util/errors.ts";
import type { JsonObject } from "../../util/json.ts";
import { loadFormatFiles } from "../benchmarks/load-format.ts";
import type { ArmInputs } from "../cohort/job.ts";
import { BUILT_IN_COLUMNS } from "../results/episode.ts";
import { checkApplies, inputsLoader } from "./agents.ts";
import { type Cell, expandDesign, labelsOf } from "./arms.ts";
import { Axes, type Fail } from "./axes.ts";
import { type PlannedFamily, planFamilies } from "./families.ts";
import { loadArm } from "./load-arm.ts";
import { type Placement, placeArms } from "./placements.ts";
import { type GridSettings, gridSchema, isOptionKey, OPTION_NAMES } from "./schema.ts";
import { checkModelOverrides, checkTwins } from "./twins.ts";

/** An arm with its components loaded. */
export interface GridArm extends Cell {
  label: string;
  components: Components;
  inputs: ArmInputs;
  /** Hashes of what the arm's code, rather than its options, puts before the model. */
  code: JsonObject;
}

/** A grid file, checked and expanded. Loading it calls nothing and needs no key or task data. */
export interface Grid {
  file: string;
  /** Paths in the settings are relative to it. */
  baseDir: string;
  name: string;
  settings: GridSettings;
  /** The columns of a row that describe its arm. */
  axes: string[];
  arms: GridArm[];
  /** Each arm with each model, route and benchmark, less those excluded. */
  placements: (Placement & { cell: GridArm })[];
  families: PlannedFamily[];
  /** What the user should know of the design, in words. */
  notices: string[];
  /** The file of each scripted model that has one. */
  scripts: Record<string, UserFile>;
  /** Of the user's own sandbox back end, which decides what programs the agent meets. */
  sandboxHashes: Record<string, string>;
  /** Every file of the user's that an episode needs. */
  userFiles: UserFile[];
  /** An arm's components, from the files as they were when the grid was loaded. */
  componentsOf(arm: Arm): Promise<Components>;
  /** Throws a `UsageError` that names the file and line of a setting. */
  fail: Fail;
}

/** The models that a model or a route calls. */
export function modelsCalledBy({ routes }: GridSettings, name: string): string[] {
  const route = Object.hasOwn(routes, name) && routes[name];
  return route ? routeModels(route) : [name];
}

function checkComponentNames({ components }: GridSettings, fail: Fail): void {
  const taken = [...OPTION_NAMES, ...BUILT_IN_COLUMNS, "components", "arm", "label"];
  const name = Object.keys(components).find((each) => taken.includes(each) || each in Object.prototype);
  if (name) fail(["components", name], "an option or a column already has this name. Choose another.");
}

async function loadScripts({ models }: GridSettings, called: Set<string>, baseDir: string, fail: Fail) {
  const scripts: Record<string, UserFile> = Object.create(null);
  for (const [name, { script }] of Object.entries(models)) {
    if (!script || !called.has(name)) continue;
    scripts[name] = await loadUserFile(script, baseDir).catch((error: unknown) =>
      fail(["models", name, "script"], messageOf(error)),
    );
  }
  return scripts;
}

/** Leaves out the built-in sampling defaults that a model refuses, here so that its identity and the report show it. */
function modelsAsSent(settings: GridSettings, defaults: object, placements: Placement[]): GridSettings["models"] {
  return mapValues(settings.models, (model, name) => {
    const own = placements.filter((placement) => modelsCalledBy(settings, placement.model).includes(name));
    return withAcceptedSampling(
      name,
      model,
      own.map(({ cell }) => ({ ...defaults, ...cell.overrides })),
    );
  });
}

/** `settings` are overrides, each `key=value`. */
export async function loadGrid(
  file: string,
  { settings: overrides = [] }: { settings?: string[] } = {},
): Promise<Grid> {
  const { value, fail } = loadYaml(
    file,
    gridSchema,
    overrides,
    ({ components }, [section = ""], parts) =>
      ["defaults", "sweep", "exclude"].includes(section) && isOptionKey(components, parts),
  );
  return expandGrid(file, value, fail);
}

export async function expandGrid(file: string, settings: GridSettings, fail: Fail): Promise<Grid> {
  const baseDir = dirname(resolve(file));
  for (const { path, message } of routeProblems(settings.routes, Object.keys(settings.models))) fail(path, message);

  checkComponentNames(settings, fail);
  const load = componentLoader(baseDir);
  const axes = await Axes.load(settings, load, fail);
  const design = expandDesign(settings, axes, fail);
  const { cells } = design;
  const labels = labelsOf(design);
  const arms: GridArm[] = [];
  const inputsOf = inputsLoader(settings, baseDir, fail);
  for (const cell of cells) {
    const { inputs, hashes } = inputsOf(cell);
    const { components, code } = await loadArm(cell, load, fail);
    arms.push({ ...cell, label: labels.get(cell) ?? "", components, inputs, code: { ...code, ...hashes } });
  }

  const placements = placeArms(settings, axes, arms, fail);
  for (const { model, cell } of placements) {
    const unpriced = modelsCalledBy(settings, model).find((name) => !settings.models[name]?.price);
    if (cell.arm.cost_limit === "off" || !unpriced) continue;
    fail(
      ["models", unpriced],
      `an arm has a cost limit of $${cell.arm.cost_limit}, and this model has no price. Give it one, or set cost_limit: off.`,
    );
  }
  const used = new Set(placements.map(({ cell }) => cell));
  const running = { ...design, cells: arms.filter((arm) => used.has(arm)) };
  for (const cell of running.cells) checkApplies(cell, design.defaults, settings, fail);
  const notices = checkTwins(running, fail);
  for (const [name, own] of groupBy(placements, ({ model }) => model)) {
    const route = settings.routes[name];
    const ownCells = own.map(({ cell }) => cell);
    for (const model of route ? [route.fast, route.strong] : [name])
      checkModelOverrides(settings, model, ownCells, fail);
  }
  for (const name of axes.components.keys()) {
    if (running.cells.every(({ columns }) => columns[name] === "off"))
      notices.push(`The component ${name} is on in no arm.`);
  }
  const called = new Set(placements.flatMap(({ model }) => modelsCalledBy(settings, model)));
  const backend = USER_FILE.test(settings.sandbox.kind)
    ? await loadUserBackend(settings.sandbox, baseDir).catch((error: unknown) => fail(["sandbox"], messageOf(error)))
    : undefined;
  const scripts = await loadScripts(settings, called, baseDir, fail);
  const userFiles = [
    ...(backend ? [backend.file] : []),
    ...(await loadFormatFiles(settings.benchmarks, baseDir, fail)),
    ...Object.values(scripts),
    ...running.cells.flatMap(({ arm }) => componentFiles(arm)).flatMap((name) => axes.file(name)?.userFile ?? []),
  ];
  const planned = planFamilies(settings, running, placements, fail);
  return {
    file,
    baseDir,
    name: settings.name ?? basename(file).replace(/\.ya?ml$/i, ""),
    settings: { ...settings, models: modelsAsSent(settings, design.defaults, placements) },
    axes: design.columns,
    arms: running.cells,
    placements,
    families: planned.families,
    notices: [...notices, ...planned.notices],
    scripts,
    sandboxHashes: backend?.file.hashes() ?? {},
    userFiles: [...new Set(userFiles)],
    componentsOf: load,
    fail,
  };
}
