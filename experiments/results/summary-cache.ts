import { statSync } from "node:fs";
import { deriveFromJournal, type JournalFile } from "../journal/file.ts";
import { readCacheFile, writeCacheFile } from "./cache-file.ts";
import { type CohortSummary, summarize } from "./tally.ts";

// Beside each journal stand its figures, so that rows need not read gigabytes of text.

/** Raised with each change to `CohortSummary`, which can change while the journal's format does not. */
const SUMMARY_VERSION = 7;

const cachePath = (journal: string) => journal.replace(/jsonl$/, "summary.json");
const cacheKey = (bytes: number) => `${SUMMARY_VERSION} ${bytes}`;

/** Closes a journal, and saves its figures if anything was appended. */
export async function closeJournal(journal: JournalFile, options?: { flush: boolean }): Promise<void> {
  await journal.close(options);
  const { records, bytes } = journal.contents;
  if (records.length === journal.records.length) return;
  writeCacheFile(cachePath(journal.file), cacheKey(bytes), summarize(records));
}

/** Lets a caller that opens a run again and again read only the journals that grew. Nothing is then saved on disk. */
export type SummaryMemo = Map<string, { bytes: number; summary: CohortSummary }>;

/** The saved figures if they were made when the journal had its present length, or else new ones, which are kept. */
export function summaryOf(file: string, memo?: SummaryMemo): CohortSummary {
  const { size: bytes, mtimeMs } = statSync(file);
  // The writer saw the true records. A reader may have seen an edited journal, which can be mended at the same length.
  const [writersKey, readersKey] = [cacheKey(bytes), `${cacheKey(bytes)} ${mtimeMs}`];
  const saved = (key: string) => readCacheFile<CohortSummary>(cachePath(file), key);
  const known = memo?.get(file);
  let summary = known?.bytes === bytes ? known.summary : (saved(writersKey) ?? saved(readersKey));
  if (!summary) {
    const { value, damage, bytesRead } = deriveFromJournal(file, summarize);
    summary = { ...value, damage };
    if (!memo && !damage && bytesRead === bytes) writeCacheFile(cachePath(file), readersKey, value);
  }
  memo?.set(file, { bytes, summary });
  return summary;
}
