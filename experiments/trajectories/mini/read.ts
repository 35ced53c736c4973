import { basename, dirname } from "node:path";
import { z } from "zod";
import { metadataSchema } from "../episode-metadata.ts";
import { chatTrajectory, messageSchema } from "../messages.ts";
import { metricsOf, NO_VERDICT, type ParsedEpisode, quantity, validate } from "../parsed.ts";

const schema = z.object({
  trajectory_format: z.enum(["mini-swe-agent-1", "mini-swe-agent-1.1"]).optional(),
  instance_id: z.string().optional(),
  messages: z.array(messageSchema),
  info: z.object({
    exit_status: z.string().nullish(),
    submission: z.string().nullish(),
    model_stats: z.object({ instance_cost: quantity }).optional(),
    config: z.object({ model: z.object({ model_name: z.string().optional() }).optional() }).optional(),
    ablate: metadataSchema.optional(),
  }),
});

/** The exit statuses that the agent causes. Any other is an exception's name. */
export const MINI_STOPS = new Map([
  ["Submitted", "finished"],
  ["LimitsExceeded", "step_or_cost_limit"],
  ["TimeExceeded", "time_limit"],
  ["RepeatedFormatError", "format_errors"],
  ["ContextWindowExceededError", "overflow"],
]);

export function readMini(file: string, data: unknown): ParsedEpisode {
  const { instance_id, messages, info } = validate(schema, data, file, "mini-swe-agent trajectory");
  const trajectory = chatTrajectory(messages);
  const task = instance_id ?? basename(file).replace(/(\.traj)?\.json$/, "");
  const status = info.exit_status ?? "";
  const stop = MINI_STOPS.get(status) ?? null;
  const times = messages.flatMap(({ extra }) => extra?.timestamp ?? []);
  const seconds = (times.at(-1) ?? 0) - (times[0] ?? 0) || null;
  return {
    file,
    format: "mini-swe-agent",
    source: basename(dirname(file)) === task ? dirname(dirname(file)) : dirname(file),
    task,
    model: info.config?.model?.model_name,
    axes: { agent: "mini-swe-agent" },
    ...NO_VERDICT,
    stop,
    ...(status && !stop && !info.ablate && { status: "error", error: `mini-swe-agent stopped with ${status}` }),
    metrics: { ...metricsOf(trajectory.turns, { cost: info.model_stats?.instance_cost }), seconds },
    // After a limit or a crash, version 1 puts the exception's text where the patch would be.
    patch: info.ablate ? undefined : stop === "finished" ? (info.submission ?? "") : "",
    trajectory,
    ...info.ablate,
  };
}
