import { addFiles, removeAddedFiles } from "../../harness/actions/added-files.ts";
import { unmatchedDrops } from "../../harness/actions/dropped.ts";
import type { Steps, ToolEffect } from "../../harness/effects.ts";
import type { EpisodeServices } from "../../harness/loop/invoker.ts";
import { episodeServices } from "../../harness/loop.ts";
import type { ModelRequest } from "../../harness/models/messages.ts";
import type { Sandbox } from "../../harness/sandbox/sandbox.ts";
import { uniqueIds } from "../../proxy/conversation/conversation.ts";
import { onAbort } from "../../util/abort.ts";
import { Failure } from "../../util/errors.ts";
import type { CohortContext } from "../cohort/services.ts";
import type { Workspace } from "../cohort/workspace.ts";
import { EpisodeEffects } from "./effects.ts";
import type { AgentEpisodeSpec } from "./episode-spec.ts";
import type { Recorder } from "./recorder.ts";
import type { Replies } from "./replies.ts";
import { AgentRequests } from "./requests.ts";
import { AgentProcess } from "./sandbox/process.ts";

/** The step that stands for the agent's own work between two requests. The last one holds how the episode ended. */
export const AGENT_AT_WORK: ToolEffect = { kind: "tool", operation: "agent", args: {} };

export type AgentExit = { stop: string; flags: string[] };

/** The agent gave up on a reply that an outage or a queue held back. That is no failure of its own. */
export class TimedOutWaiting extends Error {
  override name = "TimedOutWaiting";
}

export interface AttemptSetup {
  spec: AgentEpisodeSpec;
  context: CohortContext;
  recorder: Recorder;
  /** With a new sandbox. */
  workspace: Workspace;
  replies: Replies;
}

function* spending(): Steps<void> {
  yield AGENT_AT_WORK;
}

/** Records time that the agent has already spent, and charges it to the episode's limit. */
async function recordAgentTime({ limits }: EpisodeServices, recorder: Recorder, seconds: number): Promise<void> {
  const result = { text: "", failed: false, seconds };
  const charged = limits.charging(spending());
  charged.next();
  charged.next(result);
  await recorder.record(AGENT_AT_WORK, result);
}

function refuseUnmatchedDrops(request: ModelRequest, { setup: { arm } }: AgentEpisodeSpec): void {
  // An agent may name a tool in its prompt, and offer it only once the model has asked for it.
  const isMentioned = (name: string) => request.messages.some(({ text }) => text.includes(name));
  const names = request.tools.map(({ name }) => name);
  const unknown = unmatchedDrops(names, arm).find((name) => !isMentioned(name));
  if (!unknown || names.length === 0) return;
  throw new Failure(`drop_tools: ${arm.agent} has no tool "${unknown}". It offers ${names.join(", ")}.`);
}

/** Why an agent that exited by itself did so. Throws where that was not its own doing. */
function stopAfterExit(status: number, requests: AgentRequests, name: string, output: string): string {
  const { refusal, turns, hasFinalReply } = requests;
  const said = output.trim() ? ` It printed:\n${output.trim().slice(-1500)}` : "";
  if (refusal && !(status === 0 && hasFinalReply)) {
    if (refusal.code === "context_length_exceeded" && turns > 0) return "overflow";
    throw new Failure(`${name} stopped after a request of its was refused. ${refusal.message}`);
  }
  // Its first request is the control: it shows that the agent starts on the untouched task.
  if (requests.count === 0)
    throw new Failure(`${name} exited with status ${status} before it called the model.${said}`);
  return status === 0 ? "finished" : "agent_exit";
}

