import { setTimeout as sleep } from "node:timers/promises";
import { afterEach, describe, expect, test, vi } from "vitest";
import { Budget, reserveIn } from "../../harness/models/budget.ts";
import { BudgetExhausted, EndpointClosed, EndpointPaused } from "../../harness/models/endpoint.ts";
import { LocalGate } from "../../harness/models/gate.ts";
import { ModelError } from "../../harness/models/model.ts";
import { openEndpoint, openEndpoints } from "../../harness/models/open.ts";
import { billedCost } from "../../harness/models/prices.ts";
import { modelsSchema } from "../../harness/models/settings.ts";
import { seededRandom } from "../../util/random.ts";
import { freePort } from "../support/ports.ts";
import { ask, failureOf, open, serve, served } from "./served.ts";

const REPLY = {
  message: { role: "assistant", text: "Done.", calls: [] },
  finish: "stop",
  usage: { fresh: 1, cacheRead: null, cacheWrite: null, output: 1 },
};
const many = (count, make) => Promise.all(Array.from({ length: count }, (_, index) => make(index)));

/** Calls as a sweep does, waiting out every pause. */
async function persist(endpoint, request, options) {
  for (;;) {
    try {
      return await endpoint.call(request, options);
    } catch (error) {
      if (!(error instanceof EndpointPaused)) throw error;
      await endpoint.ready();
    }
  }
}

/** An endpoint on a fake clock. `behave` gives the `[kind, details]` of an attempt's failure, or nothing. */
function simulated(behave, gateOptions, seconds = 0) {
  vi.useFakeTimers();
  vi.spyOn(Math, "random").mockImplementation(seededRandom("jitter"));
  const now = () => performance.now() / 1000;
  const times = [];
  let inFlight = 0;
  const model = {
    async complete(request) {
      times.push(now());
      const failure = behave({ request, time: now(), attempt: times.length, inFlight });
      if (failure) throw new ModelError(failure[0], `It is ${failure[0]}.`, failure[1]);
      inFlight += 1;
      if (seconds) await new Promise((resolve) => setTimeout(resolve, seconds * 1000));
      inFlight -= 1;
      return REPLY;
    },
  };
  // The gate's values must survive a trip to another machine.
  const gate = new LocalGate(gateOptions);
  const copy = (value) => value && JSON.parse(JSON.stringify(value));
  const remote = {
    admit: async (asked, signal) => copy(await gate.admit(copy(asked), signal)),
    settle: async (permit, outcome) => copy(await gate.settle(copy(permit), copy(outcome))),
    ready: async (signal) => copy(await gate.ready(signal)),
  };
  return { endpoint: openEndpoint(model, remote), gate, times, now };
}

async function run(promise) {
  const [result] = await Promise.all([promise, vi.runAllTimersAsync()]);
  return result;
}

afterEach(() => {
  vi.useRealTimers();
  vi.restoreAllMocks();
  vi.unstubAllEnvs();
});

