import type { Config } from "../../experiments/journal/manifest.ts";
import type { Row } from "../../experiments/journal/row.ts";
import type { CohortKey, Scope, Turn } from "../../experiments/journal/run.ts";
import { Failure } from "../../util/errors.ts";
import type { OpenCohort, OpenEpisode } from "./cohort-reader.ts";
import type { Snapshot } from "./snapshot.ts";

// Builds and reads the address of each page. Links are relative, so they keep the token. Turns count from 1.

export type QueryParameters = Record<string, string | undefined>;
type EpisodeKey = Pick<Row, "config" | "task" | "trial">;

export class NotFound extends Failure {
  override name = "NotFound";
}

export function link(path: string, query: Record<string, string | number | undefined>): string {
  const given = Object.entries(query).flatMap(([name, value]) => (value ? [[name, String(value)]] : []));
  return given.length > 0 ? `${path}?${new URLSearchParams(given)}` : path;
}

export const turnId = (index: number) => `turn-${index + 1}`;

/** Gives the address of a turn, counted from 0. */
export type TurnLinker = (index: number) => string;
export const turnAnchor: TurnLinker = (index) => `#${turnId(index)}`;

export const comparisonLink = (config: string, against?: string) => link("compare", { config, against });

export const cohortLink = ({ benchmark, task, model, trial }: CohortKey) =>
  link("cohort", { benchmark, task, model, trial });

export const episodeLink = ({ config, task, trial }: EpisodeKey, turn?: number) =>
  link("episode", { config, task, trial }) + (turn === undefined ? "" : `#${turnId(turn)}`);

export const pairLink = ({ config, task, trial }: EpisodeKey, against: string) =>
  link("pair", { config, against, task, trial });

/**
 * A turn's index, followed for a nested turn by the index of its scope and its own index there, to any depth.
 * In an address it is `turn=3` or `turn=3.1.2`.
 */
export type TurnPath = number[];

export const requestLink = ({ config, task, trial }: EpisodeKey, turn: number | TurnPath, page = "request") =>
  link(page, {
    config,
    task,
    trial,
    turn: [turn]
      .flat()
      .map((index) => index + 1)
      .join("."),
  });

/** A turn's scopes, in the order that a `TurnPath` counts them. */
export const scopesOf = ({ calls, nested = [] }: Turn) => [...calls.flatMap((call) => call.nested ?? []), ...nested];

/** The turn that an address names, with the other turns of its episode or scope. */
export function turnAt({ trajectory }: OpenEpisode, text = "") {
  const path: TurnPath = text.split(".").map((number) => Number(number) - 1);
  let scope: Scope | undefined;
  let turns = trajectory.turns;
  for (let at = 0; at + 1 < path.length; at += 2) {
    const parent = turns[path[at] as number];
    scope = parent && scopesOf(parent)[path[at + 1] as number];
    turns = scope?.turns ?? [];
  }
  const index = path.at(-1) as number;
  const turn = path.length % 2 === 1 ? turns[index] : undefined;
  if (!turn) throw new NotFound(`This episode has no turn "${text}".`);
  return { path, scope, turns, index, turn };
}

export function configAt({ configs }: Snapshot, id = ""): Config {
  const config = configs.get(id);
  if (!config) throw new NotFound(`This run has no config "${id}".`);
  return config;
}

export function cohortAt(
  { cohorts }: Snapshot,
  { benchmark = "", task = "", model = "", trial = "1" }: QueryParameters,
) {
  const cohort: OpenCohort | undefined = cohorts.open({ benchmark, task, model, trial: Number(trial) });
  if (!cohort) throw new NotFound(`This run has no task "${task}" of "${benchmark}" for "${model}" in trial ${trial}.`);
  return cohort;
}

export function episodeAt(snapshot: Snapshot, { config, task, trial }: QueryParameters): OpenEpisode {
  const { id, benchmark, model } = configAt(snapshot, config);
  return cohortAt(snapshot, { benchmark, model, task, trial }).episodes.get(id) as OpenEpisode;
}
