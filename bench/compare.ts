// `ablate compare` beside pandas with statsmodels, whole process, on a table the size of the paper's study.
import assert from "node:assert";
import { median } from "simple-statistics";
import { type CellValue, writeCsv } from "../experiments/exchange/table.ts";
import { packagePath } from "../util/package.ts";
import { seededRandom } from "../util/random.ts";
import { installPeer } from "./peers/install.ts";
import { ablate, execute, folderWith, interleaved, printTable, spread, times } from "./support/measure.ts";

const QUERY =
  "--by tier --baseline T0 --by planning --baseline off --by actions --baseline bash " +
  "--within model,planning,actions,tier,window --family-per benchmark --json";

function paperRows(): CellValue[][] {
  const random = seededRandom("compare");
  const arms = [
    ...["T0", "T1", "T2", "T3", "T4"].flatMap((tier) => [32, 64, 96, 128].map((k) => ["on", "tools", tier, k * 1024])),
    ["off", "tools", "T4", 128 * 1024],
    ["on", "bash", "T4", 128 * 1024],
  ];
  return Object.entries({ "swe-bench-verified": 500, "terminal-bench": 89 }).flatMap(([benchmark, tasks]) =>
    ["a", "b", "c", "d"].flatMap((model) =>
      arms.flatMap((arm) =>
        Array.from({ length: tasks }, (_, task) => {
          const resolved = random() < (arm[2] === "T0" ? 0.3 : 0.4);
          return [benchmark, `project__task-${task}`, `model-${model}`, ...arm, resolved];
        }),
      ),
    ),
  );
}

export async function pairedTests(rounds = 9): Promise<void> {
  const rows = paperRows();
  const header = ["benchmark", "task", "model", "planning", "actions", "tier", "window", "resolved"];
  const dir = folderWith({ "rows.csv": writeCsv(header, rows) });
  const env = await installPeer("pandas");
  const samples = await interleaved(
    {
      ablate: () => execute(ablate("compare", "rows.csv", ...QUERY.split(" ")), dir),
      "pandas with statsmodels": () => execute(["python", packagePath("bench/peers/compare.py"), "rows.csv"], dir, env),
    },
    rounds,
  );
  const [ours, theirs] = [...samples].map(([name, runs]) => ({
    name,
    seconds: runs.map(({ seconds }) => seconds),
    q: (JSON.parse(runs[0]?.output ?? "") as { q: number }[]).map(({ q }) => q).sort((a, b) => a - b),
  }));
  assert(ours && theirs && ours.q.length === theirs.q.length);
  assert(
    ours.q.every((q, index) => Math.abs(q / (theirs.q[index] ?? 0) - 1) < 1e-7),
    "The q-values differ.",
  );
  printTable(
    `Paired tests: ${ours.q.length} on ${rows.length} random rows, with the same q-values. Median of ${rounds}.`,
    ["program", "seconds", "ablate is"],
    [
      [ours.name, spread(ours.seconds, 2), ""],
      [theirs.name, spread(theirs.seconds, 2), times(median(theirs.seconds) / median(ours.seconds))],
    ],
  );
}
