import { type Arm, COMPONENT_FILE } from "../../harness/config/arm.ts";
import type { SingleEffect, SingleResult } from "../../harness/effects.ts";
import { groupBy } from "../../util/collections.ts";
import { UsageError } from "../../util/errors.ts";
import { digest } from "../../util/json.ts";
import { ArmGroup } from "../cohort/group.ts";
import { type CohortJob, cohortOf } from "../cohort/job.ts";
import { rootPath } from "../cohort/path.ts";
import { EpisodeStepper } from "../cohort/stepper.ts";
import type { Grid } from "../grid/load.ts";
import type { JournalRecord } from "../journal/records.ts";
import { type EpisodeShape, filler, outputFrom, replyFrom } from "./shape.ts";

/** A shape's replies are plain calls of `bash`, which these arms would not take. */
export const needsStandIn = ({ agent, protocol, finish, actions }: Arm) =>
  Boolean(agent) || protocol !== "tools" || finish !== "reply" || COMPONENT_FILE.test(actions);

/** The arm with the built-in loop and tools. It shares steps only with the arms that it really would. */
function playable(config: string, arm: Arm): Arm {
  if (!needsStandIn(arm)) return arm;
  const { agent, protocol, finish, actions, replicate } = arm;
  return {
    ...arm,
    agent: undefined,
    protocol: "tools",
    finish: "reply",
    actions: actions === "tools" ? actions : "bash",
    replicate: digest([replicate, agent && config, protocol, finish, actions]),
  };
}

function answer(effect: SingleEffect, shape: EpisodeShape): SingleResult {
  if (effect.kind === "model") {
    return replyFrom(shape, effect.purpose === "agent" ? effect.request : { ...effect.request, tools: [] });
  }
  if (effect.kind === "tool") {
    const { operation, args } = effect;
    return { text: outputFrom(shape, String(args.command)), failed: operation !== "bash", seconds: 0 };
  }
  if (effect.kind === "decide") return { failure: "A forecast asks no service.", costUsd: 0, seconds: 0 };
  return { resolved: false, reward: 0, log: "", seconds: 0 };
}

/**
 * The journal that a cohort would leave if every arm's episode had this shape. The loop and the context policies are
 * the real ones, so arms compact, overflow and part where they would. No model or sandbox is involved.
 */
export async function playCohort(job: CohortJob, shape: EpisodeShape, grid: Grid): Promise<JournalRecord[]> {
  const arms = job.arms.map((each) => ({ ...each, arm: playable(each.config, each.arm) }));
  const task = { ...job.task, instruction: filler(shape.preamble), images: undefined };
  const { id, episodes } = await cohortOf({ ...job, arms, task }, grid.componentsOf);
  const records: JournalRecord[] = [];
  const append = (record: JournalRecord) => {
    if (record.type === "end" && record.status === "error") {
      throw new UsageError(`The grid cannot be forecast, because an arm fails on the pilot's sizes: ${record.error}`);
    }
    records.push(record);
  };
  const steppers = episodes.map((spec) => new EpisodeStepper(spec));
  const groups = Array.from(
    groupBy(steppers, ({ spec }) => spec.pool),
    ([pool, own]) => new ArmGroup({ records: [], append }, own, rootPath(digest([id, pool]), 0)),
  );
  for (const group of groups) {
    for (;;) {
      await group.recordEnds(() => undefined);
      const [kept = [], ...others] = group.byNextEffects();
      groups.push(...others.map((part) => group.part(part)));
      group.steppers = kept;
      const [pending] = group.next;
      if (!pending) break;
      await group.record(answer(pending.effect, shape));
    }
  }
  return records;
}
