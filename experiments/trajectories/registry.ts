import { atif } from "./atif/format.ts";
import { chat } from "./chat/format.ts";
import { mini } from "./mini/format.ts";
import type { ParsedEpisode } from "./parsed.ts";

export const TRAJECTORY_FORMATS = new Map(Object.entries({ atif, mini, chat }));

/** A trajectory in any format, detected from its content. Undefined where the file is no trajectory. */
export function readTrajectory(file: string, data: unknown): ParsedEpisode | undefined {
  for (const format of TRAJECTORY_FORMATS.values()) {
    const episode = format.read(file, data);
    if (episode) return episode;
  }
  return undefined;
}
