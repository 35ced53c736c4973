import { availableParallelism } from "node:os";
import PQueue from "p-queue";
import type { Components } from "../../harness/components.ts";
import type { Arm } from "../../harness/config/arm.ts";
import type { Reserver } from "../../harness/models/budget.ts";
import { createModel } from "../../harness/models/create.ts";
import type { Gate } from "../../harness/models/gate.ts";
import { costSettingsOf, type OpenModel, openEndpoint } from "../../harness/models/open.ts";
import { openSandboxes, type SandboxOptions } from "../../harness/sandbox/provider.ts";
import type { EnvironmentSpec, SandboxProvider } from "../../harness/sandbox/sandbox.ts";
import { abortable } from "../../util/abort.ts";
import { mapValues } from "../../util/collections.ts";
import { distinct } from "../../util/json.ts";
import { AgentHost } from "../agents/host.ts";
import type { Task } from "../benchmarks/benchmark.ts";
import { runCohort } from "../cohort/driver.ts";
import { type AgentSpec, type CohortJob, cohortOf } from "../cohort/job.ts";
import type { Services } from "../cohort/services.ts";
import type { Grid } from "../grid/load.ts";
import type { GridSettings } from "../grid/schema.ts";
import type { Journal } from "../journal/records.ts";
import { withCheckpointStore } from "./checkpoint-store.ts";
import { openDeciders } from "./deciders.ts";
import { probeLimits, settingsInUse } from "./models.ts";
import { TaskPool } from "./task-pool.ts";

/** An agent mostly waits for its model, so a core can serve several sandboxes. */
export const defaultConcurrency = () => Math.min(4 * availableParallelism(), 32);

interface RunnerOptions extends Pick<Services, "endpoints" | "decide"> {
  /** The most live sandboxes. */
  concurrency: number;
  provider: SandboxProvider;
  componentsOf(arm: Arm): Promise<Components>;
}

/** Runs cohorts on this machine, for a sweep or for a queue's worker. */
export class CohortRunner {
  readonly #options: RunnerOptions;
  readonly agents: AgentHost;
  readonly #slots: PQueue;
  readonly #tasks: TaskPool;

  constructor(options: RunnerOptions) {
    this.#options = options;
    this.agents = new AgentHost(options.provider);
    this.#slots = new PQueue({ concurrency: options.concurrency });
    this.#tasks = new TaskPool(options.provider);
  }

  /** Rejects as `runCohort` does. */
  async run(job: CohortJob, journal: Journal, signal: AbortSignal): Promise<void> {
    const { endpoints, decide, componentsOf } = this.#options;
    const cohort = { ...(await cohortOf(job, componentsOf)), separate: this.agents.episodesOf(job, componentsOf) };
    await this.#tasks.use(job.task, (open) => {
      const openTask = () => abortable(open(), signal);
      return withCheckpointStore(journal, this.#options.provider, (storage) =>
        runCohort(cohort, { ...storage, slots: this.#slots, endpoints, decide, openTask, signal }),
      );
    });
  }

  /** Branches that hold a slot or wait for one. */
  get demand(): number {
    return this.#slots.pending + this.#slots.size;
  }

  async close(): Promise<void> {
    await this.#tasks
      .close()
      .finally(() => this.#options.provider.close())
      .finally(() => this.agents.close());
  }
}

/** What a run needs of each machine that runs its cohorts, as plain data. */
export interface Requirements extends Pick<GridSettings, "models" | "routes" | "sandbox"> {
  /** Each must have a kind of sandbox that can run it. */
  environments: EnvironmentSpec[];
  agents: AgentSpec[];
}

export const requirementsOf = (grid: Grid, tasks: Task[]): Requirements => ({
  ...settingsInUse(grid),
  sandbox: grid.settings.sandbox,
  environments: distinct(tasks.map((task) => task.environment)),
  agents: distinct(grid.arms.flatMap(({ inputs }) => inputs.agent ?? [])),
});

interface RunnerSetup extends Requirements, Pick<RunnerOptions, "concurrency" | "componentsOf"> {
  machine: Omit<SandboxOptions, "settings"> & { baseDir: string; hidden: string[] };
  /** The gates and the budget are in this process, or in a queue's coordinator. */
  gateOf(model: string): Gate;
  budget?: Reserver;
  signal: AbortSignal;
}

async function openModels({ models, machine, gateOf, budget }: RunnerSetup) {
  const opened: Record<string, Omit<OpenModel, "gate">> = {};
  for (const [name, settings] of Object.entries(models)) {
    const model = await createModel(name, settings, machine.baseDir);
    opened[name] = {
      model,
      endpoint: openEndpoint(model, gateOf(name), costSettingsOf(settings, budget !== undefined)),
    };
  }
  return opened;
}

/** Throws a `UsageError` for a sandbox or a key that this machine lacks, or an agent that it cannot install. */
export async function openRunner(setup: RunnerSetup) {
  const { machine, concurrency, componentsOf, signal } = setup;
  const decide = openDeciders(setup.routes, setup.budget);
  const provider = openSandboxes({ ...machine, settings: setup.sandbox });
  let runner: CohortRunner | undefined;
  try {
    // Finding a sandbox waits on other programs, so it overlaps with loading the models' SDKs.
    const finding = Promise.all(setup.environments.map((spec) => provider.kindFor(spec)));
    const [kinds, opened] = await Promise.all([finding, openModels(setup)]);
    const contextLimits = await probeLimits(opened, signal);
    const endpoints = mapValues(opened, ({ endpoint }) => endpoint);
    runner = new CohortRunner({ concurrency, componentsOf, provider, endpoints, decide });
    await runner.agents.install(setup.agents, machine.hidden, signal);
    return { runner, sandboxes: [...new Set(kinds)], contextLimits };
  } catch (error) {
    await (runner ?? provider).close();
    throw error;
  }
}
