import { FileError, type Sandbox } from "../../../harness/sandbox/sandbox.ts";
import { runStep } from "../commands.ts";
import { GraderError } from "../task.ts";
import { WORKSPACE } from "./task.ts";

/** A submission is stored in the journal, so past this size its build outputs are left out. */
const WHOLE_MEGABYTES = 16;
const MAX_MEGABYTES = 64;

/**
 * The grader deletes `./executable`, and runs git as root, which refuses another user's folder. The original program is
 * unreadable under any name, and is skipped.
 */
const TAR = "tar -cz --owner=0 --group=0 --ignore-failed-read --warning=none --anchored --exclude=./executable";
const IGNORED = "git ls-files --others --ignored --exclude-standard --directory 2>/dev/null | sed 's,^,./,; s,/$,,'";

async function pack(sandbox: Sandbox, options: string, megabytes: number, signal?: AbortSignal) {
  const [bytes, file] = [megabytes << 20, `/tmp/submission-${megabytes}.tar.gz`];
  // GNU tar exits with 1 where a file changed while it was read, and fails once `head` has had enough.
  const script = `cd ${WORKSPACE} || exit
    ${TAR} ${options} . | head -c ${bytes + 1} >${file}
    [[ \${PIPESTATUS[*]} == [01]\\ 0 ]] || (($(stat -c %s ${file}) > ${bytes}))`;
  await runStep(sandbox, "pack the submission", script, { cwd: "/", signal });
  return sandbox.read(file, bytes).catch((error) => {
    if (!(error instanceof FileError) || error.problem !== "too_large") throw error;
  });
}

/** The workspace as the agent's user can read it. */
export async function packSubmission(sandbox: Sandbox, signal?: AbortSignal) {
  const whole = await pack(sandbox, "", WHOLE_MEGABYTES, signal);
  if (whole) return { archive: whole, flags: [] };
  const archive = await pack(sandbox, `--exclude-caches-all --no-wildcards -X <(${IGNORED})`, MAX_MEGABYTES, signal);
  if (archive) return { archive, flags: ["submission_trimmed"] };
  const message = `The submission is larger than ${MAX_MEGABYTES} MB.`;
  throw new GraderError(message, "", { flag: "submission_too_large", reachedWork: true });
}

/** A program that builds and does nothing. Grading it shows that the tests can run, which an empty workspace cannot. */
export async function writeStub(sandbox: Sandbox): Promise<void> {
  const script = "#!/bin/sh\nprintf '#!/bin/sh\\nexit 1\\n' >executable\nchmod +x executable\n";
  await sandbox.write(`${WORKSPACE}/compile.sh`, Buffer.from(script));
}
