import { FileError, type Sandbox } from "../../../harness/sandbox/sandbox.ts";
import { isRecord, parseJson } from "../../../util/json.ts";
import { GraderError } from "../task.ts";
import type { HostVariables } from "./variables.ts";

const MAX_BYTES = 1 << 20;
const BAD_REWARD = { flag: "bad_reward" };

async function readIfThere(sandbox: Sandbox, path: string, log: string): Promise<string | undefined> {
  try {
    return new TextDecoder().decode(await sandbox.read(path, MAX_BYTES));
  } catch (error) {
    if (!(error instanceof FileError)) throw error;
    if (error.problem === "missing") return undefined;
    throw new GraderError(`The verifier's reward could not be read: ${error.message}`, log, BAD_REWARD);
  }
}

/** The value named `reward`, or else the lowest, so that every part must pass. */
export function overallReward(rewards: Record<string, unknown>): number | undefined {
  const values = "reward" in rewards ? [rewards.reward] : Object.values(rewards);
  if (values.length === 0 || !values.every((value) => typeof value === "number")) return undefined;
  return values.reduce((lowest, value) => Math.min(lowest, value));
}

type Rewards = Record<string, number>;

/** As in Harbor, a reward that is missing is below any threshold. */
export const meetsThreshold = (rewards: Rewards, least: Rewards) =>
  Object.entries(least).every(([name, value]) => (rewards[name] ?? Number.NEGATIVE_INFINITY) >= value);

/** A multi-step task's reward: its last step's, or by default from each name's mean, where a missing one is 0. */
export function combineRewards(steps: Rewards[], strategy: "mean" | "final" = "mean"): number {
  const counted = strategy === "final" ? steps.slice(-1) : steps;
  const mean = (name: string) => counted.reduce((sum, step) => sum + (step[name] ?? 0), 0) / counted.length;
  return overallReward(Object.fromEntries(counted.flatMap(Object.keys).map((name) => [name, mean(name)]))) ?? 0;
}

/** From `reward.json`, or else `reward.txt`. Undefined where the verifier wrote neither. */
export async function readReward(
  sandbox: Sandbox,
  folder: string,
  log: string,
  host: HostVariables,
): Promise<{ reward: number; rewards: Rewards } | undefined> {
  const [json, plain] = await Promise.all(
    ["reward.json", "reward.txt"].map((file) => readIfThere(sandbox, `${folder}/${file}`, log)),
  );
  const text = json ?? plain;
  if (text === undefined) return undefined;
  const given = json === undefined ? { reward: Number(text.trim() || Number.NaN) } : parseJson(text);
  const reward = (isRecord(given) ? overallReward(given) : undefined) ?? Number.NaN;
  if (Number.isFinite(reward)) {
    const numbers = Object.entries(given ?? {}).filter(([, value]) => Number.isFinite(value));
    return { reward, rewards: Object.fromEntries(numbers) };
  }
  const expected = json === undefined ? "reward.txt must hold one number" : "reward.json must map names to numbers";
  throw new GraderError(
    `The verifier's ${expected}, not ${JSON.stringify(host.redact(text).slice(0, 60))}.`,
    log,
    BAD_REWARD,
  );
}
