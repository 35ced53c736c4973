import { isRecord } from "../../util/json.ts";
import type { Component, ContextTools, HookSteps, ToolContext } from "../component.ts";
import { historyProblem } from "../component-checks.ts";
import { recordMasks } from "../context/originals.ts";
import { note, type Observation, type Steps } from "../effects.ts";
import { type History, withoutStaleNative } from "../history.ts";
import type { AssistantMessage, ToolCall } from "../models/messages.ts";
import type { Invoker } from "./invoker.ts";
import { stepsOf } from "./user-steps.ts";

const isText = (value: unknown) => typeof value === "string";
const isObservation = (value: unknown) => isRecord(value) && typeof value.text === "string";

/** Runs the hooks of one episode's components. Every hook visits the components in the order given. */
export class Hooks {
  readonly #components: [name: string, component: Component][];
  readonly #invoker: Invoker;

  constructor(components: [string, Component][], invoker: Invoker) {
    this.#components = components;
    this.#invoker = invoker;
  }

  /** The texts for the system prompt. */
  *onStart(): Steps<string[]> {
    const texts = [];
    for (const [name, component] of this.#components) {
      if (!component.onStart) continue;
      const text = yield* this.#run(`${name}.onStart`, undefined, isText, "text", (context) =>
        component.onStart?.(context),
      );
      if (text) texts.push(text);
    }
    return texts;
  }

  /** The texts for the next request alone. */
  asides(): (string | undefined)[] {
    return this.#components.map(([name, component]) => {
      const text = component.aside?.();
      if (text && !isText(text)) throw new Error(`${name}.aside must return text, or nothing.`);
      return text;
    });
  }

  /** Each component is given what the one before it returned. */
  *manage(history: History, tools: ContextTools): Steps<History> {
    let managed = history;
    for (const [name, component] of this.#components) {
      if (!component.manage) continue;
      const given = managed;
      managed = yield* stepsOf(`${name}.manage`, () => component.manage?.(given, tools) as Steps<History>);
      if (managed === given) continue;
      const problem = historyProblem(managed, given);
      if (problem) throw new Error(`${name}.manage must return a history, but ${problem}.`);
      const events = recordMasks(managed, given);
      if (events.length > 0) yield* note({ kind: "masked", events });
    }
    return managed === history ? managed : withoutStaleNative(managed, history);
  }

  /** `index` is the call's place in its turn. */
  *afterTool(call: ToolCall, observation: Observation, index: number): Steps<Observation> {
    let current = observation;
    for (const [name, component] of this.#components) {
      if (!component.afterTool) continue;
      const given = Object.freeze({ ...current });
      const changed = yield* this.#run(`${name}.afterTool`, index, isObservation, "{ text, failed }", (context) =>
        component.afterTool?.(Object.freeze(call), given, context),
      );
      if (changed) current = { ...current, text: changed.text, failed: Boolean(changed.failed ?? current.failed) };
    }
    return current;
  }

  /** The first text that sends the agent back to work. Later components are asked when it next finishes. */
  *beforeFinish(reply: AssistantMessage): Steps<string | undefined> {
    for (const [name, component] of this.#components) {
      if (!component.beforeFinish) continue;
      const text = yield* this.#run(`${name}.beforeFinish`, undefined, isText, "text", (context) =>
        component.beforeFinish?.(reply, context),
      );
      if (text) return text;
    }
    return undefined;
  }

  /** A hook that a limit stops has no effect. One that returns the wrong thing fails, or its arm would do nothing. */
  *#run<T>(
    name: string,
    call: number | undefined,
    valid: (value: unknown) => boolean,
    expected: string,
    action: (context: ToolContext) => HookSteps<T> | undefined,
  ): Steps<T | undefined> {
    const result = yield* this.#invoker.invoke<unknown>(name, call, action);
    const value = "value" in result ? result.value : undefined;
    if (value && !valid(value)) throw new Error(`${name} must return ${expected}, or nothing.`);
    return value as T | undefined;
  }
}
