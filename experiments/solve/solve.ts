import { existsSync, mkdirSync, readdirSync, realpathSync, rmdirSync, statSync } from "node:fs";
import PQueue from "p-queue";
import type { Asked } from "../../harness/loop/supervisor.ts";
import { runEpisode } from "../../harness/loop.ts";
import { openEndpoints } from "../../harness/models/open.ts";
import { PackFile } from "../../harness/sandbox/checkpoints/store.ts";
import { mapValues } from "../../util/collections.ts";
import { Failure, UsageError } from "../../util/errors.ts";
import type { Json } from "../../util/json.ts";
import { runCohort } from "../cohort/driver.ts";
import { responderFor, termsOfModels } from "../cohort/job.ts";
import type { Services } from "../cohort/services.ts";
import { resolveConfigs } from "../grid/configs.ts";
import type { Grid } from "../grid/load.ts";
import { openJournal } from "../journal/file.ts";
import { checkpointPath, plannedCohorts, writeManifest } from "../journal/folder.ts";
import { lockRun } from "../journal/lock.ts";
import type { Manifest } from "../journal/manifest.ts";
import type { JournalRecord } from "../journal/records.ts";
import { closeJournal } from "../results/summary-cache.ts";
import { openDeciders } from "../sweep/deciders.ts";
import { buildManifest } from "../sweep/manifest.ts";
import { probeLimits, settingsInUse } from "../sweep/models.ts";
import type { Interruption } from "./interruption.ts";
import type { SolveTarget } from "./subject.ts";

export interface SolveOptions extends Pick<Services, "signal" | "onDelta"> {
  /** The run folder, which must be new or empty. */
  out: string;
  maxWaitSeconds: number;
  interruption: Interruption;
  answer(question: Asked): Promise<Json>;
  /** The run folder now exists. */
  onStart(manifest: Manifest, notices: string[]): void;
  onRecord(record: JournalRecord): void;
}

/** Runs the one config of `grid` on `subject`, with a person to ask. Read the result with `openRun`. */
export async function solve(whole: Grid, subject: SolveTarget, options: SolveOptions): Promise<void> {
  const { out, signal, maxWaitSeconds } = options;
  // To resume is to replay, and nothing is run twice in someone's folder.
  if (existsSync(out) && (!statSync(out).isDirectory() || readdirSync(out).length > 0)) {
    throw new UsageError(
      `${out} is not an empty folder, and an episode of solve is never resumed. Give another --out.`,
    );
  }
  const { benchmark, format, task, folder } = subject;
  const placements = whole.placements.slice(0, 1).map((placement) => ({ ...placement, benchmark }));
  const own = folder ? undefined : whole.settings.benchmarks[benchmark];
  const benchmarks = own ? { [benchmark]: own } : {};
  const grid = { ...whole, placements, settings: { ...whole.settings, benchmarks } };
  const used = settingsInUse(grid);
  const models = await openEndpoints(used.models, { ...grid, maxWaitSeconds });
  const decide = openDeciders(used.routes);
  const configs = resolveConfigs(grid, await probeLimits(models, signal));
  const endpoints = mapValues(models, ({ endpoint }) => options.interruption.endpoint(endpoint));

  // A journal holds whatever the agent read, so it is its owner's alone.
  mkdirSync(out, { recursive: true, mode: 0o700 });
  const { kind, openTask, close } = await subject.open(realpathSync(out), signal).catch((error: unknown) => {
    rmdirSync(out);
    throw error;
  });
  try {
    const listed = { [benchmark]: { format, tasks: [task], selected: [task], excluded: [] } };
    const start = { grid, configs, benchmarks: listed, share: false, sandboxes: [kind], out };
    const manifest = { ...buildManifest(start), byHand: { folder } };
    const unlock = await lockRun(out);
    writeManifest(out, manifest);
    options.onStart(manifest, configs.notices);
    await play(grid, subject, manifest, { endpoints, decide, openTask }, options).finally(unlock);
  } finally {
    await close();
  }
}

async function play(
  grid: Grid,
  { task, folder }: SolveTarget,
  manifest: Manifest,
  services: Pick<Services, "endpoints" | "decide" | "openTask">,
  { out, signal, interruption, answer, onDelta, onRecord }: SolveOptions,
): Promise<void> {
  const [[planned], [config], components] = [plannedCohorts(manifest), manifest.configs, grid.arms[0]?.components];
  if (!planned || !config?.arm || !components) throw new Failure("There is no config to run.");
  const [{ id, key }, arm] = [planned, config.arm];
  const { prices, contextLimits } = termsOfModels(manifest);
  const responder = responderFor({ key, route: grid.settings.routes[key.model], prices, contextLimits });
  const episode = () => runEpisode({ arm, components, task, responder, prices, supervised: true });
  const inPlace = folder !== undefined;
  const episodes = [{ config: config.id, window: arm.window, pool: "", ungraded: inPlace, episode }];

  const file = openJournal(out, planned, task);
  const checkpoints = inPlace ? undefined : new PackFile(checkpointPath(out, file.file));
  const append = (record: JournalRecord) => {
    file.append(record);
    onRecord(record);
  };
  await runCohort(
    { id, rank: 0, task, episodes },
    {
      ...services,
      journal: { records: [], append },
      checkpoints,
      slots: new PQueue({ concurrency: 1 }),
      ask: async ({ question }) => ({ answer: await answer(question as Asked), seconds: 0 }),
      operate: interruption.operate,
      onDelta,
      inPlace,
      signal,
    },
  ).finally(() => closeJournal(file).finally(() => checkpoints?.close()));
}
