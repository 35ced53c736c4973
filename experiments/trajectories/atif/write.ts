import { inputTokens } from "../../../harness/models/messages.ts";
import { isRecord, parseJson } from "../../../util/json.ts";
import { version } from "../../../util/package.ts";
import type { Trajectory, Turn } from "../../journal/run.ts";
import { type EpisodeMetadata, resultMetadata } from "../episode-metadata.ts";

function compactionSteps(notes: Turn["notes"]) {
  return notes.flatMap((note) => {
    if (note.kind !== "elision" && note.kind !== "summary") return [];
    const [type, boundary, message] =
      note.kind === "summary"
        ? ["compaction", "replace", note.text]
        : ["pruning", "truncate", `Elided observations ${note.events.join(", ")}.`];
    const tokens = { before: note.before, after: note.after };
    return { source: "system", message, extra: { context_management: { type, boundary }, tokens } };
  });
}

/** ATIF wants an object, and a model's arguments are not always one. */
function argumentsOf(text: string) {
  const parsed = parseJson(text);
  return isRecord(parsed) ? parsed : { unparsed: text };
}

function agentStep({ text, reasoning, calls, model, usage, costUsd, notes }: Turn) {
  const results = calls.flatMap(({ id, result }) =>
    result
      ? { source_call_id: id, content: result.text, extra: { is_error: result.failed, ablate: resultMetadata(result) } }
      : [],
  );
  const toolCalls = calls.map((call) => ({
    tool_call_id: call.id,
    function_name: call.name,
    arguments: argumentsOf(call.arguments),
  }));
  const others = notes.filter(({ kind }) => kind !== "elision" && kind !== "summary");
  return {
    source: "agent",
    model_name: model,
    message: text,
    reasoning_content: reasoning,
    tool_calls: toolCalls.length > 0 ? toolCalls : undefined,
    observation: results.length > 0 ? { results } : undefined,
    metrics: usage && {
      prompt_tokens: inputTokens(usage),
      cached_tokens: usage.cacheRead,
      completion_tokens: usage.output,
      cost_usd: costUsd,
    },
    extra: others.length > 0 ? { notes: others } : undefined,
  };
}

export function atifDocument(trajectory: Trajectory, metadata: EpisodeMetadata, id: string) {
  const { system, instruction, turns, lastNotes } = trajectory;
  const steps = [
    ...(system ? [{ source: "system", message: system }] : []),
    { source: "user", message: instruction },
    ...turns.flatMap((turn) => [
      ...compactionSteps(turn.notes),
      agentStep(turn),
      ...(turn.feedback ? [{ source: "user", message: turn.feedback }] : []),
    ]),
    ...compactionSteps(lastNotes),
  ];
  const tools = turns[0]?.request?.().tools.map((tool) => ({ type: "function", function: tool }));
  const { metrics, axes, model, scripted, imported } = metadata;
  const otherAgent = axes.agent !== undefined;
  const notices = [
    scripted && "A scripted model made this trajectory. No LLM was involved.",
    imported && `Imported from ${imported} files.`,
  ];
  return {
    schema_version: "ATIF-v1.7",
    session_id: id,
    agent: {
      name: otherAgent ? String(axes.agent) : "ablate",
      version: otherAgent ? "unknown" : version,
      model_name: model,
      tool_definitions: tools,
    },
    notes: notices.filter(Boolean).join(" ") || undefined,
    steps: steps.map((step, index) => ({ step_id: index + 1, ...step })),
    final_metrics: {
      total_prompt_tokens: metrics.input_tokens,
      total_cached_tokens: metrics.cached_tokens,
      total_completion_tokens: metrics.output_tokens,
      total_cost_usd: metrics.cost_usd,
      total_steps: steps.length,
    },
    extra: { ablate: metadata },
  };
}
