import { NO_TOOL } from "../../harness/routing/questions.ts";
import { groupBy } from "../../util/collections.ts";
import { seededRandom } from "../../util/random.ts";
import type { DecisionRecord } from "./decisions.ts";
import { type Case, lowestThreshold, measure, type Rule, round4 } from "./threshold.ts";

export interface FitOptions extends Rule {
  /** The share of sessions kept out of the search, to check its result. */
  holdout: number;
}

interface DecisionReader {
  judge(p: number, record: DecisionRecord): Omit<Case, "session">;
  /** Turns a tau into a threshold on the score, and back. */
  convert(value: number): number;
  howToLabel: string;
}

const same = (value: number) => value;
/** The step between logged probabilities. */
const RESOLUTION = 0.0001;

/** The questions whose answers can be checked against what the strong model did. */
const READINGS: Record<string, DecisionReader> = {
  // The fast model is trusted strictly below tau, so the score falls as p(hard) rises, from one step under 1.
  next_step: {
    judge: (p, { label }) => ({ score: round4(1 - RESOLUTION - p), agrees: label === "routine" }),
    convert: (value) => round4(1 - value),
    howToLabel: "Set audit on the route.",
  },
  next_tool: {
    judge: (p, { choice, label }) => ({ score: choice === NO_TOOL ? null : round4(p), agrees: choice === label }),
    convert: same,
    howToLabel: "Use preset: shadow, or set audit on the route.",
  },
  task_done: {
    judge: (p, { label }) => ({ score: round4(p), agrees: label === "done" }),
    convert: same,
    howToLabel: "Use stop: shadow with routing on, or set audit on the route.",
  },
};

/** Whole sessions are held out, since the steps of one are alike. The split depends on their names alone. */
function split(cases: Case[], share: number) {
  const draws = [...new Set(cases.map(({ session }) => session))].map((session) => ({
    session,
    draw: seededRandom("holdout", session)(),
  }));
  const count = Math.min(draws.length - 1, Math.ceil(draws.length * share));
  const held = new Set(
    draws
      .sort((a, b) => a.draw - b.draw)
      .slice(0, count)
      .map(({ session }) => session),
  );
  return {
    search: cases.filter(({ session }) => !held.has(session)),
    heldOut: cases.filter(({ session }) => held.has(session)),
  };
}

function fitPoint(records: DecisionRecord[], options: FitOptions) {
  const { model_name, point, question, tau: loggedTau } = records[0] as DecisionRecord;
  const { judge, convert, howToLabel } = READINGS[question] as DecisionReader;
  const { z, target, holdout } = options;
  // With one tool and the option of none, naming the tool is no feat.
  const singleTool = (record: DecisionRecord) => question === "next_tool" && (record.n_options ?? 3) < 3;
  const cases = records.flatMap((record) => {
    const { fit_ok, label, error, repeat, p_act, session } = record;
    const usable = fit_ok && label && !error && !repeat && typeof p_act === "number" && !singleTool(record);
    return usable ? { session, ...judge(p_act, record) } : [];
  });

  const { search, heldOut } = split(cases, holdout);
  const threshold = lowestThreshold(search, options);
  const at = (some: Case[]) => (threshold === undefined || some.length === 0 ? null : measure(some, threshold, z));
  const checked = at(heldOut);
  const confirmed = checked !== null && checked.n_sessions > 1 && checked.lower_by_session >= target;

  function verdict(): string {
    if (records.every(singleTool)) return "There was only one tool to choose.";
    if (cases.length === 0) return `No decision has a label that can be used. ${howToLabel}`;
    if (threshold === undefined) {
      const best = measure(
        search.map((each) => ({ ...each, score: 1, agrees: true })),
        1,
        z,
      );
      const tooFew = best.lower < target || search.length < options.minCount;
      return tooFew
        ? `Too few labels: even perfect agreement on ${search.length} would not reach the target.`
        : "No threshold reaches the target.";
    }
    if (confirmed) return "Confirmed on held-out sessions.";
    if (holdout === 0) return "Not checked: no session was held out.";
    const plausible = !checked || (checked.agreement ?? 1) >= target;
    return plausible
      ? "Not confirmed: too few held-out sessions or labels. Log more."
      : "Not confirmed: held-out sessions miss the target.";
  }

  const oneTau = cases.length > 0 && records.every(({ tau }) => tau === loggedTau);
  return {
    model_name,
    point,
    n_records: records.length,
    n_labelled: cases.length,
    tau: threshold === undefined ? null : Math.min(1, convert(threshold)),
    confirmed,
    note: verdict(),
    search: at(search),
    held_out: checked,
    at_logged_tau: oneTau ? { tau: loggedTau, ...measure(cases, convert(loggedTau), z) } : null,
  };
}

export type Fit = ReturnType<typeof fitPoint>;

/** A threshold for each route and point that has labels. Routes are never pooled, as their models may differ. */
export function fitThresholds(records: DecisionRecord[], options: FitOptions): Fit[] {
  const fittable = records.filter(({ question }) => Object.hasOwn(READINGS, question));
  const groups = groupBy(fittable, ({ model_name, question }) => `${model_name}\0${question}`);
  return [...groups.values()].map((group) => fitPoint(group, options));
}

/** The thresholds worth using, as the `routes` of a config. */
export function routeSettings(fits: Fit[], { holdout }: FitOptions) {
  const usable = fits.filter(({ tau, confirmed }) => tau !== null && (confirmed || holdout === 0));
  const routes = [...groupBy(usable, ({ model_name }) => model_name)].map(([name, group]) => [
    name,
    { decisions: Object.fromEntries(group.map(({ point, tau }) => [point, { tau }])) },
  ]);
  return routes.length > 0 ? { routes: Object.fromEntries(routes) } : undefined;
}
