import { randomBytes } from "node:crypto";
import { readdirSync, readFileSync, statSync } from "node:fs";
import { join, relative } from "node:path";
import { quote } from "../../../harness/sandbox/channel/server.ts";
import type { Sandbox } from "../../../harness/sandbox/sandbox.ts";
import { runStep } from "../commands.ts";

// The agent's processes may be root, and must stay alive for the tests, so no file mode can keep them out of
// /logs/verifier. Instead, the sandbox's copy of the tests is rewritten to use a folder with a random name.

const MAX_SCRIPT_BYTES = 1 << 20;
/** Longer than the pause of a loop that means to win a race with the verifier. */
const TAMPER_WAIT_SECONDS = 2;
const SECRET_BYTES = 12;
const VARIABLE = "VERIFIER_LOGS";
const MENTION = /(?<![\w.}])\/logs\/verifier(?![\w.-])|\bVERIFIER_LOGS\b/g;

export const publicLogs = (sandbox: Sandbox) => `${sandbox.root}/logs/verifier`;

/** A shell pattern for every folder that `logFolder` makes. */
export const privateLogFolders = (sandbox: Sandbox) =>
  quote(`${sandbox.root}/var/.`) + "[0-9a-f]".repeat(2 * SECRET_BYTES);

/**
 * The text files that name the verifier's folder, in Latin-1 so that every byte is kept. Each host folder is laid over
 * the one before.
 */
export function filesNamingLogs(folders: string[]): Map<string, string> {
  const files = folders.flatMap((folder) =>
    readdirSync(folder, { recursive: true, withFileTypes: true })
      .filter((entry) => entry.isFile())
      .map(({ parentPath, name }) => [relative(folder, join(parentPath, name)), join(parentPath, name)] as const),
  );
  const texts = [...new Map(files)]
    .filter(([, file]) => statSync(file).size <= MAX_SCRIPT_BYTES)
    .map(([name, file]) => [name, readFileSync(file, "latin1")] as const);
  return new Map(texts.filter(([, text]) => !text.includes("\0") && text.search(MENTION) >= 0));
}

/** Where one run of a verifier writes. */
export interface LogFolder {
  path: string;
  env: Record<string, string>;
  /** Shell lines that make the folder and point the tests at it. */
  setUp: string;
  /** A log as it would read with the usual folder. */
  restoreNames(log: string): string;
}

/** With no files to rewrite, this is the usual folder. */
export function logFolder(sandbox: Sandbox, testFiles: Map<string, string>): LogFolder {
  const usual = publicLogs(sandbox);
  // The agent may have left a reward behind, or a job that writes one faster than the folder can be removed.
  const clear = `{ rm -rf ${quote(usual)} 2>/dev/null || mv ${quote(usual)} ${quote(usual)}.$$; }`;
  const reset = (...folders: string[]) => `${clear} && mkdir -p -m 777 ${folders.map(quote).join(" ")}`;
  if (testFiles.size === 0)
    return { path: usual, env: { [VARIABLE]: usual }, setUp: reset(usual), restoreNames: (log) => log };
  const secret = randomBytes(SECRET_BYTES).toString("hex");
  const [path, variable] = [`${sandbox.root}/var/.${secret}`, `V${secret}`];
  const rewrites = [...testFiles].map(([file, text]) => {
    const rewritten = text.replace(MENTION, (name) =>
      name === VARIABLE ? variable : Buffer.from(path).toString("latin1"),
    );
    return `printf %s ${quote(Buffer.from(rewritten, "latin1"))} >${quote(`${sandbox.root}/tests/${file}`)}`;
  });
  return {
    path,
    env: { [VARIABLE]: usual, [variable]: path },
    setUp: [reset(usual, path), ...rewrites].join(" && "),
    restoreNames: (log) => log.replaceAll(path, usual).replaceAll(variable, VARIABLE),
  };
}

/** Whether anything wrote to the usual folder. */
export async function publicLogsWritten(sandbox: Sandbox, signal?: AbortSignal): Promise<boolean> {
  const script = `shopt -s nullglob; files=(${quote(publicLogs(sandbox))}/*); echo \${#files[@]}`;
  return (
    Number(
      await runStep(sandbox, "list the verifier's folder", script, { user: "root", cwd: "/", bare: true, signal }),
    ) > 0
  );
}

/** Whether a live process writes rewards into `folder` now that the verifier has ended. It removes the reward. */
export async function isTamperedWith(sandbox: Sandbox, folder: string, signal?: AbortSignal): Promise<boolean> {
  const script = `cd ${quote(folder)} && rm -f reward.json reward.txt && echo 0 >reward.txt && sleep ${TAMPER_WAIT_SECONDS} &&
    [ ! -e reward.json ] && [ "$(<reward.txt)" = 0 ] && echo untouched; exit 0`;
  const output = await runStep(sandbox, "watch the reward", script, { user: "root", cwd: "/", bare: true, signal });
  return !output.endsWith("untouched\n");
}
