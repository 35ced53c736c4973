import { readdirSync, readFileSync, statSync } from "node:fs";
import { join, posix, resolve } from "node:path";
import { type AddedFile, MAX_ADDED_BYTES } from "../../harness/actions/added-files.ts";
import { unmatchedDrops } from "../../harness/actions/dropped.ts";
import type { Components } from "../../harness/components.ts";
import { componentFiles } from "../../harness/components.ts";
import { NO_WINDOW } from "../../harness/config/arm.ts";
import { mechanismsOf } from "../../harness/context/tiers.ts";
import { idleAgent } from "../../harness/loop/agent.ts";
import { messageOf, UsageError } from "../../util/errors.ts";
import { digest, type JsonObject } from "../../util/json.ts";
import { suggest } from "../../util/text.ts";
import { withArguments } from "../agents/command.ts";
import { PRESET_NAMES, PRESETS } from "../agents/presets.ts";
import { type AgentSettings, agentIdentity, isPrivateFile, resolveAgent } from "../agents/settings.ts";
import type { AgentSpec, ArmInputs } from "../cohort/job.ts";
import { type Cell, placeOf } from "./arms.ts";
import type { AxisValues, Fail } from "./axes.ts";
import { type GridSettings, OPTION_NAMES } from "./schema.ts";

// What a grid says of other agents and added files: it is read here, and refused where it cannot apply.

const FOR_ANY_AGENT = [
  ...["agent", "agent_args", "agent_env", "add_files", "add_system", "drop_tools", "effort"],
  ...["planning", "aside", "prompts", "options", "replicate"],
  ...["tier", "window", "elide_at", "summarize_at", "recall", "recent", "recent_turns", "elide_over"],
  ...["max_steps", "cost_limit", "time_limit", "clock", "max_command_timeout"],
];
/** These reach only the tools and commands of a user's component. */
const FOR_COMPONENTS = ["command_timeout", "max_result_chars", "permissions"];
const ON_THE_MODEL = ["temperature", "top_p", "max_output"];
const LOOP_PROMPTS = ["system", "task", "format_error"] as const;
const MAX_ADDED_FILES = 1000;

const settingsOf = ({ agents }: GridSettings, name: string): AgentSettings | undefined => {
  const preset = PRESET_NAMES.find((each) => each === name);
  return Object.hasOwn(agents, name) ? agents[name] : preset && { preset };
};

function* filesAt(source: string, path: string): Generator<AddedFile> {
  const stats = statSync(source, { throwIfNoEntry: false });
  if (!stats?.isDirectory() && !stats?.isFile()) throw new UsageError(`${source} is not a file or a folder.`);
  if (stats.isDirectory()) {
    const names = readdirSync(source).filter((name) => !isPrivateFile(name) && name !== ".DS_Store");
    for (const name of names.sort()) yield* filesAt(join(source, name), posix.join(path, name));
    return;
  }
  if (stats.size > MAX_ADDED_BYTES) throw new UsageError(`${source} is over the limit of 1 MB.`);
  if (path === "." || path.endsWith("/")) throw new UsageError(`give the name that ${source} gets, and not a folder.`);
  yield { path, data: readFileSync(source).toString("base64"), ...(stats.mode & 0o100 ? { executable: true } : {}) };
}

function readAddedFiles(sources: Record<string, string>, baseDir: string): AddedFile[] {
  const files = new Map<string, AddedFile>();
  let bytes = 0;
  for (const [target, source] of Object.entries(sources)) {
    const path = posix.normalize(target);
    if (/^(\/|~|\.\.(\/|$))/.test(path)) throw new UsageError(`${target} is not inside the task's working directory.`);
    const before = files.size;
    for (const file of filesAt(resolve(baseDir, source), path)) {
      if (files.has(file.path)) throw new UsageError(`${file.path} is added twice.`);
      files.set(file.path, file);
      bytes += Buffer.byteLength(file.data, "base64");
      if (bytes <= MAX_ADDED_BYTES && files.size <= MAX_ADDED_FILES) continue;
      throw new UsageError(`an arm can add at most ${MAX_ADDED_FILES} files, and 1 MB in all.`);
    }
    if (files.size === before) throw new UsageError(`${source} holds no file.`);
  }
  return [...files.values()];
}

