import { LRUCache } from "lru-cache";
import type { ObjectStore } from "../sandbox.ts";
import type { Archive, Member } from "./archive.ts";

// A checkpoint is a layer of changes over its parent. Together its layers hold every file that differs from the image.

const CACHED_BYTES = 32 * 2 ** 20;

export interface LayerEntry {
  member: Member;
  /** For a folder: the names that the image has in it and that are gone, or are folders no longer. */
  removed?: string[];
}

export interface Layer {
  id: string;
  parent?: Layer;
  /** The working directory, from which a diff names files. */
  workdir: string;
  /** Null where a path of the parent is gone. */
  entries: Map<string, LayerEntry | null>;
  /** The image's own version of files that first differ here, for diffs. Null where it was not kept. */
  originals: Map<string, Member | null>;
}

/** A member as the index of its archive, its start and its length. */
type StoredMember = [number, number, number];

interface StoredLayer {
  parent?: string;
  workdir: string;
  archives: Archive[];
  entries: ([string] | [string, StoredMember, string[]?])[];
  originals: [string, StoredMember | null][];
}

export function saveLayer(store: ObjectStore, layer: Omit<Layer, "id">): Layer {
  const archives: Archive[] = [];
  const stored = ({ archive, start, length }: Member): StoredMember => {
    if (!archives.includes(archive)) archives.push(archive);
    return [archives.indexOf(archive), start, length];
  };
  const entries = Array.from(layer.entries, ([path, entry]): StoredLayer["entries"][number] => {
    if (!entry) return [path];
    return entry.removed ? [path, stored(entry.member), entry.removed] : [path, stored(entry.member)];
  });
  const originals: StoredLayer["originals"] = Array.from(layer.originals, ([path, old]) => [path, old && stored(old)]);
  const content: StoredLayer = { parent: layer.parent?.id, workdir: layer.workdir, archives, entries, originals };
  return { ...layer, id: store.put(Buffer.from(JSON.stringify(content))) };
}

/** Reads a store's layers and objects, and keeps the recent ones at hand. */
export class LayerReader {
  readonly #store: ObjectStore;
  readonly #layers = new Map<string, Layer>();
  readonly #objects = new LRUCache<string, Buffer>({ maxSize: CACHED_BYTES, sizeCalculation: ({ length }) => length });

  constructor(store: ObjectStore) {
    this.#store = store;
  }

  readonly get = (id: string): Buffer => {
    const content = this.#objects.get(id) ?? this.#store.get(id);
    this.#objects.set(id, content);
    return content;
  };

  layer(id: string): Layer {
    const unread: [string, StoredLayer][] = [];
    for (let next: string | undefined = id; next && !this.#layers.has(next); ) {
      const stored: StoredLayer = JSON.parse(this.#store.get(next).toString());
      unread.push([next, stored]);
      next = stored.parent;
    }
    for (const [each, { parent, workdir, archives, entries, originals }] of unread.reverse()) {
      const member = ([index, start, length]: StoredMember) => ({ archive: archives[index] ?? [], start, length });
      this.#layers.set(each, {
        id: each,
        parent: parent ? this.#layers.get(parent) : undefined,
        workdir,
        entries: new Map(entries.map(([path, at, removed]) => [path, at ? { member: member(at), removed } : null])),
        originals: new Map(originals.map(([path, at]) => [path, at && member(at)])),
      });
    }
    return this.#layers.get(id) as Layer;
  }
}

/** Newest first. */
export function lineage(layer: Layer): Layer[] {
  const layers = [];
  for (let each: Layer | undefined = layer; each; each = each.parent) layers.push(each);
  return layers;
}

/** All that differs from the image at a checkpoint, by path. */
export function entriesAt(layer: Layer): Map<string, LayerEntry> {
  const all = new Map<string, LayerEntry>();
  for (const { entries } of lineage(layer).reverse()) {
    for (const [path, entry] of entries) {
      if (entry) all.set(path, entry);
      else all.delete(path);
    }
  }
  return all;
}
