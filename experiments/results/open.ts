import { existsSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { deriveFromJournal, JournalDamaged } from "../journal/file.ts";
import {
  checkpointPath,
  cohortId,
  JOURNALS,
  journalPath,
  plannedCohorts,
  readManifest,
  refuseEditedEpisodes,
} from "../journal/folder.ts";
import type { Manifest } from "../journal/manifest.ts";
import type { CohortKey, Episode, Run } from "../journal/run.ts";
import { markSkipped } from "../stopping/early-stopping.ts";
import { episodeOf } from "./episode.ts";
import { addMetricColumns } from "./metrics.ts";
import { Ledger, priceLedger } from "./spend.ts";
import { type SummaryMemo, summaryOf } from "./summary-cache.ts";
import { trajectoriesOf } from "./trajectory.ts";

export function journalFiles(dir: string): string[] {
  const root = join(dir, JOURNALS);
  const names = existsSync(root) ? readdirSync(root, { recursive: true, encoding: "utf8" }) : [];
  // A copy from a Mac may hold a `._` file beside each real one.
  return names.filter((name) => /(^|\/)[^./][^/]*\.jsonl$/.test(name)).map((name) => join(root, name));
}

/** The journal of one of a run's cohorts. It may not exist yet. */
export function journalOf({ dir, manifest }: { dir: string; manifest: Manifest }, key: CohortKey): string {
  const task = manifest.benchmarks[key.benchmark]?.tasks.find(({ name }) => name === key.task);
  return journalPath(dir, key, cohortId(key, task ?? { hash: "" }, manifest));
}

/** Reads a run, finished or under way, and changes none of its results. */
export function openRun(dir: string, memo?: SummaryMemo): Run {
  const manifest = readManifest(dir);
  const unread = new Set(journalFiles(dir));
  const ledger = new Ledger();
  const byModel = new Map(Object.keys(manifest.models).map((model) => [model, new Ledger()]));
  const episodes: Episode[] = [];
  const forks: Run["forks"] = [];
  const servedBy = new Map<string, Set<string>>();
  const images = new Map<string, Run["images"][number]>();
  const unenforced = new Set<string>();
  let unlistedEpisodes = false;
  for (const { key, id, configs } of plannedCohorts(manifest)) {
    const file = journalPath(dir, key, id);
    const summary = unread.delete(file) ? summaryOf(file, memo) : undefined;
    for (const config of configs) episodes.push(episodeOf(key, config, manifest, summary));
    if (!summary) continue;
    unlistedEpisodes ||= Object.keys(summary.episodes).some((arm) => !configs.some((config) => config.id === arm));
    for (const fork of summary.forks) forks.push({ cohort: key, ...fork });
    ledger.merge(summary);
    byModel.get(key.model)?.merge(summary);
    for (const limit of summary.unenforced ?? []) unenforced.add(limit);
    for (const image of summary.images) images.set(image.id, image);
    for (const [model, names] of Object.entries(summary.servedBy)) {
      servedBy.set(model, new Set([...(servedBy.get(model) ?? []), ...names]));
    }
  }
  if (unlistedEpisodes || unread.size > 0) refuseEditedEpisodes(dir, manifest);
  // Cohorts that have left the grid were paid for too.
  for (const file of unread) ledger.merge(summaryOf(file, memo));
  markSkipped(
    manifest,
    episodes.map(({ row }) => row),
  );
  return {
    dir,
    manifest,
    episodes,
    metrics: addMetricColumns(episodes),
    forks,
    spent: priceLedger(ledger.spent, manifest),
    alone: priceLedger(ledger.alone, manifest),
    spentByModel: Object.fromEntries([...byModel].map(([model, own]) => [model, priceLedger(own.spent, manifest)])),
    servedBy: Object.fromEntries([...servedBy].map(([model, names]) => [model, [...names]])),
    images: [...images.values()],
    unenforced: [...unenforced].sort(),
    trajectories(key) {
      const file = journalOf({ dir, manifest }, key);
      const checkpoints = checkpointPath(dir, file);
      const { value, damage } = deriveFromJournal(file, (records) =>
        trajectoriesOf(records, manifest.models, checkpoints),
      );
      // Rows from before the damage would be paired with trajectories that stop at it.
      if (damage && !summaryOf(file, memo).damage) throw new JournalDamaged(damage);
      return value;
    },
  };
}
