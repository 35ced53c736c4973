import type { AllowList } from "../../experiments/solve/allow.ts";
import type { Interruption } from "../../experiments/solve/interruption.ts";
import type { Asked, Questions } from "../../harness/loop/supervisor.ts";
import type { Json } from "../../util/json.ts";
import type { Mode } from "./flags.ts";
import type { Terminal } from "./terminal.ts";
import type { EpisodePrinter } from "./transcript.ts";

const SWITCHES = new Map<string, Mode>([
  ["/c", "confirm"],
  ["/confirm", "confirm"],
  ["/y", "yolo"],
  ["/yolo", "yolo"],
  ["/u", "human"],
  ["/human", "human"],
]);

const HELP = `/c  confirm: the model proposes, and you approve each call
/y  yolo: the model's calls run unasked
/u  human: you type the commands
/q  end the episode, as Ctrl-D or Ctrl-C at a prompt does`;

export interface UserInputSetup {
  mode: Mode;
  allowed: AllowList;
  /** Absent where nobody can be asked. */
  terminal?: Terminal;
  transcript: EpisodePrinter;
  interruption: Interruption;
}

/** Answers the loop's questions by the mode, and asks at the terminal where the mode says to. */
export class UserInput {
  /** A call needed approval, and there was no terminal to ask at. */
  unanswered = false;
  readonly #setup: UserInputSetup;
  #mode: Mode;
  #quitting = false;
  #turn = { typed: false, reviewed: false, refused: false };

  constructor(setup: UserInputSetup) {
    this.#setup = setup;
    this.#mode = setup.mode;
  }

  answer(question: Asked): Promise<Json> {
    if (question.about === "turn") return this.#nextTurn();
    return question.about === "call" ? this.#review(question) : this.#comment(question.finishing);
  }

  async #nextTurn(): Promise<Questions["turn"]["answer"]> {
    let command: string | undefined;
    while (this.#mode === "human" && !this.#quitting && !command) command = await this.#read("human> ");
    if (this.#quitting) return "stop";
    this.#turn = { typed: Boolean(command), reviewed: false, refused: false };
    return command ? { command } : "model";
  }

  async #review({ tool, args, rule }: Questions["call"]["details"]): Promise<Questions["call"]["answer"]> {
    const { allowed, terminal, transcript, interruption } = this.#setup;
    this.#turn.reviewed = true;
    if (this.#turn.typed) return null;
    if (interruption.raised) return "Not run: the user interrupted this turn.";
    if (this.#turn.refused) return "Not run, because an earlier call of this reply was refused.";
    transcript.call(tool, args);
    if (!rule && (this.#mode === "yolo" || allowed.allows(tool, args))) return null;

    this.#turn.refused = true;
    if (!terminal) {
      this.unanswered = this.#quitting = true;
      return "Not run: it needs approval, and nobody is there to give it.";
    }
    transcript.say(`${rule ? `${rule} ` : ""}Enter runs it. A comment rejects it. /h lists more.`);
    let said = await this.#read("run? ");
    while (said === undefined && this.#mode === "confirm" && !this.#quitting) said = await this.#read("run? ");
    if (this.#quitting) return "Not run: the user ended the episode.";
    if (this.#mode === "human") return "Not run: the user is taking over.";
    if (said && !/^y(es)?$/i.test(said)) {
      return /^no?$/i.test(said) ? "The user rejected this call." : `The user rejected this call, and said: ${said}`;
    }
    this.#turn.refused = false;
    return null;
  }

  async #comment(finishing: boolean): Promise<Questions["comment"]["answer"]> {
    const { terminal, transcript, interruption } = this.#setup;
    if (this.#turn.typed && !this.#turn.reviewed) transcript.say("Not run: the arm's permissions deny it.");
    if (interruption.raised) {
      interruption.clear();
      if (this.#turn.typed) return null;
      transcript.say("Interrupted. Type a comment for the model, or Enter to go on. /h lists more.");
      const said = await this.#read("steer> ");
      return said ? `The user interrupted you, and says: ${said}` : "The user interrupted you. Go on.";
    }
    if (!finishing || !terminal || this.#mode !== "confirm" || this.#quitting) return null;
    transcript.say("The model has finished. Enter ends the episode. Anything else goes to it as a further request.");
    const said = await this.#read("more? ");
    if (said) return `The user adds: ${said}`;
    return (this.#mode as Mode) === "human" ? "The user is taking over." : null;
  }

  /** What was typed, or undefined where that switched the mode or ended the episode. */
  async #read(prompt: string): Promise<string | undefined> {
    const { terminal, transcript } = this.#setup;
    for (;;) {
      const line = (await terminal?.ask(prompt)) ?? "/q";
      const mode = SWITCHES.get(line);
      if (mode) {
        this.#mode = mode;
        transcript.say(`Mode: ${mode}.`);
      } else if (line === "/q" || line === "/quit") this.#quitting = true;
      else if (!/^\/(\w+|\?)$/.test(line)) return line;
      else {
        transcript.say(`Mode: ${this.#mode}.\n${HELP}`);
        continue;
      }
      return undefined;
    }
  }
}
