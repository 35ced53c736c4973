import { existsSync } from "node:fs";
import { hostname } from "node:os";
import { basename } from "node:path";
import { messageOf } from "../../../util/errors.ts";
import { type BackendContext, BackendUnavailable, type SandboxBackend, type Shell } from "../backend.ts";
import { BASH, SERVER_ARGV } from "../channel/server.ts";
import { HOSTNAME, RIPGREP } from "../conventions.ts";
import { failureOf } from "../disk.ts";
import { execute, findProgram, hostRipgrep, isAlive, shortHash } from "../host.ts";
import { mountOption, mountsOf } from "../mounts.ts";
import type { EnvironmentSpec, LimitName } from "../sandbox.ts";
import type { SidecarsSpec } from "../sidecars.ts";
import { type Engine, engineImages } from "./engine-images.ts";
import { type LimitSupport, limitOptions, probeLimits } from "./engine-limits.ts";
import { EngineSidecars, removeNetworksAndVolumes } from "./engine-sidecars.ts";
import { type ContainerImage, type ImageLease, Images } from "./images.ts";
import { ALLOW_LOOPBACK, blockLoopback, networkMode, whyNoRoutes } from "./network.ts";

/** Both engines copy the host's proxy settings, which may hold a password, unless these are given. */
const PROXIES = ["http", "https", "ftp", "no", "all"].flatMap((name) => [
  `${name}_proxy`,
  `${name}_proxy`.toUpperCase(),
]);

interface EngineInfo extends Engine {
  cpus: number;
  isPodman: boolean;
  /** An engine in a desktop's virtual machine passes connections on to the desktop's loopback. */
  forwardsLoopback: boolean;
  /** Rootless Podman connects each container with slirp4netns or pasta, and not through a bridge. */
  hasUserNetwork: boolean;
}

/** What every sandbox of one task starts from. */
interface Prepared {
  image: ContainerImage;
  spec: EnvironmentSpec;
  refused: LimitName[];
  rg: string | undefined;
}

/** The reply to `info`, from Docker or from Podman. A `docker` may be Podman under that name. */
type InfoReply =
  | { Name: string; NCPU: number; DockerRootDir: string; OperatingSystem: string }
  | {
      host: { hostname: string; cpus: number; serviceIsRemote: boolean; security: { rootless: boolean } };
      store: { graphRoot: string };
    };

async function askEngine(program: string): Promise<EngineInfo> {
  const info: InfoReply = JSON.parse(await execute([program, "info", "--format", "{{json .}}"], { seconds: 60 }));
  const forwardsLoopback = process.platform !== "linux";
  if ("host" in info) {
    const { hostname: host, cpus, serviceIsRemote, security } = info.host;
    const hasUserNetwork = security.rootless && !serviceIsRemote;
    return { program, host, storage: info.store.graphRoot, cpus, forwardsLoopback, hasUserNetwork, isPodman: true };
  }
  return {
    ...{
      program,
      host: info.Name,
      storage: info.DockerRootDir,
      cpus: info.NCPU,
      hasUserNetwork: false,
      isPodman: false,
    },
    forwardsLoopback: forwardsLoopback || /Docker Desktop|Rancher Desktop/.test(info.OperatingSystem),
  };
}

