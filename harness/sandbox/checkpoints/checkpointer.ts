import { posix } from "node:path";
import { sleep } from "../../../util/abort.ts";
import { messageOf } from "../../../util/errors.ts";
import type { SandboxSession } from "../channel/session.ts";
import type { DiskUse } from "../disk.ts";
import { type Checkpoint, CheckpointError, type ObjectStore, SandboxError, SandboxLost } from "../sandbox.ts";
import { MAX_DIFFED_BYTES } from "./diff.ts";
import { childrenOf, type ImageFiles, type StartUntouched } from "./image-files.ts";
import { entriesAt, type Layer, type LayerEntry, LayerReader, saveLayer } from "./layers.ts";
import { type FileLayout, FileLister, type FileState, type Listing, MOUNTED_FILES } from "./listing.ts";
import { archive, extract, remove } from "./programs.ts";

/** The most that one checkpoint may add, before compression. */
const MAX_BYTES = 16 * 2 ** 30;
const MAX_ORIGINALS = 500;
/** Longer than the clock that stamps files takes to tick. */
export const TICK_SECONDS = 0.012;

export interface ImageAccess {
  files: ImageFiles;
  start: StartUntouched;
}

const sameState = (a: FileState, b: FileState | undefined) =>
  a.changedMs === b?.changedMs && a.inode === b.inode && a.size === b.size;

/** Only the loss of the sandbox itself is more than a checkpoint's failure. */
function asCheckpointError(error: unknown): never {
  const passes = error instanceof SandboxLost || !(error instanceof SandboxError);
  throw passes ? error : new CheckpointError(messageOf(error));
}

/** Takes one sandbox's checkpoints, each of which stores only the files that changed since the last. */
export class Checkpointer {
  readonly #session: SandboxSession;
  readonly #lister: FileLister;
  readonly #image?: ImageAccess;
  #last?: { store: ObjectStore; layer: Layer; listing: Listing };
  /** Stored while a process was alive, which may have written to them since and left their times as they were. */
  readonly #doubtful = new Set<string>();

  constructor(session: SandboxSession, layout: FileLayout, image?: ImageAccess) {
    this.#session = session;
    this.#lister = new FileLister(session, layout);
    this.#image = image;
  }

  diskUse(): Promise<DiskUse> {
    return this.#lister.diskUse();
  }

