import type { Components } from "../../harness/components.ts";
import type { Arm } from "../../harness/config/arm.ts";
import { refuseHidden } from "../../harness/sandbox/mounts.ts";
import type { SandboxProvider } from "../../harness/sandbox/sandbox.ts";
import { abortable } from "../../util/abort.ts";
import { Failure } from "../../util/errors.ts";
import { digest } from "../../util/json.ts";
import { openTask } from "../benchmarks/benchmark.ts";
import { type AgentSpec, type CohortJob, responderFor } from "../cohort/job.ts";
import type { CohortContext, SeparateEpisode } from "../cohort/services.ts";
import { runAgentEpisode } from "./episode.ts";
import { type Installed, installAgent } from "./install/install.ts";
import { type ModelSocket, openModelSocket } from "./sandbox/model-socket.ts";
import { agentIdentity } from "./settings.ts";

/** Runs other agents' episodes in one process. It holds their installs, and the socket that serves them. */
export class AgentHost {
  readonly #provider: SandboxProvider;
  readonly #closing = new AbortController();
  readonly #installs = new Map<string, Promise<Installed>>();
  #socket: Promise<ModelSocket> | undefined;

  constructor(provider: SandboxProvider) {
    this.#provider = provider;
  }

  /** Installs a grid's agents before anything is spent. `hidden` are the host folders that no agent may see. */
  async install(agents: AgentSpec[], hidden: string[], signal: AbortSignal): Promise<void> {
    for (const { files } of agents) if (files) refuseHidden([{ source: files.folder }], hidden);
    for (const agent of agents) await abortable(this.#install(agent), signal);
  }

  /** The job's episodes that another agent runs. */
  episodesOf(job: CohortJob, componentsOf: (arm: Arm) => Promise<Components>): SeparateEpisode[] {
    return job.arms.flatMap((each) =>
      each.arm.agent ? { config: each.config, run: (context) => this.#run(job, each, componentsOf, context) } : [],
    );
  }

  async close(): Promise<void> {
    this.#closing.abort();
    await Promise.allSettled(this.#installs.values());
    await (await this.#socket)?.close();
  }

  #install(agent: AgentSpec): Promise<Installed> {
    const key = digest(agentIdentity(agent));
    const installing = this.#installs.get(key) ?? installAgent(agent, this.#closing.signal);
    this.#installs.set(key, installing);
    return installing;
  }

  async #run(
    job: CohortJob,
    { config, arm, agent, addedFiles }: CohortJob["arms"][number],
    componentsOf: (arm: Arm) => Promise<Components>,
    context: CohortContext,
  ): Promise<void> {
    const { signal } = context.services;
    // A job may come from another machine, so the folder that it names is never read: the files must be installed.
    if (!agent || (agent.files && !this.#installs.has(digest(agentIdentity(agent))))) {
      throw new Failure(`The files of the agent ${arm.agent} are not on this machine.`);
    }
    const setup = { arm, components: await componentsOf(arm), task: job.task, prices: job.prices };
    const mounts = await abortable(this.#install(agent), signal);
    this.#socket ??= openModelSocket();
    const socket = await this.#socket;
    // The task is opened again, so that the other arms' sandboxes do not get these mounts.
    const environment = { ...job.task.environment, mounts, hostSocket: socket.path };
    const task = await openTask({ ...job.task, environment }, this.#provider, signal);
    try {
      const { paths } = task.environment;
      if (!paths?.hostSocket) throw new Failure(`The sandbox ${task.environment.kind} cannot bring in another agent.`);
      const responder = () => responderFor(job);
      const spec = {
        config,
        setup,
        responder,
        command: agent.command,
        model: job.modelName,
        addedFiles,
        socket,
        paths,
      };
      await runAgentEpisode(spec, { ...context, task });
    } finally {
      await task.release();
    }
  }
}
