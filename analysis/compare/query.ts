import type { AxisValue } from "../../experiments/journal/manifest.ts";
import { splitAxis } from "../../harness/config/arm.ts";
import { partition } from "../../util/collections.ts";
import { UsageError } from "../../util/errors.ts";
import { axisText, suggest } from "../../util/text.ts";
import { type Comparison, comparePairs } from "./comparison.ts";
import { type CompareOptions, correctFamily, type Estimate } from "./estimate.ts";
import { compareFamilies, comparesArms, type RunResults } from "./families.ts";
import { compareEffects, type EffectComparison } from "./interaction.ts";
import { byLevel, configLevels, type Levels, levelKey, pickLevels } from "./levels.ts";
import { pairAll, poolPairs, type TaskPairs } from "./pairs.ts";
import type { Group, Source } from "./source.ts";

export interface Query {
  by: string;
  baseline: AxisValue;
  /** Columns to hold fixed. A run holds every other axis fixed by default. */
  within?: string[];
  /** Columns whose values each get a family of their own. Default: one family. */
  familyPer?: string[];
  /** Values of `by` to test as one arm, or `true` for all but the baseline. */
  pool?: AxisValue[] | true;
  /** Columns to average over, so that there is one test in place of one for each of their values. */
  across?: string[];
  /** Tests whether the effect differs between each two values of this column. */
  differsBy?: string;
}

interface TestNames {
  by: string;
  value: AxisValue;
  baseline: AxisValue;
  within: Levels;
}

/** What is tested, with its pairs. */
export interface Contrast extends TestNames {
  tasks: TaskPairs[];
}

/** Two arms compared, or with `differs_by`, two of their effects. */
export type Test = TestNames &
  Estimate &
  Partial<Comparison & EffectComparison> & {
    differs_by?: { column: string; values: [AxisValue, AxisValue] };
    /** Tasks that have a row in only one of the two arms. */
    unmatched: string[];
  };

export interface QueryResult {
  /** The tests of each family. */
  families: Test[][];
  /** Cells that gave no test, because the baseline is not among their arms. */
  withoutBaseline: Levels[];
}

const unmatchedTasks = (tasks: TaskPairs[]) =>
  tasks.filter(({ planned }) => planned.some((pair) => !pair.treatment || !pair.baseline)).map(({ task }) => task);

export function testOf({ tasks, ...names }: Contrast, options: CompareOptions): Test {
  return { ...names, ...comparePairs(tasks, options), unmatched: unmatchedTasks(tasks) };
}

const heldKeys = (columns: string[]) => columns.map((column) => (each: TestNames) => each.within[column]);

/** The tests in families, each corrected on its own. */
export function familiesOf(tests: Test[], familyPer: string[], options: CompareOptions): Test[][] {
  return partition(tests, ...heldKeys(familyPer)).map((family) => correctFamily(family, options));
}

const levelsIn = (columns: string[]) => columns.map((column) => (group: Group) => group.levels[column]);

/** The groups, in the order of their levels, gathered into cells that agree in `held`. */
export function cellsOf(groups: Group[], held: string[], varied: string[]): [Group, ...Group[]][] {
  const sorted = groups.toSorted((a, b) => {
    const differing = [...held, ...varied].find((column) => a.levels[column] !== b.levels[column]) ?? "";
    return byLevel(a.levels[differing] ?? "", b.levels[differing] ?? "");
  });
  return partition(sorted, ...levelsIn(held));
}

/** Refuses a value that a column never has. */
export function requireLevel(source: Source, groups: Group[], column: string, value: AxisValue): void {
  const values = [...new Set(groups.map(({ levels }) => String(levels[column] ?? "")))];
  if (values.some((each) => levelKey(each) === levelKey(value))) return;
  throw new UsageError(`${source.name}: ${column} is never "${value}". ${suggest(String(value), values)}`);
}

/** Merges the contrasts that agree in the `kept` columns, and unless `values` are pooled, in their value too. */
function pooled(contrasts: Contrast[], kept: string[], values: Query["pool"]): Contrast[] {
  const wanted = Array.isArray(values) ? values.map(levelKey) : undefined;
  const chosen = contrasts.filter(({ value }) => wanted?.includes(levelKey(value)) ?? true);
  return partition(chosen, ...heldKeys(kept), ({ value }) => (values ? "" : value)).map((group) => {
    const [{ by, value, baseline, within }] = group;
    const names = [...new Set(group.map((each) => axisText(by, each.value)))];
    const tasks = poolPairs(group.map((each) => each.tasks));
    return { by, value: names.length > 1 ? names.join("+") : value, baseline, within: pickLevels(within, kept), tasks };
  });
}

function effectTests(contrasts: Contrast[], held: string[], column: string, options: CompareOptions): Test[] {
  const others = held.filter((each) => each !== column);
  return partition(contrasts, ...heldKeys(others), ({ value }) => value).flatMap((group) =>
    group.flatMap(({ tasks, within, ...names }, index) =>
      group.slice(index + 1).map(
        (later): Test => ({
          ...names,
          within: pickLevels(within, others),
          differs_by: { column, values: [within[column] ?? "", later.within[column] ?? ""] },
          ...compareEffects(tasks, later.tasks, options),
          unmatched: unmatchedTasks([...tasks, ...later.tasks]),
        }),
      ),
    ),
  );
}

