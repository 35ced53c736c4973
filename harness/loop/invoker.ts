import type { SubagentResult, SubagentTask, ToolContext } from "../component.ts";
import { checkArgument, subagentSchema } from "../component-checks.ts";
import type { Components } from "../components.ts";
import type { Arm } from "../config/arm.ts";
import { type LimitStop, note, type Steps } from "../effects.ts";
import type { History } from "../history.ts";
import type { Message, ModelRequest } from "../models/messages.ts";
import { countRequest } from "../models/tokens.ts";
import { type Responder, type Response, singleModel } from "../responder.ts";
import { complete } from "./complete.ts";
import type { Limits } from "./limits.ts";
import { commandsIn, inScope, modelCallsIn, withDefaultScope } from "./nested.ts";
import type { Supervisor } from "./supervisor.ts";
import { mustYield, stepsOf } from "./user-steps.ts";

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
export interface LastRequest {
  task: string;
  history: History;
  sampling: Omit<ModelRequest, "messages" | "tools">;
}

/** Runs a tool or a hook: gives it its context, scopes its model calls, and holds it to the episode's limits. */
export class Invoker {
  readonly #arm: Arm;
  readonly #services: EpisodeServices;
  readonly #lastRequest: () => LastRequest;

  constructor(arm: Arm, services: EpisodeServices, lastRequest: () => LastRequest) {
    this.#arm = arm;
    this.#services = services;
    this.#lastRequest = lastRequest;
  }

  /** Past a limit, `action` is stopped before a model call or a further command. `call` is its index in the turn. */
  *invoke<T>(
    name: string,
    call: number | undefined,
    action: (context: ToolContext) => Steps<T> | T,
  ): Steps<{ value: T } | { limit: LimitStop }> {
    const { limits } = this.#services;
    const { task, history } = this.#lastRequest();
    let scopeCount = 0;
    const nextScope = (own = name) => ({ name: own, call, index: ++scopeCount });
    const context: ToolContext = {
      task,
      history,
      get secondsLeft() {
        return limits.secondsLeft;
      },
      complete: mustYield("complete", (messages) => inScope(nextScope(), this.#complete(messages))),
      subagent: mustYield("subagent", (subtask) => {
        checkArgument("subagent", subagentSchema, subtask);
        return inScope(nextScope(subtask.name), this.#subagent(subtask));
      }),
    };
    const steps = stepsOf(name, () => action(context));
    let [modelCalls, commands] = [0, 0];
    let next = steps.next();
    while (!next.done) {
      const asked = modelCallsIn(next.value);
      const runs = commandsIn(next.value);
      // The first command is spared, since each call of a turn gets its answer.
      const isLate = runs > 0 && commands > 0 && limits.secondsLeft <= 0;
      const limit = isLate ? "time_limit" : asked > 0 && limits.reached(modelCalls + asked - 1, this.#arm.max_steps);
      if (limit) {
        yield* note({ kind: "custom", name: `${name} was stopped`, data: limit });
        return { limit };
      }
      modelCalls += asked;
      commands += runs;
      next = steps.next(yield withDefaultScope(next.value, { name, call, index: 0 }));
    }
    return { value: next.value };
  }

  *#complete(messages: readonly Message[]): Steps<Response> {
    const [model, { sampling }] = [this.#services.responder.summarizer, this.#lastRequest()];
    const count = (each: readonly Message[]) => countRequest({ messages: each, tools: [] });
    return yield* complete(messages, { model, purpose: "nested", sampling, window: this.#arm.window, count });
  }

  #subagent({ instruction, system, tools, maxSteps = SUBAGENT_STEPS, components = [] }: SubagentTask) {
    const { responder, supervisor, runLoop } = this.#services;
    const arm: Arm = {
      ...this.#arm,
      max_steps: Math.min(maxSteps, this.#arm.max_steps),
      protocol: "tools",
      finish: "reply",
      tool_choice: "auto",
      add_system: undefined,
      drop_tools: undefined,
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
