import { existsSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { z } from "zod";
import { UsageError } from "../../../util/errors.ts";
import { parseJson } from "../../../util/json.ts";
import type { Trajectory, Turn } from "../../journal/run.ts";
import { metadataSchema, resultMetadataSchema } from "../episode-metadata.ts";
import {
  addFeedback,
  content,
  metricsOf,
  NO_VERDICT,
  type ParsedEpisode,
  quantity,
  readJson,
  usageOf,
  validate,
} from "../parsed.ts";

const text = z.string().nullish();

const resultSchema = z.object({
  source_call_id: text,
  content,
  subagent_trajectory_ref: z.array(z.object({ trajectory_path: text })).nullish(),
  extra: z
    .object({
      is_error: z.unknown().optional(),
      tool_result_is_error: z.unknown().optional(),
      ablate: resultMetadataSchema.optional(),
    })
    .nullish(),
});

const stepSchema = z.object({
  source: z.enum(["system", "user", "agent"]),
  message: content,
  timestamp: text,
  model_name: text,
  reasoning_content: text,
  tool_calls: z
    .array(z.object({ tool_call_id: z.string(), function_name: z.string(), arguments: z.unknown() }))
    .nullish(),
  observation: z.object({ results: z.array(resultSchema) }).nullish(),
  metrics: z
    .object({ prompt_tokens: quantity, cached_tokens: quantity, completion_tokens: quantity, cost_usd: quantity })
    .nullish(),
  is_copied_context: z.boolean().nullish(),
  extra: z.object({ context_management: z.object({ type: text }).nullish() }).nullish(),
});

const schema = z.object({
  schema_version: z
    .string()
    .regex(/^ATIF-v1\.\d+$/, "only ATIF v1 is supported")
    .optional(),
  agent: z.object({ name: z.string(), model_name: text }),
  steps: z.array(stepSchema),
  final_metrics: z
    .object({
      total_prompt_tokens: quantity,
      total_cached_tokens: quantity,
      total_completion_tokens: quantity,
      total_cost_usd: quantity,
    })
    .nullish(),
  continued_trajectory_ref: text,
  extra: z.object({ ablate: metadataSchema.optional() }).nullish(),
});

type AtifStep = z.output<typeof stepSchema>;

/** With raw content on, Terminus leaves its commands in the reply's JSON instead of listing them as calls. */
const terminusReply = z.object({ commands: z.array(z.object({ keystrokes: z.string() })) });

function turnOf(step: AtifStep, index: number): Turn {
  const typed = terminusReply.safeParse(parseJson(step.message)).data?.commands ?? [];
  const calls =
    step.tool_calls ??
    typed.map((args, at) => ({
      tool_call_id: `call_${index + 1}_${at + 1}`,
      function_name: "bash_command",
      arguments: args,
    }));
  const { prompt_tokens, cached_tokens, completion_tokens, cost_usd } = step.metrics ?? {};
  const turn: Turn = {
    text: step.message,
    reasoning: step.reasoning_content ?? undefined,
    calls: calls.map((call) => ({
      id: call.tool_call_id,
      name: call.function_name,
      arguments: JSON.stringify(call.arguments ?? {}),
    })),
    model: step.model_name ?? undefined,
    usage: usageOf(prompt_tokens, cached_tokens, completion_tokens),
    costUsd: cost_usd || null,
    seconds: null,
    notes: [],
  };
  for (const { source_call_id: id, content, extra } of step.observation?.results ?? []) {
    // A result that names no call is the screen after all of them.
    const call = id ? turn.calls.find((each) => each.id === id && !each.result) : turn.calls.at(-1);
    const failed = Boolean(extra?.is_error ?? extra?.tool_result_is_error);
    if (call && !call.result) call.result = { text: content, failed, ...extra?.ablate };
    else addFeedback(turn, content);
  }
  return turn;
}

function trajectoryOf(steps: AtifStep[]): Trajectory {
  const trajectory: Trajectory = { instruction: "", turns: [], lastNotes: [] };
  for (const step of steps) {
    const turn = trajectory.turns.at(-1);
    if (step.source === "agent") trajectory.turns.push(turnOf(step, trajectory.turns.length));
    else if (turn) addFeedback(turn, step.message);
    else if (step.source === "system") trajectory.system ??= step.message;
    else trajectory.instruction += trajectory.instruction ? `\n\n${step.message}` : step.message;
  }
  return trajectory;
}

/** A file that `file` refers to. It must lie beside it, under its own name or with the prefix that `file` was given. */
function siblingFile(file: string, reference: string): string | undefined {
  const prefix = /^(.*)trajectory\b/.exec(basename(file))?.[1] ?? "";
  return [prefix, ""].map((each) => join(dirname(file), each + basename(reference))).find(existsSync);
}

/** One episode, with the files that continue it. */
export function readAtif(file: string, data: unknown): ParsedEpisode {
  const first = validate(schema, data, file, "ATIF trajectory");
  const documents = [first];
  const parts: string[] = [];
  for (let reference = first.continued_trajectory_ref; reference; ) {
    const next = siblingFile(file, reference);
    if (!next || parts.includes(next)) {
      throw new UsageError(`${file}: it continues in ${reference}, which is not a further file in the same folder.`);
    }
    const document = validate(schema, readJson(next), next, "ATIF trajectory");
    parts.push(next);
    documents.push(document);
    reference = document.continued_trajectory_ref;
  }
  const steps = documents.flatMap((document) => document.steps).filter((step) => !step.is_copied_context);
  const subagents = steps
    .flatMap(({ observation }) => observation?.results ?? [])
    .flatMap((result) => result.subagent_trajectory_ref ?? [])
    .flatMap(({ trajectory_path: path }) => (path ? (siblingFile(file, path) ?? []) : []));
  const trajectory = trajectoryOf(steps);
  const totals = documents.at(-1)?.final_metrics;
  const times = steps.flatMap(({ timestamp }) => (timestamp ? Date.parse(timestamp) / 1000 : []));
  const named = basename(file).replace(/(\.?trajectory|\.atif)?\.json$/, "");
  return {
    file,
    format: "atif",
    source: named ? dirname(file) : dirname(dirname(file)),
    task: named || basename(dirname(file)),
    model: first.agent.model_name ?? trajectory.turns[0]?.model,
    axes: { agent: first.agent.name },
    ...NO_VERDICT,
    stop: null,
    metrics: {
      ...metricsOf(trajectory.turns, {
        input: totals?.total_prompt_tokens,
        cached: totals?.total_cached_tokens,
        output: totals?.total_completion_tokens,
        cost: totals?.total_cost_usd,
      }),
      seconds: (times.at(-1) ?? 0) - (times[0] ?? 0) || null,
      // Marking compaction is optional, so no mark does not mean none.
      summaries: steps.filter(({ extra }) => extra?.context_management?.type === "compaction").length || null,
    },
    trajectory,
    parts: [...parts, ...subagents],
    ...first.extra?.ablate,
  };
}
