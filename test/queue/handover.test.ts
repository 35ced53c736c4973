import { randomBytes } from "node:crypto";
import { expect, onTestFinished, test } from "vitest";
import { answersKey } from "../../experiments/queue/protocol.ts";
import { receive, send } from "../../experiments/queue/stream.ts";
import { describeNeeding } from "../support/needs.ts";
import { chatServer, rowsOf, study } from "../support/study.ts";
import { playing } from "../support/turns.ts";
import { client, manualWorker } from "./manual-worker.ts";
import { held, localQueue, needsRedis, numbered, oneArm, redisServer, until } from "./support.ts";

const finish = playing(["touch done"]);
const failing = playing(["true"]);
const solved = (arms) => ({ type: "end", arms, status: "scored", stop: "finished", grade: { resolved: true } });

describeNeeding("a cohort that changes hands", needsRedis, () => {
  test("BullMQ moves a job whose lock is gone, and its first worker's late records are not written", async () => {
    const gate = held(failing);
    const server = await chatServer({ reply: gate.reply });
    const queue = await localQueue({ leaseSeconds: 6 });
    const running = study({ server, defaults: oneArm }).run({ backend: queue.backend });
    const { session, take, sendLate } = await manualWorker(queue.redis.url);
    const { job, arms } = await take();
    expect(await client(queue.redis.url).del(`ablate:cohorts:${job.id}:lock`)).toBe(1);
    queue.worker();
    await until(() => session.stopping.aborted);
    expect(await Promise.race([until(() => server.inFlight > 0), running.then(rowsOf)])).toBe(true);
    expect(queue.notices.join()).toContain("manual was lost. Its lock on a cohort ran out.");
    await sendLate("append", job.id, solved(arms));
    gate.open();
    expect(rowsOf(await running)).toMatchObject([{ status: "scored", resolved: false }]);
  });

  test("BullMQ retries a job that met an error, and it waits for another worker", async () => {
    const tasks = { mute: { files: { "tests/test.sh": "true\n" } } };
    const queue = await localQueue();
    const running = study({ server: await chatServer({ reply: finish }), tasks, defaults: oneArm }).run({
      backend: queue.backend,
    });
    const { session, take } = await manualWorker(queue.redis.url);
    const { leave } = queue.worker();
    const redis = client(queue.redis.url);
    await until(async () => (await redis.zcard("ablate:cohorts:delayed")) === 1);
    await leave();
    const { job, arms, records } = await take();
    expect(job.attemptsMade).toBeGreaterThan(0);
    expect(records.map(({ type }) => type)).toEqual(expect.arrayContaining(["step"]));
    expect(records.map(({ type }) => type)).not.toContain("end");
    await session.call("append", job.id, { type: "end", arms, status: "error", error: "Here too." });
    expect(await session.call("finish", job.id)).toBe("complete");
    expect(rowsOf(await running)).toMatchObject([{ status: "error", error: "Here too." }]);
  });

  test("a worker that is winding down keeps a job's cohort until it leaves, and is not taken for lost", async () => {
    const queue = await localQueue();
    const running = study({ server: await chatServer({ reply: finish }), defaults: oneArm }).run({
      backend: queue.backend,
    });
    const [first, second] = [await manualWorker(queue.redis.url), await manualWorker(queue.redis.url)];
    const { job, arms } = await first.take();
    first.session.stop(new Error("It was told to stop."));
    await first.session.call("plan");
    expect(await second.session.call("start", job.id)).toBe("retry");
    await first.session.call("append", job.id, solved(arms));
    await first.leave("It has wound down.");
    expect(rowsOf(await running)).toMatchObject([{ resolved: true }]);
    expect(queue.notices.join()).not.toContain("lost");
  });

  test("a worker keeps its cohort for longer than the lease, and through cut connections", async () => {
    const gate = held(finish);
    const server = await chatServer({ reply: gate.reply });
    const queue = await localQueue({ leaseSeconds: 6 });
    const running = study({ server, defaults: oneArm }).run({ backend: queue.backend });
    queue.worker();
    await until(() => server.inFlight === 1);
    const redis = client(queue.redis.url);
    const [lock] = await redis.keys("ablate:cohorts:*:lock");
    await redis.client("KILL", "TYPE", "normal");
    const expiry = async () => Number(await redis.call("PEXPIRETIME", lock));
    const first = await expiry();
    await until(async () => (await expiry()) > first + 7000);
    gate.open();
    expect(rowsOf(await running)).toMatchObject([{ resolved: true, recovery: "none" }]);
    expect([server.received, queue.notices.join()]).toEqual([2, expect.not.stringContaining("lost")]);
  });

  test("a cohort that loses five workers at one step stays pending, and the others go on", async () => {
    const server = await chatServer({ reply: finish });
    const queue = await localQueue();
    const running = study({ server, tasks: numbered(2), defaults: oneArm }).run({ backend: queue.backend });
    for (let n = 0; n < 5; n++) {
      const { session, take, inject } = await manualWorker(queue.redis.url);
      const { job } = await take();
      // The coordinator finds that the calls before this one are missing.
      await inject({ seq: 1000, type: "heartbeat" });
      await until(() => session.stopping.aborted);
      await job.moveToWait(job.token);
    }
    queue.worker();
    expect(rowsOf(await running).map(({ status }) => status)).toEqual(["pending", "scored"]);
    expect(queue.notices.join()).toContain("t0 and m stays pending, since 5 workers were lost");
  });

  test("jobs that Redis has lost are added again", async () => {
    const server = await chatServer({ reply: finish });
    const queue = await localQueue();
    const running = study({ server, tasks: numbered(2), defaults: oneArm }).run({ backend: queue.backend });
    await manualWorker(queue.redis.url);
    const redis = client(queue.redis.url);
    await until(async () => (await redis.llen("ablate:cohorts:wait")) === 2);
    await redis.flushdb();
    queue.worker();
    expect(rowsOf(await running).map(({ resolved }) => resolved)).toEqual([true, true]);
  });
});

