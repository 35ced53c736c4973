// Turns a second, for the whole process, when the model takes no time: `ablate run` beside three other harnesses.
import assert from "node:assert";
import { resolve } from "node:path";
import { median } from "simple-statistics";
import { packagePath } from "../util/package.ts";
import { installPeer } from "./peers/install.ts";
import { ablate, execute, folderWith, interleaved, printTable, spread, times } from "./support/measure.ts";
import { startModel } from "./support/model.ts";
import { oneArm, taskFiles } from "./support/workload.ts";

const AT_ONCE = 8;
const USUAL = { episodes: 16, commands: 60, variables: false };
/** Harbor starts its Compose program several times for each command, so it gets less to do. */
const SHORT = { episodes: 8, commands: 5, variables: false };

type Launch = (url: string, work: typeof USUAL) => Promise<Parameters<typeof execute>>;

const IMAGE = process.env.BENCH_IMAGE ?? "";

const ours =
  (sandbox: object, build?: string): Launch =>
  async (url, { episodes, commands }) => [
    [
      ...(build ? [process.execPath, resolve(build)] : ablate()),
      ...`run grid.yaml --out run --concurrency ${AT_ONCE}`.split(" "),
    ],
    oneArm(url, episodes, commands, { sandbox }),
  ];

const script =
  (peer: "mini" | "inspect", file: string, ...more: string[]): Launch =>
  async (url, { episodes, commands }) => [
    ["python", packagePath(`bench/peers/${file}`), url, `${peer}-${commands}`, `${episodes}`, `${AT_ONCE}`, ...more],
    folderWith(),
    await installPeer(peer),
  ];

const harbor: Launch = async (url, { episodes, commands }) => {
  const compose = Array.from({ length: episodes }, (_, index) => [
    `tasks/task-${index}/environment/docker-compose.yaml`,
    "services: { main: { network_mode: none } }",
  ]);
  const files = { ...taskFiles("tasks", episodes, `docker_image = "${IMAGE}"`), ...Object.fromEntries(compose) };
  const settings = [`api_base=${url}`, "record_terminal_session=false", "enable_summarize=false"];
  const command = `harbor run -p tasks -e podman -a terminus-2 -m openai/harbor-${commands} -n ${AT_ONCE} --quiet --yes`;
  return [
    // By default it would delete the image.
    [...command.split(" "), "--no-delete", ...settings.flatMap((setting) => ["--ak", setting])],
    folderWith(files),
    await installPeer("harbor"),
  ];
};

async function race(launches: Record<string, Launch>, rounds: number, work = USUAL): Promise<void> {
  const { episodes, commands } = work;
  const model = await startModel(work);
  const turns = episodes * (commands + 1);
  const contenders = Object.entries(launches).map(([name, launch]) => {
    const measure = async () => {
      const { seconds } = await execute(...(await launch(model.url, work)));
      const { calls, gaps } = await model.served();
      const reached = Array.from(gaps, (requests) => requests?.length ?? 0);
      assert(
        reached.length === commands + 1 && reached.every((requests) => requests >= episodes),
        `${name} did not run every command: ${reached}`,
      );
      return { seconds, calls };
    };
    return [name, measure] as const;
  });
  const samples = [...(await interleaved(Object.fromEntries(contenders), rounds))];
  const seconds = samples.map(([, runs]) => runs.map((run) => run.seconds));
  printTable(
    `Overhead: ${episodes} episodes of ${commands} commands, ${AT_ONCE} at a time. Scripted model. Median of ${rounds}.`,
    ["harness", "calls", "seconds", "turns a second", "ablate is"],
    samples.map(([name, runs], index) => {
      const own = seconds[index] ?? [];
      const ratio = index === 0 ? "" : times(median(own) / median(seconds[0] ?? []));
      return [name, median(runs.map((run) => run.calls)), spread(own, 2), (turns / median(own)).toFixed(1), ratio];
    }),
  );
}

type Options = Partial<typeof USUAL> & { rounds?: number; against?: string };

const workOf = (options: Options) => ({ ...USUAL, ...options });

export const onHost = (options: Options) =>
  race(
    {
      "ablate, bubblewrap": ours({ kind: "bubblewrap" }),
      ...(options.against && { "the other build": ours({ kind: "bubblewrap" }, options.against) }),
      "mini-swe-agent, no sandbox": script("mini", "mini.py"),
      "Inspect AI, no sandbox": script("inspect", "react.py"),
    },
    options.rounds ?? 5,
    workOf(options),
  );

const inPodman = (peer: Record<string, Launch>, rounds: number, work = USUAL) =>
  race({ "ablate, Podman": ours({ kind: "podman", image: IMAGE }), ...peer }, rounds, work);

export const miniInPodman = (options: Options) =>
  inPodman({ "mini-swe-agent, Podman": script("mini", "mini.py", IMAGE) }, options.rounds ?? 3, workOf(options));

export const harborInPodman = (rounds = 3) => inPodman({ "Harbor's Terminus 2, Podman": harbor }, rounds, SHORT);
