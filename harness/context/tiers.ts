import { UsageError } from "../../util/errors.ts";
import type { ComponentFactory, ContextPolicy } from "../component.ts";
import { type Arm, COMPONENT_FILE, TIERS } from "../config/arm.ts";
import { promptText } from "../config/prompts.ts";
import { elide } from "./elision.ts";
import { recallStore } from "./recall.ts";
import { summarize } from "./summary.ts";

/** The thresholds for compacting, as fractions of the window. */
const SOFT = 0.6;
const HARD = 0.85;

export interface Mechanisms {
  elide_at: number | "off";
  summarize_at: number | "off";
  recall: "on" | "off" | "late";
}

const PRESETS: Record<(typeof TIERS)[number], Mechanisms> = {
  T0: { elide_at: "off", summarize_at: "off", recall: "off" },
  T1: { elide_at: HARD, summarize_at: "off", recall: "off" },
  T2: { elide_at: HARD, summarize_at: "off", recall: "on" },
  T3: { elide_at: "off", summarize_at: HARD, recall: "off" },
  T4: { elide_at: SOFT, summarize_at: HARD, recall: "on" },
};

/** The tier's preset with the arm's overrides. A user's own policy starts from T0. */
export function mechanismsOf(arm: Arm): Mechanisms {
  const tier = TIERS.find((each) => each === arm.tier);
  const preset = PRESETS[tier ?? "T0"];
  // `late` can be set for a whole sweep of tiers, so it gives recall to no tier that lacks it.
  const asPreset = arm.recall === "preset" || (arm.recall === "late" && tier !== undefined && preset.recall === "off");
  return {
    elide_at: arm.elide_at === "preset" ? preset.elide_at : arm.elide_at,
    summarize_at: arm.summarize_at === "preset" ? preset.summarize_at : arm.summarize_at,
    recall: asPreset ? preset.recall : (arm.recall as Mechanisms["recall"]),
  };
}

/** A user's tier has no preset, so it needs a threshold, or must turn both off to show that it wants none. */
function checkTier({ tier, elide_at, summarize_at }: Arm): void {
  const thresholds = [elide_at, summarize_at];
  const isStated = thresholds.some((each) => typeof each === "number") || thresholds.every((each) => each === "off");
  if (TIERS.some((each) => each === tier) || (COMPONENT_FILE.test(tier) && isStated)) return;
  throw new UsageError(
    `tieredContext was given the tier "${tier}", which is none of T0 to T4, so it would compact nothing. ` +
      `Name one, as in tieredContext({ ...arm, tier: "T4" }), or give elide_at or summarize_at a number.`,
  );
}

/** T0 to T4, and any other mix of elision, recall and summary. */
export const tieredContext: ComponentFactory<ContextPolicy> = (arm) => {
  checkTier(arm);
  const { elide_at, summarize_at, recall } = mechanismsOf(arm);
  const store = recall === "off" ? undefined : recallStore();
  let offered = recall === "on";
  return {
    tools: store ? [{ ...store.tool, offered: () => offered }] : [],
    *manage(history, tools) {
      store?.observe(history);
      let managed = history;
      if (elide_at !== "off" && tools.reaches(managed, elide_at)) {
        managed = yield* elide(managed, tools, { over: arm.elide_over, recall: recall !== "off" });
      }
      if (store) offered ||= managed.turns.some(({ events }) => events.some(({ elided }) => elided));
      if (summarize_at !== "off" && tools.reaches(managed, summarize_at)) {
        managed = yield* summarize(managed, tools, promptText(arm, "summary"));
      }
      store?.observe(managed);
      return managed;
    },
  };
};
