import { readFileSync } from "node:fs";
import { basename, dirname } from "node:path";
import { buffer } from "node:stream/consumers";
import { sleep } from "../../../../util/abort.ts";
import type { BackendContext, SandboxBackend, Shell } from "../../backend.ts";
import { HOSTNAME } from "../../conventions.ts";
import { MOUNT_ROOT, type Mount, mountsOf } from "../../mounts.ts";
import { type EnvironmentSpec, type LimitName, SandboxError } from "../../sandbox.ts";
import { LIMIT_NAMES, type ResourceLimits } from "../../settings.ts";
import { READ_LIMITS } from "../engine-limits.ts";
import type { SwerexClient } from "./client.ts";
import { launchServer, type Server, type ServerAddress, scriptPath } from "./launch.ts";
import { BridgeStreams, SPOOL } from "./streams.ts";

/** A server that hears nothing for this long ends itself, as after the loss of this machine. */
const LEASE_SECONDS = 300;
/** What the server takes of its container's memory. */
const SERVER_MB = 128;
/** A checkpoint counts files that are younger than this at the start as the sandbox's own. */
const SETTLE_SECONDS = 2;
/** A hosted service may take long to find a machine. */
const LEAST_START_SECONDS = 1200;

/** Runs `$0` with the server's own Python, as its child. */
const WITH_SERVER_PYTHON = 'exec "$(readlink /proc/$PPID/exe)" -I -S -B -c "$0" "$1"';
const FINGERPRINT = `find / -xdev -type f ! -path '/etc/host*' ! -path /etc/resolv.conf ! -path '/run/*' ! -path '/.*' \
  -printf '%p %s %T@\\n' | LC_ALL=C sort | sha256sum`;

interface Description {
  image: NonNullable<ServerAddress["image"]> & { platform: string };
  /** Whether the start command named the image, and so can be asked for the same one again. */
  isNamed: boolean;
  enforces: LimitName[];
}

/** Each limit that the server's control group shows. */
function limitsIn(text: string, { cpus = 0, memoryMb, processes }: ResourceLimits): LimitName[] {
  const seen = text.split(/\s+/).map(Number);
  const values = {
    cpus: cpus ? [Math.round(cpus * 100_000)] : [],
    memory_mb: [memoryMb, memoryMb + SERVER_MB].map((mb) => Math.round(mb) * 2 ** 20),
    processes: [processes],
  };
  return LIMIT_NAMES.filter((name) => values[name].some((value) => seen.includes(value)));
}

/** Asks the server for what its start command did not say. */
async function describe({ client, image, enforces }: Server, limits: ResourceLimits): Promise<Description> {
  const bash = async (script: string) => (await client.execute("describe itself", ["bash", "-c", script])).trim();
  const [machine, workdir] = (await bash("uname -m; pwd")).split("\n");
  return {
    image: {
      id: image?.id ?? `files:${(await bash(FINGERPRINT)).slice(0, 64)}`,
      platform: image?.platform ?? `linux/${{ x86_64: "amd64", aarch64: "arm64" }[machine ?? ""] ?? machine}`,
      config: image?.config ?? (workdir === "/" ? {} : { WorkingDir: workdir }),
    },
    isNamed: Boolean(image),
    enforces: enforces ?? limitsIn(await bash(READ_LIMITS), limits),
  };
}

/** Copies host files to the server, and gives the path there for each mount's target. */
async function uploadMounts(client: SwerexClient, mounts: Mount[]): Promise<Record<string, string>> {
  const { create } = await import("tar");
  const sources: Record<string, string> = {};
  for (const [index, { source, target }] of mounts.entries()) {
    const folder = `${MOUNT_ROOT}/uploads/${index}`;
    const options = { cwd: dirname(source), portable: true, strict: true, gzip: { level: 1 } };
    await client.upload(`${folder}/.tgz`, await buffer(create(options, [`./${basename(source)}`])));
    await client.execute("unpack a mount", ["sh", "-c", 'tar -xzpf "$0/.tgz" -C "$0" && rm "$0/.tgz"', folder]);
    sources[target] = `${folder}/${basename(source)}`;
  }
  if (mounts.length > 0) await sleep(SETTLE_SECONDS);
  return sources;
}

