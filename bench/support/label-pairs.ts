import { readFileSync } from "node:fs";
import { join } from "node:path";
import { analyzeTrajectory } from "../../analysis/trajectories/analyze.ts";
import { readTrajectory } from "../../experiments/trajectories/registry.ts";

type Kind = "repair" | "terminal";

interface ReferenceLabels {
  /** A label's key is its turn, or its turn and call, counted from 1. */
  trajectories: { file: string; kind: Kind; labels: Record<string, string> }[];
}

const read = (file: string) => JSON.parse(readFileSync(file, "utf8"));

/** The rules' label and the reference's for each unit in a file of labels, whose trajectories are under `root`. */
export function labelPairs(labelFile: string, root: string): Record<Kind, [string, string][]> {
  const pairs: Record<Kind, [string, string][]> = { repair: [], terminal: [] };
  for (const { file, kind, labels } of (read(labelFile) as ReferenceLabels).trajectories) {
    const { trajectory } = readTrajectory(join(root, file), read(join(root, file))) ?? {};
    if (!trajectory) throw new Error(`${file} is not a trajectory.`);
    const { units } = analyzeTrajectory(trajectory, { kind });
    for (const [id, label] of Object.entries(labels)) {
      const [turn = 1, call = 1] = id.split(".").map(Number);
      pairs[kind].push([units[turn - 1]?.[call - 1] ?? "", label]);
    }
  }
  return pairs;
}
