import { isDeepStrictEqual } from "node:util";
import { type Arm, UNSET_VALUES } from "../../harness/config/arm.ts";
import type { KeyPath } from "../../harness/config/issues.ts";
import { groupBy } from "../../util/collections.ts";
import { UsageError } from "../../util/errors.ts";
import { digest, isRecord } from "../../util/json.ts";
import { memoized } from "../../util/memo.ts";
import { suggest } from "../../util/text.ts";
import type { Family } from "../journal/manifest.ts";
import { axisValue, type Cell, type Design, type LabelledDesign } from "./arms.ts";
import type { Axes, AxisValues, Fail } from "./axes.ts";
import type { Placement } from "./placements.ts";
import type { GridSettings } from "./schema.ts";
import { behaviourOf } from "./twins.ts";

interface PlannedTest {
  treatment: Placement;
  baseline: Placement;
}

export interface PlannedFamily extends Omit<Family, "tests"> {
  tests: PlannedTest[];
}

interface Comparison {
  by: string;
  baseline: AxisValues & { model?: string };
}

type Resolved = Pick<Cell, "arm" | "key">;

const PLAINEST: AxisValues = { tier: "T0", planning: "off", actions: "bash", effort: "default", ...UNSET_VALUES };
const MAPPINGS = ["options", "prompts", "add_files", "agent_env"];
const MAX_BASELINES_TRIED = 5;
/** These override a tier, so an arm that sets them can be set against another tier as it is. */
const TIER_AS_PRESET: AxisValues = { elide_at: "preset", summarize_at: "preset", recall: "preset" };

function declared(
  { by, baseline }: NonNullable<GridSettings["compare"]>[number],
  path: KeyPath,
  axes: Axes,
  fail: Fail,
): Comparison {
  if (by !== "model" && !axes.has(by)) {
    fail([...path, "by"], `there is no option "${by}". ${suggest(by, ["model", ...axes.names])}`);
  }
  const takesMapping = MAPPINGS.includes(by) || by.includes(".");
  const mapping =
    isRecord(baseline) &&
    (!takesMapping || by in baseline || (by.includes(".") && Object.keys(baseline).every((key) => axes.has(key))));
  const values = Object.entries(mapping ? baseline : { [by]: baseline }).map(([axis, value]) => [
    axis,
    axis === "model" ? String(value) : axes.read(axis, value, [...path, "baseline", ...(mapping ? [axis] : [])]).input,
  ]);
  return { by, baseline: Object.fromEntries(values) };
}

/** Finds each config's partner in a comparison. */
class Pairing {
  readonly #design: Design;
  readonly #placements: Placement[];
  /** Equal for twins on one benchmark and model. */
  readonly #same: (placement: Placement) => string;
  /** Each config with its twins. */
  readonly #twins: Map<string, Placement[]>;
  /** By a digest of the overrides. Most baselines are arms of the grid, which are resolved already. */
  readonly #resolved: Map<string, Resolved | undefined>;

  constructor(design: Design, placements: Placement[]) {
    this.#design = design;
    this.#placements = placements;
    this.#resolved = new Map(design.cells.map((cell) => [digest(cell.overrides), cell]));
    this.#same = memoized((each: Placement) => placeKey(each, behaviourOf(each.cell.arm, design.axes)));
    this.#twins = groupBy(placements, (each) => this.#same(each));
  }

  /**
   * Pairs each config with the one that differs only as the baseline says, or else with a twin of that one. Those in
   * `loose` may also drop what they override of their tier.
   */
  tests(comparison: Comparison, loose?: Set<Placement>): PlannedTest[] {
    const { by } = comparison;
    return this.#placements.flatMap((treatment) => {
      const baseline =
        this.#exactPartners(comparison)(treatment) ??
        (by === "tier" && loose?.has(treatment) ? this.#partner(treatment, comparison, TIER_AS_PRESET) : undefined);
      if (!baseline || this.#same(treatment) === this.#same(baseline)) return [];
      const differs =
        by === "model" ? treatment.model !== baseline.model : !this.#agree(treatment.cell.arm, baseline.cell.arm, by);
      return differs ? [{ treatment, baseline }] : [];
    });
  }

