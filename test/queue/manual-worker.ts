import { randomUUID } from "node:crypto";
import { Worker } from "bullmq";
import { Redis } from "ioredis";
import { onTestFinished, vi } from "vitest";
import { download } from "../../experiments/queue/downloads.ts";
import { callsKey, QUEUE, readAnnouncement } from "../../experiments/queue/protocol.ts";
import { send } from "../../experiments/queue/stream.ts";
import { openSession } from "../../experiments/queue/worker.ts";
import { until } from "./support.ts";

export function client(url) {
  const redis = new Redis(url, { maxRetriesPerRequest: null }).on("error", () => {});
  onTestFinished(() => redis.disconnect());
  return redis;
}

/** A worker that does only what the test tells it to. It sends heartbeats, but never renews a lock. */
export async function manualWorker(url) {
  const redis = client(url);
  const announced = await until(() => readAnnouncement(redis));
  const sent = vi.spyOn(redis, "sendCommand");
  const requests = () =>
    sent.mock.calls.flatMap(([{ name, args }]) => (name === "xadd" ? JSON.parse(args.at(-1)) : []));
  const session = openSession(redis, announced, "manual");
  const leave = (reason) => session.close(new Error(reason));
  onTestFinished(() => leave("The test has ended."));
  await session.call("join", { slots: 1, sandboxes: ["local"], contextLimits: {} });
  const worker = new Worker(QUEUE.name, null, { connection: redis, prefix: QUEUE.prefix, lockDuration: 300_000 });
  worker.on("error", () => {});
  onTestFinished(() => worker.close(true));
  const nextJob = () => worker.getNextJob(randomUUID(), { block: false });
  return {
    session,
    leave,
    nextJob,
    /** All that it has sent. */
    requests,
    /** Sends a request past the session, which would not. */
    inject: (request) => send(redis, callsKey(announced.id), { ...requests()[0], ...request }),
    async take() {
      const job = await until(nextJob);
      const arms = await session.call("start", job.id);
      const records = [];
      for await (const record of download(() => session.call("nextPage", job.id))) records.push(record);
      return { job, arms, records };
    },
    /** Makes a call as a worker would that does not know that it was dropped: with each number that could be next. */
    async sendLate(method, ...args) {
      const sentSoFar = requests();
      for (const request of sentSoFar.slice(1).concat({ ...sentSoFar[0], seq: sentSoFar.length + 1 })) {
        await send(redis, callsKey(announced.id), { ...request, type: "call", method, args });
      }
    },
  };
}
