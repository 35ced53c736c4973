import { UsageError } from "../../util/errors.ts";
import { type BackendContext, BackendUnavailable, type SandboxBackend } from "./backend.ts";
import { apptainerBackend } from "./backends/apptainer.ts";
import { bubblewrapBackend } from "./backends/bubblewrap.ts";
import { containerBackend } from "./backends/container.ts";
import { localBackend } from "./backends/local.ts";
import { SandboxSession } from "./channel/session.ts";
import type { TaskContext } from "./environment/connect.ts";
import { cleanUp, environmentOf, rethrowAsSandboxError } from "./environment/environment.ts";
import { mountPaths, mountsOf, refuseHidden } from "./mounts.ts";
import {
  type EnvironmentSpec,
  type LimitName,
  SandboxError,
  type SandboxKind,
  type SandboxProvider,
} from "./sandbox.ts";
import { Scratch } from "./scratch.ts";
import { LIMIT_NAMES, limitsFor, type SandboxSettings } from "./settings.ts";
import { loadUserBackend, refuseMisspelt } from "./user-backend.ts";

export interface SandboxOptions {
  settings: SandboxSettings;
  /** The same for every process of one run, so that each can clean up after a killed one. */
  runId: string;
  /** Whether `auto` may fall back to `local`: only when every model is scripted. */
  allowLocal: boolean;
  /** Host folders that a sandbox must never show. */
  hidden: string[];
  /** The folder that a user's back end is named from. Default: the working directory. */
  baseDir?: string;
  /** Hears what the user should know, such as a wait for a registry. Default: it is printed. */
  onNotice?(text: string): void;
}

const BUILT_IN: Record<SandboxKind, (context: BackendContext) => SandboxBackend | Promise<SandboxBackend>> = {
  local: localBackend,
  bubblewrap: bubblewrapBackend,
  docker: (context) => containerBackend("docker", context),
  podman: (context) => containerBackend("podman", context),
  apptainer: apptainerBackend,
  swerex: async (context) => (await import("./backends/swerex/backend.ts")).swerexBackend(context),
};

const ENGINES: SandboxKind[] = ["docker", "podman", "apptainer"];

