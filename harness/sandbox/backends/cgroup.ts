import { existsSync, mkdirSync, readdirSync, rmdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { codeOf } from "../../../util/errors.ts";
import { isAlive } from "../host.ts";
import type { ResourceLimits } from "../settings.ts";

const ROOT = "/sys/fs/cgroup";
const PERIOD_US = 100_000;

interface Cgroup {
  /** A process joins by writing 0 to each of these. */
  joinFiles: string[];
  /** The file that counts kills for lack of memory. */
  oomFile: string;
}

const unified = () => existsSync(join(ROOT, "cgroup.controllers"));
const hierarchies = () => (unified() ? [ROOT] : ["memory", "pids", "cpu"].map((each) => join(ROOT, each)));

/** Makes a control group, if this user may. */
export async function makeCgroup(
  name: string,
  { cpus, memoryMb, processes }: ResourceLimits,
): Promise<Cgroup | undefined> {
  const folders = hierarchies().map((each) => join(each, name));
  const [memory = "", pids = memory, cpu = memory] = folders;
  const set = (folder: string, file: string, value: string | number) =>
    writeFileSync(join(folder, file), String(value), { flag: "r+" });
  const v2 = unified();
  const bytes = Math.round(memoryMb * 2 ** 20);
  try {
    for (const folder of folders) mkdirSync(folder);
    set(pids, "pids.max", processes);
    set(memory, v2 ? "memory.max" : "memory.limit_in_bytes", bytes);
    const swap = v2 ? "memory.swap.max" : "memory.memsw.limit_in_bytes";
    if (existsSync(join(memory, swap))) set(memory, swap, v2 ? 0 : bytes);
    if (cpus) set(cpu, v2 ? "cpu.max" : "cpu.cfs_quota_us", Math.round(cpus * PERIOD_US));
  } catch {
    await removeCgroup(name);
    return undefined;
  }
  return {
    joinFiles: folders.map((folder) => join(folder, v2 ? "cgroup.procs" : "tasks")),
    oomFile: join(memory, v2 ? "memory.events" : "memory.oom_control"),
  };
}

export async function removeCgroup(name: string): Promise<void> {
  for (const folder of hierarchies().map((each) => join(each, name))) {
    // Its last processes may still be dying.
    for (let tries = 0; tries < 250 && existsSync(folder); tries++) {
      try {
        rmdirSync(folder);
      } catch (error) {
        if (codeOf(error) !== "EBUSY") break;
        await sleep(20);
      }
    }
  }
}

/** Removes the groups named `prefix` and then the PID of a process that has ended. */
export async function removeLeftoverCgroups(prefix: string): Promise<void> {
  for (const name of hierarchies().flatMap((each) => (existsSync(each) ? readdirSync(each) : []))) {
    if (name.startsWith(prefix) && !isAlive(Number.parseInt(name.slice(prefix.length), 10))) await removeCgroup(name);
  }
}

/** For a user who may make no control group. The memory limit then applies to each process alone. */
export function ulimits({ processes, memoryMb }: ResourceLimits): string {
  return `ulimit -u ${processes}; ulimit -d ${Math.round(memoryMb * 1024)}`;
}
