import { hash } from "node:crypto";
import { readFileSync } from "node:fs";
import { codeOf } from "../../util/errors.ts";
import { replaceFile } from "../journal/folder.ts";

// A JSON file of something that can always be worked out again. `key` names all that the value depends on, and a
// checksum covers the key and the value. So a file that is stale, edited or damaged is simply not used.

const wrapped = (key: string, json: string) => `{"checksum":"${hash("sha256", `${key}\n${json}`)}","value":${json}}`;
const VALUE_START = wrapped("", "").length - 1;

/** A run may be read-only or on a full disk, and another process may be saving the same file. */
function unlessFileError<T>(action: () => T): T | undefined {
  try {
    return action();
  } catch (error) {
    if (!codeOf(error)) throw error;
    return undefined;
  }
}

export function writeCacheFile(file: string, key: string, value: unknown): void {
  unlessFileError(() => replaceFile(file, wrapped(key, JSON.stringify(value))));
}

export function readCacheFile<T>(file: string, key: string): T | undefined {
  const text = unlessFileError(() => readFileSync(file, "utf8")) ?? "";
  const json = text.slice(VALUE_START, -1);
  return text === wrapped(key, json) ? JSON.parse(json) : undefined;
}
