import type { Redis } from "ioredis";
import { onAbort, sleep } from "../../util/abort.ts";

/** What a dead process left in Redis expires after this long. */
const EXPIRY_SECONDS = 600;

/** Waits through an outage, and never rejects. */
export async function send<Message>(redis: Redis, stream: string, message: Message): Promise<void> {
  const adding = redis.pipeline().xadd(stream, "*", "json", JSON.stringify(message));
  await adding
    .expire(stream, EXPIRY_SECONDS)
    .exec()
    .catch(() => {});
}

/** Handles each message in order, until `signal` aborts. It deletes them, so Redis holds only those in flight. */
export async function receive<Message>(
  redis: Redis,
  stream: string,
  signal: AbortSignal,
  handle: (message: Message) => void,
): Promise<void> {
  // A blocking read needs its own socket. The main one reports outages.
  const reader = redis.duplicate({ lazyConnect: false }).on("error", () => {});
  onAbort(signal, () => reader.disconnect());
  while (!signal.aborted) {
    const read = await reader.xread("BLOCK", 5000, "STREAMS", stream, "0").catch(() => sleep(1, signal));
    for (const [id, [, json = ""]] of read?.[0]?.[1] ?? []) {
      reader.xdel(stream, id).catch(() => {});
      if (!signal.aborted) handle(JSON.parse(json));
    }
  }
}
