import { basename, sep } from "node:path";
import { groupBy } from "../../util/collections.ts";
import { digest } from "../../util/json.ts";
import { plural } from "../../util/text.ts";
import type { ImportedEpisode, ParsedEpisode } from "../trajectories/parsed.ts";

// Which imported episodes form one config, and which trial each of them is.

/** An episode whose benchmark, model and kind are known, from its file or by default. */
export type NamedEpisode = ParsedEpisode & Pick<ImportedEpisode, "benchmark" | "model" | "kind">;

export const configKey = ({ benchmark, model, axes }: NamedEpisode) => JSON.stringify([benchmark, model, axes]);

/**
 * A run that was resumed through another gateway may call its model `google/gemini` and then `@google/gemini`. Names
 * in one run that differ only in their prefix, and share no task, all become the most frequent of them.
 */
export function unifyModelNames(episodes: NamedEpisode[], notes: string[]): void {
  // A table's names are the user's own choice.
  const recorded = episodes.filter(({ format }) => format !== "table");
  const runs = groupBy(recorded, (each) => each.source + configKey({ ...each, model: basename(each.model) }));
  for (const run of runs.values()) {
    const byTask = [...groupBy(run, ({ task }) => task).values()];
    if (byTask.some((repeats) => repeats.some(({ model }) => model !== repeats[0].model))) continue;
    const [usual, ...others] = [...groupBy(run, ({ model }) => model)].sort(([, a], [, b]) => b.length - a.length);
    if (!usual) continue;
    for (const [name, renamed] of others) {
      notes.push(`The model ${name} was taken to be ${usual[0]} in ${plural(renamed.length, "episode")} of one run.`);
      for (const episode of renamed) episode.model = usual[0];
    }
  }
}

const PRIVATE_OPTION = /key|secret|password|auth|token$|base|url|host/i;
const SHORT_WORD = /^[\w.+-]{1,24}$/;

/** A value that may be a credential, an address or a whole prompt is shown as a hash. */
function optionText(name: string, value: unknown): string {
  if (value === undefined || value === null) return `${name}=default`;
  const readable = typeof value !== "object" && SHORT_WORD.test(String(value)) && !PRIVATE_OPTION.test(name);
  return `${name}=${readable ? value : digest(value).slice(0, 6)}`;
}

/** Two jobs may reach one model at different addresses, or with different keys. */
const isAboutAccess = (name: string) => /^provider$|(^|_)(key|secret|password|auth|token|base|url|host)$/i.test(name);

/** An agent and model may have run with several sets of options. Each is a config, and not a trial. */
export function separateAgentOptions(episodes: NamedEpisode[]): void {
  const textOf = ({ agentOptions }: NamedEpisode, name: string) => optionText(name, agentOptions?.[name]);
  const differs = (all: NamedEpisode[], name: string) => new Set(all.map((each) => textOf(each, name))).size > 1;
  for (const config of groupBy(episodes, configKey).values()) {
    const jobs = [...groupBy(config, ({ source }) => source).values()];
    const names = new Set(config.flatMap(({ agentOptions = {} }) => Object.keys(agentOptions)));
    const differing = [...names].filter((name) =>
      (isAboutAccess(name) ? jobs : [config]).some((all) => differs(all, name)),
    );
    if (differing.length === 0) continue;
    for (const episode of config) {
      const variant = [episode.axes.variant ?? [], differing.map((name) => textOf(episode, name))].flat().join(" ");
      episode.axes = { ...episode.axes, variant };
    }
  }
}

/** The shortest ending of `source` that none of the others has. */
function shortName(source: string, all: Set<string>): string {
  const parts = source.split(sep);
  const endings = parts.map((_, index) => parts.slice(-index - 1).join(sep));
  return endings.find((end) => [...all].every((other) => other === source || !other.endsWith(sep + end))) ?? source;
}

/** Two runs of one agent and model on the same task may differ in ways that no file shows, so they stay two configs. */
export function separateSources(episodes: NamedEpisode[], notes: string[]): void {
  const sources = new Map<string, Set<string>>();
  const firstSource = new Map<string, string>();
  const clashing = new Set<string>();
  for (const episode of episodes) {
    const config = configKey(episode);
    const slot = JSON.stringify([config, episode.task, episode.trial]);
    sources.set(config, (sources.get(config) ?? new Set<string>()).add(episode.source));
    if (!firstSource.has(slot)) firstSource.set(slot, episode.source);
    else if (firstSource.get(slot) !== episode.source) clashing.add(config);
  }
  if (clashing.size === 0) return;
  for (const episode of episodes) {
    const config = configKey(episode);
    const all = sources.get(config);
    if (all && clashing.has(config)) episode.axes = { ...episode.axes, source: shortName(episode.source, all) };
  }
  notes.push("Runs of one agent and model are kept apart by the axis `source`. To pool them, pass --as-trials.");
}

export function numberTrials(episodes: NamedEpisode[], notes: string[]): (NamedEpisode & { trial: number })[] {
  const taken = new Map<string, Set<number>>();
  const repeats: string[] = [];
  const numbered = episodes
    .toSorted((a, b) => (a.started ?? "").localeCompare(b.started ?? ""))
    .map((episode) => {
      const key = JSON.stringify([configKey(episode), episode.task]);
      const trials = taken.get(key) ?? new Set();
      let trial = episode.trial ?? 1;
      while (trials.has(trial)) trial++;
      taken.set(key, trials.add(trial));
      if (trial !== (episode.trial ?? 1) && !episode.isFullRecord) repeats.push(episode.file);
      return [episode, trial] as const;
    });
  if (repeats.length > 0)
    notes.push(`${plural(repeats.length, "repeat")} of a task became further trials, such as ${repeats[0]}`);
  const trials = new Map(numbered);
  return episodes.map((episode) => ({ ...episode, trial: trials.get(episode) ?? 1 }));
}
