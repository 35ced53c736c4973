import { cpSync, existsSync, renameSync, rmSync } from "node:fs";
import { join } from "node:path";
import { ModelError } from "../../harness/models/model.ts";
import { isDiskFull } from "../../harness/sandbox/disk.ts";
import { FileError, SandboxError, type SandboxProvider } from "../../harness/sandbox/sandbox.ts";
import { GraderError } from "../benchmarks/task.ts";
import type { Candidate } from "./candidate.ts";
import type { CommitRecord } from "./commit-log.ts";
import { commitMessage, instructionFlags } from "./instruction.ts";
import { GitError, type Repository } from "./repository.ts";
import { TaskFolder, type TaskSettings } from "./task-folder.ts";
import { setUpInPlace, validate } from "./validate.ts";
import type { InstructionWriter } from "./writer.ts";

const LOG_TAIL = 3000;

export type CommitResult = Omit<CommitRecord, "commit" | "subject">;

export interface MakeTaskContext {
  repository: Repository;
  settings: TaskSettings;
  out: string;
  provider: SandboxProvider;
  writer?: InstructionWriter;
  signal: AbortSignal;
}

/** A fault that may touch only this commit, such as a setup command that fails on it. Any other is thrown again. */
export function errorResult(error: unknown): CommitResult {
  const isLocal = [SandboxError, GraderError, FileError, GitError].some((kind) => error instanceof kind);
  const isRefused = error instanceof ModelError && ["overflow", "rejected"].includes(error.kind);
  if (!(error instanceof Error) || !(isLocal || isRefused) || isDiskFull(error)) throw error;
  const [reason] = error.message.split("\n");
  return { status: "error", reason, log: (error instanceof GraderError ? error.log : error.message).slice(-LOG_TAIL) };
}

/** Builds a commit's task in a temporary folder, and moves it to the output only if it is sound. */
export async function makeTask(candidate: Candidate, context: MakeTaskContext): Promise<CommitResult> {
  const { repository, settings, out, provider, writer, signal } = context;
  const folder = new TaskFolder(await provider.temporaryPath(), candidate, settings);
  try {
    await folder.writeAll(repository);
    if (settings.setup && !settings.image) await setUpInPlace(folder, settings.setup, provider, signal);
    const rejection = await validate(folder, provider, signal);
    // Ctrl-C may have ended a test run, which then says nothing.
    signal.throwIfAborted();
    if (rejection) return { status: "dropped", reason: rejection.reason, log: rejection.log.slice(-LOG_TAIL) };

    const text = writer ? await writer.write(candidate, signal) : commitMessage(candidate);
    if (!text) return { status: "error", reason: "The writer's reply was empty or cut short." };
    const flags = instructionFlags(text, candidate);
    folder.writeInstruction({ text, writer: writer?.model, flags });

    const task = `${repository.name}-${candidate.commit.id.slice(0, 10)}`;
    // A benchmark skips folders whose names start with a dot, so it never loads half a task.
    const [partial, whole] = [join(out, `.${task}`), join(out, task)];
    // The folder is there if the log has lost its record, and the user may have edited its instruction.
    const earlier = join(whole, "instruction.md");
    if (existsSync(earlier)) cpSync(earlier, join(folder.path, "instruction.md"));
    for (const path of [partial, whole]) rmSync(path, { recursive: true, force: true });
    cpSync(folder.path, partial, { recursive: true });
    renameSync(partial, whole);
    return { status: "kept", task, flags, fingerprint: candidate.fingerprint };
  } catch (error) {
    signal.throwIfAborted();
    return errorResult(error);
  } finally {
    rmSync(folder.path, { recursive: true, force: true });
  }
}
