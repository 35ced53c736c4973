import { basename } from "node:path";
import { type Arm, COMPONENT_FILE, NO_WINDOW, splitAxis } from "../../harness/config/arm.ts";
import type { KeyPath } from "../../harness/config/issues.ts";
import { messageOf } from "../../util/errors.ts";
import { digest } from "../../util/json.ts";
import { axisText } from "../../util/text.ts";
import type { AxisValue } from "../journal/manifest.ts";
import type { Axes, AxisValues, Fail } from "./axes.ts";
import { type GridSettings, OPTION_NAMES } from "./schema.ts";

const MAX_ARMS = 5000;
const PAPER_AXES = ["planning", "actions", "tier", "window"];
const LONGEST_AXIS_VALUE = 60;

/** An arm as the grid declares it. */
export interface Cell {
  /** Equal for equal arms, however they were declared. */
  key: string;
  arm: Arm;
  /** What its block sets over the defaults. */
  overrides: AxisValues;
  /** The block's place in the file. */
  path: KeyPath;
  /** Its value in each axis column of a row. */
  columns: Record<string, AxisValue>;
}

/** A grid's arms, before their components are loaded. */
export interface Design {
  axes: Axes;
  defaults: AxisValues;
  /** The axes that some block names. */
  swept: string[];
  /** The paper's four axes, those that are swept, and those that the components declare. */
  columns: string[];
  cells: Cell[];
}

export interface LabelledDesign extends Design {
  cells: (Cell & { label: string })[];
}

function product(block: [axis: string, values: unknown[]][]): AxisValues[] {
  return block.reduce<AxisValues[]>(
    (cells, [axis, values]) => cells.flatMap((cell) => values.map((value) => ({ ...cell, [axis]: value }))),
    [{}],
  );
}

function checkSize(blocks: [string, unknown[]][][], fail: Fail): void {
  const size = blocks.reduce((sum, block) => sum + block.reduce((n, [, { length }]) => n * length, 1), 0);
  if (size <= MAX_ARMS) return;
  fail(["sweep"], `this makes ${size.toLocaleString("en-US")} arms, over the limit of ${MAX_ARMS}. Split its blocks.`);
}

export function expandDesign(settings: GridSettings, axes: Axes, fail: Fail): Design {
  const defaults = axes.readLayer(settings.defaults, ["defaults"]);
  const blocks = settings.sweep.map((block, index) =>
    Object.entries(block).map(([axis, given]): [string, unknown[]] => [
      axis,
      axes.readList(axis, given, ["sweep", index, axis]).map(({ input }) => input),
    ]),
  );
  checkSize(blocks, fail);
  const named = new Set(blocks.flat().map(([axis]) => axis));
  const swept = [...new Set([...OPTION_NAMES, ...axes.declared, ...named])].filter((axis) => named.has(axis));
  const columns = [
    ...new Set([...PAPER_AXES, ...swept.filter((axis) => !axes.declared.includes(axis)), ...axes.declared]),
  ];
  const columnOf = (arm: Arm, axis: string) => {
    const value = arm.agent && axis === "actions" ? "own" : axes.valueOf(arm, axis);
    return [axis, axisValue(value === undefined ? (axes.defaultOf(axis, defaults) ?? "") : value, axis)];
  };

  const cells = new Map<string, Cell>();
  for (const [index, block] of blocks.entries()) {
    const path = ["sweep", index];
    const on = new Set<string>();
    for (const overrides of product(block)) {
      let arm: Arm;
      try {
        arm = axes.resolve(defaults, overrides);
      } catch (error) {
        return fail(block.length > 0 ? path : ["defaults"], messageOf(error));
      }
      for (const { name } of arm.components ?? []) on.add(name);
      const key = digest(arm);
      if (cells.has(key)) continue;
      cells.set(key, {
        key,
        arm,
        overrides,
        path,
        columns: Object.fromEntries(columns.map((axis) => columnOf(arm, axis))),
      });
    }
    for (const [axis] of block) {
      const [name, key] = splitAxis(axis);
      if (key === undefined || !axes.components.has(name) || on.has(name)) continue;
      fail([...path, axis], `${name} is off in every arm of this block, so nothing reads this. Add ${name}: on.`);
    }
  }
  return { axes, defaults, swept, columns, cells: [...cells.values()] };
}

/** Where the grid sets one of a cell's options. */
export function placeOf(cell: Cell, axis: string): KeyPath {
  return [...(axis in cell.overrides ? cell.path : ["defaults"]), axis];
}

/** A value as a row's cell. A long mapping, or a long text in a component's option, goes by its hash. */
export function axisValue(value: unknown, axis = ""): AxisValue {
  if (value === NO_WINDOW) return "off";
  if (typeof value === "number" || (typeof value === "string" && !axis.includes("."))) return value;
  const text = typeof value === "string" ? value : JSON.stringify(value);
  return text.length <= LONGEST_AXIS_VALUE && !text.includes("\n") ? text : `#${digest(value).slice(0, 8)}`;
}

/** Short names that tell the cells apart: the tier and window where they vary, and what else is not the default. */
export function labelsOf({ axes, defaults, swept, cells }: Design): Map<Cell, string> {
  // With every component off, no option of theirs is required.
  const usual = axes.resolve(defaults, Object.fromEntries([...axes.components.keys()].map((name) => [name, "off"])));
  const usualValue = (axis: string) =>
    axisValue(
      (axes.components.has(axis) && defaults[axis]) ||
        (axes.valueOf(usual, axis) ?? axes.defaultOf(axis, defaults) ?? ""),
      axis,
    );
  const varying = swept.filter((axis) => new Set(cells.map(({ columns }) => columns[axis])).size > 1);
  const label = ({ arm, columns, overrides }: Cell) => {
    const show = (axis: string) => {
      const text = axisText(axis, columns[axis] ?? "");
      return COMPONENT_FILE.test(text) ? basename(text).replace(COMPONENT_FILE, "") : text;
    };
    // Another agent has no tier or window unless its block gives it one.
    const bare = varying.filter(
      (axis) => axis === "agent" || ((axis === "tier" || axis === "window") && (!arm.agent || axis in overrides)),
    );
    const named = varying.filter(
      (axis) => !bare.some((each) => each === axis) && axis in overrides && columns[axis] !== usualValue(axis),
    );
    return [...bare.map(show), ...named.map((axis) => `${axis}=${show(axis)}`)].join(" ") || "default";
  };
  const short = cells.map(label);
  const distinct = new Set(short).size === cells.length;
  const full = ({ columns }: Cell) => varying.map((axis) => `${axis}=${columns[axis]}`).join(" ");
  return new Map(cells.map((cell, index) => [cell, (distinct && short[index]) || full(cell)]));
}
