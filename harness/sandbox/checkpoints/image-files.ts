import { posix } from "node:path";
import pLimit from "p-limit";
import type { SandboxSession } from "../channel/session.ts";
import { type ObjectStore, SandboxError } from "../sandbox.ts";
import type { Member } from "./archive.ts";
import { archive, find } from "./programs.ts";

const IDLE_MS = 3000;

/** What a folder holds, by name. */
export type Children = Map<string, { isFolder: boolean; size: number }>;

/** The children of each of `folders`. */
export async function childrenOf(session: SandboxSession, folders: string[]): Promise<Map<string, Children>> {
  const all = new Map<string, Children>(folders.map((folder) => [folder, new Map()]));
  for (const record of await find(session, folders, "-mindepth 1 -maxdepth 1 -printf '%y%s %p\\0'")) {
    const space = record.indexOf(" ");
    const path = record.slice(space + 2);
    const child = { isFolder: record[0] === "d", size: Number(record.slice(1, space)) };
    all.get(posix.dirname(path))?.set(posix.basename(path), child);
  }
  return all;
}

export type StartUntouched = () => Promise<SandboxSession>;

/**
 * An image's own files, which tell what an agent deleted and what it changed. They are read in a container that nothing
 * else uses, which is started when needed and closed when idle.
 */
export class ImageFiles {
  readonly #folders = new Map<string, Children>();
  readonly #oneAtATime = pLimit(1);
  #session?: SandboxSession;
  #idle?: NodeJS.Timeout;

  /** Undefined where the image has no such file. Its folder must have been loaded. */
  stat(path: string): ReturnType<Children["get"]> {
    if (path === "/") return { isFolder: true, size: 0 };
    return this.#folders.get(posix.dirname(path))?.get(posix.basename(path));
  }

  children(folder: string): Children | undefined {
    return this.#folders.get(folder);
  }

  /** Reads those of `folders` that the image has. It goes from the root down, so that it follows no link. */
  async load(folders: Iterable<string>, start: StartUntouched): Promise<void> {
    const wanted = new Set(folders);
    for (const folder of wanted) wanted.add(posix.dirname(folder));
    const unread = () => [...wanted].filter((folder) => !this.#folders.has(folder) && this.stat(folder)?.isFolder);
    while (unread().length > 0) {
      for (const entry of await this.#use(start, (session) => childrenOf(session, unread())))
        this.#folders.set(...entry);
    }
  }

  async archive(paths: string[], store: ObjectStore, start: StartUntouched): Promise<Map<string, Member>> {
    return paths.length === 0 ? new Map() : this.#use(start, (session) => archive(session, paths, store));
  }

  #use<T>(start: StartUntouched, work: (session: SandboxSession) => Promise<T>): Promise<T> {
    const attempt = async () => {
      this.#session ??= await start();
      return work(this.#session);
    };
    return this.#oneAtATime(async () => {
      clearTimeout(this.#idle);
      try {
        return await attempt();
      } catch (error) {
        if (!(error instanceof SandboxError)) throw error;
        // Without these files there is no checkpoint, and so no sharing.
        await this.#close();
        return await attempt();
      } finally {
        this.#idle = setTimeout(() => void this.#close(), IDLE_MS).unref();
      }
    });
  }

  async #close(): Promise<void> {
    const session = this.#session;
    this.#session = undefined;
    await session?.close().catch(() => {});
  }
}
