import { execFile, spawn } from "node:child_process";
import { randomInt } from "node:crypto";
import { once } from "node:events";
import { cp, realpath } from "node:fs/promises";
import { promisify } from "node:util";
import { sleep } from "../../../util/abort.ts";
import { codeOf, messageOf } from "../../../util/errors.ts";
import type { BackendContext } from "../backend.ts";
import { execute } from "../host.ts";
import { mountOption } from "../mounts.ts";
import { type EnvironmentSpec, FileError, SandboxError } from "../sandbox.ts";
import {
  HEALTH_DEFAULTS,
  healthCommand,
  type ServiceSpec,
  type SidecarSpec,
  type Sidecars,
  type SidecarsSpec,
} from "../sidecars.ts";
import { removeTree } from "../tree.ts";
import type { ContainerImage } from "./images.ts";

const KILLED = "137 false";
const SUBNET_TRIES = 20;
const LONGEST_POLL_SECONDS = 0.5;

/**
 * Removes all that has the label `$1`, once its input closes. That is also when this process is killed, and sidecars
 * do not end by themselves as a sandbox does.
 */
const REMOVE_LABELLED = `read -r _
for id in $("$0" ps --all --quiet --filter "label=$1"); do "$0" rm --force --volumes "$id" & done; wait
for kind in network volume; do for id in $("$0" $kind ls --quiet --filter "label=$1"); do "$0" $kind rm "$id"; done; done`;

export interface SidecarSetup {
  program: string;
  isPodman: boolean;
  /** The sandbox's container. All else is named after it. */
  name: string;
  /** The run's label, by which a later start finds what a crash of the machine left. */
  label: string;
  spec: EnvironmentSpec & { sidecars: SidecarsSpec };
  /** By service. */
  images: Map<string, ContainerImage>;
  /** For each sidecar's container. */
  options: string[];
  scratch: BackendContext["scratch"];
}

/** Removes those of a run's networks and volumes whose names pass `test`. */
export async function removeNetworksAndVolumes(program: string, label: string, test: (name: string) => boolean) {
  for (const kind of ["network", "volume"]) {
    const listed = await execute([program, kind, "ls", "--filter", `label=${label}`, "--format", "{{.Name}}"]);
    const names = listed.split("\n").filter((name) => name && test(name));
    if (names.length > 0) await execute([program, kind, "rm", ...names]);
  }
}

/** One sandbox's network, volumes and sidecars under Docker or Podman. */
export class EngineSidecars implements Sidecars {
  readonly #setup: SidecarSetup;
  readonly #labels: string[];
  readonly #cleaner;
  readonly #copies: string[] = [];
  readonly #closing = new AbortController();
  #addressOf = (_index: number) => "";

