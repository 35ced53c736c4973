import { isDeepStrictEqual } from "node:util";
import { isShellCall } from "../../harness/actions/shell-calls.ts";
import type { Stop } from "../../harness/effects.ts";
import type { ModelReply, ModelRequest } from "../../harness/models/messages.ts";
import { ModelError } from "../../harness/models/model.ts";
import type { Client } from "../../proxy/api.ts";
import { splitTurns } from "../../proxy/conversation/client-turns.ts";
import type { ConversationSetup } from "../../proxy/conversation/conversation.ts";
import { asProxyError, ProxyError } from "../../proxy/errors.ts";
import { sleep } from "../../util/abort.ts";
import { hasJustResumed } from "../../util/active-time.ts";
import { AgentClock } from "./clock.ts";
import type { Delay, EpisodeEffects } from "./effects.ts";
import { type Thread, Threads } from "./threads.ts";

/** Side conversations may have this many requests for each of the arm's `max_steps`. */
const SIDE_REQUESTS_PER_STEP = 10;
/** A shorter wait is the ordinary cost of a call. */
const DELAYED_SECONDS = 0.25;
/** Identical requests that come closer together than this are parallel samples, and no retry. */
const SHORTEST_TIMEOUT_SECONDS = 1;
/** How long a retry waits for word that the agent has closed its first connection. */
const HANG_UP = { checks: 40, seconds: 0.05 };

/** A request whose reply has not reached the agent. */
interface Pending {
  request: ModelRequest;
  thread: Thread;
  reply: Promise<ModelReply>;
  delay: Delay;
  startedAt: number;
  /** The agent has stopped waiting for it. */
  abandoned: boolean;
  /** How many seconds it had waited by then, and how many the reply took. */
  waited?: number;
  took?: number;
  /** The agent has since asked for something else. */
  passedOver: boolean;
}

export interface RequestsSetup {
  conversation: ConversationSetup;
  instruction: string;
  effects: EpisodeEffects;
  /** Records the agent's own time since its last request, and takes a checkpoint while `answer` runs. */
  afterAgentTime<T>(seconds: number, isMain: boolean, answer: () => Promise<T>): Promise<T>;
  /** Told of the main conversation's first request. It may throw. */
  onFirst(request: ModelRequest): void;
  /** The episode must end, for a reason of its own or with an error. */
  onStop(stop: Stop): void;
  onError(error: unknown): void;
  /** As `onStop`, while the agent is at work and not waiting for a reply. */
  onOutOfTime(stop: Stop): void;
}

/** Answers the model requests of one episode of another agent, and keeps its clock. */
export class AgentRequests {
  readonly clock: AgentClock;
  /** Requests that could be read. With none, the agent never started. */
  count = 0;
  /** The last refusal, unless the main conversation has had a reply since. */
  refusal: ProxyError | undefined;
  /** The proxy or the provider has refused a request for something other than its length. */
  everRefused = false;
  /** The main conversation's last reply called no tool. */
  hasFinalReply = false;
  /** By the wall clock, which the sandbox shares. */
  lastMainReplyAt = Date.now();
  readonly #setup: RequestsSetup;
  readonly #threads: Threads;
  readonly #pending = new Set<Pending>();
  readonly #working = new Set<Promise<unknown>>();
  #sideRequests = 0;
  #isClosed = false;

  constructor(setup: RequestsSetup) {
    this.#setup = setup;
    this.#threads = new Threads(setup.conversation, setup.instruction);
    const { limits } = setup.conversation.services;
    const longestSilence = setup.conversation.arm.max_command_timeout;
    this.clock = new AgentClock(
      () => Math.min(limits.secondsLeft, longestSilence),
      () => setup.onOutOfTime(limits.secondsLeft <= longestSilence ? "time_limit" : "stuck"),
    );
  }

  get turns(): number {
    return this.#threads.main?.conversation.turns ?? 0;
  }

  get mayHaveMissedMain(): boolean {
    return this.#threads.mayHaveMissedMain;
  }