/** Docker and Podman, through the options that their programs have in common. */
export async function containerBackend(kind: "docker" | "podman", context: BackendContext): Promise<SandboxBackend> {
  const { scratch, settings } = context;
  const program = findProgram(kind) ?? "";
  if (!program) throw new BackendUnavailable(`${kind} is not installed`);
  // Machines may share an engine, and a PID means something only on its own.
  const run = `ablate-${shortHash(`${hostname()} ${scratch.shared}`)}`;
  const label = `ablate.run=${run}`;
  const prefix = `${run}-${basename(scratch.own).toLowerCase()}`;
  const newName = () => `${prefix}-${basename(scratch.path())}`;
  const removeContainers = (names: string[]) => execute([program, "rm", "--force", "--volumes", ...names]);

  /** Removes those of this run's containers whose names pass `test`. */
  async function removeOwn(test: (name: string) => boolean): Promise<void> {
    const list = [program, "ps", "--all", "--filter", `label=${label}`, "--format", "{{.Names}}"];
    const names = (await execute(list, { seconds: 60 })).split("\n").filter((name) => name && test(name));
    if (names.length > 0) await removeContainers(names).catch(() => {});
  }

  const isLeftover = (name: string) => !isAlive(Number.parseInt(name.slice(run.length + 1), 10));
  const [engine] = await Promise.all([askEngine(program), removeOwn(isLeftover)]).catch((error) => {
    throw new BackendUnavailable(messageOf(error));
  });
  if (scratch.crashed) await removeNetworksAndVolumes(program, label, isLeftover).catch(() => {});
  const images = new Images(engineImages(engine), context);
  await images.removeLeftovers();

  const runArgv = (name: string, options: string[], { reference }: ContainerImage, [shell = "", ...args]: string[]) => [
    ...[program, "run", "--rm", "--name", name, "--label", label, "--hostname", HOSTNAME],
    // Docker would take the id of an image that has been removed for a name on Docker Hub.
    ...["--pull", "never", "--log-driver", "none", "--no-healthcheck", "--user", "0:0", ...options],
    ...["--entrypoint", shell, reference, ...args],
  ];

  let support: Promise<LimitSupport> | undefined;
  /** A probe that fails, as on an image without bash, says nothing about the next image. */
  function limitSupport(image: ContainerImage): Promise<LimitSupport> {
    const probe = () =>
      probeLimits((options, script) =>
        execute(runArgv(newName(), [...options, "--network", "none"], image, [...BASH, script])),
      );
    support = support?.catch(probe) ?? probe();
    return support;
  }

  function networkOptions(spec: EnvironmentSpec): string[] {
    if (spec.network === "none") return ["--network", "none"];
    // Podman's own settings may make the host's network the default. A raw socket could get past any route.
    const own = networkMode(spec, settings) === "own" && kind === "podman";
    return own ? ["--network", "private", "--cap-drop", "NET_RAW"] : [];
  }

  /** For a sandbox and for a sidecar alike. */
  function commonOptions(spec: EnvironmentSpec, refused: LimitName[]): string[] {
    const limits = context.limits(spec);
    return [
      // Docker refuses a limit above the CPUs of its machine, which may be a virtual one.
      ...limitOptions({ ...limits, cpus: limits.cpus && Math.min(limits.cpus, engine.cpus) }, refused),
      ...PROXIES.flatMap((variable) => ["--env", `${variable}=`]),
    ];
  }

  function start({ image, spec, refused, rg }: Prepared, name = newName(), network = networkOptions(spec)): Shell {
    const options = [
      ...["--interactive", "--cap-add", "SYS_CHROOT"],
      ...commonOptions(spec, refused),
      ...network,
      ...(rg ? ["--volume", `${rg}:${RIPGREP}:ro`] : []),
      ...mountsOf(spec).flatMap(mountOption),
    ];
    return {
      argv: runArgv(name, options, image, SERVER_ARGV),
      env: process.env,
      setup: `unset ${PROXIES.join(" ")}`,
      ripgrep: rg && RIPGREP,
      async ready() {
        if (!engine.hasUserNetwork || networkMode(spec, settings) !== "own") return;
        await blockLoopback(Number(await execute([program, "inspect", "--format", "{{.State.Pid}}", name])));
      },
      writableLayer(mountinfo) {
        // Only a path with a random id in it is sure to be this container's, and not another machine's.
        const path = /^\S+ \S+ \S+ \S+ \/ .*upperdir=([^,\s]*\/[0-9a-f]{64}\/diff)/m.exec(mountinfo)?.[1];
        return path && existsSync(path) ? path : undefined;
      },
      async close(exited) {
        // It may never have existed, or be on its way out. The back end's own `close` looks again.
        if (!exited) await removeContainers([name]).catch(() => {});
      },
    };
  }

  async function startWithSidecars(prepared: Prepared, sidecars: SidecarsSpec, images: Map<string, ContainerImage>) {
    const { spec, refused } = prepared;
    const name = newName();
    // The task's own limits are for its sandbox.
    const options = commonOptions({ ...spec, cpus: undefined, memoryMb: undefined }, refused);
    const { isPodman } = engine;
    const setup = { program, isPodman, name, label, spec: { ...spec, sidecars }, images, options, scratch };
    const running = new EngineSidecars(setup);
    try {
      const shell = start(prepared, name, await running.create());
      const startSidecars = () => running.start().then(() => running);
      return { ...shell, hosts: running.hosts, startSidecars, close: () => running.close() };
    } catch (error) {
      await running.close();
      throw error;
    }
  }

  return {
    canMount: true,
    canRunSidecars: true,
    whyNot(spec) {
      if (networkMode(spec, settings) !== "own") return undefined;
      if (engine.hasUserNetwork) return whyNoRoutes();
      if (engine.forwardsLoopback)
        return `the task needs a network, and this engine's virtual machine passes connections on to localhost. ${ALLOW_LOOPBACK}`;
    },
    expect(spec) {
      for (const { image } of [spec, ...(spec.sidecars?.services ?? [])]) images.expect({ ...spec, image });
    },
    async prepare(spec, signal) {
      const rg = process.platform === "linux" ? await hostRipgrep() : undefined;
      const leases: ImageLease[] = [];
      const release = () => Promise.all(leases.map((each) => each.release()));
      const lease = async ({ image }: Pick<EnvironmentSpec, "image">) => {
        const held = await images.lease({ ...spec, image }, signal);
        leases.push(held);
        return held.image;
      };
      try {
        const { sidecars } = spec;
        const image = await lease(spec);
        const sidecarImages = new Map<string, ContainerImage>();
        for (const service of sidecars?.services ?? []) sidecarImages.set(service.name, await lease(service));
        const { refused, enforces } = await limitSupport(image).catch((error) => {
          throw failureOf(`The sandbox did not start: ${messageOf(error)}`);
        });
        const prepared = { image, spec, refused, rg };
        return {
          ...{ image, enforces, release },
          recover: async () => (await Promise.all(leases.map((each) => each.recover()))).includes(true),
          start: (_home, untouched) =>
            sidecars && !untouched ? startWithSidecars(prepared, sidecars, sidecarImages) : start(prepared),
        };
      } catch (error) {
        await release();
        throw error;
      }
    },
    async close() {
      await removeOwn((name) => name.startsWith(`${prefix}-`));
      await images.close();
    },
  };
}
