import { resolve } from "node:path";
import { SandboxError, type SandboxProvider } from "../../harness/sandbox/sandbox.ts";
import type { SandboxSettings } from "../../harness/sandbox/settings.ts";
import { UsageError } from "../../util/errors.ts";
import { withProvider } from "../check/provider.ts";
import { type Candidate, readCandidate } from "./candidate.ts";
import { CommitLog, type CommitRecord } from "./commit-log.ts";
import { commitMessage } from "./instruction.ts";
import { type CommitResult, errorResult, type MakeTaskContext, makeTask } from "./make-task.ts";
import { type Commit, Repository } from "./repository.ts";
import { SETUP_SECONDS, type TaskSettings } from "./task-folder.ts";
import type { InstructionWriter } from "./writer.ts";

/** If the tests pass on none of this many commits, the command is more likely wrong than the commits. */
const TRIES_BEFORE_GIVING_UP = 10;
const COMMITS_READ_AT_ONCE = 100;

export interface HistoryOptions extends TaskSettings {
  repository: string;
  out: string;
  sandbox: SandboxSettings;
  since?: string;
  /** The most tasks to keep, with those of earlier runs. */
  limit?: number;
  concurrency: number;
  writer?: InstructionWriter;
  signal?: AbortSignal;
  onRecord?(record: CommitRecord, progress: { done: number; total: number; kept: number }): void;
}

export interface HistoryReport {
  /** The commits that were looked at, now or in an earlier run, newest first. */
  records: CommitRecord[];
  total: number;
  isShallow: boolean;
}

/** Whether the test command passed on this commit at least once. */
export const testsWorked = ({ status, reason = "" }: CommitRecord) =>
  status === "kept" || ["passes_before", "passes_on_exit", "flaky"].includes(reason);

export const testsNeverWorked = ({ status, reason }: CommitRecord) => status === "error" || reason === "fails_after";

/** Fails at once where there is no sandbox or no such image, and holds the image for all commits. */
async function prepareBase({ image }: TaskSettings, provider: SandboxProvider, signal: AbortSignal): Promise<void> {
  const spec = { image: image ? { name: image } : undefined, env: {}, buildSeconds: SETUP_SECONDS };
  await provider.prepare({ ...spec, network: "none" }, signal).catch((error) => {
    throw error instanceof SandboxError
      ? new UsageError(`The sandbox's image cannot be used. ${error.message}`)
      : error;
  });
}

/** Tries the commits in order, several at once. It starts none that could pass the limit, so the newest are kept. */
async function tryCommits(commits: Commit[], log: CommitLog, options: HistoryOptions, context: MakeTaskContext) {
  const { limit = Number.POSITIVE_INFINITY, concurrency } = options;
  const records = new Map<Commit, CommitRecord>();
  const running = new Map<string, Promise<void>>();
  const fingerprints = new Set(log.kept().map(({ fingerprint }) => fingerprint));
  let kept = log.kept().length;
  let hasWorked = [...log.records.values()].some(testsWorked);
  let failures = 0;
  let fatal: { error: unknown } | undefined;

  function finish(commit: Commit, result: CommitResult): void {
    const record = { commit: commit.id, subject: commit.message.trim().split("\n", 1)[0] ?? "", ...result };
    log.add(record);
    records.set(commit, record);
    if (record.status === "kept") kept++;
    fingerprints.add(record.fingerprint);
    hasWorked ||= testsWorked(record);
    if (testsNeverWorked(record)) failures++;
    options.onRecord?.(record, { done: records.size, total: commits.length, kept });
  }

  function start(candidate: Candidate): void {
    const work = makeTask(candidate, context)
      .then((result) => finish(candidate.commit, result))
      .catch((error: unknown) => {
        fatal ??= { error };
      })
      .finally(() => running.delete(candidate.fingerprint));
    running.set(candidate.fingerprint, work);
  }

  async function consider(commit: Commit): Promise<void> {
    const found = await readCandidate(context.repository, commit, options.test).catch((error) => {
      context.signal.throwIfAborted();
      return errorResult(error);
    });
    if (typeof found === "string") return finish(commit, { status: "dropped", reason: found });
    if ("status" in found) return finish(commit, found);
    if (!context.writer && !commitMessage(found)) return finish(commit, { status: "dropped", reason: "no_message" });
    await running.get(found.fingerprint);
    if (fingerprints.has(found.fingerprint)) return finish(commit, { status: "dropped", reason: "duplicate" });
    start(found);
  }

  const hasRoom = () => kept + running.size < limit && (hasWorked || failures + running.size < TRIES_BEFORE_GIVING_UP);
  let readUpTo = 0;
  for (const [index, commit] of commits.entries()) {
    const earlier = log.records.get(commit.id);
    if (earlier && earlier.status !== "error") {
      records.set(commit, earlier);
      continue;
    }
    while (running.size >= concurrency || (running.size > 0 && !hasRoom())) await Promise.race(running.values());
    context.signal.throwIfAborted();
    if (fatal) break;
    if (!hasRoom()) continue;
    if (index >= readUpTo) {
      readUpTo = index + COMMITS_READ_AT_ONCE;
      await context.repository.readAhead(commits.slice(index, readUpTo));
    }
    await consider(commit);
  }
  await Promise.all(running.values());
  if (fatal) throw fatal.error;
  return commits.flatMap((commit) => records.get(commit) ?? []);
}

/** Turns a git history into tasks in `out`, and goes on from where an earlier call stopped. */
export async function makeTasks(options: HistoryOptions): Promise<HistoryReport> {
  const { test, image, setup, timeout, out, writer } = options;
  const settings = { test, image, setup, timeout };
  const hidden = [options.repository, out].map((path) => resolve(path));
  return withProvider(
    { settings: options.sandbox, allowLocal: false, hidden },
    options.signal,
    async (provider, signal) => {
      const repository = await Repository.open(options.repository, await provider.temporaryPath());
      const commits = await repository.commits(options.since);
      if (commits.length === 0) throw new UsageError(`--since ${options.since}: no commit is that new.`);
      await prepareBase(settings, provider, signal);
      const log = new CommitLog(out, { ...settings, writer: writer?.model });
      const records = await tryCommits(commits, log, options, { repository, settings, out, provider, writer, signal });
      return { records, total: commits.length, isShallow: repository.isShallow };
    },
  );
}
