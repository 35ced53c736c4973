// `npm run bench -- [NAME...] [--rounds N] [--shapes SIZES]`. docs/performance.md describes each measurement.

import { execFileSync } from "node:child_process";
import { availableParallelism, cpus, totalmem } from "node:os";
import { fileURLToPath } from "node:url";
import { Argument, program } from "commander";
import { positiveInteger } from "../cli/options.ts";
import { otherAgents } from "./agents.ts";
import { checkpointOverhead } from "./checkpoints.ts";
import { everyCommand } from "./commands.ts";
import { pairedTests } from "./compare.ts";
import { harborInPodman, miniInPodman, onHost } from "./overhead.ts";
import { proxies } from "./proxy.ts";
import { reportAndLabel } from "./report.ts";
import { longEpisodes, manyLive, wholePaper } from "./scale.ts";

interface Options {
  rounds?: number;
  episodes?: number;
  commands?: number;
  variables?: boolean;
  shapes?: string;
  every?: string;
  keep?: string;
  against?: string;
}

interface Measurement {
  /** What to give it, where that is lacking. */
  lacks?(options: Options): string | false;
  run(options: Options): unknown;
}

function script(name: string, ...args: string[]): void {
  const file = fileURLToPath(new URL(name, import.meta.url));
  console.log();
  execFileSync(process.execPath, [...process.execArgv, file, ...args], { stdio: "inherit" });
}

const lacksImage = () => !process.env.BENCH_IMAGE && "BENCH_IMAGE, a Podman image with bash, coreutils and tmux";

const BESIDE_PEERS: Record<string, Measurement> = {
  overhead: { run: (options) => onHost(options) },
  podman: { lacks: lacksImage, run: (options) => miniInPodman(options) },
  harbor: { lacks: lacksImage, run: ({ rounds }) => harborInPodman(rounds) },
  sharing: {
    lacks: ({ shapes }) => !shapes && "--shapes, a run or a file with trajectory sizes",
    run: ({ shapes = "", every = "1" }) => script("sharing.ts", shapes, "--every", every),
  },
  agents: { run: ({ rounds }) => otherAgents(rounds) },
  proxy: { run: ({ rounds }) => proxies(rounds) },
  compare: { run: ({ rounds }) => pairedTests(rounds) },
};

const ALL: Record<string, Measurement> = {
  ...BESIDE_PEERS,
  paper: { run: ({ keep }) => wholePaper(keep) },
  checkpoints: { lacks: lacksImage, run: () => checkpointOverhead(process.env.BENCH_IMAGE ?? "") },
  live: { run: () => manyLive() },
  turns: { run: () => longEpisodes() },
  commands: { run: ({ keep, rounds }) => everyCommand(keep, rounds) },
  report: { run: (options) => reportAndLabel(options) },
  tools: { run: () => script("tools.ts") },
};

program
  .name("npm run bench --")
  .addArgument(new Argument("[names...]", "default: all that have a peer").choices(Object.keys(ALL)))
  .option("--rounds <n>", "runs of each contender", positiveInteger)
  .option("--episodes <n>", "for overhead and podman (default: 16)", positiveInteger)
  .option("--commands <n>", "in each of them (default: 60)", positiveInteger)
  .option("--variables", "each of those commands uses a variable, and so needs a new bash")
  .option("--shapes <path>", "a run or a file with trajectory sizes, for sharing")
  .option("--every <n>", "replay only every nth of them")
  .option("--keep <dir>", "keep the runs of `paper` or `report` here, to use them again")
  .option("--against <file>", "another build's dist/cli/main.js, for overhead and report")
  .parse();

const options = program.opts<Options>();
const memory = `${(totalmem() / 2 ** 30).toFixed(0)} GiB`;
console.log(`${availableParallelism()} cores of ${cpus()[0]?.model}, ${memory}, Node ${process.version}`);
for (const name of program.args.length > 0 ? program.args : Object.keys(BESIDE_PEERS)) {
  const lacking = ALL[name]?.lacks?.(options);
  if (lacking) console.log(`\nNot run: ${name}, which needs ${lacking}.`);
  else await ALL[name]?.run(options);
}