/** Runs an agent once, from its start to just before its grade. */
export async function runAttempt({ spec, context, recorder, workspace, replies }: AttemptSetup): Promise<void> {
  const { arm, components, task } = spec.setup;
  const { signal } = context.services;
  const sandbox = workspace.sandbox as Sandbox;
  const services = episodeServices({ ...spec.setup, responder: spec.responder() });
  const place = () => ({ arms: recorder.arms, step: recorder.path.sandboxStep });

  // Calls that are under way when the agent ends are cancelled, and the steps before and after it are not.
  const calls = new AbortController();
  const whileRunning = { ...context, services: { ...context.services, signal: calls.signal } };
  const effects = new EpisodeEffects(context, recorder, workspace, arm.window, replies);
  const replaced = await effects.run(addFiles(spec.addedFiles));

  let end: (ending: { stop?: string; error?: unknown; isAtWork?: boolean }) => void = () => {};
  const ended = new Promise<Parameters<typeof end>[0]>((resolve) => {
    end = resolve;
  });
  const agent = new AgentProcess({ sandbox, paths: spec.paths, command: spec.command, arm, task, model: spec.model });
  const requests = new AgentRequests({
    conversation: { arm, components, services, uniqueId: uniqueIds(new Set()) },
    instruction: task.instruction,
    effects: new EpisodeEffects(whileRunning, recorder, workspace, arm.window, replies),
    async afterAgentTime(seconds, isMain, answer) {
      if (isMain || seconds > 0) await recordAgentTime(services, recorder, seconds);
      if (!isMain) return answer();
      await workspace.use(true, async () => {});
      const reply = await workspace.checkpointDuring(place(), answer);
      // The agent changes files as soon as it has its reply, so the checkpoint must be whole by then.
      await workspace.use(true, async () => {});
      return reply;
    },
    onFirst: (request) => refuseUnmatchedDrops(request, spec),
    onStop: (stop) => end({ stop }),
    onError: (error) => end({ error }),
    onOutOfTime: (stop) => end({ stop, isAtWork: true }),
  });
  const { token, revoke } = spec.socket.issueToken({
    names: [spec.model],
    paths: agent.paths,
    answer: ({ request }, client) => requests.answer(request, client),
    onUnreadable: (error) => error.code === "unsupported_parameter" && requests.noteRefusal(error),
  });
  const forget = onAbort(signal, () => end({ error: signal.reason }));

  let seconds: number;
  let ending: Awaited<typeof ended> = {};
  try {
    signal.throwIfAborted();
    requests.clock.start();
    await agent.start(token, signal);
    const exit = agent.exited.then(async (status) => {
      const isUnfair = await requests.timedOutWaiting(status !== 0);
      return isUnfair ? { error: new TimedOutWaiting() } : {};
    });
    ending = await Promise.race([ended, exit]);
  } finally {
    forget();
    calls.abort(new Failure("The episode has ended."));
    seconds = await requests.close();
    await agent.stop(ending.isAtWork ? requests.lastMainReplyAt : undefined);
    revoke();
  }
  if ("error" in ending) {
    // A fault of the sandbox comes first, since it may be the agent's doing.
    if (!signal.aborted) await workspace.use(true, () => agent.collectOutput());
    throw ending.error;
  }

  await recordAgentTime(services, recorder, seconds);
  await requests.noteLastTurns();
  const exitCode = await agent.exited;
  const { value: output } = await workspace.use(true, () => agent.collectOutput());
  if (ending.stop && requests.count === 0) {
    throw new Failure(`${arm.agent} did not call the model in time. It printed:\n${output.slice(-1500)}`);
  }
  const stop = ending.stop ?? stopAfterExit(exitCode, requests, arm.agent ?? "", output);
  const flags = requests.everRefused ? ["request_refused"] : [];
  // Components act on the main conversation, so the arm may not have had its treatment.
  if (!ending.stop && requests.mayHaveMissedMain) flags.push("main_conversation_unclear");
  recorder.note({ kind: "custom", name: `${arm.agent} exited with status ${exitCode}`, data: output });
  await workspace.checkpoint(place());
  await effects.run(removeAddedFiles(replaced));
  await recorder.record(AGENT_AT_WORK, {
    text: "",
    failed: false,
    seconds: 0,
    data: { stop, flags } satisfies AgentExit,
  });
}