  /** The configs that are in no test, and have no twin that is. */
  untested(tests: PlannedTest[]): Placement[] {
    const tested = new Set(tests.flatMap(({ treatment, baseline }) => [this.#same(treatment), this.#same(baseline)]));
    return this.#placements.filter((each) => !tested.has(this.#same(each)));
  }

  /** Tests each of `untested` against the arm that differs from it on the fewest axes. */
  againstNearest(untested: Placement[]): PlannedTest[] {
    const neighbours = groupBy(this.#placements, (each) => placeKey(each, ""));
    const valuesOf = memoized(({ columns }: Cell) => Object.values(columns));
    const covered = new Set<string>();
    return untested.flatMap((one) => {
      if (covered.has(this.#same(one))) return [];
      const own = valuesOf(one.cell);
      const distance = ({ cell }: Placement) =>
        valuesOf(cell).reduce<number>((sum, value, at) => sum + Number(value !== own[at]), 0);
      const arms: Placement[] = neighbours.get(placeKey(one, "")) ?? [];
      const others = arms.filter((each) => this.#same(each) !== this.#same(one));
      const distances = others.map(distance);
      const other = others[distances.indexOf(Math.min(...distances))];
      if (!other) return [];
      covered.add(this.#same(one)).add(this.#same(other));
      // Of two arms that are in no other test, the one listed first is the baseline.
      const isBaseline = untested.includes(other) && arms.indexOf(one) < arms.indexOf(other);
      return [isBaseline ? { treatment: other, baseline: one } : { treatment: one, baseline: other }];
    });
  }

  /** Each comparison is asked for up to three times. */
  readonly #exactPartners = memoized((comparison: Comparison) =>
    memoized((treatment: Placement) => this.#partner(treatment, comparison)),
  );

  #partner(treatment: Placement, { by, baseline: { model, ...options } }: Comparison, dropped?: AxisValues) {
    const { [by]: _, ...others } = treatment.cell.overrides;
    const wanted = this.#resolve({ ...others, ...dropped, ...options });
    if (!wanted) return undefined;
    const place = { benchmark: treatment.benchmark, model: model ?? treatment.model };
    const twins = this.#twins.get(placeKey(place, behaviourOf(wanted.arm, this.#design.axes))) ?? [];
    return (
      twins.find(({ cell }) => cell.key === wanted.key) ??
      twins.find(({ cell }) => this.#agree(cell.arm, wanted.arm, by))
    );
  }

  #agree(one: Arm, other: Arm, axis: string): boolean {
    const [a, b] = [one, other].map((arm) => this.#design.axes.valueOf(arm, axis));
    return a === b || (typeof a === "object" && digest(a) === digest(b));
  }

  #resolve(overrides: AxisValues): Resolved | undefined {
    const { axes, defaults } = this.#design;
    const known = digest(overrides);
    if (this.#resolved.has(known)) return this.#resolved.get(known);
    try {
      const arm = axes.resolve(defaults, overrides);
      this.#resolved.set(known, { arm, key: digest(arm) });
    } catch (error) {
      // Options that a component refuses are those of no arm.
      if (!(error instanceof UsageError)) throw error;
      this.#resolved.set(known, undefined);
    }
    return this.#resolved.get(known);
  }
}

const placeKey = ({ benchmark, model }: Omit<Placement, "cell">, arm: string | undefined) =>
  JSON.stringify([benchmark, model, arm]);

/** Each swept axis against its plainest value, or else its first. Models are compared only where arms are not. */
function implied({ axes, defaults, swept }: Design, placements: Placement[], pairing: Pairing): Comparison[] {
  if (swept.length === 0) return [{ by: "model", baseline: { model: placements[0]?.model } }];
  return swept.flatMap((by) => {
    const given = placements.map(({ cell }) =>
      by.includes(".") && by in cell.overrides ? cell.overrides[by] : axes.valueOf(cell.arm, by),
    );
    const values = [
      ...new Map(
        [...new Set(given)].filter((value) => value !== undefined).map((value) => [digest(value), value]),
      ).values(),
    ];
    const plainest = axes.components.has(by) ? "off" : (PLAINEST[by] ?? axes.defaultOf(by, defaults));
    const candidates = [...values.filter((value) => digest(value) === digest(plainest)), ...values].slice(
      0,
      MAX_BASELINES_TRIED,
    );
    const comparisons = candidates.map((value) => ({ by, baseline: { [by]: value } }));
    const loose = new Set(placements);
    return comparisons.find((comparison) => pairing.tests(comparison, loose).length > 0) ?? [];
  });
}

/** `alone` have no other arm on their model and benchmark. It refuses an arm that is alone wherever it runs. */
function checkUntested(alone: Placement[], placements: Placement[], { cells }: LabelledDesign, fail: Fail): string[] {
  if (cells.length < 2 || alone.length === 0) return [];
  const untested = new Set(alone);
  const labelOf = new Map(cells.map(({ key, label }) => [key, label]));
  const never = cells.find(({ key }) => placements.every((each) => each.cell.key !== key || untested.has(each)));
  if (never) {
    fail(
      ["exclude"],
      `the arm "${never.label}" would be in no test, since no other arm runs on its model and benchmark. ` +
        "Let one run there, compare by model, or set compare: [].",
    );
  }
  const names = alone.map(({ cell, model, benchmark }) => `${labelOf.get(cell.key)} with ${model} on ${benchmark}`);
  return [`These are in no test, since no other arm runs on their model and benchmark: ${names.join("; ")}.`];
}

/** The grid's families of tests. Unless `compare` is empty, every arm is in one. */
export function planFamilies(
  settings: GridSettings,
  design: LabelledDesign,
  placements: Placement[],
  fail: Fail,
): { families: PlannedFamily[]; notices: string[] } {
  const notices: string[] = [];
  const pairing = new Pairing(design, placements);
  const labels = new Map(design.cells.map(({ key, label }) => [key, label]));
  const models = [...new Set(placements.map(({ model }) => model))];
  const comparisons =
    settings.compare?.map((entry, index) => declared(entry, ["compare", index], design.axes, fail)) ??
    implied(design, placements, pairing);
  const loose = new Set(pairing.untested(comparisons.flatMap((comparison) => pairing.tests(comparison))));
  const planned = comparisons.map((comparison) => ({ ...comparison, tests: pairing.tests(comparison, loose) }));

  for (const [index, entry] of settings.compare?.entries() ?? []) {
    const { baseline, tests } = planned[index] ?? { tests: [] };
    if (baseline?.model && !models.includes(baseline.model)) {
      fail(["compare", index, "baseline"], `there is no model "${baseline.model}". ${suggest(baseline.model, models)}`);
    }
    if (tests.length > 0) continue;
    fail(
      ["compare", index],
      `no two configs differ only in ${entry.by} with one of them at ${axisValue(entry.baseline)}. ` +
        "Add the missing arm to the sweep, or remove this comparison.",
    );
  }
  if (settings.compare?.length !== 0) {
    // By distance alone, two settings of a component would be tested against each other and never against its absence.
    for (const by of design.axes.components.keys()) {
      const untested = new Set(pairing.untested(planned.flatMap((family) => family.tests)));
      const comparison = { by, baseline: { [by]: "off" } };
      planned.push({
        ...comparison,
        tests: pairing
          .tests(comparison)
          .filter(({ treatment, baseline }) => untested.has(treatment) || untested.has(baseline)),
      });
    }
    const tests = pairing.againstNearest(pairing.untested(planned.flatMap((family) => family.tests)));
    for (const [cell, own] of groupBy(tests, ({ baseline }) => baseline.cell)) {
      planned.push({ by: "arm", baseline: { arm: labels.get(cell.key) }, tests: own });
    }
    const alone = pairing.untested(planned.flatMap((family) => family.tests));
    notices.push(...checkUntested(alone, placements, design, fail));
  }

  const unique = planned.filter(
    (_, index) =>
      index >= comparisons.length ||
      index === comparisons.findIndex((each) => isDeepStrictEqual(each, comparisons[index])),
  );

  const families = unique.flatMap(({ by, baseline, tests }) =>
    Object.keys(settings.benchmarks)
      .map((benchmark) => ({
        benchmark,
        by,
        baseline: Object.fromEntries(Object.entries(baseline).map(([axis, value]) => [axis, axisValue(value, axis)])),
        tests: tests.filter(({ treatment }) => treatment.benchmark === benchmark),
      }))
      .filter((family) => family.tests.length > 0),
  );
  return { families, notices };
}
