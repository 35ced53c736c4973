import { once } from "node:events";
import { createRequire } from "node:module";
import { Worker } from "node:worker_threads";
import { ToolError } from "./operation.ts";

export interface ThreadTask {
  /** The package that `source` is given. */
  library: string;
  /** The source text of a function `(library, input) => result`. */
  source: string;
  seconds: number;
  /** What the model is told when the work fails, or runs out of time or memory. */
  failureMessage: string;
}

/** Does work that may take seconds in a thread of its own, so that no other episode waits. */
export async function inThread<T>(work: ThreadTask, input: object, signal?: AbortSignal): Promise<T> {
  const script = `const { parentPort, workerData: { library, input } } = require("node:worker_threads");
parentPort.postMessage((${work.source})(require(library), input));`;
  const worker = new Worker(script, {
    eval: true,
    execArgv: [],
    workerData: { library: createRequire(import.meta.url).resolve(work.library), input },
    resourceLimits: { maxOldGenerationSizeMb: 512, stackSizeMb: 1 },
  });
  const deadline = AbortSignal.timeout(work.seconds * 1000);
  try {
    const [result] = await once(worker, "message", { signal: signal ? AbortSignal.any([signal, deadline]) : deadline });
    return result;
  } catch {
    signal?.throwIfAborted();
    throw new ToolError(work.failureMessage);
  } finally {
    await worker.terminate();
  }
}
