import { spawn } from "node:child_process";
import { createHash } from "node:crypto";
import { existsSync, statfsSync } from "node:fs";
import { basename, delimiter, join, relative } from "node:path";
import { onAbort } from "../../util/abort.ts";
import { codeOf } from "../../util/errors.ts";
import { failureOf } from "./disk.ts";

export function findProgram(name: string): string | undefined {
  return (process.env.PATH ?? "")
    .split(delimiter)
    .filter((folder) => folder.startsWith("/"))
    .map((folder) => join(folder, name))
    .find((path) => existsSync(path));
}

export const isWithin = (path: string, folder: string) => !`${relative(folder, path)}/`.startsWith("../");

export function isAlive(pid: number): boolean {
  return trySignal(pid, 0);
}

/** Returns whether the process, or the group if `pid` is negative, exists. */
export function trySignal(pid: number, signal: NodeJS.Signals | 0): boolean {
  try {
    return process.kill(pid, signal);
  } catch (error) {
    return codeOf(error) === "EPERM";
  }
}

/** Undefined for a folder that cannot be seen from here. */
export function freeBytes(folder: string): number | undefined {
  if (!existsSync(folder)) return undefined;
  const { bavail, bsize } = statfsSync(folder);
  return bavail * bsize;
}

export function shortHash(text: string): string {
  return createHash("sha256").update(text).digest("hex").slice(0, 12);
}

export async function hostRipgrep(): Promise<string | undefined> {
  // The package throws on a platform that it has no build for.
  return import("@vscode/ripgrep").then(
    ({ rgPath }) => rgPath,
    () => undefined,
  );
}

/** Runs a host program, out of reach of the terminal's Ctrl-C, and resolves to what it prints. */
export function execute(
  [program = "", ...args]: string[],
  { seconds = 600, signal, env }: { seconds?: number; signal?: AbortSignal; env?: NodeJS.ProcessEnv } = {},
): Promise<string> {
  return new Promise((resolve, reject) => {
    const child = spawn(program, args, { detached: true, stdio: ["ignore", "pipe", "pipe"], env });
    const seen = { stdout: "", stderr: "" };
    for (const stream of ["stdout", "stderr"] as const) {
      child[stream].setEncoding("utf8").on("data", (text) => {
        seen[stream] = (seen[stream] + text).slice(-(2 ** 20));
      });
    }
    let stopped: string | undefined;
    const stop = (reason: string) => {
      stopped = reason;
      child.kill();
      setTimeout(() => child.kill("SIGKILL"), 5000).unref();
      child.once("exit", () => finish(null));
    };
    const cancel = () => stop("it was cancelled");
    const timer = setTimeout(() => stop(`it took more than ${seconds} s`), Math.min(seconds * 1000, 2 ** 31 - 1));
    const finish = (status: number | null, cause = seen.stderr.trim().slice(-1500)) => {
      clearTimeout(timer);
      forgetSignal();
      if (status === 0 && !stopped) return resolve(seen.stdout);
      reject(failureOf(`${basename(program)} ${args[0]} failed: ${stopped ?? (cause || `status ${status}`)}`));
    };
    if (signal?.aborted) cancel();
    const forgetSignal = onAbort(signal, cancel);
    child.on("error", (error) => finish(null, error.message));
    child.on("close", (status) => finish(status));
  });
}
