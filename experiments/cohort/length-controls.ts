import { type Capacity, testCapacity, withTrivialPrompt } from "../../harness/models/capacity.ts";
import type { CallOptions, Endpoint } from "../../harness/models/endpoint.ts";
import {
  inputTokens,
  type Message,
  type ModelReply,
  type ModelRequest,
  type Usage,
} from "../../harness/models/messages.ts";
import { ModelError } from "../../harness/models/model.ts";
import { countRequest, SMALLEST_CONTEXT } from "../../harness/models/tokens.ts";
import { memoized } from "../../util/memo.ts";

// Calls that find out how long a prompt a server holds. They count as the sweep's spend, and as no arm's.

/** How long a control's result stands, since a server may be restarted with other settings. */
const CONTROL_MS = 3_600_000;
/** No server counts this many times our own count of a prompt. */
const MOST_TOKENS_PER_OURS = 2;
/** Failures of one request between tests of whether it alone fails. Six in a row pause the endpoint. */
const FAILURES_TO_SUSPECT = 4;
/** Rounds of a trivial prompt and three tries of a request. A server that fails at random all but never gets through. */
const ALTERNATIONS = 3;
/** The halves of a text overlap, so that a passage that a filter refuses is whole in one of them. */
const OVERLAP_CHARACTERS = 500;
/** A reply that has this share of its cap was cut by the cap. */
const NEAR_CAP = 0.9;
const JUST_OVER = 1.02;
const CONTROL_OUTPUT = 64;

interface Recent {
  tokens: number;
  until: number;
}

/** The latest shared control, and the longest filler that was answered after a refusal. */
const stateOf = memoized(
  (_: Endpoint): { control?: Recent & { capacity: Promise<Capacity> }; answered?: Recent } => ({}),
);

const covers = (recent: Recent, tokens: number) => recent.tokens >= tokens && performance.now() < recent.until;

async function callControl(
  endpoint: Endpoint,
  request: ModelRequest,
  question: string,
  options: CallOptions,
): Promise<Usage> {
  const { reply, seconds, day } = await endpoint.call(request, watchingForRefusal(endpoint, request, options));
  const message = `A control call, to test whether the server ${question}.`;
  await options.onFailedAttempt?.({ kind: "control", message, seconds, day, usage: reply.usage });
  return reply.usage;
}

/** Sends filler in place of the request's messages. */
export function runControl(endpoint: Endpoint, request: ModelRequest, tokens: number, options: CallOptions) {
  return testCapacity(tokens, (messages) =>
    callControl(endpoint, { ...request, messages, tools: [] }, `holds ${tokens} tokens`, options),
  );
}

/** Conversations on one server share a control, because a sound server can look suspect on every turn. */
export function sharedControl(endpoint: Endpoint, request: ModelRequest, tokens: number, options: CallOptions) {
  const state = stateOf(endpoint);
  const run = (): Promise<Capacity> => {
    const capacity = runControl(endpoint, request, tokens, options);
    const control = { tokens, capacity, until: performance.now() + CONTROL_MS };
    state.control = control;
    capacity.catch(() => {
      control.until = 0;
    });
    return capacity;
  };
  const { control } = state;
  // Another cohort's control may fail for reasons of its own, such as being cancelled.
  return control && covers(control, tokens) ? control.capacity.catch(run) : run();
}

/** Whether a reply ended short of its cap because the server's context was full, and not at a cap of the server's own. */
export async function ranOutOfContext(
  endpoint: Endpoint,
  request: ModelRequest,
  { finish, usage }: ModelReply,
  window: number,
  options: CallOptions,
): Promise<boolean> {
  const cap = endpoint.maxOutput ?? request.maxTokens ?? 0;
  const prompt = inputTokens(usage);
  if (finish !== "length" || usage.output >= NEAR_CAP * cap || prompt > window) return false;
  if (prompt + usage.output < SMALLEST_CONTEXT) return false;
  // A server that holds the window and a whole reply is sound, so the control asks for no more.
  const tokens = Math.min(Math.ceil(JUST_OVER * (prompt + usage.output)), window + cap - CONTROL_OUTPUT);
  const capacity = await sharedControl(endpoint, { ...request, maxTokens: CONTROL_OUTPUT }, tokens, options);
  return capacity.result === "cut" || (capacity.result === "refused" && capacity.answersShort);
}

/** Its status, and its words without counts, ids and what they quote of the request. */
const wordingOf = ({ message, details }: ModelError) =>
  `${details.status} ${message.replace(/[\w.,-]*\d[\w.,-]*|['"]input['"]:.*/gs, "")}`;