describe("on a fake clock", () => {
  test("backoff grows, and callers that failed together do not retry together", async () => {
    const tries = new Map();
    const { endpoint } = simulated(({ request, time }) => {
      tries.set(request, [...(tries.get(request) ?? []), time]);
      return tries.get(request).length < 5 && ["transient"];
    });
    await run(many(20, (index) => endpoint.call(ask(`${index}`))));
    for (const times of tries.values()) {
      const gaps = times.slice(1).map((time, index) => time - times[index]);
      expect(gaps[0]).toBeGreaterThan(0.04);
      expect(gaps[3]).toBeGreaterThan(3 * gaps[0]);
    }
    expect(new Set([...tries.values()].map((times) => times[4])).size).toBeGreaterThan(10);
  });

  test("a Retry-After holds back every caller, and waiting is not counted as the call's time", async () => {
    const { endpoint, times } = simulated(({ attempt }) => attempt === 1 && ["throttled", { retryAfterSeconds: 20 }]);
    const first = endpoint.call(ask("first"));
    await vi.advanceTimersByTimeAsync(1000);
    const answers = await run(Promise.all([first, endpoint.call(ask("second"))]));
    expect(times.map((time) => Math.floor(time))).toEqual([0, 20, 20]);
    expect(answers.map(({ seconds }) => seconds)).toEqual([0, 0]);
  });

  test("concurrency falls to what the server takes, and rises when it takes more", async () => {
    let capacity = 8;
    const { endpoint, gate, times } = simulated(
      ({ inFlight }) => inFlight >= capacity && ["throttled"],
      { maxConcurrency: 64 },
      1,
    );
    const sweep = () =>
      many(64, async (caller) => {
        for (let turn = 0; turn < 30; turn++) await persist(endpoint, ask(`${caller}/${turn}`));
      });
    await run(sweep());
    expect(times.length).toBeLessThan(64 * 30 * 1.1);
    // A server that was kept full would have taken 240 s.
    expect(times.at(-1)).toBeLessThan(400);
    expect(gate.state().limit).toBeLessThan(16);
    capacity = 1000;
    await run(sweep());
    expect(gate.state().limit).toBeGreaterThan(48);
  });

  test.each(["quota", "unreachable", "transient"])("an hour of %s pauses, is probed gently, and ends", async (kind) => {
    const { endpoint, gate, times, now } = simulated(({ time, attempt }) => attempt > 1 && time < 3600 && [kind]);
    await endpoint.call(ask());
    const calls = many(30, (index) => persist(endpoint, ask(`${index}`)));
    await vi.advanceTimersByTimeAsync(600_000);
    expect(gate.state()).toMatchObject({ inFlight: 0, waiting: 0, paused: `It is ${kind}.` });
    expect(await run(calls)).toHaveLength(30);
    expect(times.filter((time) => time > 60 && time < 3600).length).toBeLessThan(250);
    expect(now()).toBeLessThan(3600 + 310);
    expect(gate.state().paused).toBeUndefined();
  });

  test.each(["quota", "transient"])("%s for longer than the longest wait closes the endpoint", async (kind) => {
    const { endpoint, now } = simulated(() => [kind, { status: 503 }], { maxWaitSeconds: 900 });
    const errors = await run(many(5, (index) => failureOf(persist(endpoint, ask(`${index}`)))));
    for (const error of errors) expect(error).toBeInstanceOf(EndpointClosed);
    expect(now()).toBeGreaterThanOrEqual(900);
    expect(now()).toBeLessThan(960);
  });

  test("an address where nothing has ever answered is given up within a minute", async () => {
    const { endpoint, now } = simulated(() => ["unreachable"]);
    expect(await run(failureOf(persist(endpoint, ask())))).toBeInstanceOf(EndpointClosed);
    expect(now()).toBeLessThan(60);
  });

  test("one request that always gets a 500 fails alone", async () => {
    const poison = ask("poison");
    const { endpoint, gate } = simulated(({ request }) => request === poison && ["transient", { status: 500 }], {}, 1);
    const others = async () => {
      for (let turn = 0; turn < 100; turn++) await endpoint.call(ask(`${turn}`));
    };
    const [error] = await run(Promise.all([failureOf(persist(endpoint, poison)), others()]));
    expect(error).toBeInstanceOf(ModelError);
    expect(gate.state()).toMatchObject({ paused: undefined, closed: undefined });
  });

  test("a caller that fails fast gets three attempts", async () => {
    const { endpoint, times } = simulated(() => ["transient"]);
    expect(await run(failureOf(endpoint.call(ask(), { failFast: true })))).toBeInstanceOf(ModelError);
    expect(times).toHaveLength(3);
  });

  test("a caller that is cancelled while it waits leaves nothing behind", async () => {
    const { endpoint, gate } = simulated(() => ["quota"]);
    await failureOf(endpoint.call(ask()));
    const controller = new AbortController();
    const waiting = failureOf(endpoint.ready(controller.signal));
    controller.abort("stop");
    expect(await waiting).toBe("stop");
    expect([vi.getTimerCount(), gate.state().inFlight]).toEqual([0, 0]);
  });
});

