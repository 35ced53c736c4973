import { UsageError } from "../../util/errors.ts";
import { plural, suggest } from "../../util/text.ts";
import type { ParsedEpisode } from "../trajectories/parsed.ts";

// Verdicts that one episode's files do not settle.

/** Scores by the reward of that name. With none, says where the lowest of several was taken. */
export function chooseReward(episodes: ParsedEpisode[], name: string | undefined, notes: string[]): void {
  const namesOf = ({ rewards = {} }: ParsedEpisode) => Object.keys(rewards);
  const rewarded = episodes.filter((episode) => namesOf(episode).length > 0);
  if (name === undefined) {
    const several = rewarded.map(namesOf).filter((names) => names.length > 1 && !names.includes("reward"));
    if (several.length === 0) return;
    notes.push(
      `The lowest of several rewards, such as ${several[0]?.join(", ")}, was taken in ${plural(several.length, "trial")}. ` +
        "To choose one, pass --reward NAME.",
    );
    return;
  }
  if (rewarded.length === 0) throw new UsageError("--reward: no episode has named rewards.");
  for (const episode of rewarded) {
    const names = namesOf(episode);
    const reward = names.includes(name) ? episode.rewards?.[name] : undefined;
    if (reward === undefined)
      throw new UsageError(`--reward: ${episode.file} has no reward "${name}". ${suggest(name, names)}`);
    episode.reward = reward;
    if (episode.status === "scored") episode.resolved = reward >= 1;
  }
}

/**
 * An import can run no control, so the task's other episodes stand for one. Where one of them has a reward, the
 * verifier works. That was another time and place, so the failure is flagged and tests bound its effect.
 */
export function failWhereVerifierWorks(episodes: ParsedEpisode[], notes: string[]): void {
  const taskOf = ({ benchmark, task, taskVersion }: ParsedEpisode) => JSON.stringify([benchmark, task, taskVersion]);
  const working = new Set(episodes.filter(({ reward }) => reward !== undefined).map(taskOf));
  const failed = episodes.filter((episode) => episode.noVerdict && working.has(taskOf(episode)));
  for (const episode of failed) {
    const flags = [episode.flags, episode.noVerdict].filter(Boolean).join(" ");
    Object.assign(episode, { status: "scored", resolved: false, reward: 0, error: undefined, flags });
  }
  if (failed.length === 0) return;
  notes.push(
    `The verifier timed out or gave no reward in ${plural(failed.length, "episode")}, and gave one in another of the same task. ` +
      "These are flagged failures, and each test bounds the effect.",
  );
}
