import { existsSync, statSync } from "node:fs";
import { join } from "node:path";
import { manifestPath, readManifest } from "../../experiments/journal/folder.ts";
import { isLocked } from "../../experiments/journal/lock.ts";
import type { Config } from "../../experiments/journal/manifest.ts";
import type { Row } from "../../experiments/journal/row.ts";
import type { Run } from "../../experiments/journal/run.ts";
import { journalFiles, openRun } from "../../experiments/results/open.ts";
import type { SummaryMemo } from "../../experiments/results/summary-cache.ts";
import { type RunStatus, statusOf } from "../../experiments/sweep/status.ts";
import { digest } from "../../util/json.ts";
import { type CostBasis, costBasis } from "../compare/cost.ts";
import { type ConfigComparison, compareFamilies } from "../compare/families.ts";
import { type Study, studyOf } from "../report/study.ts";
import { CohortReader } from "./cohort-reader.ts";

const SHORTEST_REST_MS = 500;
/** Looking for changes takes at most a fifth of the time, so pages stay quick and the sweep keeps its processor. */
const REST_PER_WORK = 4;

export function numberIn(row: Row, column: string): number | null {
  const value = row[column];
  return typeof value === "number" ? value : null;
}

/** `by` is the axis that its family varies. */
export type DeclaredTest = ConfigComparison & { by: string };

/** The run at one moment. */
export class Snapshot {
  readonly run: Run;
  /** Changes whenever the run does. */
  readonly version: string;
  readonly cohorts: CohortReader;
  readonly status: RunStatus;
  readonly rows: Row[];
  readonly configs: Map<string, Config>;
  #study: Study | undefined;
  #tests: DeclaredTest[] | undefined;
  #numericColumns: string[] | undefined;
  #cost: CostBasis | undefined;

  constructor(run: Run, version: string, cohorts: CohortReader) {
    this.run = run;
    this.version = version;
    this.cohorts = cohorts;
    this.status = statusOf(run);
    this.rows = run.episodes.map(({ row }) => row);
    cohorts.markSkipped(this.rows);
    this.configs = new Map(run.manifest.configs.map((config) => [config.id, config]));
  }

  /** Each config's figures, as the report has them. Families are left out: their averages are slow, and no page shows them. */
  get study(): Study {
    this.#study ??= studyOf({ ...this.run, manifest: { ...this.run.manifest, families: [] } }, [], { costs: false });
    return this.#study;
  }

  /** The figures that some row has, those from `metric()` included. */
  get numericColumns(): string[] {
    const { manifest, metrics = [] } = this.run;
    this.#numericColumns ??= [...new Set([...Object.keys(this.rows[0] ?? {}), ...metrics])].filter(
      (column) =>
        column !== "trial" &&
        column !== "task_order" &&
        !manifest.axes.includes(column) &&
        this.rows.some((row) => typeof row[column] === "number"),
    );
    return this.#numericColumns;
  }

  /** An episode's values of the columns from `metric()`. Only the whole run says which columns there are. */
  metricsOf({ config, task, trial }: Row): [column: string, value: number | null][] {
    const row = this.rows.find((each) => each.config === config && each.task === task && each.trial === trial);
    return (this.run.metrics ?? []).map((column) => [column, row ? numberIn(row, column) : null]);
  }

  /** The cost that arms are compared by, as in the report. */
  get cost(): CostBasis {
    this.#cost ??= costBasis(this.run);
    return this.#cost;
  }

  /** The tests that the grid declared, corrected by family. */
  get tests(): DeclaredTest[] {
    this.#tests ??= compareFamilies(this.run, { costs: false }).flatMap(({ by, tests }) =>
      tests.map((test) => ({ ...test, by })),
    );
    return this.#tests;
  }
}

function stamp(path: string): string {
  const stats = statSync(path, { throwIfNoEntry: false });
  return `${stats?.size} ${stats?.mtimeMs}`;
}

/** Follows a run's folder. It polls, since file events do not cross a network file system. */
export function follow(dir: string): () => Snapshot {
  const memo: SummaryMemo = new Map();
  let latest: { snapshot: Snapshot; basis: string } | undefined;
  let restUntil = 0;
  return () => {
    const began = performance.now();
    if (latest && began < restUntil) return latest.snapshot;
    // This says in plain words that the folder is gone, or is no run.
    if (!existsSync(manifestPath(dir))) readManifest(dir);
    const basis = digest([stamp(manifestPath(dir)), stamp(join(dir, "labels"))]);
    const progress = isLocked(dir) && stamp(join(dir, "progress.json"));
    const version = digest([basis, progress, journalFiles(dir).map(stamp)]);
    if (latest?.snapshot.version !== version) {
      const run = openRun(dir, memo);
      const cohorts = latest?.basis === basis ? latest.snapshot.cohorts : new CohortReader(run);
      latest = { snapshot: new Snapshot(run, version, cohorts), basis };
    }
    const now = performance.now();
    restUntil = now + Math.max(SHORTEST_REST_MS, REST_PER_WORK * (now - began));
    return latest.snapshot;
  };
}