/**
 * An arm with a component off shows the defaults of its options, but has none. So it is in no test of an option, and
 * in a test of the component it stands beside each of the options' values.
 */
function withOffArmsPlaced(groups: Group[], by: string, held: string[]): Group[] {
  const [component, option] = splitAxis(by);
  const isOn = ({ levels }: Group) => levels[component] !== "off";
  if (option !== undefined) return groups.filter(isOn);
  const options = held.filter((column) => splitAxis(column)[0] === component);
  const others = held.filter((column) => !options.includes(column));
  return partition(groups, ...levelsIn(others)).flatMap((cell) => {
    const [on, off] = [cell.filter(isOn), cell.filter((group) => !isOn(group))];
    const values = partition(on, ...levelsIn(options)).map(([{ levels }]) => pickLevels(levels, options));
    const placed = values.flatMap((value) => off.map((group) => ({ ...group, levels: { ...group.levels, ...value } })));
    return on.length > 0 ? [...on, ...placed] : off;
  });
}

/** Each value of `by` against the baseline, in each cell of the other columns. */
export function compareSource(source: Source, query: Query, options: CompareOptions = {}): QueryResult {
  const by = source.column(query.by);
  const columns = (typed: string[] = []) => typed.map(source.column).filter((column) => column !== by);
  const [familyPer, across] = [columns(query.familyPer), columns(query.across)];
  const differsBy = query.differsBy && source.column(query.differsBy);
  if (differsBy === by || (differsBy && [...across, ...familyPer].includes(differsBy))) {
    throw new UsageError(`--differs-by needs a column of its own, and ${differsBy} is named by another option too.`);
  }
  const needed = [...familyPer, ...across, ...(differsBy ? [differsBy] : [])];
  const held = [...new Set([...source.held([by], query.within && columns(query.within)), ...needed])];
  const cells = cellsOf(withOffArmsPlaced(source.groups(held, [by]), by, held), held, [by]);
  for (const value of [query.baseline, ...(Array.isArray(query.pool) ? query.pool : [])]) {
    requireLevel(source, cells.flat(), by, value);
  }

  const withoutBaseline: Levels[] = [];
  const levelOf = ({ levels }: Group) => levels[by] ?? "";
  const arms = cells.flatMap((cell) => {
    const baseline = cell.find((group) => levelKey(levelOf(group)) === levelKey(query.baseline));
    const within = pickLevels(cell[0].levels, held);
    if (!baseline) withoutBaseline.push(within);
    return cell.flatMap((group) => {
      if (!baseline || group === baseline) return [];
      const names = { by, value: levelOf(group), baseline: levelOf(baseline), within };
      return { names, treatment: group.episodes, baseline: baseline.episodes };
    });
  });
  const paired = pairAll(arms);
  const simple = arms.map(({ names }, index): Contrast => ({ ...names, tasks: paired[index] ?? [] }));
  const kept = held.filter((column) => !across.includes(column));
  const contrasts = query.pool || across.length > 0 ? pooled(simple, kept, query.pool) : simple;
  if (contrasts.length === 0) {
    const cell = held.length > 0 ? ` with the same ${held.join(", ")}. Hold fewer columns fixed with --within` : "";
    throw new UsageError(`${source.name}: nothing to compare. ${by} has no value beside "${query.baseline}"${cell}.`);
  }
  if (!differsBy) {
    const tests = contrasts.map((contrast) => testOf(contrast, options));
    return { families: familiesOf(tests, familyPer, options), withoutBaseline };
  }
  const tests = effectTests(contrasts, kept, differsBy, options);
  if (tests.every(({ planned_pairs }) => planned_pairs === 0)) {
    throw new UsageError(`${source.name}: ${by} was not varied on the same tasks at two values of ${differsBy}.`);
  }
  // A larger effect is neither better nor worse, so the verdicts only give its direction, as for a metric.
  const directionOnly = { ...options, metric: options.metric ?? "resolved", better: undefined };
  return { families: familiesOf(tests, familyPer, directionOnly), withoutBaseline };
}

/** A run's own families, in the form of an answer to a query. */
export function compareDeclared(run: RunResults, options: CompareOptions = {}): QueryResult {
  const families = compareFamilies(run, options).map((family) =>
    family.tests.map(({ treatment, baseline, ...test }) => {
      const { by } = family;
      const levels = configLevels(treatment);
      const held = comparesArms(family)
        ? ["benchmark", "model"]
        : Object.keys(levels).filter((column) => column !== by);
      const against = family.baseline[by] ?? baseline.label;
      return { by, baseline: against, within: pickLevels(levels, held), ...test, unmatched: [] };
    }),
  );
  return { families: families.filter((family) => family.length > 0), withoutBaseline: [] };
}
