import { sum } from "simple-statistics";
import type { Row } from "../../../experiments/journal/row.ts";
import { partition } from "../../../util/collections.ts";
import { plural } from "../../../util/text.ts";
import { percent, probability } from "../../compare/format.ts";
import { countWhere } from "../../stats/sums.ts";
import { type Block, configColumns, counts, table, words } from "../blocks.ts";
import type { Study } from "../study.ts";

/** Stricter than the tests' level, since every report makes this test and a warning asks for a second run. */
const WARNING_LEVEL = 0.01;

export function restoreWarning({ restores }: Study): string | false {
  return (
    restores !== undefined &&
    restores.p < WARNING_LEVEL &&
    `Restoring a sandbox may have changed success: ${percent(restores.kept)} in branches that kept theirs, and ${percent(restores.restored)} in restored ones (p = ${probability(restores.p)}). Check with --no-share.`
  );
}

export function restoreBlocks({ run, entries, restores }: Study): Block[] {
  const givenUp = new Map(
    partition(run.episodes, ({ row }) => row.config).map((own) => [
      own[0].row.config,
      sum(own.map(({ callsGivenUp = 0 }) => callsGivenUp)),
    ]),
  );
  const affected = entries.filter(({ rows }) => rows.some((row) => row.restores || row.recovery !== "none"));
  const episodesWhere = (name: string, test: (row: Row) => boolean) =>
    counts<Study["entries"][number]>(name, ({ rows }) => countWhere(rows, test));
  const draw =
    restores &&
    `At ${plural(restores.forks, "fork")} a draw picked the branch that kept the sandbox, and the others restored a checkpoint. Those that kept it resolved ${percent(restores.kept)} and the restored ones ${percent(restores.restored)} (randomisation test, p = ${probability(restores.p)}).`;
  return [
    ...(draw ? [draw] : []),
    ...table(
      "Restores and interruptions",
      "Counts of episodes. Files come from a checkpoint at a fork, or after an interruption. An interruption then needed only that restore, a replay of later commands, or a rewind, which gives up model calls.",
      affected,
      [
        words("Benchmark", ({ config }) => config.benchmark),
        ...configColumns,
        episodesWhere("From a checkpoint", ({ restores }) => Boolean(restores)),
        episodesWhere("Restored", ({ recovery }) => recovery === "restored"),
        episodesWhere("Replayed", ({ recovery }) => recovery === "replayed"),
        episodesWhere("Rewound", ({ recovery }) => recovery === "rewound"),
        ...(affected.some(({ drifted }) => drifted > 0)
          ? [episodesWhere("Drifted", ({ recovery }) => recovery === "drifted")]
          : []),
        counts("Calls given up", ({ config }) => givenUp.get(config.id)),
      ],
    ),
  ];
}
