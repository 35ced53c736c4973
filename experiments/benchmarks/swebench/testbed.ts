import { isUtf8 } from "node:buffer";
import { quote } from "../../../harness/sandbox/channel/server.ts";
import { FileError, type Sandbox } from "../../../harness/sandbox/sandbox.ts";
import { runStep, STEP_SECONDS } from "../commands.ts";
import { GraderError } from "../task.ts";

// The agent's copy of the repository: how it is made ready, and how its changes become a patch.

export const REPOSITORY = "/testbed";

const STATE = "/var/lib/testbed";
const MAX_PATCH_MEGABYTES = 64;

/** Conda takes a third of a second to activate, so each command reads what one activation left. */
export const ACTIVATE = `[ ! -r ${STATE}/activate.sh ] || . ${STATE}/activate.sh`;

const RECORD_ACTIVATION = `
declare -A before
for name in $(compgen -e); do before[$name]=\${!name}; done
if [ -r /opt/miniconda3/bin/activate ]; then
  . /opt/miniconda3/bin/activate && conda activate testbed || exit
fi
mkdir -p ${STATE} && {
  for name in $(compgen -e); do [ "\${before[$name]-}" = "\${!name}" ] || declare -p "$name"; done
  declare -f $(compgen -A function | grep conda) true || true
} >${STATE}/activate.sh`;

/** Whatever the agent does to git's settings has no effect on these commands. */
const PLAIN_GIT = `set -eo pipefail
cd ${REPOSITORY}
unset GIT_CONFIG_PARAMETERS
export HOME=${STATE} XDG_CONFIG_HOME=${STATE} GIT_CONFIG_NOSYSTEM=1 GIT_WORK_TREE=${REPOSITORY} GIT_DIR=${REPOSITORY}/.git`;

/**
 * Keeps HEAD's history and older tags. If any other commit exists, even one that nothing points to, the objects that
 * are kept go into a new store and the old one is deleted.
 */
const forgetFuture = (baseCommit: string) => `${PLAIN_GIT}
time=$(git log -1 --format=%ct ${quote(baseCommit)} -- 2>/dev/null || git log -1 --format=%ct)
head=$(git rev-parse HEAD)
tags=$({
  git for-each-ref --merged HEAD --format='%(objectname) %(refname)' refs/tags
  git for-each-ref --format='%(committerdate:unix)%(*committerdate:unix) %(objectname) %(refname)' refs/tags |
    while read -r date tag; do if [ "$date" -lt "$time" ] 2>/dev/null; then echo "$tag"; fi; done
} | sort -u -k2)
kept=$(echo "$head"; echo "$tags" | cut -d' ' -f1)
others=$({
  git cat-file --batch-all-objects --unordered --buffer --batch-check='%(objecttype) %(objectname)' | sed -n 's/^commit //p'
  echo "$kept" | sed 's/^/^/'
} | git rev-list --stdin --count)
[ "$others" != 0 ] || exit 0
branch=$(git symbolic-ref -q HEAD || echo refs/heads/main)
mkdir -p .git.new/objects/pack .git.new/refs
echo "$kept" | git pack-objects -q --revs --indexed-objects --delta-base-offset .git.new/objects/pack/pack >/dev/null
for file in index info/exclude shallow; do [ ! -e .git/$file ] || (cd .git && cp -p --parents $file ../.git.new); done
[ ! -d .git/modules ] || mv .git/modules .git.new
git config --local --get-regexp '^(user|submodule)[.]' >.git.new/user || true
rm -rf .git && mv .git.new .git
(unset GIT_DIR GIT_WORK_TREE; git init -q)
while read -r key value; do git config "$key" "$value"; done <.git/user && rm .git/user
[ -z "$tags" ] || echo "$tags" >.git/packed-refs
git update-ref "$branch" "$head" && git symbolic-ref HEAD "$branch"`;

/**
 * A private index, so that the agent may commit, stash or reset as it likes. Files that git cannot add are skipped.
 * Git records a submodule or a nested repository as one commit, unless the index already holds a path inside it. So
 * each gets a placeholder, and its files are then added like any others.
 */
