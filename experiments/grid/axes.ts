import type { z } from "zod";
import type { ComponentFile } from "../../harness/component-file.ts";
import { COMPONENT_OPTIONS, type ComponentLoader, slotFiles } from "../../harness/components.ts";
import {
  type Arm,
  armOptions,
  COMPONENT_FILE,
  optionValue,
  resolveArm,
  splitAxis,
  UNSET_VALUES,
} from "../../harness/config/arm.ts";
import { explainIssues, type KeyPath } from "../../harness/config/issues.ts";
import { onOff } from "../../harness/config/values.ts";
import { messageOf } from "../../util/errors.ts";
import { suggest } from "../../util/text.ts";
import { type GridSettings, OPTION_NAMES } from "./schema.ts";

export type Fail = (path: KeyPath, message: string) => never;

/** Values by axis, as `defaults` or one cell of a sweep declares them. */
export type AxisValues = Partial<Arm> & Record<string, unknown>;

type ParsedValue = { input: unknown; output: unknown } | { problem: string };

const NO_EFFORT = /^(default|omit)$/i;
const isArmOption = (axis: string): axis is keyof typeof armOptions => Object.hasOwn(armOptions, axis);

function readWith(schema: z.ZodType, value: unknown): ParsedValue {
  const parsed = schema.safeParse(value, { reportInput: true });
  if (parsed.success) return { input: parsed.data, output: parsed.data };
  return { problem: explainIssues(parsed.error.issues, schema)[0]?.message ?? "" };
}

/** Later layers win. A mapping of `options` replaces those before it, and `options.KEY` sets one key. */
export function mergeLayers(...layers: AxisValues[]): AxisValues & Arm {
  let options: Record<string, unknown> = {};
  for (const layer of layers) {
    const keys = Object.keys(layer).filter((axis) => axis.startsWith("options."));
    options = {
      ...(layer.options ?? options),
      ...Object.fromEntries(keys.map((axis) => [splitAxis(axis)[1], layer[axis]])),
    };
  }
  const merged = Object.entries(resolveArm(...layers)).filter(([axis]) => !axis.startsWith("options."));
  return { ...Object.fromEntries(merged), options } as AxisValues & Arm;
}

/** What a grid can vary: the arm's options, `options.KEY`, each of its `components`, and each of their options. */
export class Axes {
  /** By the name in `components`, in the grid's order. */
  readonly components: Map<string, ComponentFile>;
  readonly #files: Map<string, ComponentFile>;
  readonly #fail: Fail;

  private constructor(components: Map<string, ComponentFile>, files: Map<string, ComponentFile>, fail: Fail) {
    this.components = components;
    this.#files = files;
    this.#fail = fail;
  }

  /** Loads every component that the grid names, since their files declare axes. */
  static async load({ components, defaults, sweep }: GridSettings, loader: ComponentLoader, fail: Fail): Promise<Axes> {
    const files = new Map<string, ComponentFile>();
    const load = async (name: string, path: KeyPath) => {
      const file = await loader.file(name).catch((error: unknown) => fail(path, messageOf(error)));
      files.set(name, file);
      return file;
    };
    const named = new Map<string, ComponentFile>();
    for (const [name, file] of Object.entries(components)) named.set(name, await load(file, ["components", name]));
    for (const option of COMPONENT_OPTIONS) {
      const uses = [
        { name: defaults[option], path: ["defaults", option] },
        ...sweep.flatMap((block, index) =>
          (block[option] ?? []).map((name) => ({ name, path: ["sweep", index, option] })),
        ),
      ];
      for (const { name = "", path } of uses) if (COMPONENT_FILE.test(name)) await load(name, path);
    }
    return new Axes(named, files, fail);
  }

