import { existsSync, statSync } from "node:fs";
import { isAbsolute, join, relative, resolve, sep } from "node:path";
import { isDeepStrictEqual } from "node:util";
import { z } from "zod";
import { misspeltField } from "../../harness/config/fields.ts";
import { firstProblem, showPath } from "../../harness/config/issues.ts";
import type { EnvironmentSpec } from "../../harness/sandbox/sandbox.ts";
import { UsageError } from "../../util/errors.ts";
import { digest, isRecord } from "../../util/json.ts";
import type { TaskDefinition } from "./format.ts";
import type { Task } from "./task.ts";
import { describeTaskFiles } from "./task-files.ts";

// Turns a format's description of a task into a task with defaults and a hash, and moves it to another folder.

const DEFAULT_BUILD_SECONDS = 600;

const hostFolder = z
  .string()
  .refine(
    (path) => isAbsolute(path) && existsSync(path) && statSync(path).isDirectory(),
    "expected the absolute path of a folder",
  );

const environmentSchema = z
  .strictObject({
    image: z.union([z.object({ name: z.string() }), z.object({ buildContext: hostFolder })]),
    files: hostFolder,
    env: z.record(z.string(), z.string()),
    network: z.enum(["public", "none"]),
    workdir: z.string(),
    user: z.string(),
    prelude: z.string(),
    cpus: z.number().positive(),
    memoryMb: z.number().positive(),
    buildSeconds: z.number().positive(),
    sidecars: z.unknown(),
    mounts: z.unknown(),
    hostSocket: z.unknown(),
    healthcheck: z.unknown(),
  } satisfies Record<keyof EnvironmentSpec, z.ZodType>)
  .partial();

const definitionSchema = z.looseObject({
  name: z.string().min(1).max(200),
  instruction: z.string().min(1),
  kind: z.enum(["repair", "terminal"]).optional(),
  timeLimit: z.number().positive().optional(),
  folder: hostFolder.optional(),
  // A dataset's own column may have one of these names, and would be obeyed.
  steps: z.array(z.looseObject({ name: z.string(), instruction: z.string().min(1) })).optional(),
  hostVariables: z.array(z.looseObject({ name: z.string() })).optional(),
  folderParts: z.array(z.string()).optional(),
  workspace: z.string().optional(),
  referencePatch: z.string().optional(),
  onlyIfNamed: z.boolean().optional(),
  environment: environmentSchema.optional(),
});

/** A dataset's own column is often one letter from a shorter name, such as `step` or `kinds`. */
const MISSPELLABLE_FIELDS = Object.keys(definitionSchema.shape).filter((name) => name.length > 6);

const isInside = (path: string, folder: string) => path === folder || path.startsWith(folder + sep);

/** A Map, a Date or a function would reach neither the hash nor a worker. */
function isJson(value: unknown): boolean {
  if (Array.isArray(value)) return value.every(isJson);
  if (isRecord(value)) return isDeepStrictEqual(value, { ...value }) && Object.values(value).every(isJson);
  return (
    value === undefined || value === null || Number.isFinite(value) || ["string", "boolean"].includes(typeof value)
  );
}

function hostFoldersOf({ environment: { files, image } = {} }: TaskDefinition): string[] {
  return [files ?? [], image && "buildContext" in image ? image.buildContext : []].flat();
}

/** Throws a `UsageError` for a task that a user's format described wrongly. */
export function checkDefinition(definition: TaskDefinition, format: string): void {
  const fail = (message: string) => {
    throw new UsageError(`${format}: the task ${JSON.stringify(definition?.name) ?? "with no name"}: ${message}`);
  };
  const problem = firstProblem(definitionSchema, definition);
  if (problem) fail(`${showPath(problem.path)}: ${problem.message}`);
  const misspelt = misspeltField(definition, MISSPELLABLE_FIELDS);
  if (misspelt) fail(`${misspelt} If it is a field of your own, rename it.`);
  for (const [key, value] of Object.entries(definition)) {
    const isMisplaced =
      (key === "files" || key === "image") && value && environmentSchema.shape[key].safeParse(value).success;
    if (isMisplaced && !definition.environment?.[key]) fail(`put ${key} under environment, or rename it.`);
    if (["format", "hash", "source", "filesHash"].includes(key)) fail(`the field ${key} is reserved. Rename it.`);
    if (!isJson(value)) fail(`${key} must be a JSON value, since a task is hashed and sent to workers.`);
  }
  const folders = hostFoldersOf(definition);
  const folder = resolve(definition.folder ?? folders[0] ?? "");
  const outside = folders.find((path) => !isInside(resolve(path), folder));
  if (outside) fail(`${outside} must be inside the task's folder. Set folder to one that holds all its files.`);
}

function hashOf(task: Omit<Task, "hash">): Pick<Task, "hash" | "filesHash"> {
  const { folder, source, folderParts, hostVariables, workspace, ...rest } = task;
  // A built-in format derives the omitted fields from the others.
  const fields = source ? { ...task, format: undefined, source: source.hash } : { ...rest, folder };
  if (!folder) return { hash: digest(fields) };
  const portable = JSON.stringify(fields, (key, value) => {
    const path = ["files", "buildContext"].includes(key) ? (value ?? folder) : value;
    return typeof path === "string" && isInside(path, folder) ? relative(folder, path) : value;
  });
  const files = describeTaskFiles(task);
  return { hash: digest([JSON.parse(portable), files]), filesHash: digest(files) };
}

export function completeTask(definition: TaskDefinition, origin: Pick<Task, "format" | "source">, scale: number): Task {
  const { kind = definition.referencePatch ? "repair" : "terminal", environment = {}, timeLimit } = definition;
  const { env = {}, network = "none", buildSeconds = DEFAULT_BUILD_SECONDS } = environment;
  const folder = definition.folder ?? hostFoldersOf(definition)[0];
  const task = {
    ...definition,
    ...origin,
    ...(folder && { folder: resolve(folder) }),
    ...(timeLimit && { timeLimit: timeLimit * scale }),
    kind,
    environment: { ...environment, env, network, buildSeconds: buildSeconds * scale },
  };
  return { ...task, ...hashOf(task) };
}

/** The same task, with every path into its folder leading into the copy at `copy`. */
export function relocateTask(task: Task, copy: string): Task {
  const { folder } = task;
  if (!folder) return task;
  return JSON.parse(JSON.stringify(task), (_, value) =>
    typeof value === "string" && isInside(value, folder) ? join(copy, relative(folder, value)) : value,
  );
}
