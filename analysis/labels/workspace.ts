import { posix } from "node:path";
import type { Kind } from "./labeller.ts";
import { countLines, type FileWrite, type ObservedOperation } from "./operations.ts";
import { OwnWork } from "./own-work.ts";
import type { PatchedFile } from "./patches.ts";
import { readScript, type ScriptEffects } from "./scripts.ts";

const ROOT = /^\/(?:testbed|app|workspace|repo)(?:\/|$)/;
const TEMPORARY = /^(?:\/(?:var\/)?tmp|\/root|\/dev\/shm|~)\//;
const KEPT = /\.(?:bak|backup|orig|original|old|patch|diff|log|out)\d*$|(?:^|\/)[\w-]*(?:patch|diff|output)\.txt$/;
const THROWAWAY = /(?:^|[/_.-])(?:repro\w*|debug|verify|scratch|tmp|temp|demo)(?:[/_.-]|$)|(?:^|\/)test_[^/]*$|\.new$/;
const IMAGE = /\.(?:png|jpe?g|gif|bmp|tiff?|p[bgp]m)$/;

/** A dump or a converted picture is the task's data in another form, and no work to check. */
const holdsTaskData = (file: string) => TEMPORARY.test(file) || IMAGE.test(file);

interface OwnFile {
  write: FileWrite;
  text?: string;
}

/** What an episode has shown so far about its files: which are the repository's, and which the agent made. */
export class KnownFiles {
  /** Relative paths start here. A shell script changes it with `cd`. */
  folder = ".";
  /** Where a persistent shell's last command left it. */
  shellFolder = ".";
  readonly work = new OwnWork();
  readonly #kind: Kind;
  readonly #existing: Set<string>;
  readonly #own = new Map<string, OwnFile>();
  readonly #ownFolders = new Set<string>();

  constructor(kind: Kind, repositoryFiles: string[]) {
    this.#kind = kind;
    this.#existing = new Set(repositoryFiles);
  }

  /** The path from the repository's root, if that is one of the usual roots. */
  resolve(path: string): string {
    const joined = /^[/~]/.test(path) ? path : posix.join(this.folder, path);
    return posix.normalize(joined.replace(ROOT, "")).replace(/(.)\/$/, "$1");
  }

  textOf(path: string): string | undefined {
    return this.#own.get(this.resolve(path))?.text;
  }

  isScratch(path: string): boolean {
    return this.#isScratch(this.resolve(path), false);
  }

  /** The text of a helper script that the agent wrote. The code under repair is none: running it is never an edit. */
  helperScript(path: string): string | undefined {
    return this.#kind === "terminal" || this.isScratch(path) ? this.textOf(path) : undefined;
  }

  addFolder(path: string): void {
    this.#ownFolders.add(this.resolve(path));
  }

  /** A file of the agent's making. A folder that it made for the file is its work too. */
  addWork(path: string): void {
    this.work.add(path);
    const folder = posix.dirname(this.resolve(path));
    if (this.#ownFolders.has(folder) && folder !== ".") this.work.add(folder);
  }

  read(paths: string[]): ObservedOperation {
    const files = paths.map((path) => this.resolve(path));
    for (const file of files) if (!this.#own.has(file)) this.#existing.add(file);
    return {
      kind: "read",
      own: files.some((file) => this.work.has(file)),
      kept: files.length > 0 && files.every((file) => KEPT.test(file) && this.#own.has(file)),
    };
  }

  /** Creates or replaces a file. */
  replace(path: string, text?: string): FileWrite {
    const file = this.resolve(path);
    const write = this.#write(file, this.#isScratch(file, true), true, text === undefined ? null : countLines(text));
    if (write.scratch && text !== undefined) write.purpose = this.#purposeOf(text);
    this.#own.set(file, { write, text });
    if (text !== undefined || !holdsTaskData(file)) this.addWork(file);
    return write;
  }

  /** Changes a file in place. */
  change(path: string, lines: number | null): FileWrite {
    const file = this.resolve(path);
    const earlier = this.#own.get(file);
    const write = this.#write(file, this.#isScratch(file, false), false, lines);
    if (!holdsTaskData(file)) this.work.add(file);
    if (earlier) write.purpose = earlier.write.purpose;
    else this.#own.set(file, { write });
    return write;
  }

  /** Creates or changes a file, as far as a patch shows which. */
  patch(path: string, { created, size }: Partial<PatchedFile> = {}): FileWrite {
    const write = created ? this.replace(path) : this.change(path, null);
    write.lines = size ?? null;
    return write;
  }

  remove(path: string): ObservedOperation {
    const file = this.resolve(path);
    const tracked = this.#existing.has(file) && posix.extname(file) !== "" && !this.#isScratch(file, true);
    return tracked ? this.change(path, null) : { kind: "housekeeping" };
  }

  /** Records that text from these files went into `write`. If that is an edit, writing them was part of it. */
  markSources(paths: string[], write: FileWrite): FileWrite {
    for (const path of write.scratch ? [] : paths) {
      const source = this.#own.get(this.resolve(path));
      if (source?.text === undefined || !source.write.scratch) continue;
      source.write.purpose = "edit";
      write.lines = Math.max(write.lines ?? 0, countLines(source.text));
    }
    return write;
  }

  /** Runs a program whose text is known. `path` is its file, unless it is a snippet. */
  execute(source: string, path?: string): ObservedOperation[] {
    const script = readScript(source);
    const writes = this.#targets(script).map((path) => (script.reads ? this.change(path, null) : this.replace(path)));
    if (writes.length > 0) return writes;
    if (script.does === "test") return [{ kind: "test" }];
    // A temporary script that only reads files is a way to look at them.
    const isWork = path !== undefined && (script.does === "run" || !TEMPORARY.test(this.resolve(path)));
    return [{ kind: script.does, own: isWork || this.work.isCheckedBy(source) }];
  }

  /** A reproduction often writes files of its own, which are no edits. */
  #targets({ writes, reads }: ScriptEffects): string[] {
    return writes.filter((path) => {
      const file = this.resolve(path);
      if (this.#kind === "terminal") return true;
      return !this.#isScratch(file, true) && (this.#existing.has(file) || reads);
    });
  }

  #purposeOf(text: string): FileWrite["purpose"] {
    const script = readScript(text);
    if (this.#targets(script).length > 0 || /^\+\+\+ \S+.*\n@@/m.test(text)) return "edit";
    return script.does === "read" ? "read" : "run";
  }

  #write(path: string, scratch: boolean, whole: boolean, lines: number | null): FileWrite {
    return { kind: "write", path, scratch, whole, lines, failed: false, purpose: KEPT.test(path) ? "keep" : "run" };
  }

  /** `mayBeNew` is false for a change in place, which shows that the file was there. */
  #isScratch(file: string, mayBeNew: boolean): boolean {
    if (this.#kind === "terminal") return false;
    const earlier = this.#own.get(file);
    if (earlier) return earlier.write.scratch;
    if (TEMPORARY.test(file) || KEPT.test(file)) return true;
    const [top = "", ...below] = file.split("/");
    if (this.#existing.has(file)) return false;
    if (this.#ownFolders.has(top) && ![...this.#existing].some((each) => each.startsWith(`${top}/`))) return true;
    return mayBeNew && (below.length === 0 || THROWAWAY.test(file));
  }
}
