import type { Arm } from "../config/arm.ts";
import { SUBMIT_MARKER, SUBMIT_MARKERS } from "../config/prompts.ts";
import type { Observation } from "../effects.ts";
import type { AssistantMessage, ModelReply, ToolCall, ToolMessage, ToolSpec, UserMessage } from "../models/messages.ts";
import { holdsCall, splitReasoning } from "../models/reply-text.ts";

// mini-swe-agent's fence is taken too, so that its prompts work as replacements for ours.
const FENCE_OPENING = /^```(?:bash|sh|shell|mswea_bash_command)/m;
const OPENING_LINE = new RegExp(String.raw`${FENCE_OPENING.source}[ \t]*\r?\n`, "gm");
const CLOSING_LINE = /\r?\n```[ \t]*$/gm;

/** A model's reply, or a person's, which has no usage. */
export type Reply = Pick<ModelReply, "message" | "finish" | "unparsed"> & Partial<Pick<ModelReply, "usage">>;

/** A reply as the loop acts on it. With no call and no problem, the agent has finished. */
export interface ParsedReply {
  calls: ToolCall[];
  /** Why nothing in the reply may run. */
  problem?: string;
}

const CUT_OFF = "it was cut off before its end. Say less, or do the work in smaller steps.";

const UNPARSED = "it holds a tool call written as text, or one that cannot be parsed. Make a real tool call.";

function readCalls(message: AssistantMessage, arm: Arm, tools: readonly ToolSpec[]): ParsedReply {
  const { calls } = message;
  if (calls.length > 0) return { calls };
  const { answer, reasoning } = splitReasoning(message);
  const onlyCommand = answer.search(FENCE_OPENING) === 0 && answer.endsWith("```");
  if (onlyCommand || holdsCall(answer, tools) || holdsCall(reasoning, tools)) return { calls, problem: UNPARSED };
  if (!answer) return { calls, problem: "it was empty. Call a tool, or say that you have finished." };
  return arm.finish === "submit" ? { calls, problem: `it called no tool. ${endingPrompt(arm)}` } : { calls };
}

/** One pattern for a whole block would search to the end from each of a looping model's unclosed fences. */
function fencedCommands(text: string): string[] {
  const commands: string[] = [];
  for (OPENING_LINE.lastIndex = 0; OPENING_LINE.test(text); OPENING_LINE.lastIndex = CLOSING_LINE.lastIndex) {
    CLOSING_LINE.lastIndex = OPENING_LINE.lastIndex;
    const closing = CLOSING_LINE.exec(text);
    if (!closing) break;
    commands.push(text.slice(OPENING_LINE.lastIndex, closing.index));
  }
  return commands;
}

function readFence(message: AssistantMessage, arm: Arm, turn: number, tools: readonly ToolSpec[]): ParsedReply {
  const { answer, reasoning } = splitReasoning(message);
  const commands = fencedCommands(answer);
  if (commands.length === 1) {
    return { calls: [{ id: `fence${turn}`, name: "bash", arguments: JSON.stringify({ command: commands[0] }) }] };
  }
  const triedToAct =
    message.calls.length > 0 || FENCE_OPENING.test(answer) || holdsCall(answer, tools) || holdsCall(reasoning, tools);
  const finished = arm.finish === "reply" && answer !== "" && !triedToAct;
  return {
    calls: [],
    problem: finished ? undefined : `it must hold exactly one bash block, and it has ${commands.length}.`,
  };
}

export function readReply(reply: Reply, arm: Arm, turn: number, tools: readonly ToolSpec[]): ParsedReply {
  const { message, finish, unparsed } = reply;
  const reading = arm.protocol === "text" ? readFence(message, arm, turn, tools) : readCalls(message, arm, tools);
  if (unparsed) return { ...reading, problem: arm.protocol === "text" ? (reading.problem ?? CUT_OFF) : UNPARSED };
  return finish === "length" || finish === "content_filter" ? { ...reading, problem: CUT_OFF } : reading;
}

/** A person's command, in the form that the model would have given it. */
export function typedReply(command: string, arm: Arm, turn: number): Reply {
  const text = "[The user took this turn, and typed the command.]";
  const call = { id: `typed${turn}`, name: "bash", arguments: JSON.stringify({ command }) };
  const said =
    arm.protocol === "text" ? { text: `${text}\n\`\`\`bash\n${command}\n\`\`\``, calls: [] } : { text, calls: [call] };
  return { message: { role: "assistant", ...said }, finish: "stop" };
}

/** The reply as the history keeps it. Under the text protocol the command is already in its text. */
export function storedReply(message: AssistantMessage, arm: Arm): AssistantMessage {
  return arm.protocol === "text" && message.calls.length > 0 ? { ...message, calls: [] } : message;
}

export function resultMessage(call: ToolCall, text: string, arm: Arm): ToolMessage | UserMessage {
  return arm.protocol === "text" ? { role: "user", text } : { role: "tool", callId: call.id, name: call.name, text };
}

export function submits(calls: readonly ToolCall[], results: readonly Observation[], arm: Arm): boolean {
  const submitted = ({ text, failed }: Observation, index: number) =>
    calls[index]?.name === "bash" &&
    !failed &&
    SUBMIT_MARKERS.includes(text.trimStart().split("\n", 1)[0]?.trim() ?? "");
  return arm.finish === "submit" && results.some(submitted);
}

/** The part of the system prompt that says how to act and how to stop. */
export function endingPrompt(arm: Arm): string {
  const acting =
    arm.protocol === "text"
      ? "To run a command, put it in a fenced block that opens with ```bash. Write exactly one such block in a reply; its output comes back as the next message. "
      : "";
  const stopping =
    arm.finish === "submit"
      ? `When the task is done, run \`echo ${SUBMIT_MARKER}\` as a command of its own. Nothing can be changed after that.`
      : `When the task is done, reply with a short account and no ${arm.protocol === "text" ? "such block" : "tool call"}. That ends your work.`;
  return acting + stopping;
}