const STAGE_ALL = `export GIT_DIR=${STATE}/git
empty=$(git hash-object -w --stdin </dev/null)
nested() {
  git ls-files -z --stage | sed -zn 's/^160000 [^\\t]*\\t//p'
  git ls-files -z --others --exclude-standard | sed -zn 's,/$,,p'
}
for depth in 1 2 3 4 5 6 7 8; do
  nested >${STATE}/nested
  [ -s ${STATE}/nested ] || break
  while IFS= read -r -d '' folder; do
    git update-index --add --replace --cacheinfo 100644 "$empty" "$folder/.placeholder-$$"
    # What the nested repository tracks counts even where the outer one ignores it.
    [ -e "$folder/.git" ] || continue
    (unset GIT_DIR GIT_WORK_TREE; git -C "$folder" ls-files -z || true) | while IFS= read -r -d '' file; do
      [ ! -f "$folder/$file" ] || printf '%s\\0' "$folder/$file"
    done | git update-index --add -z --stdin
  done <${STATE}/nested
done
git add --all --ignore-errors || [ $? = 1 ]`;

/** An image may hold changes of its own, so a patch is made against the files as they were, not against a commit. */
const RECORD_START = `${PLAIN_GIT}
(unset GIT_DIR GIT_WORK_TREE; git init -q --bare ${STATE}/git)
echo ${REPOSITORY}/.git/objects >${STATE}/git/objects/info/alternates
mkdir -p ${STATE}/git/info
for file in index info/exclude; do [ ! -e .git/$file ] || cp -p .git/$file ${STATE}/git/$file; done
${STAGE_ALL}
git write-tree >${STATE}/start`;

export async function prepareTestbed(sandbox: Sandbox, baseCommit: string, module?: string): Promise<void> {
  await runStep(sandbox, "activate the conda environment", RECORD_ACTIVATION);
  await runStep(sandbox, "remove later commits from the repository", forgetFuture(baseCommit));
  if (module) await runStep(sandbox, `import ${module}`, `python -B -c 'import ${module}'`);
  await runStep(sandbox, "record the repository's files", RECORD_START);
}

async function diff(sandbox: Sandbox, first: string, signal?: AbortSignal): Promise<Buffer> {
  const options = "--cached --binary --no-renames --no-ext-diff --no-textconv";
  const script = `${PLAIN_GIT}\n${first}\n${STAGE_ALL}\ngit diff ${options} $(cat ${STATE}/start) >${STATE}/patch`;
  await runStep(sandbox, "make the patch", script, { signal });
  return sandbox.read(`${STATE}/patch`, MAX_PATCH_MEGABYTES << 20).catch((error) => {
    if (!(error instanceof FileError) || error.problem !== "too_large") throw error;
    const message = `The patch is larger than ${MAX_PATCH_MEGABYTES} MB.`;
    throw new GraderError(message, "", { flag: "patch_too_large", reachedWork: true });
  });
}

const byFile = (patch: Buffer) =>
  patch
    .toString("latin1")
    .split(/(?<=\n)(?=diff --git )/)
    .map((part) => Buffer.from(part, "latin1"));

/** The agent's changes, as text that loses no byte. */
export async function readPatch(sandbox: Sandbox, signal?: AbortSignal): Promise<string> {
  const probe = `${PLAIN_GIT}\ngit rev-parse\nGIT_DIR=${STATE}/git git ls-tree -r $(cat ${STATE}/start) >/dev/null`;
  const { exitCode, timedOut } = await sandbox.run(probe, { timeoutSeconds: STEP_SECONDS, cwd: "/", signal });
  signal?.throwIfAborted();
  if (exitCode !== 0 && !timedOut) {
    const details = { flag: "repository_destroyed", grade: { patch: "" }, reachedWork: true };
    throw new GraderError("The repository cannot be read.", "", details);
  }
  const patch = await diff(sandbox, "", signal);
  if (isUtf8(patch)) return patch.toString();
  // A patch travels in JSON, so a file in another encoding goes in git's binary form.
  const binary = byFile(await diff(sandbox, `echo '* -diff' >${STATE}/git/info/attributes`, signal));
  return byFile(patch)
    .map((part, index) => (isUtf8(part) ? part : binary[index]))
    .join("");
}