  /** Frees most of the disk that the sandbox's own files take, just before it is closed. */
  async deleteLargeFiles(): Promise<void> {
    const large = [...(await this.#lister.list())].filter(
      ([, { type, bytes }]) => type === "other" && bytes >= 2 ** 20,
    );
    await remove(
      this.#session,
      Array.from(large, ([path]) => path),
    );
  }

  take(store: ObjectStore): Promise<Checkpoint> {
    return this.#take(store).catch(asCheckpointError);
  }

  /** Fills a sandbox that has only its image's files. */
  restore(store: ObjectStore, id: string): Promise<void> {
    return this.#restore(store, id).catch(asCheckpointError);
  }

  async #take(store: ObjectStore): Promise<Checkpoint> {
    if (this.#last?.store !== store) this.#last = undefined;
    const alive = await this.#session.hasLiveProcess();
    const listing = await this.#lister.list();
    const listedAt = performance.now();
    let omits = alive
      ? "a process is alive"
      : this.#session.state.hasKernelState
        ? "it has changed /dev or System V IPC, or a port is still taken"
        : undefined;
    for (const [path, { type }] of listing) {
      if (type !== "socket") continue;
      omits ??= "it holds a socket";
      listing.delete(path);
    }
    const changed = this.#changed(listing, alive);
    const gone = [...(this.#last?.listing.keys() ?? [])].filter((path) => !listing.has(path));
    if (this.#last && changed.length + gone.length === 0) return { id: this.#last.layer.id, omits };
    // An engine deletes the files of a container that has died, which must not pass for the agent's doing.
    if (gone.length > 0) await this.#session.runScript("show that it is alive", ":");

    const bytes = changed.reduce((sum, path) => sum + (listing.get(path)?.bytes ?? 0), 0);
    if (bytes > Math.min(MAX_BYTES, store.room())) {
      throw new CheckpointError(`There is no room for a checkpoint of ${Math.ceil(bytes / 2 ** 20)} MB.`);
    }
    const { removed, moved } = await this.#compareWithImage(changed, listing);
    if (moved.length > 0) {
      this.#lister.alsoList(moved);
      // What a live process has made since the listing looks the same, and the next checkpoint takes it in.
      if (!alive) return this.#take(store);
    }
    const members = await archive(this.#session, changed, store);
    const entries: Layer["entries"] = new Map(gone.map((path) => [path, null]));
    for (const path of changed) {
      const member = members.get(path);
      if (!member && !alive) {
        const name = JSON.stringify(path.slice(0, 200));
        throw new CheckpointError(`tar could not read ${name}. The sandbox's root may lack CAP_DAC_OVERRIDE.`);
      }
      if (!member) listing.delete(path);
      entries.set(path, member ? { member, removed: removed.get(path) } : null);
    }
    const originals = await this.#originals(entries, store);
    const workdir = this.#session.workdir.slice(this.#session.root.length);
    const layer = saveLayer(store, { parent: this.#last?.layer, workdir, entries, originals });
    this.#last = { store, layer, listing };
    if (alive) for (const path of changed) this.#doubtful.add(path);
    else this.#doubtful.clear();
    await awaitTick(listedAt, changed, listing);
    return { id: layer.id, omits };
  }

  /** Sorted, so that a hard link follows the name that holds the content, whichever archives they come from. */
  #changed(listing: Listing, alive: boolean): string[] {
    const changed = new Set<string>();
    const linked = new Set<number>();
    for (const [path, state] of listing) {
      if (sameState(state, this.#last?.listing.get(path)) && (alive || !this.#doubtful.has(path))) continue;
      changed.add(path);
      if (state.type !== "folder" && state.links > 1) linked.add(state.inode);
    }
    // tar sees that names are one file only within one archive.
    if (linked.size > 0) for (const [path, { inode }] of listing) if (linked.has(inode)) changed.add(path);
    return [...changed].sort();
  }

  /** What the changed folders have lost of the image's files, and which of those they have gained by a rename. */
  async #compareWithImage(changed: string[], listing: Listing) {
    const removed = new Map<string, string[]>();
    const moved: string[] = [];
    if (!this.#image) return { removed, moved };
    const { files, start } = this.#image;
    const folders = changed.filter((path) => listing.get(path)?.type === "folder");
    await fromImage(files.load([...folders, ...changed.map((path) => posix.dirname(path))], start));
    for (const [folder, now] of await childrenOf(this.#session, folders)) {
      const before = files.children(folder);
      const lost = [...(before ?? [])].filter(
        ([name, { isFolder }]) =>
          !this.#lister.isExcluded(posix.join(folder, name)) &&
          (!now.has(name) || (isFolder && !now.get(name)?.isFolder)),
      );
      if (lost.length > 0)
        removed.set(
          folder,
          Array.from(lost, ([name]) => name),
        );
      for (const name of now.keys()) {
        const path = posix.join(folder, name);
        if (!before?.has(name) && !listing.has(path) && !this.#lister.isListed(path)) moved.push(path);
      }
    }
    return { removed, moved };
  }

  /** The image's version of each file that this layer is the first to change or delete. */
  async #originals(entries: Layer["entries"], store: ObjectStore): Promise<Layer["originals"]> {
    if (!this.#image || !this.#last) return new Map();
    const { files, start } = this.#image;
    const { listing, layer } = this.#last;
    const kept = new Set<string>();
    for (let each: Layer | undefined = layer; each; each = each.parent) {
      for (const path of each.originals.keys()) kept.add(path);
    }
    const touched = [...entries].flatMap(([path, entry]) => [
      ...(entry && files.stat(path)?.isFolder === false ? [path] : []),
      ...(entry?.removed?.map((name) => posix.join(path, name)) ?? []),
    ]);
    const first = touched.filter((path) => !listing.has(path) && !kept.has(path));
    const small = first.filter((path) => (files.stat(path)?.size ?? 0) <= MAX_DIFFED_BYTES).slice(0, MAX_ORIGINALS);
    const members = await fromImage(files.archive(small, store, start));
    return new Map(first.map((path) => [path, members.get(path) ?? null]));
  }

  async #restore(store: ObjectStore, id: string): Promise<void> {
    const session = this.#session;
    const reader = new LayerReader(store);
    const layer = reader.layer(id);
    const entries = entriesAt(layer);
    const paths = [...entries.keys()].sort();
    const entryOf = (path: string) => entries.get(path) as LayerEntry;
    const membersOf = (some: string[]) => some.map((path) => entryOf(path).member);
    const isMounted = (path: string) => this.#image !== undefined && MOUNTED_FILES.includes(path);
    const withRemovals = paths.filter((path) => entryOf(path).removed);
    const removed = withRemovals.flatMap(
      (folder) => entryOf(folder).removed?.map((name) => posix.join(folder, name)) ?? [],
    );

    await remove(
      session,
      removed.filter((path) => entries.has(path)),
    );
    await extract(session, membersOf(paths.filter((path) => !isMounted(path))), reader.get);
    // Deleting comes late, since tar may need a library that an upgrade replaced. It changes the folders' times.
    await remove(
      session,
      removed.filter((path) => !entries.has(path)),
    );
    await extract(session, membersOf([...withRemovals, ...paths.filter(isMounted)]), reader.get, { inPlace: true });

    const listing = await this.#lister.list();
    const listedAt = performance.now();
    for (const path of listing.keys()) if (!entries.has(path)) listing.delete(path);
    const missing = paths.find((path) => !listing.has(path));
    if (missing) throw new CheckpointError(`${JSON.stringify(missing.slice(0, 200))} was not restored.`);
    this.#last = { store, layer, listing };
    await awaitTick(listedAt, paths, listing);
  }
}

/** The loss of the container that shows the image is no loss of the agent's. */
function fromImage<T>(work: Promise<T>): Promise<T> {
  return work.catch((error) =>
    Promise.reject(error instanceof SandboxError ? new CheckpointError(error.message) : error),
  );
}

/** A file that changed again within one tick of its clock would look unchanged. Some clocks tick once a second. */
async function awaitTick(listedAt: number, recent: string[], listing: Listing): Promise<void> {
  const coarse = recent.some((path) => (listing.get(path)?.changedMs ?? 1) % 1000 === 0);
  const left = (coarse ? 1 : 0) + TICK_SECONDS - (performance.now() - listedAt) / 1000;
  if (left > 0) await sleep(left);
}
