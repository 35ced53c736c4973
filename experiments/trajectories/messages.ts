import { z } from "zod";
import type { Trajectory, Turn } from "../journal/run.ts";
import { resultMetadataSchema } from "./episode-metadata.ts";
import { addFeedback, content, quantity, usageOf } from "./parsed.ts";

const cachedTokens = z.object({ cached_tokens: quantity }).nullish();

const usageSchema = z.object({
  prompt_tokens: quantity,
  completion_tokens: quantity,
  prompt_tokens_details: cachedTokens,
  input_tokens: quantity,
  output_tokens: quantity,
  input_tokens_details: cachedTokens,
});

/** A Chat Completions message, or an item of the Responses API, with what mini-swe-agent adds under `extra`. */
export const messageSchema = z.object({
  role: z.string().optional(),
  object: z.string().optional(),
  content,
  output: z.union([z.string(), z.array(z.object({ type: z.string(), content }))]).optional(),
  usage: usageSchema.nullish(),
  reasoning_content: z.string().nullish(),
  tool_calls: z
    .array(z.object({ id: z.string(), function: z.object({ name: z.string(), arguments: z.string() }) }))
    .nullish(),
  tool_call_id: z.string().nullish(),
  call_id: z.string().optional(),
  extra: z
    .object({
      actions: z.array(z.object({ command: z.string(), tool_call_id: z.string().optional() })).optional(),
      response: z.object({ model: z.string().nullish(), usage: usageSchema.nullish() }).nullish().catch(null),
      cost: quantity,
      timestamp: quantity,
      returncode: z.number().nullish(),
      ablate: resultMetadataSchema.optional(),
    })
    .optional(),
});

type ChatMessage = z.output<typeof messageSchema>;

const FENCE = /```(?:mswea_bash_command|bash)[ \t]*\r?\n(.*?)\r?\n```/gs;
const EXIT_CODE = /<returncode>(-?\d+)<|\(exit_code=(-?\d+)\)\s*$/;

function callsOf(message: ChatMessage, turn: number): Turn["calls"] {
  if (message.tool_calls?.length) return message.tool_calls.map(({ id, function: call }) => ({ id, ...call }));
  // Version 1 stored no actions. It ran a reply's command only if there was exactly one.
  const fenced = Array.from(message.content.matchAll(FENCE), ([, command = ""]) => ({ command: command.trim() }));
  const actions: { command: string; tool_call_id?: string }[] =
    message.extra?.actions ?? (fenced.length === 1 ? fenced : []);
  return actions.map(({ command, tool_call_id }, index) => ({
    id: tool_call_id ?? `call_${turn + 1}_${index + 1}`,
    name: "bash",
    arguments: JSON.stringify({ command }),
  }));
}

function turnOf(message: ChatMessage, index: number): Turn {
  const { extra, output } = message;
  const usage = extra?.response?.usage ?? message.usage;
  const said = Array.isArray(output) ? output.filter(({ type }) => type === "message") : [message];
  return {
    text: said.map((item) => item.content).join("\n"),
    reasoning: message.reasoning_content ?? undefined,
    calls: callsOf(message, index),
    model: extra?.response?.model ?? undefined,
    usage: usageOf(
      usage?.prompt_tokens ?? usage?.input_tokens,
      (usage?.prompt_tokens_details ?? usage?.input_tokens_details)?.cached_tokens,
      usage?.completion_tokens ?? usage?.output_tokens,
    ),
    costUsd: extra?.cost || null,
    seconds: null,
    notes: [],
  };
}

export function chatTrajectory(messages: ChatMessage[]): Trajectory {
  const trajectory: Trajectory = { instruction: "", turns: [], lastNotes: [] };
  for (const message of messages) {
    const { role, extra } = message;
    const turn = trajectory.turns.at(-1);
    const text = typeof message.output === "string" ? message.output : message.content;
    if (role === "exit") continue;
    if (role === "assistant" || message.object === "response") {
      trajectory.turns.push(turnOf(message, trajectory.turns.length));
    } else if (turn) {
      const id = message.tool_call_id ?? message.call_id;
      const call = turn.calls.find((each) => !each.result && (!id || each.id === id));
      const code = extra?.returncode ?? Number(EXIT_CODE.exec(text)?.slice(1).join("") ?? 0);
      if (call) call.result = { text, failed: code !== 0, ...extra?.ablate };
      else addFeedback(turn, text);
    } else if (role === "system") trajectory.system = text;
    else trajectory.instruction ||= text;
  }
  return trajectory;
}
