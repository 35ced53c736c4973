import type { Stats } from "node:fs";
import { posix } from "node:path";
import { quote } from "../channel/server.ts";
import type { SandboxSession } from "../channel/session.ts";
import type { DiskUse } from "../disk.ts";
import { AGENT_HOME } from "../mounts.ts";
import { CheckpointError } from "../sandbox.ts";
import { cachedFolders, walk } from "../tree.ts";
import { find, relativeName } from "./programs.ts";

/** Enough to tell whether a file has changed, without reading it. */
export interface FileState {
  type: "folder" | "socket" | "other";
  inode: number;
  changedMs: number;
  size: number;
  /** What it takes on the disk. */
  bytes: number;
  links: number;
}

export type Listing = Map<string, FileState>;

/** Where a sandbox's own files are. */
export interface FileLayout {
  /** A host folder with just the files that differ from the image. Reading it is quicker than a search from inside. */
  hostFolder?: string;
  /** Set where there is an image: the time, on the sandbox's clock, from which a change is the sandbox's own. */
  startedMs?: number;
  /** Folders on other file systems. */
  volumes: string[];
  /** What the engine put there, such as mount points. */
  excluded: Set<string>;
}

/** Files that an engine mounts one by one. They can be rewritten but not replaced. */
export const MOUNTED_FILES = ["/etc/hosts", "/etc/resolv.conf"];

/** Times are held as floating-point milliseconds. */
const ROUNDING_MS = 0.5;
const PRINT = "-printf '%y %i %C@ %s %b %n %p\\0'";
const RECORD = /^(.) (\d+) ([\d.]+) (\d+) (\d+) (\d+) \.(.*)$/s;
/** For a folder that is kept only so that its time can be restored. */
const UNCHANGED_FOLDER: FileState = { type: "folder", inode: 0, changedMs: -1, size: 0, bytes: 0, links: 1 };

const stateOf = (stats: Stats): FileState => ({
  type: stats.isDirectory() ? "folder" : stats.isSocket() ? "socket" : "other",
  inode: stats.ino,
  changedMs: stats.ctimeMs,
  size: stats.size,
  bytes: stats.blocks * 512,
  links: stats.nlink,
});

function parse(record: string): [string, FileState] {
  const [, letter, inode, seconds, size, blocks, links, path] = RECORD.exec(record) ?? [];
  if (!letter) throw new CheckpointError("find printed something other than a list of files.");
  const type = letter === "d" ? "folder" : letter === "s" ? "socket" : "other";
  const [changedMs, bytes] = [1000 * Number(seconds), 512 * Number(blocks)];
  return [path || "/", { type, inode: Number(inode), changedMs, size: Number(size), bytes, links: Number(links) }];
}

/** Lists the files of a sandbox that may differ from its image's. */
export class FileLister {
  readonly #session: SandboxSession;
  readonly #layout: FileLayout;
  readonly #moved = new Set<string>();
  #folders?: ReturnType<typeof cachedFolders>;
  #lastElsewhere: [string, FileState][] = [];

  constructor(session: SandboxSession, layout: FileLayout) {
    this.#session = session;
    this.#layout = layout;
  }

  isExcluded(path: string): boolean {
    return this.#layout.excluded.has(path) || path === AGENT_HOME;
  }

  /** Whether `path` needs no `alsoList`. */
  isListed(path: string): boolean {
    return this.isExcluded(path) || this.#moved.has(path) || MOUNTED_FILES.includes(path);
  }

  /** From now on lists all below `paths`. Files that came from the image with a renamed folder look unchanged. */
  alsoList(paths: string[]): void {
    for (const path of paths) this.#moved.add(path);
  }

