import { spawn } from "node:child_process";
import { randomBytes } from "node:crypto";
import { createInterface } from "node:readline";
import { z } from "zod";
import { abortable } from "../../../../util/abort.ts";
import { parseJson } from "../../../../util/json.ts";
import { packagePath } from "../../../../util/package.ts";
import { trySignal } from "../../host.ts";
import { SandboxError } from "../../sandbox.ts";
import { SwerexClient } from "./client.ts";

const STOP_MS = 60_000;
const ALIVE_SECONDS = 300;
const LONGEST_TIMER_MS = 2 ** 31 - 1;

export const scriptPath = (name: string) => packagePath("harness/sandbox/backends/swerex/scripts", name);

const SHIPPED: Record<string, string[]> = {
  container: ["bash", scriptPath("container.sh")],
  modal: ["python3", scriptPath("modal_sandbox.py")],
};

const announcementSchema = z.object({
  url: z.url({ protocol: /^https?$/ }),
  token: z.string().regex(/^[!-~]{8,}$/),
  image: z
    .object({
      id: z.string().min(1),
      platform: z.string().optional(),
      config: z
        .object({
          User: z.string().optional(),
          WorkingDir: z.string().optional(),
          Entrypoint: z.array(z.string()).nullish(),
          Volumes: z.record(z.string(), z.unknown()).nullish(),
          Env: z.array(z.string()).nullish(),
        })
        .optional(),
    })
    .nullish(),
  enforces: z.array(z.enum(["cpus", "memory_mb", "processes"])).optional(),
});

/** What a start command prints. */
export type ServerAddress = z.output<typeof announcementSchema>;

/** A line of JSON, or an address and a token. */
function announcementIn(line: string): ServerAddress | undefined {
  const [url, token, ...rest] = line.trim().split(/\s+/);
  return announcementSchema.safeParse(parseJson(line) ?? (rest.length === 0 && { url, token })).data;
}

export interface Server extends ServerAddress {
  client: SwerexClient;
  /** Closes the start command's input, and waits for it to end. */
  stop(): Promise<void>;
}

export interface Launch {
  start: string;
  cwd: string;
  variables: Record<string, string>;
  seconds: number;
  signal?: AbortSignal;
}

/** Runs a grid's start command, and resolves once the server that it names answers. */
export async function launchServer({ start, cwd, variables, seconds, signal }: Launch): Promise<Server> {
  const [program = "", ...args] = Object.hasOwn(SHIPPED, start)
    ? (SHIPPED[start] ?? [])
    : ["bash", "--norc", "-c", start];
  const tokens = [randomBytes(24).toString("hex")];
  const env = { ...process.env, ...variables, ABLATE_TOKEN: tokens[0] };
  // Its input closes when this process ends, however it ends.
  const child = spawn(program, args, { cwd, env, detached: true });
  child.stdin.on("error", () => {});
  let stderr = "";
  child.stderr.on("data", (bytes) => {
    stderr = (stderr + bytes).slice(-20_000);
  });

  const gone = new AbortController();
  const fail = (problem: string) => {
    const said = tokens.reduce((text, token) => text.replaceAll(token, "[token]"), stderr).trim();
    gone.abort(new SandboxError(`The start command of swerex ${problem}. ${said.slice(-1500)}`.trim()));
  };
  let announced: ServerAddress | undefined;
  const announcement = new Promise<ServerAddress>((resolve) => {
    createInterface(child.stdout).on("line", (line) => {
      if (announced) return;
      announced = announcementIn(line);
      if (!announced) return;
      tokens.push(announced.token);
      resolve(announced);
    });
  });
  const ended = new Promise<void>((resolve) => {
    child.on("error", (error) => fail(`could not run: ${error.message}`));
    child.on("close", (status, killedBy) => {
      // One that leaves its server running may exit. Its output is not quoted, since that may hold a token.
      if (status !== 0) fail(`ended with ${killedBy ?? `status ${status}`}`);
      else if (!announced) fail("printed no line with an address and a token of 8 or more characters");
      resolve();
    });
  });

  const signalAll = (name: NodeJS.Signals) => child.pid && trySignal(-child.pid, name);
  async function stop(): Promise<void> {
    gone.abort(new SandboxError("The SWE-ReX server was stopped."));
    child.stdin.end();
    const timer = setTimeout(signalAll, STOP_MS, "SIGKILL");
    await ended;
    clearTimeout(timer);
  }

  const timer = setTimeout(fail, Math.min(1000 * seconds, LONGEST_TIMER_MS), `took more than ${seconds} s`);
  try {
    const connecting = abortable(announcement, gone.signal).then(async (found) => {
      clearTimeout(timer);
      const client = new SwerexClient(found.url, found.token, gone.signal);
      await client.awaitAlive(ALIVE_SECONDS);
      return { ...found, client, stop };
    });
    return await (signal ? abortable(connecting, signal) : connecting);
  } catch (error) {
    if (!announced && child.exitCode === null) signalAll("SIGTERM");
    await stop();
    throw error;
  } finally {
    clearTimeout(timer);
  }
}
