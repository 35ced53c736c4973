import { existsSync } from "node:fs";
import { join } from "node:path";
import { z } from "zod";
import { SUBMIT_MARKERS } from "../../../harness/config/prompts.ts";
import { isRecord, parseJson } from "../../../util/json.ts";
import type { Turn } from "../../journal/run.ts";
import { tryReadJson } from "../../trajectories/parsed.ts";

// Harbor records an exception, but no stop reason. A trial without an exception may have finished, reached its
// step limit, or ended on an overflow that the agent caught, so only its trajectory can tell.

/** The exceptions that the agent causes. Any other is a failure of infrastructure. */
export const EXCEPTION_STOPS = new Map([
  ["AgentTimeoutError", "time_limit"],
  ["ContextLengthExceededError", "overflow"],
  ["ContextWindowExceededError", "overflow"],
  ["OutputLengthExceededError", "output_limit"],
  ["OutputTokenExceededError", "output_limit"],
  ["AgentSafetyRefusalError", "refusal"],
  ["NonZeroAgentExitCodeError", "agent_exit"],
]);

const STEP_LIMIT_NAMES = ["max_turns", "max_episodes", "episodes", "max_steps", "max_iterations", "step_limit"];
const FINISH_TOOLS = ["mark_task_complete", "finish", "submit"];
const MARKER = new RegExp(SUBMIT_MARKERS.join("|"));
const ECHOES_MARKER = new RegExp(String.raw`echo \W{0,2}(${MARKER.source})`);

const stepLimitSchema = z.coerce.number().int().positive();

/** The step limit among the agent's options, or else in the `usage.json` where some agents record their default. */
export function stepLimitOf(trialFolder: string, options: Record<string, unknown>): number | undefined {
  const usageFile = join(trialFolder, "agent/usage.json");
  return [options, existsSync(usageFile) && tryReadJson(usageFile)]
    .filter(isRecord)
    .flatMap((record) => STEP_LIMIT_NAMES.flatMap((name) => stepLimitSchema.safeParse(record[name]).data ?? []))[0];
}

function submits({ name, arguments: args, result }: Turn["calls"][number]): boolean {
  const printsMarker = MARKER.test(args) && MARKER.test(result?.text ?? "");
  return FINISH_TOOLS.includes(name) || printsMarker || ECHOES_MARKER.test(args);
}

function declaresDone({ text, calls, feedback }: Turn): boolean {
  const reply = parseJson(text);
  // With raw content on, Terminus says so in its reply and not by a call.
  if (isRecord(reply) && "task_complete" in reply) return reply.task_complete === true;
  // A reply with no call is a final answer, unless the harness asked for another.
  if (calls.length === 0) return text.trim() !== "" && !feedback;
  return calls.some(submits);
}

/** Why a trial without an exception stopped. Null where its files do not show it. */
export function stopFromTurns(turns: Turn[], stepLimit: number | undefined): string | null {
  const last = turns.at(-1);
  if (last && declaresDone(last)) return "finished";
  return turns.length === stepLimit ? "step_limit" : null;
}
