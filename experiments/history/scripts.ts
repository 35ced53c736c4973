import { quote } from "../../harness/sandbox/channel/server.ts";
import { reportEnds } from "./early-exit.ts";
import { INSTALLED } from "./test-files.ts";

// The shell scripts of a task that is made from a commit. They need bash, coreutils, find, grep, tar and gzip.

export const WORKDIR = "/repo";
export const ARCHIVE = ".repository.tar.gz";

/** The `local` sandbox keeps its files under a folder of the host, which the working directory shows. */
const WORK = `"\${PWD%${WORKDIR}}/logs/artifacts/work.tar"`;

/** How the common test runners say how many tests passed. */
const PASSED_COUNT = [
  "[1-9][0-9]* (passed|passing|examples?,|runs,)",
  "^(#|ℹ) pass +[1-9][0-9]*",
  "^(Ran |OK \\(|([0-9]+: )?\\[  PASSED  \\] )[1-9][0-9]* tests?",
  "Tests run: [1-9][0-9]*",
].join("|");
/** Where there is no such count: TAP's and Go's line for one test, and the last line of many test programs. */
const PASSED_LINE = "^ok [0-9]+( |$)|^ *--- PASS: |^[^a-z]*all (.* )?passed";
/** Node's runner counts a file that exits with status 0 before its first test as one passed test. */
const PASSED_FILE = "^(ok [0-9]+ - |✔ ).*\\.[cm]?[jt]s( \\([0-9.]+ms\\))?$";

/** From the log of a task's test script. */
export const passedTestsIn = (log: string) => Number([...log.matchAll(/^Passed tests: (\d+)$/gm)].at(-1)?.[1] ?? 0);

const COMMIT_FILES = `if command -v git >/dev/null; then
  export GIT_AUTHOR_DATE=2000-01-01T00:00:00Z GIT_COMMITTER_DATE=2000-01-01T00:00:00Z
  git -c init.defaultBranch=main init -q && git config user.name agent && git config user.email agent@localhost
  git config gc.auto 0 && git add --all --force 2>/dev/null && git commit -q --no-verify --allow-empty -m 'Initial commit'
fi`;

/** Unpacks the repository into the working directory. With git, that becomes a repository with one commit. */
export const UNPACK = `set -e
[ -e ${ARCHIVE} ] || exit 0
[ "$(ls -A)" = ${ARCHIVE} ] || { echo "The image already has files in $PWD."; exit 1; }
tar -xzf ${ARCHIVE} --no-same-owner
rm ${ARCHIVE}
[ ! -e .git ] || exit 0
${COMMIT_FILES}`;

export const setupScript = (command: string) => `set -e\n(${UNPACK})\n${command}`;

export const dockerfile = (image: string, setup: string) => `FROM ${image}
USER root
WORKDIR ${WORKDIR}
COPY ${ARCHIVE} ./
RUN ${JSON.stringify(["bash", "-c", setupScript(setup)])}
`;

/** Runs in the agent's sandbox when it has finished. */
export const COLLECT = `tar -cf ${WORK} ${INSTALLED.map((name) => `--exclude=${name}`).join(" ")} --exclude-tag-all=pyvenv.cfg .`;

const REMOVE_LISTED = `here=$(dirname "$0")

# Removes the files in a list, and the folders that this empties.
remove_listed() {
  xargs -0r rm -rf -- <"$here/$1"
  xargs -0r dirname -z -- <"$here/$1" | sort -zur | xargs -0r rmdir -p -- 2>/dev/null || true
}`;

export const SOLVE = `#!/bin/bash
set -e
${REMOVE_LISTED}

remove_listed deleted.list
tar -xmzf "$here/changed.tar.gz" --no-same-owner
`;

function shellWord(path: string): string {
  const safe = path.startsWith("-") ? `./${path}` : path;
  return /^[\w./@+-]+$/.test(safe) ? safe : quote(Buffer.from(safe, "latin1"));
}

export interface TestChecks {
  /** How many must pass. A run that ends early or skips tests has fewer. */
  leastPassed?: number;
  /** For tests that print no count by themselves. */
  reportsEnds?: boolean;
  /** Empties the commit's test files, to count the tests that are elsewhere. */
  emptiesTests?: boolean;
}

interface TestScript extends TestChecks {
  command: string;
  tests: string[];
  testSidePattern: string;
}

export function testScript(script: TestScript): string {
  const { command, tests, testSidePattern, leastPassed = 0, reportsEnds, emptiesTests } = script;
  const edits = emptiesTests ? `truncate -s 0 ${tests.map(shellWord).join(" ")}` : reportsEnds && reportEnds(tests);
  const filled = command.replace(/(?<!\S)(["'])\{tests\}\1(?!\S)|\{tests\}/g, () => tests.map(shellWord).join(" "));
  return `#!/bin/bash
# Runs in a new sandbox, which holds the repository as it was before the agent's work.
logs=\${VERIFIER_LOGS:-/logs/verifier}
work=${WORK}
${REMOVE_LISTED}

if [ ! -f "$work" ]; then
  echo "The agent's files could not be collected."
  exit 1
fi
# The format's own runner runs no health check in a verifier's sandbox.
(${UNPACK}
) || exit
scratch=$(mktemp -d) && mkdir "$scratch/work" || exit

# Take the agent's code, without what it did to the tests or to their runner's settings.
tar -xf "$work" --no-same-owner -C "$scratch/work" || exit
(cd "$scratch/work" && find . -mindepth 1 -printf '%P\\0' | LC_ALL=C grep -azE ${quote(Buffer.from(testSidePattern, "latin1"))}) >"$scratch/tests.list"
# A build tool would otherwise keep what the agent built from its own version of a test.
while IFS= read -rd '' file; do
  [ ! -f "$file" ] || [ ! "$scratch/work/$file" -nt "$file" ] || touch -- "$file"
done <"$scratch/tests.list"
(cd "$scratch/work" && xargs -0r rm -rf --) <"$scratch/tests.list"
remove_listed code.list
tar -cC "$scratch/work" . | tar -x --no-same-owner

# Add the commit's tests.
remove_listed deleted.list
tar -xmzf "$here/changed.tar.gz" --no-same-owner || exit
${edits ? `${edits}\n` : ""}
# Printing the log as it grows keeps it after a timeout. A pipe would stay open while a test's server lives.
: >"$scratch/log"
(
${filled}
) >>"$scratch/log" 2>&1 </dev/null &
tests=$!
tail -n +1 -f -s 0.05 --pid=$tests "$scratch/log" &
wait $tests
status=$?
wait
echo "The test command exited with $status."
passed=$((-$(grep -acE '${PASSED_FILE}' "$scratch/log")))
counts=$(grep -aoE '${PASSED_COUNT}' "$scratch/log" | grep -oE '[0-9]+( |$)')
for count in \${counts:-$(grep -aciE '${PASSED_LINE}' "$scratch/log")}; do passed=$((passed + count)); done
passed=$((passed > 0 ? passed : 0))
echo "Passed tests: $passed"
if [ $status = 0 ] && [ $passed -lt ${leastPassed} ]; then
  echo "At least ${leastPassed} must pass."
  status=1
fi
rm -f "$logs/reward.json"
echo $((status == 0)) >"$logs/reward.txt"
`;
}
