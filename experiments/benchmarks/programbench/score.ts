import { readFileSync } from "node:fs";
import { join } from "node:path";
import { z } from "zod";
import { cutText } from "../../../harness/actions/cut.ts";
import type { Grade } from "../../../harness/effects.ts";
import { UsageError } from "../../../util/errors.ts";
import { parseJson } from "../../../util/json.ts";
import { GraderError } from "../task.ts";

const MAX_OUTPUT_CHARACTERS = 20_000;
const MAX_LISTED_TESTS = 200;

const testsSchema = z.object({
  branches: z.record(
    z.string(),
    z.object({ ignored: z.boolean().nullish(), ignored_tests: z.array(z.object({ name: z.string() })).nullish() }),
  ),
});

/** The parts of the official grader's `.eval.json` that decide a score. */
export const evaluationSchema = z.object({
  test_results: z.array(z.object({ name: z.string(), branch: z.string(), status: z.string() })),
  error_code: z.string().nullable(),
  test_branch_errors: z.record(z.string(), z.array(z.object({ error_code: z.string() }))),
  log: z.array(z.object({ step: z.string(), output: z.string(), returncode: z.number() })),
});

type Evaluation = z.output<typeof evaluationSchema>;

export interface CountedTests {
  /** A branch is one archive of tests. */
  branches: string[];
  /** Each is `branch/name`. */
  ignored: Set<string>;
}

export function readCountedTests(folder: string): CountedTests {
  const file = join(folder, "tests.json");
  const { data } = testsSchema.safeParse(parseJson(readFileSync(file, "utf8")));
  if (!data) throw new UsageError(`${file}: not a list of ProgramBench's tests. Install the package again.`);
  const branches = Object.entries(data.branches);
  return {
    branches: branches.filter(([, { ignored }]) => !ignored).map(([branch]) => branch),
    ignored: new Set(
      branches.flatMap(([branch, info]) => info.ignored_tests?.map(({ name }) => `${branch}/${name}`) ?? []),
    ),
  };
}

/** A timeout, and the statuses of an engine that failed or of a container that was killed. */
const DOUBTFUL_STATUSES = [-1, 125, 137, 255];
const ENGINE_ERROR = /Error response from daemon|Cannot connect to|error during connect/;

/** Whether the submission plainly did not build. The agent can fake a doubtful sign, but that only calls for a control. */
function failedToBuild({ error_code: code, log }: Evaluation): boolean {
  const { returncode = -1, output = "" } = log.at(-1) ?? {};
  const isOwnStep = code === "compile_failed" || code === "copy_executable_failed";
  return isOwnStep && !DOUBTFUL_STATUSES.includes(returncode) && !ENGINE_ERROR.test(output);
}

/** The official score: the share of the counted tests that passed. It throws where the grader itself may have failed. */
export function scoreOf(
  evaluation: Evaluation,
  { ignored }: CountedTests,
  rest: Pick<Grade, "submission" | "flags">,
): Grade {
  const { test_results: results, error_code: code, test_branch_errors: branchErrors } = evaluation;
  const counted = results.filter(({ branch, name }) => !ignored.has(`${branch}/${name}`));
  const failed = counted.filter(({ status }) => status !== "passed");
  const passed = counted.length - failed.length;
  const reward = passed / Math.max(1, counted.length);
  const problems = [
    ...(code ? [code] : []),
    ...Object.entries(branchErrors).map(([branch, errors]) => `${errors[0]?.error_code} in branch ${branch}`),
  ];
  const shownSteps = evaluation.log.filter(
    ({ step, returncode }) => step === "compile" || (problems.length > 0 && returncode !== 0),
  );
  const log = [
    ...shownSteps.map(
      ({ step, output, returncode }) => `[${step}: ${returncode}]\n${cutText(output, MAX_OUTPUT_CHARACTERS)}`,
    ),
    ...(code ? [] : failed.slice(0, MAX_LISTED_TESTS).map(({ status, branch, name }) => `${status} ${branch}/${name}`)),
    `${passed} of ${counted.length} tests passed.${problems.map((problem) => ` ${problem}.`).join("")}\n`,
  ].join("\n");
  if (problems.length === 0 || failedToBuild(evaluation)) return { resolved: reward === 1, reward, log, ...rest };
  throw new GraderError(`programbench could not finish: ${problems.join(", ")}.`, log, {
    reachedWork: "unknown",
    grade: { reward, ...rest },
  });
}
