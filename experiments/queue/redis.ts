import { isIP } from "node:net";
import { Redis, type RedisOptions } from "ioredis";
import { abortable, sleep } from "../../util/abort.ts";
import { codeOf, Failure, messageOf, UsageError } from "../../util/errors.ts";

const PASSWORD_VARIABLE = "ABLATE_QUEUE_PASSWORD";
const RETRY_SECONDS = 0.5;
const CONNECT_SECONDS = 20;
const CLEAN_UP_SECONDS = 3;
/** The error codes of connecting to a server that has not started yet. */
const UNREACHABLE_CODES = ["ECONNREFUSED", "ENOTFOUND", "EAI_AGAIN", "ETIMEDOUT", "EHOSTUNREACH", "ENETUNREACH"];

export interface QueueAddress {
  /** Without the password. */
  shown: string;
  options: RedisOptions;
}

export function parseAddress(text: string): QueueAddress {
  const url = URL.parse(text.trim());
  try {
    if (!url?.hostname || !/^rediss?:$/.test(url.protocol) || !/^\/?\d*$/.test(url.pathname)) throw new Error();
    if (url.search || url.hash) throw new Error();
    const host = url.hostname.replace(/^\[|\]$/g, "");
    const options = {
      host,
      port: Number(url.port || 6379),
      db: Number(url.pathname.slice(1)),
      username: decodeURIComponent(url.username) || undefined,
      password: decodeURIComponent(url.password) || process.env[PASSWORD_VARIABLE]?.trim() || undefined,
      tls: url.protocol === "rediss:" ? { servername: isIP(host) ? undefined : host } : undefined,
    };
    return { shown: `${url.protocol}//${url.host}${url.pathname}`, options };
  } catch {
    // The text is not repeated, since a password may be anywhere in it.
    throw new UsageError(
      "--queue: expected redis://HOST[:PORT][/DATABASE], or rediss:// for TLS. " +
        `Put a password in ${PASSWORD_VARIABLE}, or percent-encode it in the address as redis://:PASSWORD@HOST.`,
    );
  }
}

class Unreachable extends Failure {}

function explain(error: unknown, { shown }: QueueAddress): Failure {
  const [code = "", message] = [codeOf(error), messageOf(error)];
  if (UNREACHABLE_CODES.includes(code)) return new Unreachable(`Redis at ${shown} cannot be reached (${code}).`);
  if (message.startsWith("LOADING")) return new Unreachable(`Redis at ${shown} is starting.`);
  const remedy = /NOAUTH|WRONGPASS/.test(message)
    ? `Give the right password in ${PASSWORD_VARIABLE}.`
    : /certificate/i.test(message)
      ? "To trust a private authority, name its certificate's file in NODE_EXTRA_CA_CERTS."
      : "Check the address: it starts with rediss:// if the server uses TLS, and with redis:// if not.";
  return new UsageError(`Redis at ${shown} cannot be used: ${message.replace(/\.?\s*$/, ".")} ${remedy}`);
}

async function connectOnce(address: QueueAddress, signal: AbortSignal): Promise<Redis> {
  const redis = new Redis({
    ...address.options,
    lazyConnect: true,
    // Commands wait through an outage, as BullMQ requires.
    maxRetriesPerRequest: null,
    retryStrategy: () => RETRY_SECONDS * 1000,
  });
  const failed = new Promise<never>((_, reject) => redis.on("error", reject));
  try {
    const connected = Promise.race([failed, redis.connect().then(() => redis.ping())]);
    await abortable(connected, AbortSignal.any([signal, AbortSignal.timeout(CONNECT_SECONDS * 1000)]));
    return redis;
  } catch (error) {
    redis.disconnect();
    signal.throwIfAborted();
    throw explain(error, address);
  }
}

interface ConnectOptions {
  signal: AbortSignal;
  say(text: string): void;
  waitForServer?: boolean;
}

/** A connection that, once made, is made again whenever it drops. */
export async function connect(address: QueueAddress, { signal, say, waitForServer }: ConnectOptions): Promise<Redis> {
  let redis: Redis | undefined;
  for (let tries = 0; !redis; tries++) {
    redis = await connectOnce(address, signal).catch(async (error: unknown) => {
      if (!waitForServer || !(error instanceof Unreachable)) throw error;
      if (tries === 0) say(`${error.message} Waiting for it.`);
      await sleep(RETRY_SECONDS, signal);
      return undefined;
    });
  }
  let down = false;
  redis.on("reconnecting", () => {
    if (!down) say(`Redis at ${address.shown} is out of reach. Waiting for it.`);
    down = true;
  });
  redis.on("ready", () => {
    if (down) say("Redis is back.");
    down = false;
  });
  return redis;
}

/** Waits a few seconds at most for clean-up work, since Redis may be down. */
export async function withCleanUpTimeout(work: Promise<unknown>): Promise<void> {
  const done = new AbortController();
  await Promise.race([work, sleep(CLEAN_UP_SECONDS, done.signal)]).catch(() => {});
  done.abort();
}