async function startShell(server: Server, spec: EnvironmentSpec, { image }: Description): Promise<Shell> {
  const { client, token } = server;
  const all = mountsOf(spec);
  const socket = all.find(({ type }) => type === "socket");
  const config = {
    ...{ spool: SPOOL, mountRoot: MOUNT_ROOT, hostname: HOSTNAME, leaseSeconds: LEASE_SECONDS },
    // Enough to find the token in a variable. The whole of it must not be on a command line.
    token: token.slice(0, token.length / 2),
    network: spec.network,
    env: image.config?.Env,
    socket: socket?.target,
    mounts: await uploadMounts(
      client,
      all.filter((mount) => mount !== socket),
    ),
  };
  const bridge = readFileSync(scriptPath("bridge.py"), "utf8");
  await client.execute("start a bash", ["sh", "-c", WITH_SERVER_PYTHON, bridge, JSON.stringify(config)]);
  const streams = new BridgeStreams(client, socket?.source);
  const { stdin, stdout, stderr } = streams;
  return { stdin, stdout, stderr, close: () => streams.close().then(server.stop) };
}

/** Sandboxes behind SWE-ReX servers, each of which the grid's start command launches for one sandbox. */
export function swerexBackend({ settings, baseDir, limits, notify }: BackendContext): SandboxBackend {
  const described = new Map<string, Promise<Description>>();

  function variablesOf(spec: EnvironmentSpec) {
    const { image = { name: settings.image } } = spec;
    const { cpus = "", memoryMb, processes } = limits(spec);
    return {
      ABLATE_IMAGE: "name" in image ? image.name : "",
      ABLATE_BUILD_CONTEXT: "buildContext" in image ? image.buildContext : "",
      ABLATE_CPUS: `${cpus}`,
      ABLATE_MEMORY_MB: `${Math.round(memoryMb)}`,
      ABLATE_SERVER_MB: `${SERVER_MB}`,
      ABLATE_PROCESSES: `${processes}`,
      ABLATE_NETWORK: spec.network,
      ABLATE_ALLOW_HOST_LOOPBACK: settings.allow_host_loopback ? "1" : "",
    };
  }

  async function launch(spec: EnvironmentSpec, imageId: string, signal?: AbortSignal): Promise<Server> {
    const variables = { ...variablesOf(spec), ABLATE_IMAGE_ID: imageId };
    const seconds = Math.max(spec.buildSeconds, LEAST_START_SECONDS);
    const server = await launchServer({ start: settings.start ?? "", cwd: baseDir, variables, seconds, signal });
    if (!/^(https:|http:\/\/(127\.[\d.]+|localhost|\[::1\])(:|\/|$))/.test(server.url))
      notify("A SWE-ReX server is reached over plain HTTP, so its token and the agent's files travel unencrypted.");
    return server;
  }

  async function probe(spec: EnvironmentSpec, signal?: AbortSignal): Promise<Description> {
    const server = await launch(spec, "", signal);
    try {
      return await describe(server, limits(spec));
    } finally {
      // The start command may have exited, and left the server to end itself.
      await server.client.execute("stop", ["sh", "-c", "kill $PPID"]).catch(() => {});
      await server.stop();
    }
  }

  return {
    canMount: true,
    whyNot: ({ image }) =>
      image && "buildContext" in image && (image.dockerfile || image.target || image.args)
        ? "it cannot give a build the options of a compose file"
        : undefined,
    async prepare(spec, signal) {
      const variables = variablesOf(spec);
      const key = JSON.stringify(variables);
      const describing = described.get(key)?.catch(() => probe(spec, signal)) ?? probe(spec, signal);
      described.set(key, describing);
      const description = await describing;
      const { image, isNamed, enforces } = description;
      return {
        image: { ...image, name: variables.ABLATE_IMAGE || "Dockerfile" },
        enforces,
        async start() {
          const server = await launch(spec, isNamed ? image.id : "");
          try {
            if (server.image && server.image.id !== image.id)
              throw new SandboxError(`The start command gave the image ${server.image.id}, and earlier ${image.id}.`);
            return await startShell(server, spec, description);
          } catch (error) {
            await server.stop();
            throw error;
          }
        },
      };
    },
  };
}
