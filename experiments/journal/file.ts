import { closeSync, existsSync, fsync, ftruncateSync, mkdirSync, openSync, readFileSync, writeFileSync } from "node:fs";
import { basename, dirname } from "node:path";
import { promisify } from "node:util";
import { Failure, messageOf, UsageError } from "../../util/errors.ts";
import { isRecord } from "../../util/json.ts";
import { journalPath, type PlannedCohort, refuseNewerFormat } from "./folder.ts";
import { FORMAT_VERSION } from "./manifest.ts";
import { type ArmPath, extendPaths } from "./paths.ts";
import type { CohortRecord, Journal, JournalRecord } from "./records.ts";
import { TextPool } from "./texts.ts";

const NEWLINE = 10;
const TYPES = new Set<unknown>([
  ...["cohort", "environment", "step", "attempt", "checkpoint", "fork"],
  ...["restore", "rewind", "rebuilt", "end", "imported"],
]);

export interface JournalContents {
  records: JournalRecord[];
  pool: TextPool;
  /** The length of the whole lines that were read. A crash may leave a torn line after them. */
  bytes: number;
  damage?: string;
}

/** Format 1 has no line numbers, so a missing line shows only as a break in an arm's steps. */
function checkLinks(record: JournalRecord, paths: Map<string, ArmPath>, file: string): void {
  const follows = (arm: string) => {
    const last = paths.get(arm)?.steps.at(-1);
    if (record.type === "end") return record.status !== "scored" || last?.effect.kind === "grade";
    if (record.type !== "step") return true;
    // A first step's parent is the cohort's id, which begins as in the file's name.
    return last ? last.id === record.parent : basename(file).includes(record.parent.slice(0, 12));
  };
  if ("arms" in record && !record.arms.every(follows)) throw new Error("the step before it is missing");
}

function checkNumber(number: unknown, { records }: JournalContents): void {
  if (number === records.length + 1) return;
  throw new Error(`it was written as line ${number}, so lines before it were removed, added or moved`);
}

const damageAt = (file: string, line: number, cause: string) =>
  `${file}:${line}: this line is damaged (${cause}). ` +
  "Mend the file, or remove this line and those after it, and a resume goes on from there.";

/** Reads as far as it can. A missing file is an empty journal. */
export function readJournal(file: string): JournalContents {
  const contents: JournalContents = { records: [], pool: new TextPool(), bytes: 0 };
  const paths = new Map<string, ArmPath>();
  const data = existsSync(file) ? readFileSync(file) : Buffer.alloc(0);
  for (let end = data.indexOf(NEWLINE); end >= 0; end = data.indexOf(NEWLINE, end + 1)) {
    try {
      const parsed: unknown = JSON.parse(data.toString("utf8", contents.bytes, end));
      if (!isRecord(parsed) || !TYPES.has(parsed.type)) throw new Error("it is not a record");
      const { line, ...fields } = parsed;
      if (line !== undefined) checkNumber(line, contents);
      if (contents.bytes === 0 && fields.type !== "cohort") throw new Error("the journal's first line is missing");
      const record = contents.pool.decode(fields) as JournalRecord;
      if (record.type === "cohort") refuseNewerFormat(file, record.version);
      if (line === undefined) checkLinks(record, paths, file);
      extendPaths(paths, record);
      contents.records.push(record);
      contents.bytes = end + 1;
    } catch (error) {
      if (error instanceof UsageError) throw error;
      const cause = error instanceof SyntaxError ? "it is not JSON" : messageOf(error);
      return { ...contents, damage: damageAt(file, contents.records.length + 1, cause) };
    }
  }
  return contents;
}

/**
 * What `derive` makes of a journal, as far as it can. Checking the shape of each record would slow every read, so a line
 * that is JSON and lacks a field is found by bisection, once `derive` has thrown.
 */
export function deriveFromJournal<T>(file: string, derive: (records: JournalRecord[]) => T) {
  const { records, damage, bytes } = readJournal(file);
  let [sound, unsound, cause] = [0, records.length + 1, damage];
  let value: T | undefined;
  for (let count = records.length; count > sound; count = (sound + unsound) >> 1) {
    try {
      value = derive(records.slice(0, count));
      sound = count;
    } catch (error) {
      if (!(error instanceof TypeError)) throw error;
      [unsound, cause] = [count, damageAt(file, count, error.message)];
    }
  }
  return { value: value ?? derive([]), damage: cause, bytesRead: bytes };
}

export class JournalDamaged extends Failure {
  override name = "JournalDamaged";
}

/** A cohort's journal, open for its one writer. Each line is in the file when `append` returns. */
export class JournalFile implements Journal {
  readonly records: readonly JournalRecord[];
  readonly file: string;
  readonly #header: CohortRecord | undefined;
  readonly #contents: JournalContents;
  #descriptor: number | undefined;
  #failure: unknown;

  /** `header` is written first in a new journal. Nothing is created until there is something to record. */
  constructor(file: string, header?: CohortRecord) {
    this.file = file;
    this.#header = header;
    this.#contents = readJournal(file);
    if (this.#contents.damage) throw new JournalDamaged(this.#contents.damage);
    this.records = [...this.#contents.records];
  }

  /** What the file holds now, with the records appended since it was opened. */
  get contents(): Readonly<Pick<JournalContents, "records" | "bytes">> {
    return this.#contents;
  }

  append(record: JournalRecord): void {
    // A failed write may have left half a line, and only the last line may be torn.
    if (this.#failure) throw this.#failure;
    try {
      if (this.#descriptor === undefined) {
        mkdirSync(dirname(this.file), { recursive: true });
        this.#descriptor = openSync(this.file, "a");
        ftruncateSync(this.#descriptor, this.#contents.bytes);
        if (this.#contents.bytes === 0 && this.#header) this.#write(this.#descriptor, this.#header);
      }
      this.#write(this.#descriptor, record);
    } catch (error) {
      this.#failure = error;
      throw error;
    }
  }

  /** `flush` waits until the journal would survive a loss of power. */
  async close({ flush } = { flush: true }): Promise<void> {
    const descriptor = this.#descriptor;
    this.#descriptor = undefined;
    this.#failure ??= new Error(`${this.file} is closed.`);
    if (descriptor === undefined) return;
    try {
      if (flush) await promisify(fsync)(descriptor);
    } finally {
      closeSync(descriptor);
    }
  }

  #write(descriptor: number, record: JournalRecord): void {
    const { pool, records } = this.#contents;
    const line = `${pool.encode({ ...record, line: records.length + 1 })}\n`;
    writeFileSync(descriptor, line);
    this.#contents.bytes += Buffer.byteLength(line);
    records.push(record);
  }
}

/** The journal of one of a run's cohorts, whether new or not. */
export function openJournal(
  dir: string,
  { key, id }: Pick<PlannedCohort, "key" | "id">,
  { instruction, referencePatch }: Pick<CohortRecord, "instruction" | "referencePatch"> = {},
): JournalFile {
  const header = { type: "cohort", version: FORMAT_VERSION, ...key, instruction, referencePatch } as const;
  return new JournalFile(journalPath(dir, key, id), header);
}