describeNeeding("a session's messages", needsRedis, () => {
  test("a call that arrives twice is made once, and a missing answer ends the session", async () => {
    const server = await chatServer({ reply: finish });
    const queue = await localQueue();
    const running = study({ server, defaults: oneArm }).run({ backend: queue.backend });
    const { session, take, requests, inject } = await manualWorker(queue.redis.url);
    const { job } = await take();
    // A second `start` would find the cohort owned, and drop its owner.
    for (const request of requests()) await inject(request);
    await session.call("plan");
    await send(client(queue.redis.url), answersKey(requests()[0].session), { seq: 1000, type: "heartbeat" });
    await until(() => session.closed.aborted);
    expect(session.closed.reason).toMatchObject({ kind: "lost", message: "Redis lost a message." });
    await job.moveToWait(job.token);
    queue.worker();
    expect(rowsOf(await running)).toMatchObject([{ resolved: true }]);
    expect(queue.notices.filter((text) => text.includes("manual"))).toEqual([
      expect.stringContaining("has joined"),
      expect.stringContaining("has lost the coordinator. Redis lost a message."),
    ]);
  });

  test("32 MB pass through a stream whole, and Redis keeps none of what has been read", async () => {
    const redis = client((await redisServer()).url);
    const [stop, received] = [new AbortController(), []];
    onTestFinished(() => stop.abort());
    receive(redis, "a", stop.signal, (record) => received.push(record)).catch(() => {});
    const record = { type: "anything", data: randomBytes(1_125_000).toString("base64") };
    let peak = 0;
    for (let n = 0; n < 22; n++) {
      await send(redis, "a", record);
      await until(() => received.length > n);
      peak = Math.max(peak, await redis.memory("USAGE", "a"));
    }
    expect(received.map(({ data }) => data === record.data)).toEqual(Array(22).fill(true));
    expect(peak).toBeLessThan(4_000_000);
  });
});
