import type { Config, Manifest } from "../journal/manifest.ts";
import type { Row } from "../journal/row.ts";

/** So many failures in a row are unlikely to be the tasks' doing, if another arm is sound. */
const STREAK = 3;

export interface FailingArm extends Pick<Config, "benchmark" | "model" | "label"> {
  config: string;
  /** Its last so many episodes failed, the very last for this cause. */
  episodes: number;
  cause: string;
}

type RowStatus = Pick<Row, "status"> & Partial<Pick<Row, "stop" | "error">>;

/** Not resolving a task is a result. These are signs of an arm that is set up wrongly. */
function faultOf({ status, stop, error }: RowStatus): string | undefined {
  if (status === "error") return error ?? "unknown";
  return stop === "format_errors" ? "The model's replies were malformed (format_errors)." : undefined;
}

/** Finds arms whose episodes keep failing while those of another arm of the same model do not. */
export class FailureStreaks {
  readonly #configs: Config[];
  readonly #streaks = new Map<string, Pick<FailingArm, "episodes" | "cause">>();

  constructor({ configs }: Manifest) {
    this.#configs = configs;
  }

  add(config: string, ending: RowStatus): void {
    if (ending.status === "pending" || ending.status === "skipped") return;
    const cause = faultOf(ending);
    const episodes = cause === undefined ? 0 : (this.#streaks.get(config)?.episodes ?? 0) + 1;
    this.#streaks.set(config, { episodes, cause: cause ?? "" });
  }

  failing(): FailingArm[] {
    return this.#configs.flatMap(({ id, benchmark, model, label }) => {
      const streak = this.#streaks.get(id);
      if (!streak || streak.episodes < STREAK) return [];
      const isSoundPeer = (other: Config) =>
        other.benchmark === benchmark && other.model === model && this.#streaks.get(other.id)?.episodes === 0;
      return this.#configs.some(isSoundPeer) ? { config: id, benchmark, model, label, ...streak } : [];
    });
  }
}

export function failingText({ benchmark, model, label, episodes, cause }: FailingArm): string {
  const [reason] = cause.split("\n");
  return `The arm "${label}" keeps failing with ${model} on ${benchmark}, ${episodes} episodes in a row, and other arms do not: ${reason}`;
}
