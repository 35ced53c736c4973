import { styleText } from "node:util";
import { dollars } from "../../analysis/compare/format.ts";
import type { Manifest } from "../../experiments/journal/manifest.ts";
import type { JournalRecord, StepRecord } from "../../experiments/journal/records.ts";
import { cutText } from "../../harness/actions/cut.ts";
import type { Note } from "../../harness/effects.ts";
import type { Delta } from "../../harness/models/messages.ts";
import { addCosts, listCost } from "../../harness/models/prices.ts";
import type { JsonObject } from "../../util/json.ts";
import { plural } from "../../util/text.ts";
import { plain } from "../output.ts";

type Style = "bold" | "dim" | "cyan" | "yellow" | "red";

const LONGEST_RESULT = 2000;

/** Escapes control and invisible characters, so that the user sees exactly the call that they approve. */
function spelt(text: string): string {
  return text.replace(/[^\P{C}\n\t]|[\p{Zl}\p{Zp}]/gu, (mark) => `\\u{${mark.codePointAt(0)?.toString(16)}}`);
}

const indented = (text: string, margin: string) => text.replace(/\n$/, "").replace(/^/gm, margin);

function callText(tool: string, { command, ...rest }: JsonObject): string {
  const isCommand = tool === "bash" && typeof command === "string";
  const fields = Object.entries(isCommand ? rest : { command, ...rest }).flatMap(([name, value]) => {
    if (value === undefined) return [];
    const text = spelt(typeof value === "string" ? value : JSON.stringify(value));
    return text.includes("\n") ? `  ${name}:\n${indented(text, "    ")}` : `  ${name}: ${text}`;
  });
  return [isCommand ? indented(spelt(command), "$ ") : spelt(tool), ...fields].join("\n");
}

function noteText(note: Note): string | undefined {
  switch (note.kind) {
    case "elision":
      return `Elided ${plural(note.events.length, "output")}: ${note.before} to ${note.after} tokens.`;
    case "summary":
      return `Summarised ${plural(note.turns, "turn")}: ${note.before} to ${note.after} tokens.`;
    case "summary_failed":
      return `No summary: ${note.reason}.`;
    case "route":
      return `Answered by ${note.model} (${note.reason}).`;
    case "plan":
      return note.items.map(({ content, status }) => `[${PLAN_MARKS[status]}] ${content}`).join("\n");
    default:
      return undefined;
  }
}

const PLAN_MARKS = { pending: " ", in_progress: ">", completed: "x" };

/** The episode as it happens, on standard error. */
export class EpisodePrinter {
  models: Manifest["models"] = {};
  #turns = 0;
  #costUsd: number | null = 0;
  #typed = false;
  #lineOpen = false;
  #streaming: Delta["kind"] | undefined;
  /** This turn's results and errors that are already on the screen. */
  readonly #shown = new Set<string>();

  say(text: string, style: Style = "yellow"): void {
    this.#endLine();
    this.#write(`${text}\n`, style);
  }

  call(tool: string, args: JsonObject): void {
    if (tool !== "update_plan") this.say(callText(tool, args), "cyan");
  }

  delta(delta: Delta): void {
    if (delta.kind !== "text" && delta.kind !== "reasoning") return;
    if (this.#streaming !== delta.kind) this.#endLine();
    this.#streaming = delta.kind;
    this.#write(delta.text, delta.kind === "reasoning" ? "dim" : undefined);
  }

  record(record: JournalRecord): void {
    if (record.type === "attempt") {
      this.#streaming = undefined;
      if (!this.#shown.has(record.message)) this.say(record.message, "red");
      this.#shown.add(record.message);
    }
    if (record.type !== "step" && record.type !== "end") return;
    for (const note of record.before?.[0]?.notes ?? []) this.#note(note);
    if (record.type === "step") this.#step(record);
  }

  #step({ effect, result }: StepRecord): void {
    if (effect.kind === "ask" && effect.question.about === "turn" && "answer" in result && result.answer !== "stop") {
      this.#beginTurn(result.answer !== "model");
    }
    if (effect.kind === "tool" && "text" in result) this.#result(result.text);
    if ("costUsd" in result) this.#costUsd = addCosts(this.#costUsd, result.costUsd);
    if (effect.kind !== "model" || !("reply" in result)) return;
    const { message, usage } = result.reply;
    this.#costUsd = addCosts(this.#costUsd, listCost({ usage, day: result.day }, this.models[effect.model]?.price));
    // What did not stream is a route's draft, which a check may yet discard.
    if (effect.purpose === "agent" && !this.#streaming && message.text)
      this.say(`${effect.model}: ${message.text}`, "dim");
    this.#streaming = undefined;
    this.#endLine();
  }

  #beginTurn(typed: boolean): void {
    this.#turns += 1;
    this.#typed = typed;
    if (!typed) this.say(`\nTurn ${this.#turns}${this.#costUsd ? `, ${dollars(this.#costUsd)} so far` : ""}`, "bold");
  }

  #note(note: Note): void {
    const text = noteText(note);
    if (text) this.say(text, "dim");
    if (note.kind !== "turn") return;
    for (const { text, failed, denied } of note.results)
      if (!this.#typed && (failed || denied)) this.#result(text, true);
    if (note.feedback) this.say(note.feedback, "dim");
    this.#shown.clear();
  }

  #result(text: string, unlessShown = false): void {
    if (!text || (unlessShown && this.#shown.has(text))) return;
    this.#shown.add(text);
    this.say(indented(this.#typed ? text : cutText(text, LONGEST_RESULT), "  "), "dim");
  }

  #endLine(): void {
    if (this.#lineOpen) this.#write("\n");
  }

  #write(unsafe: string, style?: Style): void {
    const text = plain(unsafe);
    if (!text) return;
    this.#lineOpen = !text.endsWith("\n");
    const coloured = style && process.stderr.isTTY && process.stderr.hasColors();
    process.stderr.write(coloured ? styleText(style, text, { validateStream: false }) : text);
  }
}
