import { setFlagsFromString } from "node:v8";
import { runInNewContext } from "node:vm";
import type { Run } from "../experiments/journal/run.ts";

/** Below this, collecting sooner saves little memory and adds a tenth to a report's time. */
const MANY_EPISODES = 15_000;

/** V8 lets garbage grow to three times the live data, which is hundreds of megabytes for a large run's report. */
export function collectGarbageSooner({ episodes }: Run): void {
  if (episodes.length >= MANY_EPISODES) setFlagsFromString("--heap-growing-percent=40");
}

/** Defines `gc()`, as `node --expose-gc` does. */
export function exposeGarbageCollector(): void {
  setFlagsFromString("--expose-gc");
  globalThis.gc ??= runInNewContext("gc");
}
