import type { SubagentResult, SubagentTask, ToolContext } from "../component.ts";
import type { Components } from "../components.ts";
import type { Arm } from "../config/arm.ts";
import { type LimitStop, note, type Steps } from "../effects.ts";
import type { History } from "../history.ts";
import type { Message, ModelRequest } from "../models/messages.ts";
import { countRequest, messageBytes } from "../models/tokens.ts";
import { callModel, type Responder, type Response, singleModel } from "../responder.ts";
import type { Limits } from "./limits.ts";
import { inScope, modelCallsIn, withDefaultScope } from "./nested.ts";
import type { Supervisor } from "./supervisor.ts";
import { stepsOf } from "./user-steps.ts";

const SUBAGENT_STEPS = 30;

/** What an episode shares with its tools, its hooks and their sub-agents. */
export interface EpisodeServices {
  responder: Responder;
  limits: Limits;
  supervisor: Supervisor;
  /** The ReAct loop, for a sub-agent. */
  runLoop(
    arm: Arm,
    components: Components,
    task: { instruction: string },
    services: EpisodeServices,
  ): Steps<SubagentResult>;
}

/** What the agent's last request was made of. */
export interface Conversation {
  task: string;
  history: History;
  sampling: Omit<ModelRequest, "messages" | "tools">;
}

/** Runs a tool or a hook: gives it its context, scopes its model calls, and holds it to the episode's limits. */
export class Invoker {
  readonly #arm: Arm;
  readonly #services: EpisodeServices;
  readonly #conversation: () => Conversation;

  constructor(arm: Arm, services: EpisodeServices, conversation: () => Conversation) {
    this.#arm = arm;
    this.#services = services;
    this.#conversation = conversation;
  }

  /** Runs `action`, and stops it before a model call past a limit. `call` is the index of its tool call in the turn. */
  *invoke<T>(
    name: string,
    call: number | undefined,
    action: (context: ToolContext) => Steps<T> | T,
  ): Steps<{ value: T } | { limit: LimitStop }> {
    const { limits } = this.#services;
    const { task, history } = this.#conversation();
    let scopeCount = 0;
    const nextScope = (own = name) => ({ name: own, call, index: ++scopeCount });
    const context: ToolContext = {
      task,
      history,
      get secondsLeft() {
        return limits.secondsLeft;
      },
      complete: (messages) => inScope(nextScope(), this.#complete(messages)),
      subagent: (subtask) => inScope(nextScope(subtask.name), this.#subagent(subtask)),
    };
    const steps = stepsOf(name, action(context));
    let modelCalls = 0;
    let next = steps.next();
    while (!next.done) {
      const asked = modelCallsIn(next.value);
      const limit = asked > 0 && limits.reached(modelCalls + asked - 1, this.#arm.max_steps);
      if (limit) {
        yield* note({ kind: "custom", name: `${name} was stopped`, data: limit });
        return { limit };
      }
      modelCalls += asked;
      next = steps.next(yield withDefaultScope(next.value, { name, call, index: 0 }));
    }
    return { value: next.value };
  }

  *#complete(messages: readonly Message[]): Steps<Response> {
    const model = this.#services.responder.summarizer;
    const request = { ...this.#conversation().sampling, messages: messages.map((each) => ({ ...each })), tools: [] };
    const { window } = this.#arm;
    const mayOverflow = messages.reduce((sum, message) => sum + messageBytes(message), 0) > window;
    const size = mayOverflow ? countRequest(request) : 0;
    return size > window ? { tooLong: size, model, seconds: 0 } : yield* callModel(model, "nested", request);
  }

  #subagent({ instruction, system, tools, maxSteps = SUBAGENT_STEPS, components = [] }: SubagentTask) {
    const { responder, supervisor, runLoop } = this.#services;
    const arm: Arm = {
      ...this.#arm,
      max_steps: Math.min(maxSteps, this.#arm.max_steps),
      protocol: "tools",
      finish: "reply",
      tool_choice: "auto",
      prompts: { system: system ? "{{actions}}\n\n{{ending}}" : "{{ending}}" },
    };
    const parts: Components = {
      actions: () => ({ system, tools }),
      planning: () => ({}),
      added: Object.fromEntries(components.map((component, index) => [`component${index + 1}`, () => component])),
      context: () => ({}),
    };
    return runLoop(
      arm,
      parts,
      { instruction },
      // A route keeps state about the agent's own turns, so it does not answer a sub-agent.
      { ...this.#services, responder: singleModel(responder.summarizer), supervisor: supervisor.forSubagent() },
    );
  }
}