/** Chooses a back end for each task, and sees that every sandbox is closed in the end. */
export function openSandboxes(options: SandboxOptions): SandboxProvider {
  const { settings, runId, allowLocal, hidden, baseDir = process.cwd(), onNotice = console.error } = options;
  const open = new Set<SandboxSession>();
  const backends = new Map<SandboxKind, Promise<SandboxBackend>>();
  const told = new Set<string>();
  let scratch: Promise<Scratch> | undefined;
  let closed: Promise<void> | undefined;

  function notify(text: string): void {
    if (!told.has(text)) onNotice(text);
    told.add(text);
  }

  const adopt: TaskContext["adopt"] = async (connection, spec) => {
    const dispose = (ended: boolean) => connection.dispose(ended).finally(() => open.delete(session));
    const session: SandboxSession = new SandboxSession({ ...connection, dispose }, spec);
    open.add(session);
    if (!closed) return session;
    await session.close();
    throw new SandboxError("The run's sandboxes have been closed.");
  };

  async function getContext(): Promise<BackendContext> {
    scratch ??= Scratch.open(runId);
    return { settings, baseDir, hidden, notify, scratch: await scratch, limits: (spec) => limitsFor(settings, spec) };
  }

  function backendFor(kind: SandboxKind) {
    if (closed) throw new SandboxError("The run's sandboxes have been closed.");
    const create = async (context: BackendContext) =>
      (BUILT_IN[kind] ?? (await loadUserBackend(settings, baseDir)).create)(context);
    const found = backends.get(kind) ?? getContext().then(create);
    backends.set(kind, found);
    return found;
  }

  function candidates({ image }: EnvironmentSpec): SandboxKind[] {
    if (settings.kind === "auto") return image ? ENGINES : ["bubblewrap", ...ENGINES, ...(allowLocal ? ["local"] : [])];
    if (!image || !["local", "bubblewrap"].includes(settings.kind)) return [settings.kind];
    throw new UsageError(
      `${describe(image)}, which the ${settings.kind} sandbox cannot run. Set sandbox.kind to auto, docker, podman or apptainer.`,
    );
  }

  async function choose(spec: EnvironmentSpec): Promise<{ kind: SandboxKind; backend: SandboxBackend }> {
    const reasons: string[] = [];
    for (const kind of candidates(spec)) {
      try {
        const backend = await backendFor(kind);
        const cannotMount = !backend.canMount && mountsOf(spec).length > 0;
        const reason = cannotMount
          ? "it cannot bring in the host's files, as another agent needs"
          : spec.sidecars && !backend.canRunSidecars
            ? "it cannot run a task's sidecars, which need Docker or Podman"
            : await backend.whyNot?.(spec);
        if (!reason) return { kind, backend };
        reasons.push(`\n  ${kind}: ${reason}`);
      } catch (error) {
        if (!(error instanceof BackendUnavailable)) throw error;
        reasons.push(`\n  ${kind}: ${error.message}`);
      }
    }
    const advice =
      settings.kind !== "auto"
        ? `sandbox.kind is ${settings.kind}, which cannot be used here. Mend the cause below, or set sandbox.kind to auto.`
        : spec.image
          ? `${describe(spec.image)}, and no container engine here can run it. Install Docker, Podman or Apptainer.`
          : "A real model's commands need a sandbox, and none here can run this task. Install bubblewrap (Linux: apt install bubblewrap), " +
            "Docker or Podman. To run them on this machine with no isolation, set sandbox.kind to local.";
    throw new UsageError(advice + reasons.join(""));
  }

  function unenforcedLimits(kind: SandboxKind, spec: EnvironmentSpec, enforced: LimitName[] = []): LimitName[] {
    const { cpus } = limitsFor(settings, spec);
    const names = LIMIT_NAMES.filter((name) => !enforced.includes(name) && (name !== "cpus" || cpus));
    // The default limits are only a guard. One that the grid or the task states is part of the experiment.
    const stated = { cpus, memory_mb: settings.memory_mb ?? spec.memoryMb, processes: undefined };
    for (const name of kind === "local" ? [] : names.filter((each) => stated[each]))
      notify(`${kind} cannot enforce the limit ${name} here. Tasks run without it, and the run records that.`);
    return names;
  }

  async function closeAll(): Promise<void> {
    const ends = await Promise.allSettled([...open].map((session) => session.close()));
    for (const found of await Promise.allSettled(backends.values())) {
      if (found.status === "fulfilled") await cleanUp(() => found.value.close?.(), notify);
    }
    await scratch?.then(
      (opened) => opened.close(),
      () => {},
    );
    for (const end of ends) if (end.status === "rejected") throw end.reason;
  }

  return {
    async kindFor(spec) {
      const { kind, backend } = await choose(spec);
      backend.expect?.(spec);
      return kind;
    },
    async prepare(spec, signal) {
      const { kind, backend } = await choose(spec);
      refuseHidden(mountsOf(spec), hidden);
      const prepared = await (async () => backend.prepare(spec, signal))().catch(rethrowAsSandboxError(kind));
      if (typeof prepared?.start !== "function") throw new UsageError(`${kind}: prepare() must give a start method.`);
      refuseMisspelt(kind, prepared, "task");
      if (spec.image && !prepared.image) {
        await prepared.release?.();
        throw new UsageError(`${describe(spec.image)}, and prepare() in ${kind} did not say which image it will run.`);
      }
      return {
        ...environmentOf({ kind, spec, prepared, adopt, context: await getContext() }),
        unenforced: unenforcedLimits(kind, spec, prepared.enforces),
        paths: mountPaths(spec, kind !== "local"),
      };
    },
    temporaryPath: async () => (await getContext()).scratch.path(),
    close() {
      closed ??= closeAll();
      return closed;
    },
  };
}

function describe(image: NonNullable<EnvironmentSpec["image"]>): string {
  return `A task needs the image ${"name" in image ? image.name : `built from ${image.buildContext}`}`;
}
