import { lstatSync, readdirSync, realpathSync, statSync } from "node:fs";
import { join, resolve } from "node:path";
import { z } from "zod";
import { word } from "../../harness/config/values.ts";
import { UsageError } from "../../util/errors.ts";
import { digest } from "../../util/json.ts";
import { plural } from "../../util/text.ts";
import { describeFolder } from "../benchmarks/task-files.ts";
import type { AgentSpec } from "../cohort/job.ts";
import { withArguments } from "./command.ts";
import { PRESET_NAMES, PRESETS, type Recipe } from "./presets.ts";

const MAX_FILES = 200_000;
const MAX_GIGABYTES = 4;

const packages = z.array(z.string().regex(/^[^-\s]/, "expected the name of a package"));

const agentSchema = z
  .strictObject({
    preset: word(...PRESET_NAMES).describe("A well-known agent, at a pinned version."),
    version: z
      .string()
      .regex(/^\d+\.\d+\.\d+[\w.-]*$/, "expected an exact version, such as 1.2.3")
      .describe("Another version of the preset's agent."),
    files: z.string().min(1).describe("A folder to bring into the sandbox, read-only, as $AGENT_DIR."),
    command: z.string().trim().min(1).describe("The bash command that starts your own agent."),
    npm: packages.describe("npm packages to install in $AGENT_DIR."),
    pip: packages.describe("Python packages to install. With this key, python3 in the command is the host's."),
  })
  .partial()
  .superRefine(({ preset, command, version }, context) => {
    if (!preset === !command) context.addIssue({ code: "custom", message: "give either a preset or a command" });
    if (version && !preset) context.addIssue({ code: "custom", path: ["version"], message: "only a preset has one" });
  });

export const agentsSchema = z.record(z.string().regex(/^\w[\w.-]{0,63}$/), agentSchema);

export type AgentSettings = z.output<typeof agentSchema>;

/** These are never copied into a sandbox: they may hold keys, and they change when the agent does not. */
export const isPrivateFile = (name: string) => /^(\.git|\.env(\..*)?|\.npmrc|__pycache__)$/.test(name);

/** Refuses a folder such as the home folder before minutes go into hashing it. */
function checkSize(root: string): void {
  const paths = [root];
  let bytes = 0;
  for (const path of paths) {
    const stats = lstatSync(path);
    bytes += stats.size;
    if (paths.length > MAX_FILES || bytes > MAX_GIGABYTES * 2 ** 30) {
      const limit = `${plural(MAX_FILES, "file")} or ${MAX_GIGABYTES} GB`;
      throw new UsageError(`${root} holds over ${limit}. Name a folder with the agent alone.`);
    }
    for (const name of stats.isDirectory() ? readdirSync(path) : [])
      if (!isPrivateFile(name)) paths.push(join(path, name));
  }
}

export const hashAgentFiles = (folder: string) => digest(describeFolder(folder, isPrivateFile));

function filesOf(folder: string): AgentSpec["files"] {
  if (!statSync(folder, { throwIfNoEntry: false })?.isDirectory()) throw new UsageError(`${folder} is not a folder.`);
  checkSize(realpathSync(folder));
  return { folder: realpathSync(folder), hash: hashAgentFiles(folder) };
}

/** Installs nothing. Throws a `UsageError` where `files` is not a folder. */
export function resolveAgent(name: string, settings: AgentSettings, baseDir: string): AgentSpec {
  const { preset, version, files, command = "", npm = [], pip } = settings;
  const recipe: Recipe = preset
    ? PRESETS[preset].recipe(version ?? PRESETS[preset].version)
    : { command: withArguments(command) ?? command };
  return {
    name,
    command: recipe.command,
    npm: [...(recipe.npm ?? []), ...npm],
    pip: (recipe.pip ?? pip) && [...(recipe.pip ?? []), ...(pip ?? [])],
    files: files === undefined ? undefined : filesOf(resolve(baseDir, files)),
  };
}

/** What makes an agent the same on any machine. */
export const agentIdentity = ({ npm, pip, command, files }: AgentSpec) => ({ npm, pip, command, files: files?.hash });
