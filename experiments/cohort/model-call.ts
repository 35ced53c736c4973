import { NO_WINDOW } from "../../harness/config/arm.ts";
import type { ModelEffect, ModelResult } from "../../harness/effects.ts";
import { type CallOptions, type Endpoint, EndpointClosed } from "../../harness/models/endpoint.ts";
import type { ModelRequest, Usage } from "../../harness/models/messages.ts";
import { ModelError } from "../../harness/models/model.ts";
import { mostPromptTokens } from "../../harness/models/tokens.ts";
import { TruncationWatch } from "../../harness/models/truncation.ts";
import { Failure } from "../../util/errors.ts";
import { memoized } from "../../util/memo.ts";
import { isAboutLength, ranOutOfContext, runControl, sharedControl, watchingForRefusal } from "./length-controls.ts";
import type { Services } from "./services.ts";

const watchOf = memoized((_: Endpoint) => new TruncationWatch());

export function endpointOf({ endpoints }: Services, model: string) {
  const endpoint = endpoints[model];
  if (!endpoint) throw new Failure(`An episode asked for "${model}", which is not one of its models.`);
  return endpoint;
}

/** Only tiers that fill the window would meet this fault, so it stops the model instead of failing their episodes. */
function tooSmall(window: number, what: string): EndpointClosed {
  return new EndpointClosed(
    `Its server cannot hold the window of ${window} tokens. Raise the server's context length, or state it as the ` +
      `model's context_limit. ${what}`,
  );
}

/** Throws unless the server holds a whole window, which shows that the prompt that it refused was over the window. */
async function confirmOverflow(
  endpoint: Endpoint,
  request: ModelRequest,
  window: number,
  refusal: ModelError,
  options: CallOptions,
): Promise<void> {
  const mayBeOver = mostPromptTokens(request) > window;
  const result = mayBeOver && (await runControl(endpoint, request, window, options)).result;
  if (result !== "held" && result !== "uncounted") throw tooSmall(window, `It refused a prompt: ${refusal.message}`);
}

/** Throws if the server's count shows that it may have cut the prompt, and a control agrees. */
async function requireWholePrompt(
  endpoint: Endpoint,
  { request, fallible }: ModelEffect,
  usage: Usage,
  window: number,
  options: CallOptions,
): Promise<void> {
  const expected = watchOf(endpoint).suspect(request, usage);
  if (expected === undefined) return;
  // A model with a fallback need not hold the whole window.
  const tokens = fallible || window === NO_WINDOW ? Math.min(expected, window) : window;
  const capacity = await sharedControl(endpoint, request, tokens, options);
  if (capacity.result === "refused" && capacity.error.kind === "overflow" && !fallible)
    throw tooSmall(window, `It refused a prompt: ${capacity.error.message}`);
  if (capacity.result === "cut")
    throw tooSmall(tokens, `It silently cut a prompt of ${capacity.sent} tokens to ${capacity.counted}.`);
}

/**
 * Performs a model effect, and records each attempt that fails. `at.step` is the step before it, and `at.window` the
 * largest window of the arms that share it.
 */
export async function callModel(
  effect: ModelEffect,
  at: { cohort: string; step: string; window: number },
  services: Services,
): Promise<ModelResult> {
  const { model, request, fallible } = effect;
  const endpoint = endpointOf(services, model);
  const options: CallOptions = {
    signal: services.signal,
    affinity: at.cohort,
    hasFallback: fallible,
    onFailedAttempt: (attempt) => services.journal.append({ type: "attempt", parent: at.step, model, ...attempt }),
  };
  const onDelta = effect.final && effect.purpose === "agent" ? services.onDelta : undefined;
  const watched = watchingForRefusal(endpoint, request, options);
  const answered = await endpoint.call(request, { ...watched, onDelta }).catch(async (error: unknown) => {
    if (!(error instanceof ModelError)) throw error;
    // An outage is waited out even where there is a fallback, or it would change which model takes the step.
    if (fallible) return { failure: error.message, seconds: 0 };
    if (!(await isAboutLength(endpoint, request, error, options))) throw error;
    // An arm with no window leaves an overflow to its agent.
    if (at.window === NO_WINDOW) throw error.kind === "overflow" ? error : new ModelError("overflow", error.message);
    await confirmOverflow(endpoint, request, at.window, error, options);
    return { tooLong: at.window + 1, seconds: 0 };
  });
  if (!("reply" in answered)) return answered;

  const { reply, seconds, day } = answered;
  try {
    await requireWholePrompt(endpoint, effect, reply.usage, at.window, options);
    const needsWindow = !fallible && at.window !== NO_WINDOW;
    if (needsWindow && (await ranOutOfContext(endpoint, request, reply, at.window, options)))
      throw tooSmall(at.window, `It must hold max_output too, and cut a reply short at ${reply.usage.output} tokens.`);
    return answered;
  } catch (error) {
    const message = "The reply was not used, because the server may have cut it or its prompt.";
    await options.onFailedAttempt?.({ kind: "rejected", message, seconds, day, usage: reply.usage });
    throw error;
  }
}
