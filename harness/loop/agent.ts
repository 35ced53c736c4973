import { UsageError } from "../../util/errors.ts";
import { isDropped } from "../actions/dropped.ts";
import type { Component, HOOKS, Tool } from "../component.ts";
import type { Components } from "../components.ts";
import type { Arm } from "../config/arm.ts";
import { promptText } from "../config/prompts.ts";
import type { Observation, Steps } from "../effects.ts";
import { frozen, type History } from "../history.ts";
import {
  type AssistantMessage,
  type Image,
  inputTokens,
  type ModelReply,
  type ModelRequest,
  type ToolCall,
} from "../models/messages.ts";
import { singleModel } from "../responder.ts";
import { Assembler, type RequestBase } from "./assembler.ts";
import { Hooks } from "./hooks.ts";
import { type EpisodeServices, Invoker } from "./invoker.ts";
import { Limits } from "./limits.ts";
import { endingPrompt } from "./protocol.ts";
import { Supervisor } from "./supervisor.ts";
import { Toolbox } from "./toolbox.ts";

export interface Assignment {
  instruction: string;
  images?: Image[];
  /** Seconds. */
  timeLimit?: number;
}

/** A reply with the history that it answers. */
export interface Answer {
  reply: ModelReply;
  model: string;
  history: History;
}

/** A tool of a later component takes the place of the action space's tool of that name. */
function toolsOf(actions: Component, others: Component[]): Tool[] {
  const added = others.flatMap(({ tools = [] }) => tools);
  const replaced = (actions.tools ?? []).map((tool) => added.find(({ name }) => name === tool.name) ?? tool);
  return [...replaced, ...added.filter((tool) => !replaced.includes(tool))];
}

/**
 * One episode's components, applied to its requests, calls and ending. It holds no loop: the ReAct loop drives it,
 * and so does the proxy for another agent, which brings a `RequestBase` of its own.
 */
export class Agent {
  readonly toolbox: Toolbox;
  readonly #arm: Arm;
  readonly #services: EpisodeServices;
  readonly #actions: Component;
  /** In the order in which their hooks run. */
  readonly #components: [string, Component][];
  readonly #assembler: Assembler;
  readonly #invoker: Invoker;
  readonly #hooks: Hooks;
  #history: History = { turns: [] };
  #startTexts: string[] = [];

