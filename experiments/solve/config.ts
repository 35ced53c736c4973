import { resolve } from "node:path";
import { z } from "zod";
import { type KeyPath, showPath } from "../../harness/config/issues.ts";
import { checkSettings } from "../../harness/config/yaml.ts";
import { modelsSchema } from "../../harness/models/settings.ts";
import { UsageError } from "../../util/errors.ts";
import { suggest } from "../../util/text.ts";
import { EXAMPLE_FORMAT } from "../benchmarks/registry.ts";
import { mergeLayers } from "../grid/axes.ts";
import { expandGrid, type Grid, loadGrid } from "../grid/load.ts";
import { type GridSettings, gridSchema, isOptionKey, layerSchema } from "../grid/schema.ts";

export interface ConfigChoice {
  grid?: string;
  /** A model or route of the grid, or the name of a model that `modelFlags` describe. */
  model?: string;
  /** Model settings and arm options by key, each from the flag of that name. */
  modelFlags: Record<string, unknown>;
  armFlags: Record<string, unknown>;
  /** The label of one of the grid's arms. */
  arm?: string;
  /** Each `key=value`: an arm's option, or a setting of the grid. */
  set?: string[];
}

/** The variable that each provider's own tools read. It is sent to that provider's own address alone. */
const USUAL_KEYS: Record<string, string> = {
  responses: "OPENAI_API_KEY",
  anthropic: "ANTHROPIC_API_KEY",
  gemini: "GEMINI_API_KEY",
};

const GRID_SETTING = /^(models|routes|benchmarks|components|sandbox)[.=]/;

const given = (flags: Record<string, unknown>) =>
  Object.fromEntries(Object.entries(flags).filter(([, value]) => value !== undefined));

const flagOf = (key: KeyPath[number] | undefined) => `--${String(key ?? "model").replaceAll("_", "-")}`;

function chooseModel({ model }: ConfigChoice, grid: Grid | undefined): string {
  const names = Object.keys({ ...grid?.settings.models, ...grid?.settings.routes });
  const name = model ?? (names.length === 1 ? names[0] : undefined);
  if (name) return name;
  throw new UsageError(
    grid
      ? `${grid.file} has several models. Name one with --model: ${names.join(", ")}.`
      : "Name a model, as in --model NAME --base-url http://localhost:8000/v1, or take one from a grid with --grid.",
  );
}

function settingsWith(name: string, choice: ConfigChoice, grid: Grid | undefined, overrides: string[]): GridSettings {
  const flags = given(choice.modelFlags);
  const known = Object.keys({ ...grid?.settings.models, ...grid?.settings.routes });
  if (grid && known.includes(name) && Object.keys(flags).length === 0) return grid.settings;
  if (grid && !known.includes(name) && !flags.base_url && !flags.api) {
    throw new UsageError(`${grid.file} has no model "${name}". ${suggest(name, known)}`);
  }
  const model = { ...grid?.settings.models[name], ...flags };
  const usualKey = !model.base_url && USUAL_KEYS[String(model.api).toLowerCase()];
  const models = { [name]: { ...(usualKey && { api_key_env: usualKey }), ...model } };
  const place = (path: KeyPath) => flagOf(path[2]);
  if (!grid)
    return checkSettings(
      { models, benchmarks: { [EXAMPLE_FORMAT]: { format: EXAMPLE_FORMAT } } },
      gridSchema,
      overrides,
      place,
    ).value;
  const checked = checkSettings({ models }, z.object({ models: modelsSchema }), [], place).value;
  return { ...grid.settings, models: { ...grid.settings.models, ...checked.models } };
}

/** What the arm sets over the grid's defaults. */
function chooseArm({ arm: label }: ConfigChoice, grid: Grid | undefined) {
  if (label === undefined) return grid?.arms.length === 1 ? grid.arms[0] : undefined;
  if (!grid) throw new UsageError("--arm names one of a grid's arms. Give --grid too, or use --preset and --set.");
  const spelt = (text: string) =>
    text
      .toLowerCase()
      .split(/[\s,]+/)
      .filter(Boolean)
      .sort()
      .join(" ");
  const found = grid.arms.find((arm) => spelt(arm.label) === spelt(label));
  if (found) return found;
  const labels = grid.arms.map((arm) => arm.label);
  throw new UsageError(`${grid.file} has no arm "${label}". ${suggest(label, labels)}`);
}

/** A grid of one model and one arm, which flags, a grid file or both describe. */
export async function chooseConfig(choice: ConfigChoice): Promise<Grid> {
  const { set = [] } = choice;
  const overrides = set.filter((each) => GRID_SETTING.test(each));
  const options = set.filter((each) => !GRID_SETTING.test(each)).map((each) => each.replace(/^defaults\./, ""));
  const grid = choice.grid === undefined ? undefined : await loadGrid(choice.grid, { settings: overrides });
  const name = chooseModel(choice, grid);
  const settings = settingsWith(name, choice, grid, overrides);
  const cell = chooseArm(choice, grid);
  const asked = checkSettings(
    given(choice.armFlags),
    layerSchema,
    options,
    ([key]) => flagOf(key),
    (_, parent, parts) => parent.length === 0 && isOptionKey(settings.components, parts),
  ).value;
  const arm = mergeLayers(settings.defaults, cell?.overrides ?? {}, asked);
  if (arm.agent || arm.add_files) throw new UsageError("Other agents and add_files need ablate run, not solve.");

  const others = Object.keys({ ...settings.models, ...settings.routes }).filter((each) => each !== name);
  const exclude = others.length > 0 ? [{ model: others }] : [];
  const one = { ...settings, name: "solve", defaults: arm, sweep: [{}], exclude, compare: [], trials: 1 };
  const routed = Object.hasOwn(settings.routes, name);
  const chosen = await expandGrid(choice.grid ?? resolve("solve"), one, (path, message) => {
    if (grid && path[0] === "benchmarks") return grid.fail(path, message);
    const setting = path[0] === "defaults" && options.findLast((each) => each.startsWith(`${String(path[1])}=`));
    if (setting) throw new UsageError(`--set ${setting}: ${showPath(path.slice(1))}: ${message}`);
    const priced = path[0] === "models" && message.includes("no price") && !routed;
    const advice = priced ? " Here, that is --price or --cost-limit off." : "";
    throw new UsageError(`${showPath(path[0] === "defaults" ? path.slice(1) : path)}: ${message}${advice}`);
  });
  const label = [
    cell?.label,
    asked.preset && `preset=${asked.preset}`,
    ...options.filter((each) => /^\S{1,40}$/.test(each)),
  ];
  for (const each of chosen.arms) each.label = label.filter(Boolean).join(" ") || each.label;
  return chosen;
}
