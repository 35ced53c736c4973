import { UsageError } from "../../../util/errors.ts";
import type { VariableRequest } from "../task.ts";
import { UnusableTask } from "./unusable.ts";

// A value of `${NAME}` or `${NAME:-default}` asks for a variable of the host. A task keeps the request and never the
// value, which may be a key, so values are read only when the task is opened.

type Env = Record<string, string>;

const REQUEST = /^\$\{([^}:]+)(?::-(.*))?\}$/;

function fillRequests(env: Env, fill: (name: string, fallback: string | undefined, request: string) => string): Env {
  return Object.fromEntries(
    Object.entries(env).map(([key, value]) => {
      const [, name, fallback] = REQUEST.exec(value) ?? [];
      return [key, name === undefined ? value : fill(name, fallback, value)];
    }),
  );
}

export function requestsIn(env: Env): VariableRequest[] {
  return Object.values(env).flatMap((value) => {
    const [, name, fallback] = REQUEST.exec(value) ?? [];
    return name === undefined ? [] : { name, required: fallback === undefined };
  });
}

/** Leaves only the requests that the grid allows. The others take their defaults. */
export function restrictRequests(env: Env, allowed: readonly string[]): Env {
  return fillRequests(env, (name, fallback, request) => {
    if (allowed.includes(name)) return request;
    // A default that is itself a request would be filled in later.
    if (fallback !== undefined && !REQUEST.test(fallback)) return fallback;
    throw new UnusableTask(
      `It asks for the host's variable ${name}. To allow that, add it to the benchmark's host_env.`,
    );
  });
}

/** Reads the host's variables for one task, and hides their values in what the task prints. */
export class HostVariables {
  readonly #task: string;
  readonly #given = new Map<string, string>();

  constructor(task: string) {
    this.#task = task;
  }

  expand(env: Env): Env {
    return fillRequests(env, (name, fallback) => {
      const value = process.env[name];
      if (value !== undefined) this.#given.set(name, value);
      const filled = value ?? fallback;
      if (filled === undefined) throw new UsageError(`The task ${this.#task} needs the variable ${name}. Export it.`);
      return filled;
    });
  }

  /** Short values, such as `1` or `true`, are no secrets and would garble the text. */
  redact(text: string): string {
    const secrets = [...this.#given].filter(([, value]) => value.length >= 8);
    return secrets.reduce((hidden, [name, value]) => hidden.replaceAll(value, `[${name}]`), text);
  }
}