describe("against a server", { timeout: 60_000 }, () => {
  test("every failed attempt is reported before the reply", async () => {
    const { endpoint, server } = await served("chat");
    server.inject("throttle", "unavailable", "cut");
    const failed = [];
    const { reply } = await endpoint.call(ask(), { onFailedAttempt: (attempt) => void failed.push(attempt) });
    expect(reply.message.text).toBe("Done.");
    expect(failed).toMatchObject([{ status: 429 }, { status: 503 }, { usage: { estimated: true } }]);
  });

  test("a stream that the caller has begun to see is not retried", async () => {
    const { endpoint, server } = await served("chat", { fault: () => "cut" });
    expect(await failureOf(endpoint.call(ask(), { onDelta() {} }))).toBeInstanceOf(ModelError);
    expect(server.received).toBe(1);
  });

  test("bad credentials close the endpoint at the first attempt", async () => {
    vi.stubEnv("KEY", "wrong");
    const { endpoint } = await served("chat", { key: "right" }, { api_key_env: "KEY" });
    const onFailedAttempt = vi.fn();
    for (const text of ["one", "two"]) {
      expect(await failureOf(endpoint.call(ask(text), { onFailedAttempt }))).toBeInstanceOf(EndpointClosed);
    }
    expect(onFailedAttempt).toHaveBeenCalledOnce();
  });

  test("max_concurrency bounds the calls in flight", async () => {
    const held = [];
    const reply = () => new Promise((resolve) => held.push(resolve));
    const { endpoint, gate } = await served("chat", { reply }, { max_concurrency: 3 });
    const calls = many(9, () => endpoint.call(ask()));
    for (const waiting of [6, 3, 0]) {
      await expect.poll(() => held.length, { timeout: 30_000 }).toBe(3);
      expect(gate.state()).toMatchObject({ inFlight: 3, waiting });
      for (const answer of held.splice(0)) answer("Done.");
    }
    await calls;
  });

  test("a conversation keeps to one replica until that one dies", async () => {
    const servers = [await serve("chat", { port: await freePort() }), await serve("chat")];
    const { endpoint } = await open({ base_url: servers.map(({ url }) => url) });
    const turn = () => many(6, (index) => endpoint.call(ask(`${index}`), { affinity: `${index}` }));
    for (let turns = 0; turns < 4; turns++) await turn();
    const seen = servers.map(({ requests }) => new Set(requests.map(({ messages }) => messages[0].text)).size);
    expect(seen).toEqual([3, 3]);
    await servers[0].close();
    await turn();
    expect(servers[1].received).toBe(12 + 6);
  });

  test.each(["chat", "responses", "anthropic", "gemini"])("50 calls at once to %s keep to a budget", async (api) => {
    const price = { input: 10, output: 100, cache_write: 12.5 };
    const budget = new Budget(0.25);
    // The worst that a server can do: a token for every byte, and every reply as long as it may be.
    const worst = {
      count: (text) => Buffer.byteLength(text),
      reply: () => sleep(10, { text: "…", outputTokens: 1e6 }),
    };
    const { endpoint, server } = await served(api, worst, { price }, { budget });
    const request = { ...ask("語".repeat(100)), maxTokens: 100 };
    const results = await many(50, () => endpoint.call(request).catch((error) => error));

    const answers = results.filter((result) => !(result instanceof BudgetExhausted));
    const spent = answers.reduce((sum, { reply }) => sum + billedCost(reply, price), 0);
    expect(answers).toHaveLength(server.billed.calls);
    expect(spent).toBeLessThanOrEqual(0.25);
    expect(spent).toBeGreaterThan(0.23);
    expect(budget.spentUsd).toBeCloseTo(spent, 9);
    expect(budget.reservedUsd).toBe(0);
  });

  test("a reservation in several budgets is all or nothing, and is settled once", async () => {
    const [session, total] = [new Budget(5), new Budget(3)];
    await expect(reserveIn([session, undefined, total], 4)).rejects.toThrow(BudgetExhausted);
    const reservation = await reserveIn([session, total], 2);
    reservation.settle();
    reservation.settle(1);
    for (const budget of [session, total]) expect([budget.spentUsd, budget.reservedUsd]).toEqual([2, 0]);
  });

  test("a cut stream is charged to the budget", async () => {
    const budget = new Budget(1);
    const price = { input: 1, output: 1 };
    const { endpoint, server } = await served("chat", {}, { price }, { budget });
    server.inject("cut");
    const { reply } = await endpoint.call(ask());
    expect(budget.spentUsd).toBeGreaterThan(billedCost(reply, price));
  });

  test("a budget is refused with an unpriced model", async () => {
    const models = modelsSchema.parse({ free: { api: "scripted" } });
    await expect(openEndpoints(models, { baseDir: ".", budget: new Budget(1) })).rejects.toThrow(/"free" has no price/);
  });
});
