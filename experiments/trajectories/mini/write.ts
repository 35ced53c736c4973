import { inputTokens } from "../../../harness/models/messages.ts";
import { isRecord, parseJson } from "../../../util/json.ts";
import type { Trajectory, Turn } from "../../journal/run.ts";
import { type EpisodeMetadata, resultMetadata } from "../episode-metadata.ts";
import { MINI_STOPS } from "./read.ts";

function exitStatus(stop: string | null): string {
  if (stop === "step_limit" || stop === "cost_limit") return "LimitsExceeded";
  return [...MINI_STOPS].find(([, ours]) => ours === stop)?.[0] ?? stop ?? "";
}

function messagesOf({ text, reasoning, calls, feedback, model, usage, costUsd, notes }: Turn) {
  const actions = calls.flatMap(({ id, arguments: given }) => {
    const args = parseJson(given);
    return isRecord(args) && typeof args.command === "string" ? { command: args.command, tool_call_id: id } : [];
  });
  const tokens = usage && {
    prompt_tokens: inputTokens(usage),
    completion_tokens: usage.output,
    prompt_tokens_details: { cached_tokens: usage.cacheRead },
  };
  const reply = {
    role: "assistant",
    content: text,
    reasoning_content: reasoning,
    tool_calls: calls.map(({ id, name, arguments: args }) => ({
      id,
      type: "function",
      function: { name, arguments: args },
    })),
    extra: { actions, cost: costUsd ?? 0, response: { model, usage: tokens }, notes },
  };
  const results = calls.flatMap(({ id, result }) =>
    result
      ? {
          role: "tool",
          tool_call_id: id,
          content: result.text,
          extra: { returncode: Number(result.failed), ablate: resultMetadata(result) },
        }
      : [],
  );
  return [reply, ...results, ...(feedback ? [{ role: "user", content: feedback }] : [])];
}

export function miniDocument({ system, instruction, turns }: Trajectory, metadata: EpisodeMetadata) {
  const ending = { exit_status: exitStatus(metadata.stop), submission: metadata.patch ?? metadata.diff ?? "" };
  return {
    trajectory_format: "mini-swe-agent-1.1",
    instance_id: metadata.task,
    info: {
      ...ending,
      model_stats: { instance_cost: metadata.metrics.cost_usd ?? 0, api_calls: turns.length },
      config: { model: { model_name: metadata.model } },
      ablate: metadata,
    },
    messages: [
      ...(system ? [{ role: "system", content: system }] : []),
      { role: "user", content: instruction },
      ...turns.flatMap(messagesOf),
      { role: "exit", content: ending.submission, extra: ending },
    ],
  };
}
