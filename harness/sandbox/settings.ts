import { z } from "zod";
import { USER_FILE } from "../config/modules.ts";
import { number, onOff, word } from "../config/values.ts";
import type { LimitName } from "./sandbox.ts";

const KINDS = ["auto", "docker", "podman", "apptainer", "bubblewrap", "local", "swerex"] as const;

export const sandboxSchema = z
  .strictObject({
    kind: z
      .union([word(...KINDS), z.string().trim().regex(USER_FILE, { abort: true })], {
        error: `expected ${KINDS.join(", ")} or a file such as ./mine.ts`,
      })
      .default("auto"),
    options: z.record(z.string(), z.unknown()).optional().describe("The settings of a back end of your own."),
    start: z
      .string()
      .trim()
      .min(1)
      .optional()
      .describe("For swerex: container, modal, or a command that launches a server and prints its address and token."),
    image: z
      .string()
      .trim()
      .regex(/^[^\s-]\S*$/, "expected the name of an image, such as node:22-bookworm")
      .default("docker.io/library/node:22-bookworm")
      .describe("The container image for tasks that name none."),
    cpus: number(z.number().min(0.01)).optional().describe("Replaces every task's own CPU limit."),
    memory_mb: number(z.int().min(32)).optional().describe("Replaces every task's own memory limit."),
    processes: number(z.int().min(32)).default(2048).describe("The most processes and threads in one sandbox."),
    image_cache_gb: number(z.number().min(0))
      .optional()
      .describe("The most disk for pulled and built images. Default: 100, and no more than the disk has free."),
    allow_host_loopback: onOff
      .transform((value) => value === "on")
      .optional()
      .describe("Runs a task that needs a network even where it can then reach this machine's localhost."),
  })
  .refine(({ kind, options }) => !options || USER_FILE.test(kind), {
    path: ["options"],
    error: "this is for a back end of your own, such as kind: ./mine.ts. Remove it",
  })
  .refine(({ kind, start }) => start || kind !== "swerex", {
    path: ["start"],
    error: "swerex needs this: container, modal, or a command that launches a server",
  })
  .refine(({ kind, start }) => !start || kind === "swerex", {
    path: ["start"],
    error: "this is for kind: swerex. Remove it",
  });

export type SandboxSettings = z.output<typeof sandboxSchema>;

/** The settings that belong to a config's identity. The rest say where it runs, and may change on a resume. */
export function identifyingSettings({ kind, start, image_cache_gb, allow_host_loopback, ...rest }: SandboxSettings) {
  return rest;
}

export const LIMIT_NAMES: LimitName[] = ["cpus", "memory_mb", "processes"];

export interface ResourceLimits {
  cpus?: number;
  memoryMb: number;
  processes: number;
}

const DEFAULT_MEMORY_MB = 8192;

export function limitsFor(settings: SandboxSettings, task: Partial<ResourceLimits>): ResourceLimits {
  return {
    cpus: settings.cpus ?? task.cpus,
    memoryMb: settings.memory_mb ?? task.memoryMb ?? DEFAULT_MEMORY_MB,
    processes: settings.processes,
  };
}
