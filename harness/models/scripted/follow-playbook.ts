import { seededRandom } from "../../../util/random.ts";
import { SUBMIT_MARKERS } from "../../config/prompts.ts";
import type { ModelRequest } from "../messages.ts";
import { callFor, commandFor } from "./calls.ts";
import type { Script, ScriptedCall, ScriptedReply } from "./options.ts";
import {
  bundledPlaybooks,
  correctionOf,
  factsUsedBy,
  type Playbook,
  type PlaybookStep,
  withFacts,
  withSlip,
} from "./playbook.ts";
import { nextStepIn, writeSummary } from "./summary.ts";
import { announce, factsShown, type Move, noteOf, notesIn, type SeenTurn, sourceOf, turnsIn } from "./transcript.ts";

export interface SkillSettings {
  skill: number;
  seed: number;
}

/** Whether it makes the mistake of this name. */
type MakesMistake = (...mistake: (string | number)[]) => boolean;

const NO_PLAYBOOK = "I am the scripted model, not an LLM, and I have no script for this task.";
const UNKNOWN = "unknown";
const FAILED = /^\[exit code \d+\]$/m;
const RECALL_HINT = /^\[output elided.*recall_event\(id=(\d+)\)/;

const command = (run: string): PlaybookStep => ({ say: "", facts: {}, run });

/** Another agent may put messages of its own before and after the task. */
function taskIn({ messages }: ModelRequest): string {
  const firstReply = messages.findIndex(({ role }) => role === "assistant");
  const opening = messages.slice(0, firstReply < 0 ? undefined : firstReply);
  return opening
    .slice(opening.findIndex(({ role }) => role === "user"))
    .map(({ text }) => text)
    .join("\n");
}

/** Follows the bundled task's playbook, knowing only what the request shows. */
export function playbookScript({ skill, seed }: SkillSettings): Script {
  return (request) => {
    const task = taskIn(request);
    const playbook = bundledPlaybooks().find(({ cue }) => task.includes(cue));
    if (!playbook) return replyWithoutPlaybook(request);
    // As with an LLM, another prompt is another draw. Outputs stay out of the seed, since they may hold a machine's paths.
    const prompt = [playbook.cue, request.messages.length, ...request.tools.map((tool) => tool.name)];
    const makesMistake: MakesMistake = (...mistake) => seededRandom(seed, ...prompt, ...mistake)() >= skill;
    if (request.tools.length === 0 && task.endsWith("</turns>")) {
      return { text: writeSummary(task, playbook, (fact) => makesMistake("overlook", fact)) };
    }
    return new ReplyWriter(request, playbook, task, makesMistake).reply();
  };
}

const offeredIn = ({ tools }: ModelRequest) => new Set(tools.map((tool) => tool.name));

/** With no tool on offer, the command goes in a fenced block. */
function replyRunning(request: ModelRequest, text: string, step: PlaybookStep): ScriptedReply {
  if (request.tools.length === 0) return { text: `${text}\n\n\`\`\`bash\n${commandFor(step)}\n\`\`\`` };
  return { text, calls: [callFor(step, offeredIn(request))] };
}

function finalReply(request: ModelRequest, text: string): ScriptedReply {
  const submit = SUBMIT_MARKERS.map((marker) => `echo ${marker}`).find((each) =>
    request.messages.some((message) => message.role !== "assistant" && message.text.includes(each)),
  );
  return submit ? replyRunning(request, text, command(submit)) : { text };
}

function replyWithoutPlaybook(request: ModelRequest): ScriptedReply {
  const first = offeredIn(request).has("bash") && !request.messages.some((message) => message.role === "assistant");
  return first ? replyRunning(request, "I will look around.", command("ls")) : finalReply(request, NO_PLAYBOOK);
}

/** Works out one reply. */
class ReplyWriter {
  readonly #request: ModelRequest;
  readonly #playbook: Playbook;
  readonly #task: string;
  readonly #makesMistake: MakesMistake;
  readonly #turns: SeenTurn[];
  readonly #known: Map<string, string>;
  /** What this reply writes down: facts that it had to look up again, and its guesses. */
  readonly #notes: [string, string][];

  constructor(request: ModelRequest, playbook: Playbook, task: string, makesMistake: MakesMistake) {
    this.#request = request;
    this.#playbook = playbook;
    this.#task = task;
    this.#makesMistake = makesMistake;
    this.#turns = turnsIn(request.messages);
    const seen = this.#turns.flatMap((turn) => [...notesIn(turn.text), ...factsShown(turn, playbook)]);
    this.#known = new Map([...notesIn(task), ...seen]);
    const last = this.#turns.at(-1);
    this.#notes = last?.move.kind === "look" ? factsShown(last, playbook) : [];
  }

  reply(): ScriptedReply {
    const last = this.#turns.at(-1);
    if (!last) return this.#begin(nextStepIn(this.#task));
    const { kind, step } = last.move;
    if (kind !== "step") return this.#take(step);
    return (this.#isCheck(step) && FAILED.test(last.output) && this.#correctSlip(step)) || this.#begin(step + 1);
  }

  #step(number: number): PlaybookStep | undefined {
    return this.#playbook.steps[number - 1];
  }

  #isCheck(number: number): boolean {
    const step = this.#step(number);
    return step !== undefined && "check" in step && step.check === true;
  }

  #opening(move: Move, say = ""): string {
    return [`${announce(move)} ${say}`.trim(), ...this.#notes.map(noteOf)].join("\n");
  }

  #begin(number: number): ScriptedReply {
    const step = this.#step(number);
    if (offeredIn(this.#request).has("update_plan") && (!step || step.phase)) {
      return { text: this.#opening({ kind: "plan", step: number }), calls: [this.#planAt(number)] };
    }
    const planShown = this.#request.messages.at(-1)?.text.includes("<plan>");
    if (this.#isCheck(number) && !planShown && this.#makesMistake("skip", number)) return this.#begin(number + 1);
    return this.#take(number);
  }

  #planAt(number: number): ScriptedCall {
    const plan = this.#playbook.steps.flatMap(({ phase }, index) => {
      const status = index + 1 < number ? "completed" : index + 1 === number ? "in_progress" : "pending";
      return phase ? [{ content: phase, status, activeForm: phase }] : [];
    });
    return { name: "update_plan", args: { plan } };
  }

  #take(number: number): ScriptedReply {
    const step = this.#step(number);
    if (!step) return finalReply(this.#request, this.#playbook.closing);
    const detour = this.#findFacts(step, number);
    if (detour) return detour;
    const meant = step.slip && this.#makesMistake("slip", number) ? withSlip(step) : step;
    const filled = withFacts(meant, this.#known);
    return replyRunning(this.#request, this.#opening({ kind: "step", step: number }, filled.say), filled);
  }

  /** Gives the detour that brings back a fact which `step` needs and the request no longer shows, or guesses the fact. */
  #findFacts(step: PlaybookStep, before: number): ScriptedReply | undefined {
    for (const name of factsUsedBy(step)) {
      if (this.#known.has(name)) continue;
      const target = this.#playbook.steps.findIndex(({ facts }) => name in facts) + 1;
      const source = this.#step(target);
      if (!source) throw new Error(`No step of the playbook finds the fact "${name}".`);
      const { guess } = source.facts[name] ?? {};
      const last = this.#turns.at(-1)?.move;
      const lookupFailed = last?.kind === "look" && last.target === target;
      if (lookupFailed || (guess !== undefined && this.#makesMistake("guess", name))) {
        this.#known.set(name, guess ?? UNKNOWN);
        this.#notes.push([name, guess ?? UNKNOWN]);
        continue;
      }
      const text = this.#opening({ kind: "look", step: before, target });
      const stub = RECALL_HINT.exec(this.#turns.find((turn) => sourceOf(turn) === target)?.output ?? "");
      if (stub && offeredIn(this.#request).has("recall_event")) {
        return { text, calls: [{ name: "recall_event", args: { id: Number(stub[1]) } }] };
      }
      return replyRunning(this.#request, text, source);
    }
    return undefined;
  }

  /** After a failed check: undoes the first slip that is still in the request. */
  #correctSlip(check: number): ScriptedReply | undefined {
    for (const { move, written } of this.#turns) {
      const step = this.#step(move.step);
      if (move.kind !== "step" || !step?.slip || !written.includes(step.slip[1])) continue;
      if (this.#turns.some((turn) => turn.move.kind === "mend" && turn.move.target === move.step)) continue;
      const text = this.#opening({ kind: "mend", step: check, target: move.step });
      return replyRunning(this.#request, text, correctionOf(step));
    }
    return undefined;
  }
}
