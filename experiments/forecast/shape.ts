import type { AssistantMessage, ModelReply, ModelRequest } from "../../harness/models/messages.ts";
import { inputTokens } from "../../harness/models/messages.ts";
import { countMessage, countRequest } from "../../harness/models/tokens.ts";
import { runningSum, sharedLength } from "../../util/memo.ts";
import type { Trajectory, Turn } from "../journal/run.ts";

// An episode's sizes without its words, and replies and observations of those sizes.

/** In tokens. */
export interface TurnShape {
  said: number;
  seen: number;
  /** What the reply was billed for, where reasoning that left the context makes that more than `said`. */
  output?: number;
  seconds?: number;
}

export interface EpisodeShape {
  /** The tokens of the task's instruction. */
  preamble: number;
  /** The last one ends the episode, so nothing is seen after it. */
  turns: TurnShape[];
}

const CHARACTERS_PER_TOKEN = 4;
const SUMMARY_TOKENS = 600;
/** What a turn's number and its call take of a reply. */
const CALL_TOKENS = 18;
const SIZE_STEP = Math.log(1.02);

const saidIn = ({ text, reasoning = "", calls }: Turn) =>
  text + reasoning + calls.map((call) => call.arguments).join("");
const seenIn = ({ calls, feedback = "" }: Turn) => calls.map(({ result }) => result?.text ?? "").join("") + feedback;
const tokensIn = (text: string) => countMessage({ role: "user", text });

/** Whether the context policy or a component changed earlier messages, so that the prompt did not simply grow. */
function isRewritten(turn: Turn, next: Turn): boolean {
  if (next.notes.some(({ kind }) => kind === "elision" || kind === "summary" || kind === "masked")) return true;
  const [before = [], after = []] = [turn, next].map(({ request }) => request?.().messages);
  // The last message may have had the plan appended.
  return sharedLength(after, before) < before.length - 1;
}

/** The server's tokens for each character, by how its prompts grew. Undefined where it counted none. */
function tokenRate(turns: Turn[]): number | undefined {
  let [tokens, characters] = [0, 0];
  for (const [index, turn] of turns.entries()) {
    const next = turns[index + 1];
    const growth = turn.usage && next?.usage ? inputTokens(next.usage) - inputTokens(turn.usage) : 0;
    if (growth <= 0 || !next || isRewritten(turn, next)) continue;
    tokens += growth;
    characters += saidIn(turn).length + seenIn(turn).length;
  }
  return characters > 0 ? tokens / characters : undefined;
}

/** `seconds` is the whole episode's time, for a trajectory whose turns have none. */
export function shapeOf({ instruction, turns }: Trajectory, seconds: number | null): EpisodeShape {
  const rate = tokenRate(turns);
  const size = (text: string) => (rate === undefined ? tokensIn(text) : Math.round(rate * text.length));
  return {
    preamble: tokensIn(instruction),
    turns: turns.map((turn) => ({
      said: size(saidIn(turn)),
      seen: size(seenIn(turn)),
      output: turn.usage?.output,
      seconds: turn.seconds ?? (seconds === null ? undefined : seconds / turns.length),
    })),
  };
}

const fillers = new Map<number, string>();

/** Text of this many tokens to within 1%, so that few distinct texts need tokenizing. */
export function filler(tokens: number): string {
  const rounded = tokens < 1 ? 0 : Math.round(Math.exp(Math.round(Math.log(tokens) / SIZE_STEP) * SIZE_STEP));
  const text = fillers.get(rounded) ?? " the".repeat(rounded);
  fillers.set(rounded, text);
  return text;
}

const callOf = (turn: number) => `call${turn}`;

/** A context policy may drop turns, so the turn is read off the last reply, which is kept. */
function turnOf({ messages }: ModelRequest): number {
  const last = messages.findLast((message): message is AssistantMessage => message.role === "assistant");
  return last ? Number(last.calls[0]?.id.slice("call".length) ?? Number.POSITIVE_INFINITY) + 1 : 0;
}

const fillerTokens = runningSum((message: ModelRequest["messages"][number]) =>
  // A summary request is long and new each time, and all filler.
  message.text.length > 20_000 ? Math.round(message.text.length / CHARACTERS_PER_TOKEN) : countMessage(message),
);

/** What a model would answer that follows the shape. A request that offers no tool gets a summary. */
export function replyFrom({ turns }: EpisodeShape, request: ModelRequest): { reply: ModelReply; seconds: number } {
  const index = turnOf(request);
  const isAgent = request.tools.length > 0;
  const { said, output = said, seconds = 0 } = (isAgent ? turns[index] : { said: SUMMARY_TOKENS }) ?? { said: 0 };
  const calls =
    isAgent && index < turns.length - 1
      ? [{ id: callOf(index), name: "bash", arguments: JSON.stringify({ command: `echo ${index}` }) }]
      : [];
  const text = filler(Math.max(1, said - CALL_TOKENS * calls.length));
  const fresh = fillerTokens(request.messages) + countRequest({ messages: [], tools: request.tools });
  const usage = { fresh, cacheRead: null, cacheWrite: null, output };
  return { reply: { message: { role: "assistant", text, calls }, finish: "stop", usage }, seconds };
}

/** What one of `replyFrom`'s commands prints. Any other command, such as a hook's, prints nothing. */
export function outputFrom({ turns }: EpisodeShape, command: string): string {
  const [, turn] = /\becho (\d+)\b/.exec(command) ?? [];
  return filler(turns[Number(turn)]?.seen ?? 0);
}
