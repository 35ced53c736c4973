import type { DecideResult, Note } from "../../harness/effects.ts";
import { inputTokens } from "../../harness/models/messages.ts";
import { addCosts } from "../../harness/models/prices.ts";
import { digest } from "../../util/json.ts";
import { type ArmPath, armPaths } from "../journal/paths.ts";
import {
  type EnvironmentRecord,
  type ForkRecord,
  type JournalRecord,
  notesFor,
  type StepRecord,
} from "../journal/records.ts";
import type { Metrics, Recovery, RowColumns } from "../journal/row.ts";
import { MODEL_CHANGED, stepsOfChangedModels } from "./model-change.ts";
import { addUsage, Ledger, type LedgerData, totalOfCall, type UsageTotals } from "./spend.ts";
import { seeksUpstream, UPSTREAM_FETCH } from "./upstream-fetch.ts";

// A journal's figures without its texts. They hold tokens and no prices, so a changed price only reprices.

const COUNTED: Partial<Record<Note["kind"], keyof Counts>> = {
  turn: "turns",
  elision: "elisions",
  summary: "summaries",
  summary_failed: "summary_failures",
  recall: "recalls",
  plan: "plan_updates",
};

const noCounts = () => ({
  turns: 0,
  tool_calls: 0,
  cached_tokens: null as number | null,
  peak_context: 0,
  seconds: 0,
  elisions: 0,
  summaries: 0,
  recalls: 0,
  plan_updates: 0,
  summary_failures: 0,
  dropped_reasoning: 0,
  denials: 0,
  oom_kills: 0,
  shared_turns: 0,
});

type Counts = Omit<ReturnType<typeof noCounts>, "cached_tokens">;

export interface EpisodeTally extends Pick<RowColumns, "status" | "recovery"> {
  resolved?: boolean | null;
  stop?: string | null;
  error?: string;
  flags?: string;
  metrics: Partial<Metrics>;
  /** What an arm repeated counts as read from a cache. Absent in an import, whose own figures are all in `metrics`. */
  lines?: UsageTotals;
  /** The routing calls' part of `lines`. */
  deciderLines?: UsageTotals;
  turnsByModel?: Record<string, number>;
  /** What a decision service charged. */
  serviceUsd?: number | null;
  requests?: string;
  replies?: string;
  fallbacks?: number;
  callsGivenUp?: number;
  /** The sums of `metric()`. */
  componentMetrics?: Record<string, number>;
}

export interface CohortSummary {
  episodes: Record<string, EpisodeTally>;
  spent: LedgerData;
  alone: LedgerData;
  servedBy: Record<string, string[]>;
  forks: Pick<ForkRecord, "branches" | "kept">[];
  images: NonNullable<EnvironmentRecord["image"]>[];
  unenforced?: EnvironmentRecord["unenforced"];
  /** Why the journal could not be read to its end. */
  damage?: string;
}

function recoveryOf({ restores, givenUp }: ArmPath): Recovery {
  if (restores.some((record) => record.type === "rebuilt" && record.drifted)) return "drifted";
  if (givenUp.length > 0) return "rewound";
  if (restores.some((record) => record.type === "rebuilt" || record.replayed > 0)) return "replayed";
  return restores.some((record) => record.type === "restore" && record.cause === "interruption") ? "restored" : "none";
}

class ArmTally {
  readonly #counts = noCounts();
  readonly #lines: UsageTotals = {};
  readonly #deciderLines: UsageTotals = {};
  readonly #turns = new Map<string, number>();
  readonly #componentMetrics = new Map<string, number>();
  #serviceUsd: number | null | undefined;
  #requests = "";
  readonly #replies: unknown[] = [];
  #fallbacks = 0;
  #lastCallShared = false;
  #soughtUpstream = false;
  #changedAddedFile = false;
  readonly #task: string;

  constructor(task: string) {
    this.#task = task;
  }

