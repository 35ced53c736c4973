import type { z } from "zod";
import type { Arm } from "./config/arm.ts";
import type { Observation, Steps, Stop, ToolLabel } from "./effects.ts";
import type { History } from "./history.ts";
import type { AssistantMessage, Message, ToolCall } from "./models/messages.ts";
import type { Response } from "./responder.ts";

export interface SubagentTask {
  /** Shown in the viewer. Default: the name of the tool or hook. */
  name?: string;
  /** Its first user message. It sees nothing else of the episode. */
  instruction: string;
  system?: string;
  tools?: Tool[];
  /** Default: 30. Never more than the arm's `max_steps`. */
  maxSteps?: number;
  /** Such as a context policy. The episode's own components do not apply to it. */
  components?: Component[];
}

/** `text` is its last reply, which is an answer only where `stop` is `finished`. */
export interface SubagentResult {
  stop: Stop;
  text: string;
}

/** What a tool or a hook can know of its episode, and do in it. Model calls count toward the episode's limits. */
export interface ToolContext {
  /** Seconds until the episode's time limit; Infinity without one. */
  readonly secondsLeft: number;
  /** The task's message. */
  readonly task: string;
  /** As the model last saw it, so without the current turn. */
  readonly history: History;
  /** One call to the episode's model, with no tools. */
  complete(messages: readonly Message[]): Steps<Response>;
  /** A second loop in the same sandbox, with a history and tools of its own. */
  subagent(task: SubagentTask): Steps<SubagentResult>;
}

export interface Tool<Args = unknown> {
  name: string;
  description: string;
  /** Gives both the JSON Schema that the model sees and the check of its arguments. */
  schema: z.ZodType<Args>;
  /** Read-only calls of one turn run at once. */
  readOnly?: boolean;
  /** What its calls count as in the analysis of trajectories. */
  label?: ToolLabel;
  /** For a shell whose `cd` lasts from call to call, so that the analysis knows which files its commands name. */
  keepsFolder?: boolean;
  /** While this is false, the model is not shown the tool and cannot call it. */
  offered?(): boolean;
  run(args: Args, context: ToolContext): Steps<Observation>;
}

/** Infers the arguments' type from the schema. */
export function defineTool<Args>(tool: Tool<Args>): Tool {
  return tool;
}

/** What `manage` can find out and do. Sizes are tokens, at the server's own rate. */
export interface ContextTools {
  window: number;
  task: string;
  /** The size of the whole prompt that `history` would make. */
  size(history: History): number;
  /** Whether that size is at least this share of the window. Far below it, nothing is tokenized. */
  reaches(history: History, share: number): boolean;
  count(messages: readonly Message[]): number;
  /** How many of the oldest turns form the middle, which is all that may be compacted. */
  middle(history: History): number;
  /** A separate call to the episode's model, with no tools. The arm is charged for it. */
  complete(messages: readonly Message[]): Steps<Response>;
}

/** A hook returns a value to change something, and nothing to leave it. */
export type HookSteps<T> = Steps<T | undefined> | Steps<void>;

/** A swappable part of the harness. Every field is optional. */
export interface Component {
  /** A block of the system prompt. */
  system?: string;
  tools?: Tool[];
  /** Text added afresh to each request and never stored in the history. */
  aside?(): string | undefined;
  /** Runs once, before the first request. Text that it returns joins the system prompt. */
  onStart?(context: ToolContext): HookSteps<string>;
  /** Runs before every request. A prompt still over the window afterwards ends the episode with `overflow`. */
  manage?(history: History, tools: ContextTools): Steps<History>;
  /** Runs after each call that ran. An observation that it returns replaces the tool's. */
  afterTool?(call: ToolCall, observation: Observation, context: ToolContext): HookSteps<Observation>;
  /** Runs when the agent would finish. Text that it returns is sent to the agent, which goes on. */
  beforeFinish?(reply: AssistantMessage, context: ToolContext): HookSteps<string>;
}

export const HOOKS = ["onStart", "manage", "afterTool", "beforeFinish"] as const;

/** A component that can stand as a `tier`. */
export type ContextPolicy = Component & Required<Pick<Component, "manage">>;

/** Called once per episode, so a component keeps its state in the closure. It must do no I/O. */
export type ComponentFactory<C extends Component = Component> = (arm: Arm) => C;
