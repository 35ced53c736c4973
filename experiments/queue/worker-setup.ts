import { readdirSync } from "node:fs";
import { join } from "node:path";
import { componentFiles, componentLoader } from "../../harness/components.ts";
import type { Arm } from "../../harness/config/arm.ts";
import { unpackSources } from "../../harness/config/modules.ts";
import type { Reserver } from "../../harness/models/budget.ts";
import { BudgetExhausted } from "../../harness/models/endpoint.ts";
import type { Gate } from "../../harness/models/gate.ts";
import { Scratch } from "../../harness/sandbox/scratch.ts";
import { abortable } from "../../util/abort.ts";
import { Failure, UsageError } from "../../util/errors.ts";
import { packagePath } from "../../util/package.ts";
import { hashAgentFiles } from "../agents/settings.ts";
import { relocateTask, type Task } from "../benchmarks/benchmark.ts";
import { hashTaskFiles } from "../benchmarks/task-files.ts";
import type { AgentSpec } from "../cohort/job.ts";
import { allScripted } from "../sweep/models.ts";
import { type CohortRunner, openRunner } from "../sweep/runner.ts";
import type { Capabilities, CoordinatorApi } from "./coordinator.ts";
import { download, type FileEntry, writeFiles } from "./downloads.ts";
import { needsOf, type Permissions, requirePermission } from "./permissions.ts";
import { type Plan, promptDigest, variablesOf } from "./plan.ts";
import { BUDGET_GATE } from "./protocol.ts";
import type { Session } from "./session.ts";

export type WorkerSession = Session<CoordinatorApi>;

/** A worker's machine, made ready for one run. */
export interface WorkerSetup {
  capabilities: Capabilities;
  runner: CohortRunner;
  /** The task, with its files on this machine. */
  fetchTask(task: Task): Promise<Task>;
  close(): Promise<void>;
}

export interface SetupOptions extends Permissions {
  concurrency: number;
}

function remoteGate(model: string, { call }: WorkerSession): Gate {
  const settle: Gate["settle"] = (permit, outcome) => call("settle", model, permit, outcome);
  return {
    async admit(ask, signal) {
      signal?.throwIfAborted();
      const asked = call("admit", model, ask);
      return (signal ? abortable(asked, signal) : asked).catch((reason: unknown) => {
        // A permit that comes too late is handed back, or it would be charged at its worst case.
        asked.then((permit) => ("id" in permit ? settle(permit, { costUsd: 0 }) : undefined)).catch(() => {});
        throw reason;
      });
    },
    settle,
    ready: (signal) => (signal ? abortable(call("ready", model), signal) : call("ready", model)),
  };
}

function remoteBudget(session: WorkerSession): Reserver {
  const gate = remoteGate(BUDGET_GATE, session);
  return {
    async reserve(reserveUsd) {
      const permit = await gate.admit({ reserveUsd }, session.stopping);
      if ("refused" in permit) throw new BudgetExhausted(permit.reason);
      return { settle: (costUsd) => void gate.settle(permit, { costUsd }).catch(() => {}) };
    },
  };
}

/** A folder for the run's files, under the lowest number that no other live worker on this machine has. */
async function openWorkerFolder(runId: string): Promise<{ index: number; scratch: Scratch }> {
  for (let index = 0; ; index++) {
    const scratch = await Scratch.open(`${runId} worker ${index}`);
    if (readdirSync(scratch.shared).length === 1) return { index, scratch };
    await scratch.close();
  }
}

/** What arrived is not what the run began with, so no worker may use it. */
export class FilesChanged extends Failure {}

const changed = (owner: string) =>
  new FilesChanged(`The files of the ${owner} have changed since the run started. Start it again.`);

const fetchFiles = (hash: string, folder: string, { call }: WorkerSession) =>
  writeFiles(
    folder,
    download<FileEntry>(() => call("nextPage", hash)),
  );

/** Fetches each task's files once, and checks them against the task's hash. */
function taskFetcher(
  root: string,
  baseDir: string,
  session: WorkerSession,
  permissions: Permissions,
): WorkerSetup["fetchTask"] {
  const copies = new Map<string, Promise<void>>();
  return async (task) => {
    requirePermission({ variables: variablesOf(task), code: task.source !== undefined }, permissions);
    const folder = join(root, encodeURIComponent(`task-${task.hash}`));
    const moved = { ...relocateTask(task, folder), source: task.source && { ...task.source, baseDir } };
    if (!moved.folder) return moved;
    const copy = async () => {
      await fetchFiles(task.hash, folder, session);
      if (hashTaskFiles(moved) !== task.filesHash) throw changed(`task ${task.name}`);
    };
    if (!copies.has(task.hash)) copies.set(task.hash, copy());
    await copies.get(task.hash);
    return moved;
  };
}

/** The agent, with its files in `folder`. */
async function fetchAgent(agent: AgentSpec, folder: string, session: WorkerSession): Promise<AgentSpec> {
  if (!agent.files) return agent;
  await fetchFiles(agent.files.hash, folder, session);
  if (hashAgentFiles(folder) !== agent.files.hash) throw changed(`agent ${agent.name}`);
  return { ...agent, files: { ...agent.files, folder } };
}

/** Throws a `UsageError` for whatever this machine lacks or does not allow, before it takes any cohort. */
export async function setUpWorker(
  plan: Plan,
  runId: string,
  session: WorkerSession,
  options: SetupOptions,
): Promise<WorkerSetup> {
  const { concurrency, allowLocal = false } = options;
  requirePermission(needsOf(plan), options);
  const { index, scratch } = await openWorkerFolder(runId);
  try {
    const baseDir = unpackSources(plan.sources, join(scratch.own, "code"));
    const load = componentLoader(baseDir);
    const componentsOf = (arm: Arm) => {
      requirePermission({ code: componentFiles(arm).length > 0 || arm.agent !== undefined }, options);
      return load(arm);
    };
    for (const { arm, promptDigest: expected } of plan.arms) {
      if (promptDigest(arm, await componentsOf(arm)) === expected) continue;
      throw new UsageError("This worker's prompts or tools are not the coordinator's. Install one version everywhere.");
    }

    const agents: AgentSpec[] = [];
    // One at a time, since two agents may have the same files, and a download is known by their hash.
    for (const agent of plan.agents) {
      agents.push(await fetchAgent(agent, join(scratch.own, `agent-${agents.length}`), session));
    }
    const { runner, sandboxes, contextLimits } = await openRunner({
      ...plan,
      agents,
      concurrency,
      machine: {
        baseDir,
        // A local sandbox's path comes from the run and the cohort, so a late worker could wipe its successor's files.
        runId: allowLocal && index > 0 ? `${runId} ${index}` : runId,
        allowLocal: allowLocal && allScripted(plan.models),
        hidden: [scratch.shared, packagePath("tasks")],
      },
      gateOf: (model) => remoteGate(model, session),
      budget: plan.budgetUsd === undefined ? undefined : remoteBudget(session),
      componentsOf,
      signal: session.stopping,
    });
    return {
      capabilities: { slots: concurrency, sandboxes, contextLimits },
      runner,
      fetchTask: taskFetcher(join(scratch.own, "tasks"), baseDir, session, options),
      close: () => runner.close().finally(() => scratch.close()),
    };
  } catch (error) {
    await scratch.close();
    throw error;
  }
}
