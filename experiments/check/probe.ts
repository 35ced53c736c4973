import type { Arm } from "../../harness/config/arm.ts";
import { testCapacity } from "../../harness/models/capacity.ts";
import { EndpointClosed, EndpointPaused } from "../../harness/models/endpoint.ts";
import {
  type AssistantMessage,
  inputTokens,
  type Message,
  type ModelReply,
  type ModelRequest,
} from "../../harness/models/messages.ts";
import { ModelError } from "../../harness/models/model.ts";
import type { OpenModel } from "../../harness/models/open.ts";
import { holdsCall, splitReasoning } from "../../harness/models/reply-text.ts";
import type { ModelSettings } from "../../harness/models/settings.ts";
import { messageOf } from "../../util/errors.ts";
import { isRecord, parseJson } from "../../util/json.ts";
import { plural } from "../../util/text.ts";
import { type Finding, finding } from "./finding.ts";

type Ask = (messages: Message[], options?: Partial<ModelRequest>) => Promise<ModelReply>;

const TOOL = {
  name: "count_lines",
  description: "Count the lines of a file.",
  parameters: { type: "object", properties: { path: { type: "string" } }, required: ["path"] },
};
const QUESTION: Message = { role: "user", text: "How many lines has notes.txt? Call count_lines to find out." };

const tokens = (count: number) => plural(count, "token");

function checkCalls({ message, finish, unparsed }: ModelReply): Finding {
  const [call] = message.calls;
  const problem = (detail: string) => finding("fail", "tool calls", detail);
  if (call?.name === TOOL.name && isRecord(parseJson(call.arguments))) return finding("ok", "tool calls", "work");
  if (call) return problem(`the call was malformed: ${`${call.name} ${call.arguments}`.slice(0, 100)}`);
  if (unparsed || holdsCall(message.text + (message.reasoning ?? ""), [TOOL])) {
    return problem("the call came back as plain text. Start the server with this model's --tool-call-parser");
  }
  if (finish === "length") return problem("the reply reached max_output before it made a call");
  return problem("the model made no call when asked to. For a model without tool calls, set protocol: text");
}

function checkUsage({ usage }: ModelReply): Finding {
  if (usage.estimated) return finding("warn", "usage", "not reported, so token counts and costs will be estimates");
  const flags = "vLLM: --enable-prompt-tokens-details, SGLang: --enable-cache-report";
  return finding("ok", "usage", usage.cacheRead === null ? `reported, without cached tokens (${flags})` : "reported");
}

function withResults(reply: AssistantMessage): Message[] {
  const results = reply.calls.map(({ id, name }): Message => ({ role: "tool", callId: id, name, text: "42" }));
  return [QUESTION, reply, ...results];
}

/** A server that drops replayed reasoning says nothing, so only the size of the prompt can show it. */
async function checkReasoning(ask: Ask, { message }: ModelReply, replayed: ModelReply): Promise<Finding> {
  const said = (level: Finding["level"], detail: string) => finding(level, "reasoning", detail);
  if (splitReasoning(message).answer !== message.text.trim())
    return said("warn", "it arrives inside the text. Set --reasoning-parser");
  if (!message.reasoning && !message.native) return said("ok", "the model returned none");
  if (replayed.usage.estimated) return said("warn", "without usage, there is no telling whether it is kept");
  const calls = message.calls.map(({ native: _, ...call }) => call);
  let without: ModelReply;
  try {
    without = await ask(withResults({ role: "assistant", text: message.text, calls }));
  } catch (error) {
    if (error instanceof ModelError && error.kind === "rejected") return said("ok", "the server requires it back");
    throw error;
  }
  const kept = inputTokens(replayed.usage) - inputTokens(without.usage);
  if (kept > 0) return said("ok", `kept when replayed (${tokens(kept)} of the prompt)`);
  if (!message.reasoning) return said("ok", "the model returned none");
  return said("warn", "dropped when replayed, so the model never sees its earlier reasoning. Check the chat template");
}

/** Fills the largest window that the run will use, since a stated limit can be wrong and a cut can be silent. */
async function checkWindow(ask: Ask, window: number, maxTokens: number, limit: number | undefined): Promise<Finding> {
  const said = (level: Finding["level"], detail: string) => finding(level, "window", detail);
  const usable = Math.min(window, (limit ?? Infinity) - maxTokens);
  const short = `the limit of ${tokens(limit ?? 0)} leaves ${Math.max(0, usable).toLocaleString("en-US")} beside max_output`;
  const remedy = `Start the server with room for ${tokens(window + maxTokens)}, or set the model's context_limit`;
  if (usable <= 0) return said("fail", `${short}. Lower max_output`);
  const options = { tools: [], toolChoice: undefined, maxTokens };
  const capacity = await testCapacity(usable, async (messages) => (await ask(messages, options)).usage);
  const sent = tokens(capacity.sent);
  if (capacity.result === "refused")
    return said("fail", `a prompt of ${sent} was refused. ${remedy}. It said: ${capacity.error.message}`);
  if (capacity.result === "uncounted")
    return said("warn", `${sent} were accepted, but without usage a cut would not show`);
  const counted = tokens(capacity.counted);
  if (capacity.result === "cut") return said("fail", `the server silently cut ${sent} to ${counted}. ${remedy}`);
  if (usable < window) return said("warn", `${short}, so larger windows are cut to that`);
  return said("ok", `a prompt of ${counted} was accepted, with ${tokens(maxTokens)} for the reply`);
}

/** Makes up to six calls, with the sampling settings of the model's first arm. */
export async function probeModel(
  { model, endpoint }: OpenModel,
  settings: ModelSettings,
  arms: [Arm, ...Arm[]],
): Promise<Finding[]> {
  const [{ temperature, top_p: topP, max_output }] = arms;
  const usesTools = arms.some(({ protocol }) => protocol === "tools");
  const base = { tools: usesTools ? [TOOL] : [], temperature, topP, maxTokens: max_output };
  const ask: Ask = async (messages, options) =>
    (await endpoint.call({ ...base, messages, ...options }, { failFast: true })).reply;
  const findings: Finding[] = [];
  let topic = "connection";
  try {
    const first = await ask([QUESTION]);
    findings.push(finding("ok", topic, `served by ${first.servedBy ?? "an unnamed model"}`));
    if (usesTools) findings.push(checkCalls(first));
    findings.push(checkUsage(first));
    topic = "replay";
    if (first.message.calls.length > 0)
      findings.push(await checkReasoning(ask, first, await ask(withResults(first.message))));
    topic = "window";
    const cap = (arm: Arm) => settings.max_output ?? arm.max_output;
    const largest = arms.reduce((a, b) => (b.window + cap(b) > a.window + cap(a) ? b : a));
    const limit = settings.context_limit ?? (await model.contextLimit());
    findings.push(await checkWindow(ask, largest.window, cap(largest), limit));
  } catch (error) {
    if (![ModelError, EndpointClosed, EndpointPaused].some((kind) => error instanceof kind)) throw error;
    findings.push(finding("fail", topic, messageOf(error)));
  }
  return findings;
}