/** Gives the function that reads an arm's agent and added files, with the hashes of both. Each is read once. */
export function inputsLoader(settings: GridSettings, baseDir: string, fail: Fail) {
  if (Object.hasOwn(settings.agents, "react"))
    fail(["agents", "react"], "this names our own loop. Choose another name.");
  const agents = new Map<string, AgentSpec>();
  const added = new Map<string, AddedFile[]>();

  function agentOf(cell: Cell, name: string): AgentSpec {
    const declared = settingsOf(settings, name);
    const names = ["react", ...new Set([...Object.keys(settings.agents), ...PRESET_NAMES])];
    if (!declared) return fail(placeOf(cell, "agent"), `there is no agent "${name}". ${suggest(name, names)}`);
    try {
      if (!agents.has(name)) agents.set(name, resolveAgent(name, declared, baseDir));
    } catch (error) {
      fail(["agents", name, "files"], messageOf(error));
    }
    return agents.get(name) as AgentSpec;
  }

  function filesOf(cell: Cell, sources: Record<string, string>): AddedFile[] {
    const key = digest(sources);
    try {
      if (!added.has(key)) added.set(key, readAddedFiles(sources, baseDir));
    } catch (error) {
      fail(placeOf(cell, "add_files"), messageOf(error));
    }
    return added.get(key) as AddedFile[];
  }

  return (cell: Cell): { inputs: ArmInputs; hashes: JsonObject } => {
    const agent = cell.arm.agent === undefined ? undefined : agentOf(cell, cell.arm.agent);
    const addedFiles = cell.arm.add_files && filesOf(cell, cell.arm.add_files);
    const hashes = {
      ...(agent && { agent: agentIdentity(agent) }),
      ...(addedFiles && { add_files: digest(addedFiles) }),
    };
    return { inputs: { agent, addedFiles }, hashes };
  };
}

type LoadedCell = Cell & { components: Components };

function checkOwnLoop(cell: LoadedCell, fail: Fail): void {
  const { arm, components } = cell;
  for (const option of ["agent_args", "agent_env"] as const) {
    if (arm[option]) fail(placeOf(cell, option), "only another agent takes this, and react is in the same block.");
  }
  if (arm.window === NO_WINDOW) fail(placeOf(cell, "window"), "react needs a window, such as 128k.");
  if (!arm.drop_tools) return;
  const names = idleAgent({ ...arm, drop_tools: undefined }, components).toolbox.allSpecs.map(({ name }) => name);
  const [unknown] = unmatchedDrops(names, arm);
  if (unknown) fail(placeOf(cell, "drop_tools"), `react has no tool "${unknown}" here. ${suggest(unknown, names)}`);
}

/** Refuses a setting that the arm's agent would never feel. */
export function checkApplies(cell: LoadedCell, defaults: AxisValues, settings: GridSettings, fail: Fail): void {
  const { arm, components } = cell;
  const { agent } = arm;
  if (agent === undefined) {
    checkOwnLoop(cell, fail);
    return;
  }
  const given = { ...defaults, ...cell.overrides };
  const allowed = [...FOR_ANY_AGENT, ...(componentFiles(arm).length > 0 ? FOR_COMPONENTS : [])];
  const option = OPTION_NAMES.find((name) => name in given && !allowed.includes(name));
  if (option) {
    const remedy = ON_THE_MODEL.includes(option)
      ? "Set it on the model, where it holds for every agent."
      : "Set it in a block that holds only react.";
    fail(placeOf(cell, option), `this is a setting of our own loop, and cannot apply to ${agent}. ${remedy}`);
  }
  const prompt = LOOP_PROMPTS.find((name) => name in arm.prompts);
  if (prompt)
    fail([...placeOf(cell, "prompts"), prompt], `${agent} has prompts of its own. Add to them with add_system.`);
  const { elide_at, summarize_at } = mechanismsOf(arm);
  if (arm.window === NO_WINDOW && (elide_at !== "off" || summarize_at !== "off")) {
    const axis = ["tier", "elide_at", "summarize_at"].find((name) => name in given) ?? "tier";
    fail(
      placeOf(cell, axis),
      `${agent} has no window unless you set one, so this would never act. Add one, such as window: 32k.`,
    );
  }
  const { preset, command } = settingsOf(settings, agent) ?? {};
  if (arm.agent_args && command && !withArguments(command))
    fail(placeOf(cell, "agent_args"), `${agent}'s command runs more than one program. Write "$@" where these go.`);
  const [checker] = preset && PRESETS[preset].submits ? idleAgent(arm, components).using("beforeFinish") : [];
  if (checker)
    fail(placeOf(cell, checker), `${agent} ends by running a command, so beforeFinish could not send it back.`);
}