  async list(): Promise<Listing> {
    const { startedMs, excluded } = this.#layout;
    const fromHost = await this.#fromHost();
    const listing = fromHost ?? (await this.#fromInside());
    const hasImage = startedMs !== undefined;
    if (hasImage) {
      // Unpacking a file changes its folder's time, so the folder comes along.
      for (const folder of new Set(Array.from(listing.keys(), (path) => posix.dirname(path)))) {
        if (!listing.has(folder)) listing.set(folder, UNCHANGED_FOLDER);
      }
    }
    if (hasImage) for (const path of MOUNTED_FILES) listing.delete(path);
    if (hasImage || !fromHost) for (const [path, state] of await this.#elsewhere()) listing.set(path, state);
    for (const path of excluded) listing.delete(path);
    if (listing.delete(AGENT_HOME)) {
      for (const path of listing.keys()) if (path.startsWith(`${AGENT_HOME}/`)) listing.delete(path);
    }
    return listing;
  }

  /** It needs no job in the sandbox where the host can see the files, so it works while a command runs. */
  async diskUse(): Promise<DiskUse> {
    const listing = (await this.#fromHost()) ?? (await this.#fromInside());
    let bytes = 0;
    for (const state of listing.values()) bytes += state.type === "folder" ? state.bytes : state.bytes / state.links;
    return { bytes, files: listing.size };
  }

  /** The files that a listing of the root's own file system misses. */
  async #elsewhere(): Promise<[string, FileState][]> {
    const { startedMs, volumes } = this.#layout;
    const roots = [...volumes, ...this.#moved];
    // Most sandboxes have only an empty /dev/shm. The server sees that it stays so, which saves a job.
    const wasEmpty = roots.length === 1 && this.#lastElsewhere.length === 1 && roots[0] === "/dev/shm";
    if (wasEmpty && !this.#session.state.touchedMounts) return this.#lastElsewhere;
    const found = await find(
      this.#session,
      startedMs === undefined ? roots : [...roots, ...MOUNTED_FILES],
      `-xdev ${PRINT}`,
    );
    // The engine writes its files anew for each container, and they may differ between machines.
    this.#lastElsewhere = found
      .map(parse)
      .filter(([path, { changedMs }]) => !MOUNTED_FILES.includes(path) || changedMs > (startedMs ?? 0) + ROUNDING_MS);
    return this.#lastElsewhere;
  }

  async #fromHost(): Promise<Listing | undefined> {
    const { hostFolder, startedMs, excluded, volumes } = this.#layout;
    if (!hostFolder) return undefined;
    // A mount point holds nothing of the sandbox's own.
    const isLeaf = (path: string) => ![...excluded, ...volumes].some((other) => other.startsWith(`${path}/`));
    this.#folders ??= cachedFolders(new Set([...excluded].filter(isLeaf)));
    const listing: Listing = new Map();
    try {
      await walk(
        hostFolder,
        (name, stats) => {
          // In an overlay these stand for deletions, which show as a change to their folder.
          const whiteout = (stats.isCharacterDevice() && stats.rdev === 0) || name.includes("/.wh.");
          if (!whiteout || startedMs === undefined) listing.set(name || "/", stateOf(stats));
        },
        this.#folders,
      );
      return listing;
    } catch {
      // A folder may be closed to us, and open to root in the sandbox.
      return undefined;
    }
  }

  async #fromInside(): Promise<Listing> {
    const { startedMs, excluded } = this.#layout;
    const pruned = Array.from(excluded, (path) => `-path ${quote(relativeName(path))} -prune -o`).join(" ");
    // The start itself made or changed these, at no fixed time before it.
    const setUp = new Set(["/etc", this.#session.workdir]);
    for (const folder of setUp) setUp.add(posix.dirname(folder));
    const always = Array.from(setUp, (path) => `-o -path ${quote(relativeName(path))}`).join(" ");
    const test = `\\( -newerct @${(((startedMs ?? 0) + ROUNDING_MS) / 1000).toFixed(6)} ${always} \\)`;
    // A folder that cannot be read must not pass for an empty one.
    const unreadable = "-type d ! -readable -printf 'unreadable\\0' -o";
    const expression = `-xdev ${startedMs === undefined ? `${pruned} ${unreadable}` : test} ${PRINT}`;
    return new Map((await find(this.#session, ["/"], expression)).map(parse));
  }
}
