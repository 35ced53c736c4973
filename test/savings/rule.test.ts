import fc from "fast-check";
import { expect, test } from "vitest";
import { testSequence } from "../../analysis/stats/sequential.ts";
import { mcnemar } from "../../analysis/stats/tests.ts";
import { simulateStudies } from "../../bench/support/simulated-studies.ts";
import { anytimeP } from "../../experiments/stopping/evidence.ts";
import { StoppingRule } from "../../experiments/stopping/rule.ts";
import { seededRandom } from "../../util/random.ts";

const times = (count, value) => Array(count).fill(value);
const PAIR = { kind: "pair", binary: true, scale: 1 };

function ruleFor(treatments, settings) {
  const tests = treatments.map((treatment) => ({ treatment, baseline: "base" }));
  return new StoppingRule({ configs: ["base", "lone", ...treatments], families: [{ tests }], trials: 1, ...settings });
}

function fill(rule, config, outcomes) {
  for (const [index, success] of outcomes.entries()) rule.record(config, index + 1, 1, success);
}

test("the e-value is the uniform beta mixture on the discordant pairs", () => {
  // 2^n w! l! / (n + 1)!, for 18 wins and 2 losses.
  const exact = 2 ** 20 / (21 * 190);
  expect(1 / (0.2 * anytimeP([-1, -1, ...times(50, 0), ...times(18, 1)])) / exact).toBeCloseTo(1, 1);
});

test("a test that ran every task takes the smaller of its two p-values", () => {
  const differences = times(20, [1, -1, 1, 0, 0]).flat();
  expect(testSequence(differences, { ...PAIR, stopping: "finished" }).p).toBeCloseTo(mcnemar(40, 20) / 0.8, 10);
  expect(testSequence(differences, { ...PAIR, stopping: "partial" }).p).toBe(anytimeP(differences));
});

test("an interval excludes zero just when p is at most 0.05", () => {
  const differences = fc.array(fc.constantFrom(1, 1, 1, 1, 1, 0, -1), { minLength: 1, maxLength: 60, size: "max" });
  const agrees = fc.property(differences, fc.constantFrom("partial", "finished"), (each, stopping) => {
    const { p, interval } = testSequence(each, { ...PAIR, stopping });
    if (p <= 0.05) expect(interval.low >= 0 || interval.high <= 0).toBe(true);
    else if (stopping === "partial") expect(interval.low <= 0 && interval.high >= 0).toBe(true);
  });
  fc.assert(agrees, { seed: 1, numRuns: 200 });
});

test("a baseline runs while any comparison is open, and an arm in none runs to the end", () => {
  const rule = ruleFor(["clear", "same"], { tasks: 50 });
  fill(rule, "base", times(50, 0));
  fill(rule, "same", times(50, 0));
  fill(rule, "clear", times(50, 1));
  // 2^n / (n + 1) first passes 2 / (0.05 × 0.2) at 12.
  expect(["clear", "same", "base", "lone"].map((config) => rule.neededTasks(config))).toEqual([12, 50, 50, 50]);
});

test("nothing is read past a task that is under way, and an error is passed over", () => {
  const rule = ruleFor(["clear"], { tasks: 50 });
  fill(rule, "base", times(50, 0));
  fill(rule, "clear", [1, undefined, ...times(48, 1)]);
  expect(rule.neededTasks("clear")).toBe(50);
  rule.record("clear", 2, 1, null);
  expect(rule.neededTasks("clear")).toBe(12);
  rule.record("clear", 2, 1, 1);
  expect(rule.neededTasks("clear")).toBe(11);
});

test("only a margin stops arms that never differ", () => {
  const needed = [undefined, 0.1].map((margin) => {
    const rule = ruleFor(["same"], { tasks: 300, margin });
    for (const config of ["base", "same"]) fill(rule, config, times(300, 1));
    return rule.neededTasks("same");
  });
  expect(needed[0]).toBe(300);
  expect(needed[1]).toBeLessThan(100);
});

test("the decisions depend neither on the order of outcomes nor on those past a stopping point", () => {
  const rates = { base: 0.3, a: 0.9, b: 0.7, c: 0.55, d: 0.3 };
  const configs = Object.keys(rates);
  const design = { tasks: 120, trials: 2, margin: 0.25 };
  for (let seed = 0; seed < 20; seed++) {
    const random = seededRandom(seed);
    const outcomes = configs.flatMap((config) =>
      Array.from({ length: 240 }, (_, slot) => {
        const success = random() < 0.05 ? null : Number(random() < rates[config]);
        return { config, position: 1 + (slot >> 1), trial: 1 + (slot % 2), success, at: slot + 100 * random() };
      }),
    );
    const [whole, live] = [ruleFor(configs.slice(1), design), ruleFor(configs.slice(1), design)];
    for (const { config, position, trial, success } of outcomes) whole.record(config, position, trial, success);
    for (const { config, position, trial, success } of outcomes.sort((a, b) => a.at - b.at)) {
      if (position <= live.neededTasks(config)) live.record(config, position, trial, success);
    }
    expect(whole.neededTasks("a")).toBeLessThan(60);
    expect(configs.map((config) => live.neededTasks(config))).toEqual(
      configs.map((config) => whole.neededTasks(config)),
    );
  }
});

test.each([
  { effects: [0, 0, 0], tasks: 100 },
  { effects: [0.15, -0.15, 0], tasks: 100, trials: 3, missing: 0.1, margin: 0.15 },
])("simulated studies keep their error rates: %j", (scenario) => {
  const { falseDiscoveryRate, coverage, rateCoverage, skipped } = simulateStudies(scenario, 150);
  expect(falseDiscoveryRate).toBeLessThanOrEqual(0.05);
  expect(Math.min(coverage, rateCoverage)).toBeGreaterThanOrEqual(0.94);
  if (scenario.margin) expect(skipped).toBeGreaterThan(0.05);
});