  /** A call goes on when the agent gives up on it, and the same request sent again gets its reply. */
  async answer(request: ModelRequest, client: Client): Promise<void> {
    const sentAt = performance.now();
    // A retry comes on another connection, and can overtake the closing of the first.
    for (let checks = 0; checks < HANG_UP.checks && this.#mayBeEarlyRetry(request, sentAt); checks++)
      await sleep(HANG_UP.seconds);
    if (this.#isClosed) throw episodeEnded();
    this.count += 1;
    const abandoned = [...this.#pending].filter((each) => each.abandoned);
    const retried = abandoned.find((each) => isDeepStrictEqual(each.request, request));
    if (!retried) for (const each of abandoned) each.passedOver = true;
    const pending = retried ?? this.#begin(request, client.kind);
    pending.abandoned = client.signal.aborted;
    client.signal.addEventListener("abort", () => {
      pending.abandoned = true;
      pending.waited = secondsSince(sentAt);
    });
    try {
      const reply = await pending.reply;
      if (!client.signal.aborted) client.deliver(reply);
    } finally {
      if (!client.signal.aborted) this.#pending.delete(pending);
    }
  }

  noteRefusal(error: ProxyError): void {
    this.refusal = error;
    this.everRefused ||= error.code !== "context_length_exceeded";
  }

  /** Once the agent has exited: whether it gave up on a reply that it needed, while that was held up by no fault of its own. */
  async timedOutWaiting(crashed: boolean): Promise<boolean> {
    // A request that it sent to a suspended run, and gave up on, may never be read.
    if (hasJustResumed() && this.count > 0 && (crashed || !this.hasFinalReply)) return true;
    const needed = [...this.#pending].filter(({ thread, passedOver }) => thread.isMain || passedOver || crashed);
    await Promise.allSettled(needed.map(({ reply }) => reply));
    // A reply that would have come too late anyway is the agent's own failure.
    return needed.some(
      ({ delay, took = 0, waited = took }) => delay.seconds > DELAYED_SECONDS && waited > took - delay.seconds,
    );
  }

  /** Waits for the calls under way, which the caller has cancelled. Gives the agent's time since its last request. */
  async close(): Promise<number> {
    this.#isClosed = true;
    const seconds = this.clock.close();
    await Promise.allSettled(this.#working);
    return seconds;
  }

  /** Notes the last turn of each conversation. */
  async noteLastTurns(): Promise<void> {
    const { main, sides } = this.#threads;
    for (const thread of [...sides, ...(main ? [main] : [])]) {
      await this.#setup.effects.run(thread.scoped(thread.conversation.close()));
    }
  }

  #mayBeEarlyRetry(request: ModelRequest, sentAt: number): boolean {
    const earlier = [...this.#pending].filter(
      (each) => sentAt - each.startedAt > 1000 * SHORTEST_TIMEOUT_SECONDS && isDeepStrictEqual(each.request, request),
    );
    return earlier.length > 0 && !earlier.some(({ abandoned }) => abandoned);
  }

  #begin(request: ModelRequest, kind: string | undefined): Pending {
    const before = this.#threads.main;
    const thread = this.#threads.threadOf(request, kind);
    const isFirst = thread.isMain && thread !== before;
    const clocked = { thread, abandoned: false };
    const seconds = this.clock.requestBegins(clocked);
    const [delay, startedAt] = [{ seconds: 0 }, performance.now()];
    const answer = () => {
      if (isFirst) this.#setup.onFirst(request);
      return this.#reply(request, thread, delay);
    };
    const reply = thread.queue
      .add(() => this.#setup.afterAgentTime(seconds, thread.isMain, answer))
      .catch((error: unknown) => Promise.reject(this.#asRefusal(error, thread)))
      .finally(() => {
        pending.took = secondsSince(startedAt);
        this.#working.delete(reply);
        this.clock.requestEnds(clocked);
      });
    this.#working.add(reply);
    const pending: Pending = Object.assign(clocked, { request, reply, delay, startedAt, passedOver: false });
    this.#pending.add(pending);
    return pending;
  }

  async #reply(request: ModelRequest, thread: Thread, delay: Delay): Promise<ModelReply> {
    const { conversation: setup, effects, onStop } = this.#setup;
    const { limits } = setup.services;
    const { conversation, isMain, scoped } = thread;
    const { main } = this.#threads;
    if (!isMain && main?.queue.pending === 0) {
      const { turns } = splitTurns(request.messages);
      await main.queue.add(() => effects.run(limits.charging(main.conversation.takeResults(turns))));
    }
    const tooMany = !isMain && ++this.#sideRequests > SIDE_REQUESTS_PER_STEP * setup.arm.max_steps;
    const reply = tooMany
      ? "step_limit"
      : await effects.run(limits.charging(scoped(conversation.answer(request))), delay);
    if (reply === "overflow" && !isMain) {
      throw new ProxyError(
        400,
        "context_length_exceeded",
        `The prompt is over the window of ${setup.arm.window} tokens.`,
      );
    }
    if (typeof reply === "string") {
      onStop(reply);
      throw episodeEnded();
    }
    if (isMain) this.#noteMainReply(reply);
    else if (reply.message.calls.length === 0) {
      this.#threads.lastSideReply = reply.message.text;
      await effects.run(scoped(conversation.close()));
    }
    return reply;
  }

  #noteMainReply({ message: { calls } }: ModelReply): void {
    this.refusal = undefined;
    this.hasFinalReply = calls.length === 0;
    this.lastMainReplyAt = Date.now();
    // Any other tool may wait for a sub-agent.
    if (calls.length === 0 || !calls.every(isShellCall)) return;
    const isAtWork = ({ queue, conversation }: Thread) => queue.pending > 0 || conversation.awaitsResults;
    this.clock.commandsBegin(this.#threads.sides.filter(isAtWork));
  }

  /** The agent hears of what is wrong with its request, as it would from a provider. Anything else ends the episode. */
  #asRefusal(error: unknown, { isMain }: Thread): ProxyError {
    if (error instanceof ProxyError) return error;
    if (!(error instanceof ModelError && ["overflow", "rejected"].includes(error.kind))) {
      this.#setup.onError(error);
      return episodeEnded();
    }
    const refusal = asProxyError(error);
    this.noteRefusal(refusal);
    if (isMain) this.hasFinalReply = false;
    return refusal;
  }
}

const secondsSince = (time: number) => (performance.now() - time) / 1000;
const episodeEnded = () => new ProxyError(400, "episode_ended", "The episode has ended.");
