import { existsSync, realpathSync } from "node:fs";
import { join, resolve } from "node:path";
import { quote } from "../../../harness/sandbox/channel/server.ts";
import { isWithin } from "../../../harness/sandbox/host.ts";
import type { EnvironmentSpec } from "../../../harness/sandbox/sandbox.ts";
import {
  HEALTH_DEFAULTS,
  healthCommand,
  type ServiceSpec,
  type SidecarSpec,
  type VolumeSpec,
} from "../../../harness/sandbox/sidecars.ts";
import { mapValues } from "../../../util/collections.ts";
import { type ComposeService, readComposeFile } from "./compose-file.ts";
import { MAIN } from "./config.ts";
import { UnusableTask } from "./unusable.ts";
import { requestsIn, restrictRequests } from "./variables.ts";

// Applies a task's docker-compose.yaml to its environment. The service `main` is the agent's sandbox.

export const COMPOSE_FILE = "docker-compose.yaml";

/** Harbor lets a compose file mount the trial's log folders. Here they are volumes, bar the one that takes the reward. */
const VERIFIER_LOGS = "harbor-verifier-logs";
const HARBOR_VARIABLES = {
  ...{ CONTEXT_DIR: ".", MAIN_IMAGE_NAME: MAIN, PREBUILT_IMAGE_NAME: MAIN, CPUS: "1", MEMORY: "1024M" },
  ...{ HOST_VERIFIER_LOGS_PATH: VERIFIER_LOGS, ENV_VERIFIER_LOGS_PATH: "/logs/verifier" },
  ...{ HOST_AGENT_LOGS_PATH: "harbor-agent-logs", ENV_AGENT_LOGS_PATH: "/logs/agent" },
  ...{ HOST_ARTIFACTS_PATH: "harbor-artifacts", ENV_ARTIFACTS_PATH: "/logs/artifacts" },
};
const LOG_VOLUMES = [
  { name: HARBOR_VARIABLES.HOST_AGENT_LOGS_PATH, target: HARBOR_VARIABLES.ENV_AGENT_LOGS_PATH },
  { name: HARBOR_VARIABLES.HOST_ARTIFACTS_PATH, target: HARBOR_VARIABLES.ENV_ARTIFACTS_PATH },
];
const ONLY_WAITS = /^((ba)?sh -c )?(exec )?(sleep infinity|tail -f \/dev\/null)$/;

class Compose {
  readonly #context: string;
  readonly #variables: Record<string, string>;
  readonly services: Record<string, ComposeService>;

