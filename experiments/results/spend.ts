import { inputTokens, type Usage } from "../../harness/models/messages.ts";
import { addCosts, type Billable, billedCost, promptBand } from "../../harness/models/prices.ts";
import type { Manifest } from "../journal/manifest.ts";
import type { JournalRecord, StepRecord } from "../journal/records.ts";
import type { Spend } from "../journal/run.ts";

/** The sum of calls that every price treats alike. */
export interface UsageTotal extends Billable {
  model: string;
  band: number;
  calls: number;
}

export type UsageTotals = Record<string, UsageTotal>;

export interface LedgerData {
  lines: UsageTotals;
  /** What decision services charged. */
  serviceUsd: number | null;
}

export const emptyLedger = (): LedgerData => ({ lines: {}, serviceUsd: 0 });

export function totalOfCall(model: string, usage: Usage, day: string | undefined): UsageTotal {
  return { model, day, band: promptBand(usage), calls: 1, usage };
}

export function addUsage(lines: UsageTotals, { model, day, band, calls, usage }: UsageTotal, times = 1): void {
  const key = `${day} ${band} ${model}`;
  lines[key] ??= { model, day, band, calls: 0, usage: { fresh: 0, cacheRead: 0, cacheWrite: 0, output: 0 } };
  const line = lines[key];
  line.calls += calls * times;
  for (const bucket of ["fresh", "cacheRead", "cacheWrite", "output"] as const) {
    line.usage[bucket] = (line.usage[bucket] ?? 0) + (usage[bucket] ?? 0) * times;
  }
}

function addStepUsage(ledger: LedgerData, { effect, result }: StepRecord, times: number): void {
  if (effect.kind === "model" && "reply" in result) {
    addUsage(ledger.lines, totalOfCall(effect.model, result.reply.usage, result.day), times);
  } else if ("costUsd" in result) {
    ledger.serviceUsd = addCosts(ledger.serviceUsd, result.costUsd && result.costUsd * times);
  }
}

/** What was paid for, and what the arms would have paid had each made its own calls. */
export class Ledger {
  readonly spent = emptyLedger();
  readonly alone = emptyLedger();

  add(record: JournalRecord): void {
    if (record.type === "attempt" && record.usage) {
      addUsage(this.spent.lines, totalOfCall(record.model, record.usage, record.day));
    }
    if (record.type !== "step") return;
    if (!record.reused) addStepUsage(this.spent, record, 1);
    addStepUsage(this.alone, record, record.arms.length);
  }

  /** One arm gave up a step. It stays paid for. */
  giveUp(step: StepRecord): void {
    addStepUsage(this.alone, step, -1);
  }

  merge(other: Pick<Ledger, "spent" | "alone">): void {
    for (const side of ["spent", "alone"] as const) {
      for (const line of Object.values(other[side].lines)) addUsage(this[side].lines, line);
      this[side].serviceUsd = addCosts(this[side].serviceUsd, other[side].serviceUsd);
    }
  }
}

/** `cost` is `billedCost` or `listCost`. */
export function priceLedger(
  { lines, serviceUsd }: LedgerData,
  manifest: Pick<Manifest, "models" | "formerPrices">,
  cost = billedCost,
): Spend {
  const spend = { calls: 0, inputTokens: 0, outputTokens: 0, costUsd: serviceUsd };
  for (const line of Object.values(lines)) {
    const { price } = manifest.models[line.model] ?? { price: manifest.formerPrices?.[line.model] };
    spend.calls += line.calls;
    spend.inputTokens += inputTokens(line.usage);
    spend.outputTokens += line.usage.output;
    spend.costUsd = addCosts(spend.costUsd, cost(line, price));
  }
  return spend;
}

export function addSpend(a: Spend, b: Spend): Spend {
  return {
    calls: a.calls + b.calls,
    inputTokens: a.inputTokens + b.inputTokens,
    outputTokens: a.outputTokens + b.outputTokens,
    costUsd: addCosts(a.costUsd, b.costUsd),
  };
}
