import { decimal, percent } from "../analysis/compare/format.ts";
import { labellerAgreement } from "../analysis/labels/agreement.ts";
import type { Judge } from "../analysis/labels/judge.ts";
import { storedJudge } from "../analysis/labels/judge.ts";
import { LABELS } from "../analysis/labels/labeller.ts";
import type { Compact, EpisodeAnalysis } from "../analysis/trajectories/analysis.ts";
import { analyzeRunCompactly, withLabels } from "../analysis/trajectories/analyze.ts";
import type { ConfigTrajectories } from "../analysis/trajectories/configs.ts";
import { analysesByConfig, summarizeTrajectories } from "../analysis/trajectories/configs.ts";
import { recallAcrossConfigs, summarizeRecall } from "../analysis/trajectories/summaries.ts";
import { openRun } from "../experiments/results/open.ts";
import { Failure, UsageError } from "../util/errors.ts";
import { plural } from "../util/text.ts";
import { formatTable, plain } from "./output.ts";
import { nameOf } from "./progress.ts";

function printShares(configs: ConfigTrajectories[], episodes: Compact<EpisodeAnalysis>[]) {
  for (const [kind, labels] of Object.entries(LABELS)) {
    const rows = configs
      .filter((config) => config.kind === kind)
      .map(({ benchmark, model, scripted, label, measures, shares }) => [
        ...[benchmark, nameOf({ model, scripted }), label === model ? "" : label],
        ...[measures.episodes, decimal(measures.medianTurns)],
        ...labels.map((each) => percent(shares[each] ?? 0)),
      ]);
    if (rows.length === 0) continue;
    console.log(kind === "repair" ? "Repair tasks, share of turns" : "Terminal tasks, share of tool calls");
    console.log(`${formatTable(["benchmark", "model", "config", "episodes", "median turns", ...labels], rows)}\n`);
  }
  const recall = recallAcrossConfigs(
    Array.from(analysesByConfig(episodes).values(), summarizeRecall).flatMap((each) => each.callsPerTask ?? []),
  );
  if (recall.configs === 0) return;
  const highest = `The highest mean is ${decimal(recall.highest, 3)} calls per task.`;
  console.log(`${recall.never} of ${plural(recall.configs, "config")} with recall_event never called it. ${highest}`);
}

/** One JSON object, printed an episode at a time: a whole study's would be a string of hundreds of megabytes. */
function printEpisodes(episodes: Compact<EpisodeAnalysis>[], rest: object): void {
  console.log('{\n  "episodes": [');
  for (const [index, episode] of episodes.entries()) {
    console.log(`    ${JSON.stringify(withLabels(episode))}${index + 1 < episodes.length ? "," : ""}`);
  }
  console.log(`  ],${JSON.stringify(rest, null, 2).slice(1)}`);
}

function describeSpend({ name, spent }: Judge): string {
  const cost = spent.costUsd === null ? "unpriced" : `$${spent.costUsd.toFixed(4)}`;
  const tokens = plural(spent.inputTokens + spent.outputTokens, "token");
  return plain(`Judge ${name}: ${plural(spent.calls, "call")}, ${tokens}, ${cost} in all.`);
}

interface LabelOptions {
  judge?: string;
  models?: string;
  budget?: number;
  maxWait: number;
  json?: boolean;
}

/** `ablate label`: each config's shares of labels, by the rules or by a judge. */
export async function label(dir: string, options: LabelOptions): Promise<void> {
  if (Boolean(options.judge) !== Boolean(options.models) || (options.budget && !options.judge)) {
    throw new UsageError("A judge needs both --judge MODEL and --models FILE, such as the grid.");
  }
  const run = openRun(dir);
  const onProgress = (judge: Judge) => judge.spent.calls % 100 === 0 && console.error(describeSpend(judge));
  const settings = { ...options, budgetUsd: options.budget, maxWaitSeconds: options.maxWait, onProgress };
  const asked =
    options.judge && options.models
      ? await (await import("../analysis/labels/ask-judge.ts")).askJudge(run, {
          ...settings,
          judge: options.judge,
          models: options.models,
        })
      : undefined;
  const episodes = analyzeRunCompactly(run, asked?.judge);
  if (episodes.length === 0) throw new Failure(`${dir} has no finished episode with a trajectory.`);
  const judge = asked?.judge ?? storedJudge(dir);
  const agreement = judge ? labellerAgreement(run, judge) : [];
  const configs = summarizeTrajectories(run.manifest, episodes);
  if (options.json) {
    printEpisodes(episodes, { configs, judge: judge ? { name: judge.name, spent: judge.spent, agreement } : null });
  } else {
    printShares(configs, episodes);
    const labeller = asked ? `the judge ${plain(asked.judge.name)}` : "the rules";
    const labelled = episodes.filter((episode) => !asked || episode.labeller === asked.judge.name).length;
    console.log(`Labelled by ${labeller}: ${labelled} of ${plural(run.episodes.length, "episode")}.`);
    if (judge) console.log(describeSpend(judge));
    for (const { kind, units, agreement: share, kappa } of agreement) {
      const counted = plural(units, kind === "repair" ? "repair turn" : "terminal call");
      console.log(`The rules and the judge agree on ${percent(share)} of ${counted} (kappa ${decimal(kappa, 2)}).`);
    }
  }
  if (asked?.problem) {
    const rest = "Episodes that it has not finished keep the rules' labels. Run the command again to continue.";
    throw new Failure(`The judge did not finish: ${plain(asked.problem).replace(/\.$/, "")}. ${rest}`);
  }
}
