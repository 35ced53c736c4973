// The rules turn each tool call into a list of operations, from which labels and measures are derived.

/** The path of a write whose call does not show its file. */
export const UNKNOWN_FILE = "*";

export interface FileWrite {
  kind: "write";
  path: string;
  /** Not part of the repository: a reproduction, a backup, a log. Never so in a terminal task. */
  scratch: boolean;
  /** It creates or replaces the whole file. */
  whole: boolean;
  /** Null where the call does not show it. */
  lines: number | null;
  failed: boolean;
  /** What a scratch file is for: to be run, to search the code, to make an edit, or to be kept, like a backup. */
  purpose: "run" | "read" | "edit" | "keep";
}

export type ObservedOperation =
  | FileWrite
  /** `own`: it is the agent's own work. `kept`: it is a backup, a log or a patch to submit. */
  | { kind: "read"; own?: boolean; kept?: boolean }
  /** `own`: it runs or checks the agent's own work, and not only what the task supplied. */
  | { kind: "run"; own: boolean }
  /** `setup` installs or builds, and `housekeeping` makes folders, deletes scratch files or sets modes. */
  | { kind: "test" | "setup" | "housekeeping" };

/** Whether two paths, of which either may be relative to an unknown folder, name one file. */
export function samePath(one: string, other: string): boolean {
  return one === other || one.endsWith(`/${other}`) || other.endsWith(`/${one}`);
}

export function countLines(text: string): number {
  return text === "" ? 0 : text.replace(/\n$/, "").split("\n").length;
}
