import type { Trajectory } from "../journal/run.ts";
import type { EpisodeMetadata } from "./episode-metadata.ts";
import type { ParsedEpisode } from "./parsed.ts";

/** A way in which other tools store one episode as a JSON file. */
export interface TrajectoryFormat {
  /** Its name in messages. */
  title: string;
  /** Undefined where the file's content is not of this format. */
  read(file: string, data: unknown): ParsedEpisode | undefined;
  /** Why a file with this name cannot be read, though it belongs to the format. */
  refusal?(file: string): string | undefined;
  /** For `ablate export`. `id` is unique to the episode, and `suffix` follows the task's name in the file's. */
  writer?: { suffix: string; document(trajectory: Trajectory, metadata: EpisodeMetadata, id: string): unknown };
}
