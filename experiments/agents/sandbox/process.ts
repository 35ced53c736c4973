import type { ServerResponse } from "node:http";
import type { Arm } from "../../../harness/config/arm.ts";
import type { Assignment } from "../../../harness/loop/agent.ts";
import { quote } from "../../../harness/sandbox/channel/server.ts";
import { AGENT_HOME } from "../../../harness/sandbox/mounts.ts";
import { type MountPaths, type Sandbox, SandboxError } from "../../../harness/sandbox/sandbox.ts";
import type { Service } from "../../../proxy/api.ts";
import { ProxyError } from "../../../proxy/errors.ts";
import { type AgentCommand, EXIT_PATH, START_PATH } from "./launcher.ts";

const SCRIPT_SECONDS = 600;
const OUTPUT_BYTES = 8000;
/** The launcher kills an agent two seconds after it is told to. This allows for a launcher that has itself been stopped. */
const STOP_MS = 30_000;
/** The status that a shell gives a killed program. */
const KILLED = 137;

export interface ProcessSetup {
  sandbox: Sandbox;
  paths: MountPaths;
  command: string;
  arm: Pick<Arm, "agent_args" | "agent_env">;
  task: Assignment;
  /** The provider's name for the model. Agents choose their prompts and tools by it. */
  model: string;
}

/** An agent's program in its sandbox. It runs in the background, so that components can use the sandbox meanwhile. */
export class AgentProcess {
  /** Resolves to its exit status, once its launcher has gone too. */
  readonly exited: Promise<number>;
  readonly #setup: ProcessSetup;
  /** Outside the task's files, and outside /tmp, where Codex refuses to put its helpers. */
  readonly #home: string;
  #onExit!: (status: number) => void;
  #control: ServerResponse | undefined;
  #status = KILLED;

  constructor(setup: ProcessSetup) {
    this.#setup = setup;
    this.#home = setup.sandbox.root + AGENT_HOME;
    this.exited = new Promise((resolve) => {
      this.#onExit = resolve;
    });
  }

  /** What its launcher asks of the host. */
  readonly paths: Service["paths"] = {
    [START_PATH]: (_, response) => {
      if (this.#control) throw new ProxyError(409, "already_started", "The agent has started.");
      this.#control = response;
      response.on("close", () => this.#onExit(this.#status));
      response.write(`${JSON.stringify(this.#launch())}\n`);
    },
    [EXIT_PATH]: ({ url = "" }, response) => {
      this.#status = Number(/status=(\d+)/.exec(url)?.[1] ?? KILLED);
      response.end();
    },
  };

  /** Resolves once the agent has been started. */
  async start(token: string, signal: AbortSignal): Promise<void> {
    const { sandbox, paths, task } = this.#setup;
    const home = this.#home;
    let text = task.instruction;
    for (const [index, { mime, data }] of (task.images ?? []).entries()) {
      const file = `${home}/image-${index + 1}.${mime.replace("image/", "")}`;
      await sandbox.write(file, Buffer.from(data, "base64"));
      text += `\n\nAn image of this task is in ${file}`;
    }
    await sandbox.write(`${home}/task.md`, Buffer.from(text));
    const launcher = [`${paths.mounts.js}/bin/node`, `${paths.mounts.js}/launcher.cjs`, paths.hostSocket ?? "", token];
    const log = quote(`${home}/output.log`);
    const script = `read -r _ < <(exec ${launcher.map(quote).join(" ")} 2>>${log}) || { cat ${log}; exit 1; }`;
    const { exitCode, output } = await sandbox.run(script, { timeoutSeconds: SCRIPT_SECONDS, signal });
    signal.throwIfAborted();
    if (exitCode === 0) return;
    throw new SandboxError(
      `The agent's runtime cannot start in this sandbox, which must run Linux programs for ${process.arch}. ${output.toString().trim()}`,
    );
  }

  /** Ends the agent if it is running, and what it has started after `since`, a `Date.now`. Its other jobs go on. */
  async stop(since = 0): Promise<void> {
    if (!this.#control || this.#control.destroyed) return;
    this.#control.write(`${since}\n`);
    const timer = setTimeout(this.#onExit, STOP_MS, KILLED);
    await this.exited.finally(() => clearTimeout(timer));
  }

  /** Deletes the agent's own files, and gives the end of what it printed. */
  async collectOutput(): Promise<string> {
    const script = `tail -c ${OUTPUT_BYTES} ${quote(`${this.#home}/output.log`)} 2>/dev/null; rm -rf ${quote(this.#home)} 2>/dev/null`;
    const { output } = await this.#setup.sandbox.run(script, { timeoutSeconds: SCRIPT_SECONDS, bare: true });
    return output.toString();
  }

  #launch(): AgentCommand {
    const { paths, command, arm, model } = this.#setup;
    const { agent = "", js, python } = paths.mounts;
    // Only this shell finds the runtimes under their usual names. The agent's commands see the task's own programs.
    const runtimes = { node: js && `${js}/bin/node`, python3: python && `${python}/bin/python3` };
    const aliases = Object.entries(runtimes).flatMap(([name, path]) =>
      path ? `hash -p ${quote(path)} ${name}\n` : [],
    );
    return {
      command: aliases.join("") + command,
      args: arm.agent_args ?? [],
      env: {
        AGENT_DIR: agent,
        AGENT_HOME: this.#home,
        TASK_FILE: `${this.#home}/task.md`,
        MODEL: model,
        ...arm.agent_env,
      },
      scriptFile: `${this.#home}/start`,
      outputFile: `${this.#home}/output.log`,
    };
  }
}
