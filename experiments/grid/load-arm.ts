import { basename } from "node:path";
import { COMPONENT_OPTIONS, type ComponentLoader } from "../../harness/components.ts";
import { type Arm, COMPONENT_FILE } from "../../harness/config/arm.ts";
import type { KeyPath } from "../../harness/config/issues.ts";
import { DEFAULT_PROMPTS, promptProblems } from "../../harness/config/prompts.ts";
import { idleAgent } from "../../harness/loop/agent.ts";
import { endingPrompt } from "../../harness/loop/protocol.ts";
import { messageOf } from "../../util/errors.ts";
import { digest } from "../../util/json.ts";
import { type Cell, placeOf } from "./arms.ts";
import type { Fail } from "./axes.ts";

const NO_TASK = { instruction: "" };

/** Where the grid names the component that an error is about. */
function placeOfError(cell: Cell, message: string): KeyPath | undefined {
  const { arm } = cell;
  const named = [
    ...COMPONENT_OPTIONS.map((option) => ({ file: arm[option], path: placeOf(cell, option) })),
    ...(arm.components ?? []).map(({ name, file }) => ({ file, path: ["components", name] })),
  ].filter(({ file }) => COMPONENT_FILE.test(file));
  return (named.find(({ file }) => message.includes(basename(file))) ?? named.at(-1))?.path;
}

/** Makes the arm's components once, so that whatever is wrong with them shows before a run. */
async function tryArm(arm: Arm, load: ComponentLoader) {
  const components = await load(arm);
  const agent = idleAgent(arm, components);
  const { messages } = agent.preview(agent.ownBase(NO_TASK));
  agent.dryRun();
  return { components, messages, tools: agent.toolbox.allSpecs };
}

/** Loads and checks one arm's components, and hashes what they put before the model. */
export async function loadArm(cell: Cell, load: ComponentLoader, fail: Fail) {
  const { arm } = cell;
  for (const { path, message } of promptProblems(arm.prompts)) fail([...placeOf(cell, "prompts"), ...path], message);
  const { components, messages, tools } = await tryArm({ ...arm, protocol: "tools" }, load).catch((error: unknown) => {
    const path = placeOfError(cell, messageOf(error));
    if (path) return fail(path, messageOf(error));
    throw error;
  });
  if (arm.protocol === "text" && tools.some(({ name }) => name !== "bash")) {
    const remedy = "Use it with actions: bash, planning: off and a tier with no recall, as preset: minimal has.";
    fail(placeOf(cell, "protocol"), `text can only run commands. ${remedy}`);
  }
  const prompts = digest([messages, endingPrompt(arm), { ...DEFAULT_PROMPTS, ...arm.prompts }]);
  return { components, code: { prompts, tools: digest(tools), ...components.hashes } };
}