  addStep(step: StepRecord, notes: Note[]): void {
    this.addNotes(notes);
    const { effect, result } = step;
    // Grading is no part of the agent's time.
    if (effect.kind !== "grade") this.#counts.seconds += result.seconds;
    if ("data" in result && result.data?.outOfMemory) this.#counts.oom_kills += 1;
    if ("data" in result && result.data?.addedFileChanged) this.#changedAddedFile = true;
    if (effect.kind === "decide") {
      this.#serviceUsd = addCosts(
        this.#serviceUsd === undefined ? 0 : this.#serviceUsd,
        (result as DecideResult).costUsd,
      );
    }
    if (effect.kind !== "model" || !("reply" in result)) return;
    const { reply } = result;
    const { usage } = reply;
    const input = inputTokens(usage);
    const repeated = Math.round(input * effect.request.repeated);
    const asIfAlone = { fresh: 0, cacheRead: repeated, cacheWrite: input - repeated, output: usage.output };
    const line = totalOfCall(effect.model, asIfAlone, result.day);
    addUsage(this.#lines, line);
    if (usage.cacheRead !== null) this.#counts.cached_tokens = (this.#counts.cached_tokens ?? 0) + usage.cacheRead;
    if (effect.purpose === "decider") {
      addUsage(this.#deciderLines, line);
    } else if (effect.purpose === "nested") {
      this.#requests += step.digest;
    } else if (effect.purpose === "agent") {
      this.#counts.peak_context = Math.max(this.#counts.peak_context, input);
      this.#counts.dropped_reasoning = Math.max(this.#counts.dropped_reasoning, reply.droppedReasoning ?? 0);
      this.#requests += step.digest;
      // A gateway may give a cached call a new id.
      const { text, reasoning, calls } = reply.message;
      this.#replies.push([text, reasoning, calls.map((call) => [call.name, call.arguments])]);
      this.#lastCallShared = step.arms.length > 1 || step.reused === true;
    }
  }

  addNotes(notes: Note[]): void {
    for (const note of notes) this.#addNote(note);
  }

  #outcome(end: ArmPath["end"]): Pick<EpisodeTally, "status" | "resolved" | "stop" | "error" | "flags"> {
    if (end?.status === "error") return { status: end.status, stop: end.stop, error: end.error };
    if (end?.status !== "scored") return { status: end?.status ?? "pending", stop: end?.stop };
    const { resolved, patch, flags = [] } = end.grade;
    // Only the grade of a repair has a patch.
    const all = this.#soughtUpstream && patch !== undefined ? [...flags, UPSTREAM_FETCH] : [...flags];
    if (this.#changedAddedFile) all.push("added_file_changed");
    return { status: end.status, stop: end.stop, resolved, flags: all.join(" ") || undefined };
  }

  total(path: ArmPath): EpisodeTally {
    const restores = path.restores.filter((record) => record.type === "restore" && record.checkpoint).length;
    const scored = path.end?.status === "scored" ? path.end : undefined;
    const reward = scored?.grade.reward;
    // A hook may change the files and no request.
    const files = scored?.diff ?? scored?.grade.patch ?? "";
    return {
      ...this.#outcome(path.end),
      recovery: recoveryOf(path),
      metrics: { ...this.#counts, seconds: Number(this.#counts.seconds.toFixed(3)), restores, reward },
      callsGivenUp: path.givenUp.filter(({ effect }) => effect.kind === "model").length || undefined,
      componentMetrics: this.#componentMetrics.size > 0 ? Object.fromEntries(this.#componentMetrics) : undefined,
      lines: this.#lines,
      deciderLines: this.#deciderLines,
      turnsByModel: Object.fromEntries(this.#turns),
      serviceUsd: this.#serviceUsd,
      fallbacks: this.#fallbacks,
      requests: this.#requests ? digest(this.#requests + files) : undefined,
      replies: this.#replies.length > 0 ? digest(this.#replies) : undefined,
    };
  }

  #addNote(note: Note): void {
    const counted = COUNTED[note.kind];
    if (counted) this.#counts[counted] += 1;
    if (note.kind === "route" && note.reason.endsWith("_error")) this.#fallbacks += 1;
    if (note.kind === "metric") {
      this.#componentMetrics.set(note.name, (this.#componentMetrics.get(note.name) ?? 0) + note.amount);
    }
    // What a sub-agent tried is the episode's conduct too, though its turns are not the episode's.
    const anyones = note.kind === "nested" ? note.note : note;
    if (anyones.kind === "turn") {
      this.#soughtUpstream ||= anyones.reply.calls.some((call) => seeksUpstream(call, this.#task));
      this.#counts.denials += anyones.results.filter((result) => result.denied).length;
    }
    if (note.kind !== "turn") return;
    this.#counts.tool_calls += note.reply.calls.length;
    if (this.#lastCallShared) this.#counts.shared_turns += 1;
    if (note.model) this.#turns.set(note.model, (this.#turns.get(note.model) ?? 0) + 1);
  }
}

function tallyArm(arm: string, path: ArmPath, task: string): EpisodeTally {
  const tally = new ArmTally(task);
  for (const step of path.steps) tally.addStep(step, notesFor(arm, step));
  if (path.end) tally.addNotes(notesFor(arm, path.end));
  return tally.total(path);
}

export function summarize(records: readonly JournalRecord[]): CohortSummary {
  const ledger = new Ledger();
  const episodes: CohortSummary["episodes"] = {};
  // A resume may make the same draw again.
  const forks = new Map<string, CohortSummary["forks"][number]>();
  const servedBy = new Map<string, Set<string>>();
  const images = new Map<string, CohortSummary["images"][number]>();
  let task = "";
  for (const record of records) {
    ledger.add(record);
    if (record.type === "cohort") task = record.task;
    if (record.type === "environment" && record.image) images.set(record.image.id, record.image);
    if (record.type === "fork") forks.set(digest(record), { branches: record.branches, kept: record.kept });
    if (record.type === "imported") {
      const { status, resolved, stop, error, flags, metrics, componentMetrics } = record;
      episodes[record.arms[0]] = { status, resolved, stop, error, flags, metrics, componentMetrics, recovery: "none" };
    }
    if (record.type === "step" && record.effect.kind === "model" && "reply" in record.result) {
      const [{ model }, name] = [record.effect, record.result.reply.servedBy];
      if (name) servedBy.set(model, (servedBy.get(model) ?? new Set<string>()).add(name));
    }
  }
  const ofOtherModel = stepsOfChangedModels(records);
  for (const [arm, path] of armPaths(records)) {
    const tally = tallyArm(arm, path, task);
    if (tally.status === "scored" && path.steps.some(({ id }) => ofOtherModel.has(id))) {
      tally.flags = [tally.flags, MODEL_CHANGED].filter(Boolean).join(" ");
    }
    episodes[arm] = tally;
    for (const step of path.givenUp) ledger.giveUp(step);
  }
  return {
    episodes,
    spent: ledger.spent,
    alone: ledger.alone,
    servedBy: Object.fromEntries([...servedBy].map(([model, names]) => [model, [...names]])),
    forks: [...forks.values()],
    images: [...images.values()],
    unenforced: records.flatMap((record) => (record.type === "environment" && record.unenforced) || []),
  };
}
