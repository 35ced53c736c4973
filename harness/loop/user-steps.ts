import { messageOf, UsageError } from "../../util/errors.ts";
import type { Steps } from "../effects.ts";

// A helper such as `metric` does nothing unless it is `yield*`ed, and an arm that forgot that would silently lack it.

interface HelperCall {
  name: string;
  started: boolean;
}

/** The calls of the tool or hook that is running. An episode runs without a pause between effects, so there is one. */
let currentCalls: HelperCall[] | undefined;

/** The same helper, for users' code, where a call that is never `yield*`ed is an error. */
export function mustYield<Args extends unknown[], T>(name: string, helper: (...args: Args) => Steps<T>) {
  return (...args: Args): Steps<T> => {
    const call = { name, started: false };
    currentCalls?.push(call);
    return (function* () {
      call.started = true;
      return yield* helper(...args);
    })();
  };
}

/** Runs a tool or a hook, and puts `name` before what it throws. One that needs no effect may be a plain function. */
export function* stepsOf<T>(name: string, action: () => Steps<T> | T): Steps<T> {
  const calls: HelperCall[] = [];
  function run<Result>(part: () => Result): Result {
    const outerCalls = currentCalls;
    currentCalls = calls;
    try {
      return part();
    } catch (cause) {
      throw new (cause instanceof UsageError ? UsageError : Error)(`${name}: ${messageOf(cause)}`, { cause });
    } finally {
      currentCalls = outerCalls;
    }
  }
  const result = run(action);
  const given = Object(result);
  if (given instanceof Promise || Symbol.asyncIterator in given) {
    throw new Error(`${name} is async. Make it a generator (function*), and use yield* in place of await.`);
  }
  const resume = (input?: unknown) => run(() => (result as Steps<T>).next(input));
  let next: ReturnType<Steps<T>["next"]> =
    typeof given.next === "function" ? resume() : { done: true, value: result as T };
  while (!next.done) {
    if (typeof next.value?.kind !== "string") {
      throw new Error(`${name} yielded something that is not an effect. Call helpers with yield*, not yield.`);
    }
    next = resume(yield next.value);
  }
  const forgotten = calls.find(({ started }) => !started);
  if (forgotten)
    throw new Error(`${name} called ${forgotten.name} without yield*, so it did nothing. Write yield* before it.`);
  return next.value;
}
