import { existsSync } from "node:fs";
import { groupBy } from "../../util/collections.ts";
import { journalPath, plannedCohorts } from "../journal/folder.ts";
import type { Run, Spend } from "../journal/run.ts";
import { emptyLedger, priceLedger } from "../results/spend.ts";
import { type SummaryMemo, summaryOf } from "../results/summary-cache.ts";

/** A mean of fewer cohorts than this says too little. */
const FEWEST_COHORTS = 3;
/** Once arms have stopped, only so many of the latest cohorts are like those to come. */
const RECENT_COHORTS = 30;

/** What a run will have spent at its end, if what is left is like what has finished. */
export interface Projection {
  tokens: number;
  costUsd: number | null;
}

interface CohortSpend {
  benchmark: string;
  model: string;
  order: number;
  isOpen: boolean;
  /** It ran, and every episode that it needs is scored. */
  isScored: boolean;
  spent: Spend;
}

function cohortSpends({ dir, manifest, episodes }: Run, memo?: SummaryMemo): CohortSpend[] {
  let next = 0;
  // A run's episodes are in the order of its planned cohorts.
  return Array.from(plannedCohorts(manifest), ({ key, id, configs }) => {
    const rows = episodes.slice(next, next + configs.length).map(({ row }) => row);
    next += configs.length;
    const file = journalPath(dir, key, id);
    const needed = rows.filter((row) => row.needed !== false);
    return {
      ...key,
      order: rows[0]?.task_order ?? 0,
      isOpen: needed.some(({ status }) => status === "pending"),
      isScored: needed.length > 0 && needed.every(({ status }) => status === "scored"),
      spent: priceLedger(existsSync(file) ? summaryOf(file, memo).spent : emptyLedger(), manifest),
    };
  });
}

/** Undefined where nothing is left, or where a model has finished too little to go by. */
export function projectTotal(run: Run, memo?: SummaryMemo): Projection | undefined {
  const { manifest, episodes, spent } = run;
  if (manifest.imported || !episodes.some(({ row }) => row.status === "pending")) return undefined;
  const cohorts = cohortSpends(run, memo);
  const parts = [...groupBy(cohorts, ({ benchmark, model }) => JSON.stringify([benchmark, model])).values()];
  const estimates = parts.map((own) => {
    const scoredIn = (some: CohortSpend[]) => some.filter(({ isScored }) => isScored).sort((a, b) => a.order - b.order);
    // A benchmark that has not begun is taken to be like the model's others.
    const like = [own, cohorts.filter(({ model }) => model === own[0].model)]
      .map(scoredIn)
      .find(({ length }) => length >= FEWEST_COHORTS);
    return {
      open: own.filter(({ isOpen }) => isOpen),
      like: like?.slice(manifest.stopEarly ? -RECENT_COHORTS : 0) ?? [],
    };
  });
  if (estimates.some(({ open, like }) => open.length > 0 && like.length === 0)) return undefined;
  const project = (amountOf: (spend: Spend) => number) => {
    const sum = (some: CohortSpend[]) => some.reduce((total, cohort) => total + amountOf(cohort.spent), 0);
    const left = estimates.map(({ open, like }) =>
      Math.max(0, (open.length * sum(like)) / (like.length || 1) - sum(open)),
    );
    return left.reduce((total, each) => total + each, amountOf(spent));
  };
  return {
    tokens: Math.round(project(({ inputTokens, outputTokens }) => inputTokens + outputTokens)),
    costUsd: spent.costUsd === null ? null : project(({ costUsd }) => costUsd ?? 0),
  };
}
