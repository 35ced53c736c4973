import { existsSync, readFileSync, statSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { z } from "zod";
import { cutText } from "../../../harness/actions/cut.ts";
import { UsageError } from "../../../util/errors.ts";
import { isRecord } from "../../../util/json.ts";
import {
  MAX_MEGABYTES,
  metricsOf,
  type ParsedEpisode,
  quantity,
  readJson,
  tryReadJson,
  validate,
} from "../../trajectories/parsed.ts";
import { readTrajectory } from "../../trajectories/registry.ts";
import type { ImportScan, ResultsReader } from "../format.ts";
import { SETUP_FAILED, setupFailure } from "../setup-failure.ts";
import { overallReward } from "./reward.ts";
import { EXCEPTION_STOPS, stepLimitOf, stopFromTurns } from "./stop-reason.ts";

const MAX_LOG_CHARACTERS = 50_000;

/** The verifier's exceptions that an agent's work can cause, with their flags. */
const VERIFIER_FLAGS = new Map([
  ["VerifierTimeoutError", "tests_timed_out"],
  ["RewardFileNotFoundError", "no_verdict"],
  ["RewardFileEmptyError", "no_verdict"],
  ["VerifierOutputParseError", "no_verdict"],
]);

const text = z.string().nullish();
const timeouts = z.object({ override_timeout_sec: quantity, max_timeout_sec: quantity });

const schema = z.object({
  task_name: z.string(),
  source: text,
  started_at: text,
  task_checksum: text,
  config: z
    .object({
      timeout_multiplier: quantity,
      agent_timeout_multiplier: quantity,
      verifier_timeout_multiplier: quantity,
      agent: timeouts.extend({ kwargs: z.record(z.string(), z.unknown()).nullish() }).nullish(),
      verifier: timeouts.nullish(),
      environment: z.object({ override_cpus: quantity, override_memory_mb: quantity }).nullish(),
    })
    .nullish(),
  agent_info: z.object({ name: z.string(), model_info: z.object({ name: z.string(), provider: text }).nullish() }),
  agent_result: z
    .object({ n_input_tokens: quantity, n_cache_tokens: quantity, n_output_tokens: quantity, cost_usd: quantity })
    .nullish(),
  agent_execution: z.object({ started_at: text, finished_at: text }).nullish(),
  verifier_result: z.object({ rewards: z.record(z.string(), z.number()).nullish() }).nullish(),
  exception_info: z.object({ exception_type: z.string() }).nullish(),
});

type Trial = z.output<typeof schema>;

const TRAJECTORIES = ["agent/trajectory.json", "artifacts/trajectory.json", "agent/mini-swe-agent.trajectory.json"];

/** What the agent recorded. An agent may leave several files, of which only one has its exit status. */
function agentRecords(folder: string): ParsedEpisode[] {
  const files = TRAJECTORIES.map((name) => join(folder, name)).filter(existsSync);
  return files.flatMap((file) => readTrajectory(file, readJson(file)) ?? []);
}

function verifierLog(folder: string): string {
  const file = join(folder, "verifier/test-stdout.txt");
  const stats = statSync(file, { throwIfNoEntry: false });
  return stats?.isFile() && stats.size <= MAX_MEGABYTES * 2 ** 20 ? readFileSync(file, "utf8") : "";
}

/** Why the agent stopped, and the failure of infrastructure if it was one. */
function endingOf(trial: Trial, folder: string, records: ParsedEpisode[]): Pick<ParsedEpisode, "stop" | "error"> {
  const exception = trial.exception_info?.exception_type;
  // A verifier's exception comes after the agent has stopped.
  if (exception && !VERIFIER_FLAGS.has(exception)) {
    const stop = EXCEPTION_STOPS.get(exception);
    return stop ? { stop } : { stop: null, error: exception };
  }
  const stated = records.find(({ stop, error }) => stop ?? error);
  if (stated) return { stop: stated.stop, error: stated.error };
  const limit = stepLimitOf(folder, trial.config?.agent?.kwargs ?? {});
  return { stop: stopFromTurns(records[0]?.trajectory?.turns ?? [], limit) };
}

function metricsOfTrial({ agent_result: result, agent_execution: times }: Trial, recorded?: ParsedEpisode) {
  const totals = {
    input: result?.n_input_tokens ?? recorded?.metrics.input_tokens,
    cached: result?.n_cache_tokens ?? recorded?.metrics.cached_tokens,
    output: result?.n_output_tokens ?? recorded?.metrics.output_tokens,
    cost: result?.cost_usd ?? recorded?.metrics.cost_usd,
  };
  return {
    ...recorded?.metrics,
    ...metricsOf(recorded?.trajectory?.turns, totals),
    seconds: (Date.parse(times?.finished_at ?? "") - Date.parse(times?.started_at ?? "")) / 1000 || null,
  };
}

function limitsOf({ config }: Trial): string {
  const factor = (own?: number | null) => {
    const value = own ?? config?.timeout_multiplier;
    return value === 1 ? undefined : value;
  };
  const changes = Object.entries({
    time_factor: factor(config?.agent_timeout_multiplier),
    seconds: config?.agent?.override_timeout_sec,
    max_seconds: config?.agent?.max_timeout_sec,
    verifier_time_factor: factor(config?.verifier_timeout_multiplier),
    verifier_seconds: config?.verifier?.override_timeout_sec,
    verifier_max_seconds: config?.verifier?.max_timeout_sec,
    cpus: config?.environment?.override_cpus,
    memory_mb: config?.environment?.override_memory_mb,
  });
  return changes.flatMap(([name, value]) => (value ? `${name}=${value}` : [])).join(" ") || "task";
}

/** One trial, from its `result.json`. */
function readTrial(file: string, data: unknown): ParsedEpisode {
  const trial = validate(schema, data, file, "Harbor trial result");
  const { name: agent, model_info: model } = trial.agent_info;
  const folder = dirname(file);
  const records = agentRecords(folder);
  const [recorded] = records;
  const { stop, error } = endingOf(trial, folder, records);
  const exception = trial.exception_info?.exception_type;
  const rewards = trial.verifier_result?.rewards ?? {};
  const reward = overallReward(rewards);
  const resolved = reward !== undefined && reward >= 1;
  // Keeping the interrupted trials that succeeded, and not the rest, would favour the job with more interruptions.
  const scored = reward !== undefined && !error;
  const log = verifierLog(folder);
  return {
    file,
    format: "harbor",
    isFullRecord: true,
    source: dirname(folder),
    benchmark: trial.source ?? undefined,
    // One task is `regex-log` in one release and `terminal-bench/regex-log` in the next.
    task: trial.task_name.replace(/^.*\//, ""),
    model: model?.name ?? recorded?.model ?? agent,
    axes: { agent },
    agentOptions: { provider: model?.provider, ...trial.config?.agent?.kwargs },
    limits: limitsOf(trial),
    taskVersion: trial.task_checksum ?? undefined,
    started: trial.started_at ?? undefined,
    status: scored ? "scored" : "error",
    resolved: scored ? resolved : null,
    reward,
    rewards,
    // Harbor keeps only a trial's first exception, so the agent's own hides the verifier's.
    noVerdict: exception && !scored && !error ? (VERIFIER_FLAGS.get(exception) ?? "no_verdict") : undefined,
    stop,
    error: scored ? undefined : (error ?? exception ?? "the verifier gave no reward"),
    // No control can be run to tell who broke the install, so the score stands and the report bounds its effect.
    flags: !resolved && setupFailure(log) ? SETUP_FAILED : undefined,
    log: cutText(log, MAX_LOG_CHARACTERS),
    metrics: metricsOfTrial(trial, recorded),
    trajectory: recorded?.trajectory,
  };
}

const hasKey = (data: unknown, key: string) => isRecord(data) && key in data;
const fileHasKey = (file: string, key: string) => existsSync(file) && hasKey(tryReadJson(file), key);

export function trialsReader(scan: ImportScan): ResultsReader {
  const unfinished: string[] = [];
  const addTrial = (file: string, data: unknown) => {
    const isTrial = hasKey(data, "task_name");
    if (isTrial) scan.episodes.push(readTrial(file, data));
    return isTrial;
  };
  return {
    readJson: addTrial,
    readFolder(folder) {
      const result = join(folder, "result.json");
      if (!fileHasKey(result, "task_name") && !fileHasKey(join(folder, "config.json"), "trial_name")) return false;
      if (!existsSync(result)) unfinished.push(folder);
      else if (scan.visit(result) && !addTrial(result, readJson(result)))
        throw new UsageError(`${result}: not a valid Harbor trial result. It has no task_name.`);
      // The rest of a trial's folder is the agent's and the verifier's, and may hold anything.
      return true;
    },
    folderOf: (file) =>
      basename(file) === "result.json" && existsSync(join(dirname(file), "config.json")) ? dirname(file) : undefined,
    finish: () => scan.note(unfinished, "Harbor trial", "with no result.json left out"),
  };
}
