import { type ColumnTable, table } from "arquero";
import type { Run } from "../../experiments/journal/run.ts";
import { mapValues } from "../../util/collections.ts";

/** A run's rows as an arquero table: the columns of `ablate results`, and each config's label as `arm`. */
export function runTable({ manifest, episodes }: Pick<Run, "manifest" | "episodes">): ColumnTable {
  const rows = episodes.map(({ row }) => row);
  const names = new Set<string>();
  for (const row of rows) for (const name in row) names.add(name);
  const results = table(Object.fromEntries([...names].map((name) => [name, rows.map((row) => row[name] ?? null)])));
  if (rows.length === 0 || names.has("arm")) return results;
  const arms = tableOf(manifest.configs, { config: ({ id }) => id, arm: ({ label }) => label });
  return results.lookup(arms, "config", "arm").relocate("arm", { after: "config" });
}

/** A table with a row for each item, and a column for each function. */
export function tableOf<T>(items: T[], columns: Record<string, (item: T) => unknown>): ColumnTable {
  return table(mapValues(columns, (read) => items.map(read)));
}