/** Whether the server answers short filler, and refuses filler of `tokens` as it refused the request. */
async function refusesFillerAlike(
  endpoint: Endpoint,
  request: ModelRequest,
  refusal: ModelError,
  tokens: number,
  options: CallOptions,
) {
  const state = stateOf(endpoint);
  // Filler that is answered is paid for, and an agent may repeat a refused request many times.
  if (tokens < SMALLEST_CONTEXT || (state.answered && covers(state.answered, tokens))) return false;
  const capacity = await runControl(endpoint, request, tokens, options);
  if (capacity.result === "refused") return capacity.answersShort && wordingOf(capacity.error) === wordingOf(refusal);
  state.answered = { tokens, until: performance.now() + CONTROL_MS };
  return false;
}

const answers = (endpoint: Endpoint, request: ModelRequest, question: string, options: CallOptions) =>
  callControl(endpoint, request, question, options).then(() => true, noUnlessFatal);

function halfOf(message: Message, half: "first" | "second"): Message {
  const characters = [...message.text];
  const length = Math.ceil(characters.length / 2) + OVERLAP_CHARACTERS;
  return { ...message, text: (half === "first" ? characters.slice(0, length) : characters.slice(-length)).join("") };
}

/**
 * Whether the server answers the request without its earlier turns, or else with each half of its last results. If so,
 * nothing that is new in it was refused.
 */
async function answersLastTurn(endpoint: Endpoint, request: ModelRequest, options: CallOptions): Promise<boolean> {
  const replies = request.messages.flatMap(({ role }, index) => (role === "assistant" ? index : []));
  const [first, last] = [replies[0], replies.at(-1)];
  if (last === undefined) return false;
  const start = [...request.messages.slice(0, first), ...request.messages.slice(last, last + 1)];
  const results = request.messages.slice(last + 1);
  const takes = (rest: Message[]) =>
    answers(endpoint, { ...request, messages: [...start, ...rest] }, "takes the last turn alone", options);
  if (first !== last && (await takes(results))) return true;
  if (results.every((each) => halfOf(each, "first").text === each.text)) return false;
  return (
    (await takes(results.map((each) => halfOf(each, "first")))) && takes(results.map((each) => halfOf(each, "second")))
  );
}

/** Whether the server, turn by turn, answers a trivial prompt at the first try and fails on the request. */
async function failsOnlyOn(endpoint: Endpoint, request: ModelRequest, options: CallOptions): Promise<boolean> {
  const trivial = withTrivialPrompt(request);
  const once = afterFailedAttempt(options, ({ kind, message }) => {
    if (kind !== "control") throw new ModelError(kind, message);
  });
  for (let round = 0; round < ALTERNATIONS; round++) {
    if (!(await answers(endpoint, trivial, "is up", once))) return false;
    if (await answers(endpoint, request, "fails on one request", options)) return false;
  }
  return true;
}

/** What `then` throws ends the call. */
function afterFailedAttempt(options: CallOptions, then: NonNullable<CallOptions["onFailedAttempt"]>): CallOptions {
  return {
    ...options,
    async onFailedAttempt(attempt) {
      await options.onFailedAttempt?.(attempt);
      await then(attempt);
    },
  };
}

/** Some servers refuse a request with a 5xx. Once it alone fails, it is not waited out as an outage is. */
export function watchingForRefusal(endpoint: Endpoint, request: ModelRequest, options: CallOptions): CallOptions {
  if (options.failFast || options.hasFallback) return options;
  let failures = 0;
  return afterFailedAttempt(options, async ({ kind, message, status }) => {
    if (kind !== "transient" || options.signal?.aborted || ++failures % FAILURES_TO_SUSPECT !== 0) return;
    if (MOST_TOKENS_PER_OURS * countRequest(request) < SMALLEST_CONTEXT) return;
    if (await failsOnlyOn(endpoint, request, { ...options, failFast: true }))
      throw new ModelError("rejected", message, { status });
  });
}

function noUnlessFatal(error: unknown): false {
  if (error instanceof ModelError) return false;
  throw error;
}

/**
 * Whether a refusal is about the prompt's length, even in unknown words or with a 5xx status. Some gateways word all
 * refusals alike, so filler that is longer than the prompt is not proof enough.
 */
export async function isAboutLength(
  endpoint: Endpoint,
  request: ModelRequest,
  refusal: ModelError,
  callOptions: CallOptions,
) {
  if (refusal.kind !== "rejected") return refusal.kind === "overflow";
  // Filler above a limit on tokens per minute is throttled for ever, which must not be taken for an outage.
  const options = { ...callOptions, failFast: true };
  const refuses = (tokens: number) =>
    refusesFillerAlike(endpoint, request, refusal, tokens, options).catch(noUnlessFatal);
  const tokens = countRequest(request);
  if (!(await refuses(MOST_TOKENS_PER_OURS * tokens))) return false;
  return (await answersLastTurn(endpoint, request, options)) || refuses(tokens);
}
