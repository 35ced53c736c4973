// Docker and Podman refuse some limits and silently ignore others, as when a rootless engine has not been given the CPU
// controller. Their own reports of what they support are unreliable, so a container is started to find out.
import type { LimitName } from "../sandbox.ts";
import { LIMIT_NAMES, type ResourceLimits } from "../settings.ts";

/** Values that no default has, so that finding one in the container's control group shows that it was set. */
const TRIAL = { cpus: 0.37, memoryMb: 137, processes: 1237 };
const TRIAL_VALUES: Record<LimitName, number> = {
  cpus: Math.round(TRIAL.cpus * 100_000),
  memory_mb: TRIAL.memoryMb * 2 ** 20,
  processes: TRIAL.processes,
};
/** Under cgroups v2, with or without a namespace, and under v1. */
export const READ_LIMITS = `cd /sys/fs/cgroup; own=$(</proc/self/cgroup)
  cat {.,".\${own##*::}"}/{cpu,memory,pids}.max cpu/cpu.cfs_quota_us memory/memory.limit_in_bytes pids/pids.max; :`;

export interface LimitSupport {
  /** A container does not start with these. */
  refused: LimitName[];
  /** These have an effect. */
  enforces: LimitName[];
}

export function limitOptions({ cpus, memoryMb, processes }: ResourceLimits, without: LimitName[]): string[] {
  const memory = `${Math.round(memoryMb)}m`;
  const options: Record<LimitName, string[]> = {
    cpus: cpus ? ["--cpus", String(cpus)] : [],
    memory_mb: ["--memory", memory, "--memory-swap", memory],
    processes: ["--pids-limit", String(processes)],
  };
  return LIMIT_NAMES.flatMap((name) => (without.includes(name) ? [] : options[name]));
}

/** `run` gives what a bash script prints in a container. Rejects if none starts, even without limits. */
export async function probeLimits(run: (options: string[], script: string) => Promise<string>): Promise<LimitSupport> {
  const attempt = async (refused: LimitName[]): Promise<LimitSupport> => {
    const seen = (await run(limitOptions(TRIAL, refused), READ_LIMITS)).split(/\s+/).map(Number);
    return { refused, enforces: LIMIT_NAMES.filter((name) => seen.includes(TRIAL_VALUES[name])) };
  };
  return attempt([]).catch(async () => {
    await attempt(LIMIT_NAMES);
    const refused: LimitName[] = [];
    for (const name of LIMIT_NAMES)
      await attempt(LIMIT_NAMES.filter((other) => other !== name)).catch(() => refused.push(name));
    return attempt(refused);
  });
}
