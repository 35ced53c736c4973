import type { SubagentResult } from "./component.ts";
import type { Components } from "./components.ts";
import type { Arm } from "./config/arm.ts";
import { promptText } from "./config/prompts.ts";
import { note, type Steps, type Stop } from "./effects.ts";
import { frozen, type History } from "./history.ts";
import { Agent, type Assignment } from "./loop/agent.ts";
import type { EpisodeServices } from "./loop/invoker.ts";
import { Limits } from "./loop/limits.ts";
import { type Reply, readReply, resultMessage, storedReply, typedReply } from "./loop/protocol.ts";
import { StuckDetector } from "./loop/stuck.ts";
import { Supervisor } from "./loop/supervisor.ts";
import type { Price } from "./models/prices.ts";
import type { Responder } from "./responder.ts";

export interface EpisodeSetup {
  arm: Arm;
  components: Components;
  task: Assignment;
  responder: Responder;
  /** By model. Only a cost limit needs them. */
  prices?: Record<string, Price | undefined>;
  /** A person is asked about each turn and call. */
  supervised?: boolean;
}

/** What `new Agent` needs. Wrap its steps in `limits.charging`, or they do not count towards the limits. */
export function episodeServices({ arm, task, responder, prices = {}, supervised }: EpisodeSetup): EpisodeServices {
  return {
    responder,
    limits: new Limits(arm, task.timeLimit, prices),
    supervisor: new Supervisor(supervised),
    runLoop,
  };
}

/** One episode, up to but not including its grade. */
export function* runEpisode(setup: EpisodeSetup): Steps<Stop> {
  const services = episodeServices(setup);
  return (yield* services.limits.charging(runLoop(setup.arm, setup.components, setup.task, services))).stop;
}

/** The fixed ReAct loop: manage the context, call the model, run its calls, append the observations. */
function* runLoop(
  arm: Arm,
  components: Components,
  task: Assignment,
  services: EpisodeServices,
): Steps<SubagentResult> {
  const { limits, supervisor } = services;
  const agent = new Agent(arm, components, services);
  const base = agent.ownBase(task);
  const stuckDetector = new StuckDetector(arm);
  let history: History = { turns: [] };
  let [text, eventCount, formatErrors] = ["", 0, 0];

  yield* agent.start(base);
  for (let index = 0; ; index++) {
    const limit = limits.reached(index, arm.max_steps);
    if (limit) return { stop: limit, text };

    const next = yield* supervisor.nextTurn();
    if (next === "stop") return { stop: "stopped", text };
    const answer: { reply: Reply; model?: string; history: History } | undefined =
      next === "model"
        ? yield* agent.ask(base, history, stuckDetector.reminder)
        : { reply: typedReply(next.command, arm, index), history };
    if (!answer) return { stop: "overflow", text };
    const { reply, model } = answer;
    text = reply.message.text;

    const { calls, problem } = readReply(reply, arm, index, agent.toolbox.specs);
    const refusal = problem && promptText(arm, "format_error", { problem });
    const { results, malformed, submitted } = refusal
      ? { results: calls.map(() => ({ text: refusal, failed: true })), malformed: true, submitted: false }
      : yield* agent.runCalls(calls);
    const finishing = !refusal && (calls.length === 0 || submitted);
    const sentBack = finishing && next === "model" ? yield* agent.beforeFinish(reply.message) : undefined;
    const finished = finishing && !sentBack;
    const comment = yield* supervisor.comment(finished);
    const feedback = comment ?? sentBack ?? (calls.length === 0 ? refusal : undefined);

    const stuck = next === "model" && (yield* stuckDetector.observe(calls, results));
    yield* note({ kind: "turn", reply: { ...reply.message, calls }, results, feedback, model, usage: reply.usage });
    if (!comment && (finished || stuck)) return { stop: finished ? "finished" : "stuck", text };
    formatErrors = malformed && !comment ? formatErrors + 1 : 0;
    if (formatErrors >= arm.max_format_errors) return { stop: "format_errors", text };

    const events = calls.map((call, at) => ({
      id: ++eventCount,
      message: frozen(resultMessage(call, results[at]?.text ?? "", arm)),
    }));
    const turn = {
      index,
      reply: frozen(storedReply(reply.message, arm)),
      events,
      feedback: feedback ? { role: "user" as const, text: feedback } : undefined,
    };
    history = { ...answer.history, turns: [...answer.history.turns, turn] };
  }
}
