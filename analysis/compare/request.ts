import { UsageError } from "../../util/errors.ts";
import { compareChosen } from "./chosen-pairs.ts";
import type { CompareOptions } from "./estimate.ts";
import { withGridMargin } from "./families.ts";
import { compareDeclared, compareSource, type Query, type QueryResult } from "./query.ts";
import type { Source } from "./source.ts";

/** The tests that `compare` and `report` can be asked for, as their options give them. */
export interface TestRequest extends CompareOptions, Omit<Query, "by" | "baseline"> {
  by?: string[];
  baseline?: string[];
  pair?: string[];
}

export function refuseContradictions({
  by = [],
  baseline = [],
  pool,
  across,
  differsBy,
  ...options
}: TestRequest): void {
  const { metric, better, margin = 0, nonInferiority } = options;
  const problem = [
    by.length !== baseline.length && "Give one --baseline for each --by, as in --by tier --baseline T0.",
    (pool || across || differsBy) &&
      by.length === 0 &&
      "--pool, --across and --differs-by need --by and --baseline, as in --by tier --baseline T0.",
    !metric &&
      Math.max(margin, nonInferiority ?? 0) >= 1 &&
      "A margin of success is a fraction below 1. Write three points as 3% or 0.03.",
    !metric && better && "--better says which way a --metric is better, and none was given.",
    metric &&
      !better &&
      nonInferiority !== undefined &&
      `Say which way ${metric} is better, with --better higher or --better lower.`,
    differsBy &&
      nonInferiority !== undefined &&
      "--non-inferiority compares arms, so it does not go with --differs-by.",
  ].find(Boolean);
  if (problem) throw new UsageError(problem);
}

/** Each `by` and the chosen pairs give an answer each. Without either, a run answers with its declared families. */
export function answerRequest(source: Source, request: TestRequest): QueryResult[] {
  const options = withGridMargin({ ...request, metric: source.metric }, source.run);
  refuseContradictions(options);
  const { by = [], baseline = [], pair, within, familyPer } = request;
  const answers = [
    ...by.map((column, index) =>
      compareSource(source, { ...request, by: column, baseline: baseline[index] ?? "" }, options),
    ),
    ...(pair ? [compareChosen(source, { ...request, pairs: pair }, options)] : []),
  ];
  if (answers.length === 0 && source.run && !within && !familyPer) answers.push(compareDeclared(source.run, options));
  if (answers.every(({ families }) => families.length === 0)) {
    throw new UsageError("Say what to compare, as in --by tier --baseline T0.");
  }
  return answers;
}
