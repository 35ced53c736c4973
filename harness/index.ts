export { Failure, UsageError } from "../util/errors.ts";
export { bashOnly, typedTools } from "./actions/spaces.ts";
export type { ContextPolicy, ContextTools } from "./component.ts";
export {
  type Component,
  type ComponentFactory,
  defineTool,
  type SubagentResult,
  type SubagentTask,
  type Tool,
  type ToolContext,
} from "./component.ts";
export { type Components, componentLoader } from "./components.ts";
export { type Arm, resolveArm } from "./config/arm.ts";
export { DEFAULT_PROMPTS } from "./config/prompts.ts";
export { recallStore } from "./context/recall.ts";
export { tieredContext } from "./context/tiers.ts";
export * from "./effects.ts";
export { type History, type HistoryEvent, type HistoryTurn, messagesOf } from "./history.ts";
export { type Assignment, firstRequest } from "./loop/agent.ts";
export { type EpisodeSetup, runEpisode } from "./loop.ts";
export * from "./models/messages.ts";
export { splitReasoning } from "./models/reply-text.ts";
export type { Script, ScriptedReply } from "./models/scripted/options.ts";
export { planningOff, planningOn } from "./planning/plan.ts";
export { type Responder, type Response, singleModel } from "./responder.ts";
export * from "./sandbox/backend.ts";
export { quote } from "./sandbox/channel/server.ts";
export { sandboxContract } from "./sandbox/contract/contract.ts";
export { type Mount, mountsOf } from "./sandbox/mounts.ts";
export type { EnvironmentSpec, LimitName } from "./sandbox/sandbox.ts";
export { elide, metric, note, perform, runCommand, summarize, together } from "./user-helpers.ts";
