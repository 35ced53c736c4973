import type { CohortJob } from "../cohort/job.ts";
import type { EndRecord } from "../journal/records.ts";
import type { Run } from "../journal/run.ts";
import { EarlyStopping } from "../stopping/early-stopping.ts";
import type { ModelProgress } from "./progress.ts";

type EpisodeState = "waiting" | "started" | EndRecord["status"];

/** The episodes that one start of a sweep has to run. With `stop_early`, that changes as others end. */
export class Backlog {
  readonly #stopping: EarlyStopping | undefined;
  /** By cohort id, in the order to run them. */
  readonly #cohorts: Map<string, { job: CohortJob; states: Map<string, EpisodeState> }>;

  constructor({ manifest, episodes }: Run, jobs: CohortJob[]) {
    const rows = episodes.map(({ row }) => row);
    const stopping = manifest.stopEarly ? new EarlyStopping(manifest, rows) : undefined;
    // A task can be tested only once all of its trials have ended.
    const ordered = stopping ? jobs.toSorted((a, b) => stopping.position(a.key) - stopping.position(b.key)) : jobs;
    this.#stopping = stopping;
    this.#cohorts = new Map(
      ordered.map((job, rank) => [
        job.id,
        { job: { ...job, rank }, states: new Map(job.arms.map(({ config }) => [config, "waiting"])) },
      ]),
    );
  }

  /** The cohorts with an episode that is needed and has not been started. */
  due(): CohortJob[] {
    return [...this.#cohorts.values()].flatMap(({ job }) => (this.#dueArms(job).length > 0 ? job : []));
  }

  /** The job with only those arms, which then count as started. Until then they may be skipped, so call it late. */
  start(job: CohortJob): CohortJob {
    const arms = this.#dueArms(job);
    for (const { config } of arms) this.#cohorts.get(job.id)?.states.set(config, "started");
    return { ...job, arms };
  }

  end({ id, key }: CohortJob, record: EndRecord): void {
    const resolved = record.status === "scored" ? record.grade.resolved : null;
    for (const config of record.arms) {
      this.#cohorts.get(id)?.states.set(config, record.status);
      this.#stopping?.record(key, config, { status: record.status, resolved });
    }
  }

  /** A model's progress, with what is no longer needed counted as skipped. */
  withSkipped(progress: ModelProgress): ModelProgress {
    if (!this.#stopping) return progress;
    let [skipped, errors] = [0, 0];
    for (const { job, states } of this.#cohorts.values()) {
      for (const [config, state] of job.key.model === progress.model ? states : []) {
        if (state !== "scored" && !this.#stopping.needs(job.key, config)) skipped += 1;
        else if (state === "error") errors += 1;
      }
    }
    return { ...progress, skipped, errors };
  }

  #dueArms({ id, key, arms }: CohortJob): CohortJob["arms"] {
    const states = this.#cohorts.get(id)?.states;
    return arms.filter(
      ({ config }) => states?.get(config) === "waiting" && (this.#stopping?.needs(key, config) ?? true),
    );
  }
}
