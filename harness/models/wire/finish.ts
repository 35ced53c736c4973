import type { Finish } from "../messages.ts";

/** Why a reply ended. `unparsed`: the server could not parse the model's tool call. */
export type FinishReason = Finish | "unparsed";

/** Every API's finish reasons. Gateways pass on those of the API behind them, so one table serves all. */
const REASONS: [FinishReason, RegExp][] = [
  ["stop", /^(stop|stop_sequence|end_turn|eos|eos_token|complete|completed)$/i],
  ["tool_calls", /^(tool_calls?|tool_use|function_call)$/i],
  [
    "length",
    /^(length|model_length|max_(output_)?tokens|model_context_window_exceeded|continuation|too_many_tool_calls|repetition)$/i,
  ],
  ["unparsed", /malformed|^(unexpected_tool_call|schema_enforcement_failed)$/i],
  [
    "content_filter",
    /^(content_filter(ed)?|refusal|sensitive|language|blocklist|spii|(image_)?(safety|recitation|prohibited_content))\b/i,
  ],
];

export const knownEnding = (reason: string) => REASONS.find(([, pattern]) => pattern.test(reason))?.[0];

/** Any other reason, such as `network_error`, may mean that the server gave up, so the attempt fails and is retried. */
export function endingOf(reason: string): FinishReason {
  const ending = knownEnding(reason);
  if (!ending) throw new Error(`it ended with the reason "${reason}"`);
  return ending;
}
