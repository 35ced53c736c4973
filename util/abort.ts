import { setMaxListeners } from "node:events";
import { memoized } from "./memo.ts";

/** Every call of a sweep listens to one signal. Node's own list of listeners is slow to change. */
const listenersOf = memoized((signal: AbortSignal) => {
  // Libraries add listeners of their own to it, which Node would take for a leak.
  setMaxListeners(0, signal);
  const listeners = new Set<{ listener(): void }>();
  signal.addEventListener("abort", () => {
    for (const each of [...listeners]) if (listeners.has(each)) each.listener();
  });
  return listeners;
});

/** Calls `listener` when the signal aborts, until the returned function is called. */
export function onAbort(signal: AbortSignal | undefined, listener: () => void): () => void {
  if (!signal) return () => {};
  const [listeners, own] = [listenersOf(signal), { listener }];
  listeners.add(own);
  return () => void listeners.delete(own);
}

/** Rejects with the signal's own reason. */
export function sleep(seconds: number, signal?: AbortSignal): Promise<void> {
  return new Promise((resolve, reject) => {
    signal?.throwIfAborted();
    const timer = setTimeout(() => {
      forget();
      resolve();
    }, seconds * 1000);
    const forget = onAbort(signal, () => {
      clearTimeout(timer);
      reject(signal?.reason);
    });
  });
}

/** Stops waiting for `work` when the signal aborts. */
export function abortable<T>(work: Promise<T>, signal: AbortSignal): Promise<T> {
  return new Promise((resolve, reject) => {
    // Heard first, so that a later failure of `work` is never left unhandled.
    work.then(resolve, reject).finally(onAbort(signal, () => reject(signal.reason)));
    signal.throwIfAborted();
  });
}
