import { mapValues } from "../../util/collections.ts";
import { shuffledByName } from "../../util/random.ts";
import type { Manifest } from "../journal/manifest.ts";
import type { Row } from "../journal/row.ts";
import type { CohortKey } from "../journal/run.ts";
import { StoppingRule, type Success } from "./rule.ts";

type RowResult = Pick<Row, "status" | "resolved">;

function successOf({ status, resolved }: RowResult): Success {
  if (status === "pending" || status === "skipped") return undefined;
  return resolved === null ? null : Number(resolved);
}

/** Says which of a run's episodes are still needed, given those that have ended. */
export class EarlyStopping {
  readonly #benchmarks: Record<string, { positions: Map<string, number>; rule: StoppingRule }>;

  constructor(manifest: Manifest, rows: Row[]) {
    const { seed = 0, trials, margin } = manifest;
    this.#benchmarks = mapValues(manifest.benchmarks, ({ tasks }, name) => {
      const configs = manifest.configs.filter(({ benchmark }) => benchmark === name).map(({ id }) => id);
      const families = manifest.families.filter(({ benchmark }) => benchmark === name);
      return {
        positions: new Map(shuffledByName(tasks, seed).map((task, index) => [task.name, index + 1])),
        rule: new StoppingRule({ configs, families, tasks: tasks.length, trials, margin }),
      };
    });
    for (const row of rows) this.record(row, row.config, row);
  }

  /** The task's place in its benchmark's random order, from 1. */
  position({ benchmark, task }: CohortKey): number {
    return this.#benchmarks[benchmark]?.positions.get(task) ?? 0;
  }

  record(cohort: CohortKey, config: string, ending: RowResult): void {
    this.#benchmarks[cohort.benchmark]?.rule.record(config, this.position(cohort), cohort.trial, successOf(ending));
  }

  needs(cohort: CohortKey, config: string): boolean {
    return this.position(cohort) <= (this.#benchmarks[cohort.benchmark]?.rule.neededTasks(config) ?? 0);
  }
}

/** Gives the rows of a run that stops early their `task_order` and `needed`. What is unneeded and unscored is `skipped`. */
export function markSkipped(manifest: Manifest, rows: Row[]): void {
  if (!manifest.stopEarly) return;
  const stopping = new EarlyStopping(manifest, rows);
  for (const row of rows) {
    row.task_order = stopping.position(row);
    row.needed = stopping.needs(row, row.config);
    if (!row.needed && row.status !== "scored") Object.assign(row, { status: "skipped", error: null });
  }
}