  constructor(context: string, env: Record<string, string>) {
    this.#context = context;
    // What a task asks of the host is for its agent's sandbox alone.
    const literal = Object.entries(env).filter(([name, value]) => requestsIn({ [name]: value }).length === 0);
    this.#variables = { ...Object.fromEntries(literal), ...HARBOR_VARIABLES };
    this.services = readComposeFile(join(context, COMPOSE_FILE), this.#variables);
  }

  refuse(feature: string): never {
    throw new UnusableTask(`Not supported: ${feature} (${join(this.#context, COMPOSE_FILE)}).`);
  }

  /** A path among the task's own files, even once links are followed. */
  ownPath(path: string, use: string, base = this.#context): string {
    const full = resolve(base, path);
    const isOwn = !/^[/~]/.test(path) && existsSync(full) && isWithin(realpathSync(full), realpathSync(this.#context));
    return isOwn ? full : this.refuse(`${use} ${path}, which is none of the files beside the compose file`);
  }

  /** A name with no value takes the task's own variable, where Compose would take the host's. */
  variables(given: ComposeService["environment"]): Record<string, string> {
    const filled = Object.entries(given ?? {}).map(([name, value]) => [name, value ?? this.#variables[name]]);
    return Object.fromEntries(filled.filter(([, value]) => typeof value === "string"));
  }

  image({ image, build }: ComposeService): SidecarSpec["image"] | undefined {
    if (!build) return image ? { name: image } : undefined;
    const buildContext = this.ownPath(build.context, "the build context");
    this.ownPath(build.dockerfile ?? "Dockerfile", "the Dockerfile", buildContext);
    const { dockerfile, target, args } = build;
    return { buildContext, dockerfile, target, args: args && this.variables(args) };
  }

  #volumes(name: string, { volumes }: ComposeService): VolumeSpec[] {
    return volumes.flatMap(({ type, source, target, read_only: readOnly }, index): VolumeSpec[] => {
      if (source === VERIFIER_LOGS) return name === MAIN ? [] : this.refuse(`the verifier's folder in ${name}`);
      const isLog = LOG_VOLUMES.some((volume) => volume.name === source);
      if (isLog && name === MAIN) return [];
      if (source === undefined) return [{ name: `${name}.${index}`, target }];
      if (isLog || (type !== "bind" && /^\w[\w.-]*$/.test(source))) return [{ name: source, target, readOnly }];
      return [{ files: this.ownPath(source, `in ${name}, a mount of the host's`), target }];
    });
  }

  service(name: string, service: ComposeService): ServiceSpec {
    const aliases = Object.values(service.networks ?? {}).flatMap((network) => network?.aliases ?? []);
    const names = [name, service.hostname ?? [], service.container_name ?? [], aliases].flat();
    return { names: [...new Set(names)], volumes: this.#volumes(name, service) };
  }

  sidecar(name: string, service: ComposeService): SidecarSpec {
    const { healthcheck: check } = service;
    return {
      ...this.service(name, service),
      name,
      image: this.image(service) ?? this.refuse(`${name}, which has neither image nor build`),
      command: service.command ?? undefined,
      entrypoint: service.entrypoint ?? undefined,
      env: this.variables(service.environment),
      user: service.user,
      workdir: service.working_dir,
      tmpfs: service.tmpfs,
      sharedMemory: service.shm_size,
      healthcheck: check && healthOf(check),
      dependsOn: this.dependencies(name, service),
    };
  }

  /** The sandbox is up before any sidecar starts. */
  dependencies(name: string, { depends_on }: ComposeService): SidecarSpec["dependsOn"] {
    const { [MAIN]: onMain, ...others } = mapValues(depends_on, ({ condition }) => condition);
    if (onMain && onMain !== "service_started") this.refuse(`${name}, which waits for more than the start of main`);
    const unknown = Object.keys(others).find((other) => !Object.hasOwn(this.services, other));
    return unknown ? this.refuse(`${name}, which depends on the unknown service ${unknown}`) : others;
  }
}

function healthOf(check: NonNullable<ComposeService["healthcheck"]>): NonNullable<SidecarSpec["healthcheck"]> {
  return {
    test: check.disable ? ["NONE"] : check.test,
    intervalSeconds: check.interval,
    timeoutSeconds: check.timeout,
    startPeriodSeconds: check.start_period,
    retries: check.retries,
  };
}

function mainHealthcheck({ healthcheck }: ComposeService): EnvironmentSpec["healthcheck"] {
  const check = healthcheck && healthOf(healthcheck);
  const command = healthCommand(check?.test);
  if (!check || !command) return undefined;
  const { intervalSeconds, timeoutSeconds, startPeriodSeconds, retries } = HEALTH_DEFAULTS;
  return {
    command: command.map(quote).join(" "),
    intervalSeconds: check.intervalSeconds ?? intervalSeconds,
    timeoutSeconds: check.timeoutSeconds ?? timeoutSeconds,
    startPeriodSeconds: check.startPeriodSeconds ?? startPeriodSeconds,
    startIntervalSeconds: 5,
    retries: check.retries ?? retries,
  };
}

/** Each sidecar follows those that it depends on. */
function inStartOrder(sidecars: SidecarSpec[], compose: Compose): SidecarSpec[] {
  const ordered = new Map<string, SidecarSpec>();
  while (ordered.size < sidecars.length) {
    const waiting = sidecars.filter(({ name }) => !ordered.has(name));
    const next = waiting.find(({ dependsOn }) => Object.keys(dependsOn).every((name) => ordered.has(name)));
    if (!next) compose.refuse(`a circle of depends_on among ${waiting.map(({ name }) => name).join(", ")}`);
    ordered.set(next.name, next);
  }
  return [...ordered.values()];
}

function withMain(spec: EnvironmentSpec, main: ComposeService, compose: Compose): EnvironmentSpec {
  const command = [...(main.entrypoint ?? []), ...(main.command ?? [])].join(" ");
  if (command && !ONLY_WAITS.test(command)) compose.refuse("a command or entrypoint in main");
  if (main.tmpfs || main.shm_size) compose.refuse("tmpfs or shm_size in main");
  const own = main.image === MAIN && !main.build ? undefined : compose.image(main);
  // Where a service has both an image and a build, the one that task.toml chose stands.
  const isOverridden = own && (!spec.image || "name" in own === "name" in spec.image);
  return {
    ...spec,
    image: isOverridden ? own : spec.image,
    files: undefined,
    workdir: spec.workdir ?? main.working_dir,
    user: spec.user ?? main.user,
    // A value such as `$${KEY}` must not become a request for the host's variable.
    env: { ...restrictRequests(compose.variables(main.environment), []), ...spec.env },
    healthcheck: spec.healthcheck ?? mainHealthcheck(main),
  };
}

/** `spec` with what the compose file in the folder `context` adds, if there is one. */
export function withCompose(spec: EnvironmentSpec, context: string): EnvironmentSpec {
  if (!existsSync(join(context, COMPOSE_FILE))) return spec;
  const compose = new Compose(context, spec.env);
  const { [MAIN]: main = { depends_on: {}, volumes: [] }, ...others } = compose.services;
  // One network for all would let the agent reach a service that the task keeps from it.
  const networks = [main, ...Object.values(others)].map((each) => Object.keys(each.networks ?? { default: null }));
  if (new Set(networks.map((names) => names.sort().join())).size > 1) compose.refuse("services on different networks");

  const dependsOn = compose.dependencies(MAIN, main);
  const sidecars = Object.entries(others).map(([name, service]) => compose.sidecar(name, service));
  const { names, volumes } = compose.service(MAIN, main);
  const used = new Set(sidecars.flatMap((each) => each.volumes.map((volume) => "name" in volume && volume.name)));
  volumes.push(...LOG_VOLUMES.filter(({ name }) => used.has(name)));
  const merged = withMain(spec, main, compose);
  if (sidecars.length + volumes.length === 0) return merged;
  return { ...merged, sidecars: { main: { names, volumes, dependsOn }, services: inStartOrder(sidecars, compose) } };
}