  constructor(setup: SidecarSetup) {
    const own = `ablate.sandbox=${setup.name}`;
    this.#setup = setup;
    this.#labels = ["--label", setup.label, "--label", own];
    this.#cleaner = spawn("sh", ["-c", REMOVE_LABELLED, setup.program, own], {
      detached: true,
      stdio: ["pipe", "ignore", "ignore"],
    });
    this.#cleaner.stdin.on("error", () => {});
  }

  /** Lines for the sandbox's /etc/hosts. */
  get hosts(): string {
    return this.#services.map(({ names }, index) => `${this.#addressOf(index)} ${names.join(" ")}\n`).join("");
  }

  /** Makes the network and the volumes, and gives the options for the sandbox's own container. */
  async create(): Promise<string[]> {
    await this.#createNetwork();
    const volumes = this.#services.flatMap((each) => each.volumes.flatMap((one) => ("name" in one ? one.name : [])));
    for (const volume of new Set(volumes))
      await this.#engine(["volume", "create", ...this.#labels, this.#named(volume)]);
    return this.#placeOptions(this.#setup.spec.sidecars.main);
  }

  /** Resolves once each sidecar is healthy, has no health check, or has done the work that another waits for. */
  async start(): Promise<void> {
    const { main, services } = this.#setup.spec.sidecars;
    const finishes = ({ name }: SidecarSpec) =>
      [main, ...services].some(({ dependsOn }) => dependsOn[name] === "service_completed_successfully");
    const ready = new Map<string, Promise<void>>();
    for (const service of services) {
      for (const [other, condition] of Object.entries(service.dependsOn)) {
        if (condition !== "service_started") await ready.get(other);
      }
      await this.#run(service);
      const waiting = finishes(service) ? this.#awaitSuccess(service) : this.#awaitHealth(service);
      waiting.catch(() => {});
      ready.set(service.name, waiting);
    }
    await Promise.all(ready.values());
    for (const service of services) if (!finishes(service)) this.#watch(service).catch(() => {});
  }

  run(service: string, command: string, options: Parameters<Sidecars["run"]>[2]): Promise<boolean> {
    const { user, timeoutSeconds: seconds, signal } = options;
    const argv = ["exec", ...(user ? [`--user=${user}`] : []), this.#named(service), "sh", "-c", command];
    return this.#engine(argv, { seconds, signal }).then(
      () => true,
      () => false,
    );
  }

  async archive(service: string, path: string, maxBytes: number, signal?: AbortSignal): Promise<Buffer | undefined> {
    const argv = ["cp", `${this.#named(service)}:${path}`, "-"];
    try {
      const options = { encoding: "buffer", maxBuffer: maxBytes, signal } as const;
      return (await promisify(execFile)(this.#setup.program, argv, options)).stdout;
    } catch (error) {
      if (codeOf(error) === "ERR_CHILD_PROCESS_STDIO_MAXBUFFER")
        throw new FileError("too_large", `${path} in ${service} is larger than ${maxBytes} bytes`);
      if (/could not (be found|find the file)|no such file|no such container:path/i.test(messageOf(error)))
        return undefined;
      throw new SandboxError(`${path} could not be copied from the sidecar ${service}: ${messageOf(error)}`);
    }
  }

  async close(): Promise<void> {
    this.#closing.abort();
    this.#cleaner.stdin.end();
    if (this.#cleaner.exitCode === null && this.#cleaner.signalCode === null) await once(this.#cleaner, "exit");
    for (const copy of this.#copies) await removeTree(copy);
  }

  get #services(): ServiceSpec[] {
    const { main, services } = this.#setup.spec.sidecars;
    return [main, ...services];
  }

  #named(part: string): string {
    return `${this.#setup.name}-${part}`;
  }

  #engine(args: string[], options?: Parameters<typeof execute>[1]): Promise<string> {
    return execute([this.#setup.program, ...args], options);
  }

  /**
   * Not every engine has a name server, so addresses are fixed and listed in /etc/hosts. For that Docker needs to be
   * given the subnet, which is drawn from the range that is reserved for benchmarks.
   */
  async #createNetwork(): Promise<void> {
    const { name, spec, isPodman } = this.#setup;
    // Docker would leave the host an address on an internal network.
    const internal = ["--internal", ...(isPodman ? [] : ["--opt", "com.docker.network.bridge.inhibit_ipv4=true"])];
    for (let tries = 1; ; tries++) {
      const [prefix, first] = [`198.19.${randomInt(256)}`, 32 * randomInt(8)];
      this.#addressOf = (index) => `${prefix}.${first + 2 + index}`;
      const options = [
        ...this.#labels,
        "--subnet",
        `${prefix}.${first}/27`,
        ...(spec.network === "none" ? internal : []),
      ];
      try {
        return void (await this.#engine(["network", "create", ...options, name]));
      } catch (error) {
        if (tries === SUBNET_TRIES || !/overlap|already (being )?used/i.test(messageOf(error))) throw error;
      }
    }
  }

  async #placeOptions(service: ServiceSpec): Promise<string[]> {
    const address = this.#addressOf(this.#services.indexOf(service));
    // A raw socket could get past any route.
    const options = [...this.#labels, "--network", this.#setup.name, "--ip", address, "--cap-drop", "NET_RAW"];
    options.push("--stop-timeout", "0");
    for (const volume of service.volumes) {
      const { target } = volume;
      if ("name" in volume) {
        options.push("--volume", `${this.#named(volume.name)}:${target}${volume.readOnly ? ":ro" : ""}`);
        continue;
      }
      const source = this.#setup.scratch.path();
      this.#copies.push(source);
      await cp(await realpath(volume.files), source, { recursive: true, verbatimSymlinks: true });
      options.push(...mountOption({ source, target }));
    }
    return options;
  }

  async #run(service: SidecarSpec): Promise<void> {
    const { name, entrypoint, command = [], user, workdir, sharedMemory } = service;
    const flags = (flag: string, values: (string | undefined)[] = []) =>
      values.flatMap((value) => (value === undefined ? [] : `--${flag}=${value}`));
    const hosts = this.#services.flatMap(({ names }, at) => names.map((each) => `${each}:${this.#addressOf(at)}`));
    const variables = Object.entries(service.env).map((pair) => pair.join("="));
    await this.#engine([
      ...["run", "--detach", "--name", this.#named(name), "--hostname", name, "--pull", "never", "--no-healthcheck"],
      ...[...this.#setup.options, ...(await this.#placeOptions(service))],
      ...[...flags("add-host", hosts), ...flags("env", variables), ...flags("tmpfs", service.tmpfs)],
      ...[...flags("user", [user]), ...flags("workdir", [workdir]), ...flags("shm-size", [sharedMemory])],
      ...flags("entrypoint", entrypoint && [entrypoint[0] ?? ""]),
      ...[this.#setup.images.get(name)?.reference ?? "", ...(entrypoint?.slice(1) ?? []), ...command],
    ]);
  }

  /**
   * Nothing inside a container can kill its first process, bar the memory limit. So a sidecar that is killed or removed
   * met a fault of this machine. That must show as a lost sandbox, and not as the agent's failing requests.
   */
  async #watch({ name }: SidecarSpec): Promise<void> {
    const { signal } = this.#closing;
    const container = this.#named(name);
    await this.#engine(["wait", container], { seconds: Number.POSITIVE_INFINITY, signal }).catch(() => {});
    signal.throwIfAborted();
    const format = "{{.State.ExitCode}} {{.State.OOMKilled}}";
    const state = await this.#engine(["inspect", "--format", format, container], { signal }).catch(() => KILLED);
    if (state.trim() === KILLED) await this.#engine(["kill", this.#setup.name], { signal });
  }

  async #awaitSuccess({ name }: SidecarSpec): Promise<void> {
    const status = Number(await this.#engine(["wait", this.#named(name)], { seconds: this.#setup.spec.buildSeconds }));
    if (status !== 0) await this.#fail(name, `exited with status ${status}`);
  }

  /** It asks more often than Docker would, and gives up no sooner. */
  async #awaitHealth({ name, healthcheck: own = {} }: SidecarSpec): Promise<void> {
    const inImage = this.#setup.images.get(name)?.config.Healthcheck;
    const command = healthCommand(own.test ?? inImage?.Test);
    const setting = (key: keyof typeof HEALTH_DEFAULTS, fromImage = 0) =>
      own[key] ?? (fromImage || HEALTH_DEFAULTS[key]);
    const { Interval = 0, Timeout = 0, StartPeriod = 0, Retries } = inImage ?? {};
    const [interval, retries] = [setting("intervalSeconds", Interval / 1e9), setting("retries", Retries)];
    const deadline = performance.now() + 1000 * (setting("startPeriodSeconds", StartPeriod / 1e9) + interval * retries);
    const seconds = setting("timeoutSeconds", Timeout / 1e9);
    for (let failures = 1; ; failures++) {
      const problem =
        command && (await this.#engine(["exec", this.#named(name), ...command], { seconds }).then(() => "", messageOf));
      if (problem === "") return;
      const state = await this.#engine([
        "inspect",
        "--format",
        "{{.State.Running}} {{.State.ExitCode}}",
        this.#named(name),
      ]);
      const [running, status] = state.trim().split(" ");
      if (running !== "true" && (command || status !== "0")) await this.#fail(name, `exited with status ${status}`);
      if (!command) return;
      if (failures >= retries && performance.now() > deadline) await this.#fail(name, `is unhealthy: ${problem}`);
      await sleep(Math.min(interval, LONGEST_POLL_SECONDS));
    }
  }

  async #fail(name: string, problem: string): Promise<never> {
    const logs = ["sh", "-c", '"$0" logs --tail 10 "$1" 2>&1', this.#setup.program, this.#named(name)];
    const said = await execute(logs).catch(() => "");
    throw new SandboxError(`The sidecar ${name} ${problem}. ${said.slice(-1000)}`.trim());
  }
}