  constructor(arm: Arm, components: Components, services: EpisodeServices) {
    this.#arm = arm;
    this.#services = services;
    this.#actions = components.actions(arm);
    // The context policy is last, so that it measures what will really be sent.
    const others = Object.entries({ planning: components.planning, ...components.added, tier: components.context }).map(
      ([name, factory]): [string, Component] => [name, factory(arm)],
    );
    this.#components = [["actions", this.#actions], ...others];
    const tools = toolsOf(
      this.#actions,
      others.map(([, component]) => component),
    );
    this.toolbox = new Toolbox(
      tools.filter(({ name }) => !isDropped(name, arm)),
      arm,
      services.supervisor,
    );
    this.#assembler = new Assembler(arm, () => (arm.protocol === "text" ? undefined : this.toolbox.specs));
    this.#invoker = new Invoker(arm, services, () => {
      const { task, sampling } = this.#assembler;
      return { task, sampling, history: this.#history };
    });
    this.#hooks = new Hooks(this.#components, this.#invoker);
  }

  /** The names of the components that have this hook. */
  using(hook: (typeof HOOKS)[number]): string[] {
    return this.#components.flatMap(([name, component]) => (component[hook] ? name : []));
  }

  /** Our own prompts and the arm's sampling. */
  ownBase({ instruction, images }: Assignment): RequestBase {
    const arm = this.#arm;
    const system = promptText(arm, "system", { actions: this.#actions.system ?? "", ending: endingPrompt(arm) });
    const forced = arm.tool_choice === "required" && arm.protocol === "tools" && this.toolbox.specs.length > 0;
    return {
      preamble: [
        { role: "system", text: system },
        { role: "user", text: promptText(arm, "task", { task: instruction }), ...(images && { images }) },
      ],
      tools: [],
      settings: {
        temperature: arm.temperature,
        topP: arm.top_p,
        maxTokens: arm.max_output,
        ...(arm.effort && { effort: arm.effort }),
        ...(forced && { toolChoice: "required" }),
      },
    };
  }

  /** Runs `onStart`. Call it once, before `ask`. */
  *start(base: RequestBase): Steps<void> {
    this.#setBase(base);
    this.#startTexts = yield* this.#hooks.onStart();
  }

  /** The model's next reply. Undefined when the prompt cannot be made to fit. `reminder` is one more aside. */
  *ask(base: RequestBase, unmanaged: History, reminder?: string): Steps<Answer | undefined> {
    const assembler = this.#assembler;
    this.#prepare(base, reminder);
    const tools = assembler.contextTools(this.#services.responder.summarizer);
    for (let history = unmanaged; ; ) {
      history = yield* this.#hooks.manage(history, tools);
      this.#history = history;
      if (assembler.overflows(history)) return undefined;
      const response = yield* this.#services.responder.respond(assembler.request(history));
      const counted = "reply" in response ? inputTokens(response.reply.usage) : response.tooLong;
      assembler.anchor(history, counted);
      // A reply to a prompt that the server counted over the window is never used.
      if ("reply" in response && counted <= tools.window) return { ...response, history };
    }
  }

  /** Checks and runs a reply's calls, with `afterTool`. */
  runCalls(calls: readonly ToolCall[]): ReturnType<Toolbox["run"]> {
    const invoker = this.#invoker;
    return this.toolbox.run(calls, {
      *run(tool, args, index) {
        const result = yield* invoker.invoke(tool.name, index, (context) => tool.run(args, context));
        if ("value" in result) return result.value;
        return { text: `${tool.name} was stopped at its ${result.limit.replace("_", " ")}.`, failed: true };
      },
      afterTool: (call, observation, index) => this.afterTool(call, observation, index),
    });
  }

  /** For the result of a call that something else ran. `index` is the call's place in its turn. */
  afterTool(call: ToolCall, observation: Observation, index: number): Steps<Observation> {
    return this.#hooks.afterTool(call, observation, index);
  }

  /** Text that sends the agent back to work, if any. */
  beforeFinish(reply: AssistantMessage): Steps<string | undefined> {
    return this.#hooks.beforeFinish(frozen(reply));
  }

  /** The first request, less what `onStart` would add. */
  preview(base: RequestBase): ModelRequest {
    this.#prepare(base);
    return this.#assembler.request(this.#history);
  }

  /** Runs `manage` up to its first effect, so that a mistake in the settings shows before any run. */
  dryRun(): void {
    try {
      this.#hooks.manage(this.#history, this.#assembler.contextTools("")).next();
    } catch (error) {
      // Any other error may only mean that `onStart` has not run.
      if (error instanceof UsageError) throw error;
    }
  }

  #prepare(base: RequestBase, reminder?: string): void {
    this.#setBase(base);
    this.#assembler.setAside([...this.#hooks.asides(), reminder]);
  }

  #setBase(base: RequestBase): void {
    const blocks = this.#components.slice(1).map(([, { system }]) => system);
    this.#assembler.setBase(base, [this.#arm.add_system, ...blocks, ...this.#startTexts].filter(Boolean).join("\n\n"));
  }
}

/** An agent whose components can be inspected, and which can call nothing. */
export function idleAgent(arm: Arm, components: Components): Agent {
  return new Agent(arm, components, {
    responder: singleModel(""),
    limits: new Limits(arm, undefined, {}),
    supervisor: new Supervisor(),
    runLoop() {
      throw new Error("A sub-agent can run only in an episode.");
    },
  });
}

/** What the model is sent on an episode's first turn, less what `onStart` would add. */
export function firstRequest(arm: Arm, components: Components, assignment: Assignment): ModelRequest {
  const agent = idleAgent(arm, components);
  return agent.preview(agent.ownBase(assignment));
}
