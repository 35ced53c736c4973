import type { Redis } from "ioredis";
import { UsageError } from "../../util/errors.ts";
import { version } from "../../util/package.ts";
import { FORMAT_VERSION } from "../journal/manifest.ts";

// What the coordinator and its workers agree on. All that Redis holds can be made again from the coordinator.

const PROTOCOL = 5;
export const VERSION = `${version} (queue ${PROTOCOL}, journal ${FORMAT_VERSION})`;

export const QUEUE = { name: "cohorts", prefix: "ablate" };
export const ANNOUNCEMENT_KEY = "ablate:coordinator";
/** All workers' calls share one stream, so a worker's last call is read before its successor's first. */
export const callsKey = (coordinatorId: string) => `ablate:calls:${coordinatorId}`;
export const answersKey = (sessionId: string) => `ablate:answers:${sessionId}`;

/** In place of a model's name: the gate that only reserves money, for a route's decision service. */
export const BUDGET_GATE = "";

/** The fewest heartbeats, renewals of a lock and stall checks that there are in a lease. */
export const BEATS_PER_LEASE = 6;
export const beatSecondsOf = (leaseSeconds: number) => Math.min(1, leaseSeconds / BEATS_PER_LEASE);

/** How workers find the coordinator, and how a run reserves a Redis database. It expires with the lease. */
export interface Announcement {
  version: string;
  /** New at each start. */
  id: string;
  runId: string;
  name: string;
  leaseSeconds: number;
}

export async function readAnnouncement(redis: Redis): Promise<Announcement | undefined> {
  const json = await redis.get(ANNOUNCEMENT_KEY);
  return json ? JSON.parse(json) : undefined;
}

/** Replaces only an announcement that agrees with this one in `same`. */
export async function announce(redis: Redis, own: Announcement, same: "id" | "runId", signal: AbortSignal) {
  const found = await readAnnouncement(redis);
  if (found && found[same] !== own[same]) {
    throw new UsageError(
      `The run "${found.name}" is using this queue. Wait until it has ended, or name another database, as in redis://HOST/1.`,
    );
  }
  if (!signal.aborted) await redis.set(ANNOUNCEMENT_KEY, JSON.stringify(own), "PX", Math.ceil(1000 * own.leaseSeconds));
}
