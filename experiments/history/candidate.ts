import { digest } from "../../util/json.ts";
import type { Commit, FileChange, Repository } from "./repository.ts";
import { isInTests, isProse, isRunnableTest, testSidePattern } from "./test-files.ts";

const MAX_DIFF_BYTES = 1 << 20;

export const DROP_REASONS = {
  merge: "it is a merge",
  no_parent: "it has no parent here: it is the first commit, or the edge of a shallow clone",
  no_tests: "it adds or changes no test",
  no_code: "it changes no code",
  no_runnable_test: "it changes only the tests' helpers or data",
  submodule: "it changes a submodule",
  too_large: "its change to the code is over 1 MB",
  no_message: "its message is empty",
  duplicate: "a newer commit that was kept makes the same change",
  fails_after: "its tests fail after it",
  passes_before: "its tests pass before it",
  passes_on_exit: "its tests print no count, and pass when its code only exits with status 0",
  flaky: "its tests gave different results on two runs",
} as const;

export type DropReason = keyof typeof DROP_REASONS;

/** A commit that changes both code and tests. */
export interface Candidate {
  commit: Commit;
  parent: string;
  /** What the agent must do. */
  code: FileChange[];
  codeDiff: string;
  /** The changes to the tests, their data and their runner's settings. */
  testSide: FileChange[];
  testDiff: string;
  testSidePattern: string;
  /** The parent's files that are not on the tests' side. */
  codePaths: string[];
  testsToRun: string[];
  /** The same for a commit and its cherry-picks. */
  fingerprint: string;
}

export const changedLines = (diff: string, sign: "+" | "-") =>
  diff
    .split(/\r?\n/)
    .filter((line) => line.startsWith(sign) && !/^(\+\+\+|---) ("?[ab]\/|\/dev\/null)/.test(line))
    .map((line) => line.slice(1));

/** Sorts a commit's changes into code and tests, or says why it can be no task. It runs nothing. */
export async function readCandidate(
  repository: Repository,
  commit: Commit,
  testCommand: string,
): Promise<Candidate | DropReason> {
  const [parent, otherParent] = commit.parents;
  if (otherParent) return "merge";
  if (!parent) return "no_parent";
  const changes = await repository.changes(parent, commit.id);
  const tests = changes.filter(({ path, deleted, isSubmodule }) => isInTests(path) && !deleted && !isSubmodule);
  if (tests.length === 0) return "no_tests";
  if (changes.some(({ isSubmodule }) => isSubmodule)) return "submodule";
  // Listing the parent's files takes long in a large repository.
  if (changes.every(({ path }) => isInTests(path) || isProse(path))) return "no_code";

  const oldPaths = (await repository.files(parent)).map(({ path }) => path);
  const pattern = testSidePattern(testCommand, [...oldPaths, ...tests.map(({ path }) => path)]);
  const onTestSide = new RegExp(pattern);
  const code = changes.filter(({ path }) => !onTestSide.test(path));
  const testSide = changes.filter(({ path }) => onTestSide.test(path));
  if (code.every(({ path }) => isProse(path))) return "no_code";

  const testsToRun: string[] = [];
  for (const test of tests)
    if (await isRunnableTest(test.path, () => repository.text(test))) testsToRun.push(test.path);
  if (testsToRun.length === 0 && testCommand.includes("{tests}")) return "no_runnable_test";

  const diffOf = async (part: FileChange[]) => repository.diff(parent, await repository.tree(part, parent));
  const [codeDiff, testDiff] = await Promise.all([diffOf(code), diffOf(testSide)]);
  if (codeDiff.length > MAX_DIFF_BYTES) return "too_large";
  const source = code.filter(({ path }) => !isProse(path));
  const sourceDiff = source.length === code.length ? codeDiff : await diffOf(source);
  const lines = [changedLines(sourceDiff, "+"), changedLines(sourceDiff, "-")];
  return {
    ...{ commit, parent, code, codeDiff, testSide, testDiff, testsToRun },
    testSidePattern: pattern,
    codePaths: oldPaths.filter((path) => !onTestSide.test(path)),
    // A change to binary files alone has no lines.
    fingerprint: digest([source.map(({ path }) => path), lines.flat().length > 0 ? lines : source]),
  };
}
