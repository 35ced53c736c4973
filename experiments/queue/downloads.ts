import { closeSync, existsSync, lstatSync, openSync, readdirSync, readlinkSync, readSync, statSync } from "node:fs";
import { appendFile, chmod, mkdir, symlink, utimes } from "node:fs/promises";
import { basename, dirname, join } from "node:path";
import { Failure } from "../../util/errors.ts";
import { isPrivateFile } from "../agents/settings.ts";
import type { Task } from "../benchmarks/benchmark.ts";
import { folderPartsOf } from "../benchmarks/task-files.ts";
import type { AgentSpec } from "../cohort/job.ts";

// A worker fetches records, and the files of tasks and agents, a page at a time, so that Redis never holds much.

const PAGE_BYTES = 1 << 20;

export function nextPage(downloads: Map<string, Iterator<unknown>>, key: string, open: () => Iterator<unknown>) {
  const [source, items] = [downloads.get(key) ?? open(), [] as unknown[]];
  downloads.delete(key);
  for (let bytes = 0; bytes < PAGE_BYTES; bytes += JSON.stringify(items.at(-1)).length) {
    const next = source.next();
    if (next.done) return { items, done: true };
    items.push(next.value);
  }
  downloads.set(key, source);
  return { items, done: false };
}

export async function* download<Item>(fetchPage: () => Promise<ReturnType<typeof nextPage>>): AsyncGenerator<Item> {
  for (;;) {
    const { items, done } = await fetchPage();
    yield* items as Item[];
    if (done) return;
  }
}

/** One step in making a copy of a folder. `tar` is not used, since it rounds times and rewrites links. */
export type FileEntry = { path: string } & (
  | { kind: "folder" }
  | { kind: "link"; target: string }
  | { kind: "data"; base64: string }
  | { kind: "attributes"; mode: number; modified: number }
);

function readChunk(file: string, offset: number): string {
  const [buffer, descriptor] = [Buffer.allocUnsafe(PAGE_BYTES), openSync(file, "r")];
  try {
    return buffer.toString("base64", 0, readSync(descriptor, buffer, 0, PAGE_BYTES, offset));
  } finally {
    closeSync(descriptor);
  }
}

function* walk(root: string, path: string, stat = lstatSync, skips?: (name: string) => boolean): Generator<FileEntry> {
  if (skips?.(basename(path))) return;
  const file = join(root, path);
  const stats = stat(file);
  if (stats.isSymbolicLink()) yield { path, kind: "link", target: readlinkSync(file) };
  if (stats.isDirectory()) {
    yield { path, kind: "folder" };
    for (const name of readdirSync(file)) yield* walk(root, join(path, name), lstatSync, skips);
  } else if (stats.isFile()) {
    for (let at = 0; at <= stats.size; at += PAGE_BYTES) yield { path, kind: "data", base64: readChunk(file, at) };
  } else return;
  // An agent sees modes and times, and `make` acts on them.
  yield { path, kind: "attributes", mode: stats.mode & 0o777, modified: stats.mtimeMs / 1000 };
}

/** Only the run's own tasks and agents can be read. */
export function* readFiles(tasks: Task[], agents: AgentSpec[], hash: string): Generator<FileEntry> {
  const agent = agents.find(({ files }) => files?.hash === hash)?.files?.folder;
  if (agent) for (const name of readdirSync(agent)) yield* walk(agent, name, lstatSync, isPrivateFile);
  const task = tasks.find((each) => each.hash === hash);
  const root = task?.folder;
  if (!root) return;
  for (const part of folderPartsOf(task)) if (existsSync(join(root, part))) yield* walk(root, part, statSync);
}

export async function writeFiles(root: string, entries: AsyncIterable<FileEntry>): Promise<void> {
  const [folders, links] = [new Set([root]), new Map<string, string>()];
  await mkdir(root, { recursive: true });
  const attributes: [path: string, mode: number, modified: number][] = [];
  for await (const entry of entries) {
    const path = join(root, entry.path);
    if (!folders.has(dirname(path))) throw new Failure(`The file ${entry.path} is outside its folder.`);
    if (entry.kind === "folder") await mkdir(path).then(() => folders.add(path));
    else if (entry.kind === "data") await appendFile(path, entry.base64, "base64");
    else if (entry.kind === "link") links.set(path, entry.target);
    else attributes.push([path, entry.mode, entry.modified]);
  }
  // Links are made after the files, so that nothing is written through one.
  for (const [path, target] of links) await symlink(target, path);
  for (const [path, mode, modified] of attributes) {
    if (!links.has(path)) await utimes(path, modified, modified).then(() => chmod(path, mode));
  }
}
