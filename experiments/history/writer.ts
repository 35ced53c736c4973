import { callWhenReady } from "../../harness/models/endpoint.ts";
import { inputTokens } from "../../harness/models/messages.ts";
import { openNamedModel } from "../../harness/models/named.ts";
import { billedCost } from "../../harness/models/prices.ts";
import type { Candidate } from "./candidate.ts";
import { commitMessage, newNames } from "./instruction.ts";

const MAX_PART_CHARACTERS = 12_000;
const MAX_WAIT_SECONDS = 600;

const part = (tag: string, text: string) =>
  `<${tag}>\n${text.length > MAX_PART_CHARACTERS ? `${text.slice(0, MAX_PART_CHARACTERS)}\n[cut]` : text}\n</${tag}>`;

function promptFor(candidate: Candidate): string {
  const names = newNames(candidate);
  return [
    "Below are a commit's message, its change to the code and its change to the tests.",
    "Write the bug report or feature request that a user could have filed just before this commit.",
    "A developer will work from your report alone, and must then pass these tests without seeing them.",
    "Say what happens and what should happen, with an example. Give every name and exact text that the tests rely on.",
    ...(names.length > 0 ? [`The tests use these new names: ${names.join(", ")}.`] : []),
    "Do not say how or where to fix it, quote no changed code, and mention neither the commit nor the tests.",
    "Reply with the report alone.",
    part("message", commitMessage(candidate)),
    part("code_change", candidate.codeDiff),
    part("test_change", candidate.testDiff),
  ].join("\n");
}

export interface InstructionWriter {
  /** The model's own name, for the tasks' metadata. */
  model: string;
  spent: { calls: number; tokens: number; costUsd: number | null };
  /** Undefined where the reply was empty or cut short. */
  write(candidate: Candidate, signal: AbortSignal): Promise<string | undefined>;
}

/** A model that writes instructions. `name` is a key of the `models` block in `file`. */
export async function openWriter(file: string, name: string): Promise<InstructionWriter> {
  const { endpoint, settings } = await openNamedModel(file, name, "writer", { maxWaitSeconds: MAX_WAIT_SECONDS });
  const spent: InstructionWriter["spent"] = { calls: 0, tokens: 0, costUsd: 0 };
  return {
    model: settings.model ?? name,
    spent,
    async write(candidate, signal) {
      const request = { messages: [{ role: "user", text: promptFor(candidate) } as const], tools: [] };
      const { reply, day } = await callWhenReady(endpoint, request, signal);
      const cost = billedCost({ usage: reply.usage, day }, settings.price);
      spent.calls++;
      spent.tokens += inputTokens(reply.usage) + reply.usage.output;
      spent.costUsd = cost === null || spent.costUsd === null ? null : spent.costUsd + cost;
      return (reply.finish === "stop" && reply.message.text.trim()) || undefined;
    },
  };
}