  /** The axes that the grid's files declare. They are columns whether or not they are swept. */
  get declared(): string[] {
    const own = [...this.components].flatMap(([name, { optionNames }]) => [
      name,
      ...optionNames.map((key) => `${name}.${key}`),
    ]);
    const named = new Set(this.components.values());
    const slots = [...this.#files.values()].filter((file) => !named.has(file));
    return [...new Set([...own, ...slots.flatMap(({ optionNames }) => optionNames.map((key) => `options.${key}`))])];
  }

  get names(): string[] {
    return [...OPTION_NAMES, ...this.declared];
  }

  has(axis: string): boolean {
    return /^options\..+/.test(axis) || this.names.includes(axis);
  }

  file(name: string): ComponentFile | undefined {
    return this.#files.get(name);
  }

  /** One value of an axis. `output` is what the arm then holds. */
  read(axis: string, value: unknown, path: KeyPath): { input: unknown; output: unknown } {
    const reading = this.#read(axis, value, path);
    return "problem" in reading ? this.#fail(path, reading.problem) : reading;
  }

  /** A value or a list of them. The schema has already checked the arm's own options. */
  readList(axis: string, given: unknown, path: KeyPath): { input: unknown; output: unknown }[] {
    if (isArmOption(axis)) return (given as unknown[]).map((value) => ({ input: value, output: value }));
    const isOneValue = !axis.startsWith("options.") && !("problem" in this.#read(axis, given, path));
    if (!Array.isArray(given) || isOneValue) return [this.read(axis, given, path)];
    if (given.length === 0) this.#fail(path, "give at least one value.");
    return given.map((value, index) => this.read(axis, value, [...path, index]));
  }

  readLayer(layer: AxisValues, path: KeyPath): AxisValues {
    const read = ([axis, value]: [string, unknown]) =>
      [axis, isArmOption(axis) ? value : this.read(axis, value, [...path, axis]).input] as const;
    return Object.fromEntries(Object.entries(layer).map(read));
  }

  /** Throws a `UsageError` where a component's options do not fit its schema. Those of one that is off are dropped. */
  resolve(...layers: AxisValues[]): Arm {
    const merged = mergeLayers(...layers);
    const kept = Object.entries(merged).filter(
      ([axis, value]) => isArmOption(axis) && !(axis === "effort" && NO_EFFORT.test(String(value))),
    );
    const components = [...this.components].flatMap(([name, file]) => {
      if (merged[name] !== "on") return [];
      const given = file.optionNames.flatMap((key) =>
        `${name}.${key}` in merged ? [[key, merged[`${name}.${key}`]]] : [],
      );
      return { name, file: file.name, options: file.parseOptions(Object.fromEntries(given)) };
    });
    return { ...(Object.fromEntries(kept) as Arm), ...(components.length > 0 && { components }) };
  }

  /** Undefined for an option that the arm does not have. */
  valueOf(arm: Arm, axis: string): unknown {
    const [name, key] = splitAxis(axis);
    if (name === "options" && key) {
      const declaring = slotFiles(arm).find((file) => this.file(file)?.optionNames.includes(key));
      const reading = declaring && this.file(declaring)?.readOption(key, optionValue(arm, axis));
      if (reading && "output" in reading) return reading.output;
    }
    const unset = this.components.has(axis) ? "off" : axis === "effort" ? "default" : UNSET_VALUES[axis];
    const value = optionValue(arm, axis);
    return value === undefined ? unset : value;
  }

  /** An option's value in an arm that lacks it, so that the arm lines up with one that leaves the option alone. */
  defaultOf(axis: string, defaults: AxisValues): unknown {
    const [name, key = ""] = splitAxis(axis);
    const files = name === "options" ? [...this.#files.values()] : [this.components.get(name)];
    const file = files.find((each) => each?.optionNames.includes(key));
    const reading = axis in defaults && file?.readOption(key, defaults[axis]);
    return reading && "output" in reading ? reading.output : file?.defaultOf(key);
  }

  #read(axis: string, value: unknown, path: KeyPath): ParsedValue {
    if (isArmOption(axis)) return readWith(armOptions[axis], value);
    const [name, key] = splitAxis(axis);
    const file = this.components.get(name);
    if (!this.has(axis)) {
      const options = file?.optionNames.map((each) => `${name}.${each}`);
      const hint = options?.length === 0 ? `${file?.name} exports no options.` : suggest(axis, options ?? this.names);
      return this.#fail(path, `unknown key. ${hint}`);
    }
    if (!file) return { input: value, output: value };
    if (key !== undefined) return file.readOption(key, value);
    const reading = readWith(onOff, value);
    const [option] = file.optionNames;
    return "problem" in reading && option
      ? { problem: `${reading.problem} Its options are keys of their own, such as ${name}.${option}.` }
      : reading;
  }
}
