import { inputTokens, type Message, type ModelRequest, type Usage } from "./messages.ts";
import { ModelError } from "./model.ts";

const TRIVIAL_PROMPT = "Reply with the one word OK.";

/** The request's tools and settings, with a prompt that any server should answer. */
export const withTrivialPrompt = (request: ModelRequest): ModelRequest => ({
  ...request,
  messages: [{ role: "user", text: TRIVIAL_PROMPT }],
});

/** One token in any common tokenizer. */
const FILLER = " the";
const SAMPLE_WORDS = 1000;
/** Each message's share of the filler. Some servers cut a long message, and others drop whole ones from the middle. */
const SHARES = [0, 0.1, 0.9];
/** The test prompt stays just under the size asked for, so that rounding cannot take it over a limit. */
const FILL_SHARE = 0.995;
const CUT_BELOW_SHARE = 0.98;

/** What a server did with a prompt of `sent` tokens. `counted` is its own count. */
export type Capacity = { sent: number } & (
  | { result: "held" | "cut"; counted: number }
  | { result: "uncounted" }
  | { result: "refused"; error: ModelError; answersShort: boolean }
);

/** Each `label` gives another start, since some servers leave a cached prefix out of their count. */
function fillerPrompt(label: string, words: number, shares: number[]): Message[] {
  return shares.map((share, index) => {
    const ending = index === shares.length - 1 ? `\n\n${TRIVIAL_PROMPT}` : "";
    return { role: "user", text: `${label}. Ignore this filler:${FILLER.repeat(Math.round(words * share))}${ending}` };
  });
}

/** Some servers fail on a long prompt with a 5xx. That error arrives only once its retries have failed too. */
const isRefusal = (error: unknown): error is ModelError =>
  error instanceof ModelError && ["overflow", "rejected", "transient"].includes(error.kind);

/**
 * Finds out whether a server holds a prompt of `tokens` by its own count, since a stated limit can be wrong and a cut
 * can be silent. Two short calls measure its tokenizer and template, and a third has the full size.
 */
export async function testCapacity(tokens: number, send: (messages: Message[]) => Promise<Usage>): Promise<Capacity> {
  const sent = Math.floor(tokens * FILL_SHARE);
  let answersShort = false;
  try {
    const sampleWords = Math.min(SAMPLE_WORDS, Math.ceil(tokens / 10));
    let shares = SHARES;
    const sendEmpty = () => send(fillerPrompt("A", 0, shares));
    const emptyUsage = await sendEmpty().catch((error: unknown) => {
      if (!isRefusal(error)) throw error;
      // Some chat templates refuse two user messages in a row.
      shares = [1];
      return sendEmpty();
    });
    answersShort = true;
    const empty = inputTokens(emptyUsage);
    const sample = inputTokens(await send(fillerPrompt("B", sampleWords, shares)));
    // A little more, in case the server's count was rounded down.
    const tokensPerWord = (sample - empty + 2) / sampleWords;
    const measured = tokensPerWord > 0.5;
    const words = Math.max(0, Math.floor(measured ? (sent - empty) / tokensPerWord : sent));
    const usage = await send(fillerPrompt("C", words, shares));
    if (usage.estimated || !measured) return { sent, result: "uncounted" };
    const counted = inputTokens(usage);
    const expected = empty + (words * (sample - empty)) / sampleWords;
    return { sent, counted, result: counted < CUT_BELOW_SHARE * expected ? "cut" : "held" };
  } catch (error) {
    if (!isRefusal(error)) throw error;
    return { sent, result: "refused", error, answersShort };
  }
}
