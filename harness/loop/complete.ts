import { checkArgument, messagesSchema } from "../component-checks.ts";
import type { Purpose, Steps } from "../effects.ts";
import type { Message, ModelRequest } from "../models/messages.ts";
import { messageBytes } from "../models/tokens.ts";
import { callModel, type Response } from "../responder.ts";

interface Completion {
  model: string;
  purpose: Purpose;
  sampling: Omit<ModelRequest, "messages" | "tools">;
  window: number;
  count(messages: readonly Message[]): number;
}

/** A component's call to the episode's model, with no tools. One that is over the window is not sent. */
export function* complete(given: readonly Message[], completion: Completion): Steps<Response> {
  const { model, purpose, sampling, window, count } = completion;
  checkArgument("complete", messagesSchema, given);
  // The caller may go on to change its messages, whose sizes and hashes are cached.
  const messages = given.map((each) => ({ ...each }));
  const mayOverflow = messages.reduce((sum, message) => sum + messageBytes(message), 0) > window;
  const size = mayOverflow ? count(messages) : 0;
  if (size > window) return { tooLong: size, model, seconds: 0 };
  return yield* callModel(model, purpose, { ...sampling, messages, tools: [] });
}
