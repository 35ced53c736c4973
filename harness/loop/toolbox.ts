import { z } from "zod";
import { UsageError } from "../../util/errors.ts";
import { isRecord, type JsonObject, parseJson } from "../../util/json.ts";
import { memoized, sharedLength } from "../../util/memo.ts";
import { suggest } from "../../util/text.ts";
import { cutText } from "../actions/cut.ts";
import { permissionFor } from "../actions/permissions.ts";
import type { Tool } from "../component.ts";
import type { Arm } from "../config/arm.ts";
import { explainIssues, showPath } from "../config/issues.ts";
import { type Observation, type Steps, together } from "../effects.ts";
import type { ToolCall, ToolSpec } from "../models/messages.ts";
import { normalizeArguments, type UnknownArgument } from "./arguments.ts";
import { submits } from "./protocol.ts";
import { Supervisor } from "./supervisor.ts";

/** Bounds that are checked but not shown to the model. */
function isHidden(key: string, value: unknown): boolean {
  if (typeof value !== "number") return false;
  // llama.cpp can build no grammar for a long repetition, and then uses none for any tool.
  if (key === "maxLength" || key === "maxItems") return value >= 1000;
  // Zod bounds every integer by what a double can hold, which would only waste the model's tokens.
  return Math.abs(value) === Number.MAX_SAFE_INTEGER;
}

const parametersOf = memoized((schema: z.ZodType): JsonObject => {
  const { $schema: _, ...generated } = z.toJSONSchema(schema, { io: "input" });
  return JSON.parse(JSON.stringify(generated, (key, value: unknown) => (isHidden(key, value) ? undefined : value)));
});

const BESIDE_BAD_CALL = "Not run, because another call of this reply is malformed.";
const AFTER_SUBMIT: Observation = { text: "Not run, because the work was already submitted.", failed: false };

const MAX_NAMED_ARGUMENTS = 5;

/** `notice` goes before the result. */
type CheckedCall = { tool: Tool; args: unknown; notice: string } | { problem: string };

/** How a checked call is carried out. `index` is its place in the turn. */
export interface CallRunner {
  run(tool: Tool, args: unknown, index: number): Steps<Observation>;
  afterTool?(call: ToolCall, observation: Observation, index: number): Steps<Observation>;
}

export interface TurnResults {
  /** In the order of the calls. */
  results: Observation[];
  /** No call could be understood. */
  malformed: boolean;
  /** A call was the submit command. */
  submitted: boolean;
}

function describeUnknown({ path, known }: UnknownArgument): string {
  return `${showPath(path).slice(0, 100)}: unknown argument. ${suggest(String(path.at(-1)), known)}`.trim();
}

/** The tools of one episode: checks each call, applies the permission rules and runs it. */
export class Toolbox {
  readonly allSpecs: ToolSpec[];
  #offered: ToolSpec[];
  readonly #tools = new Map<string, Tool>();
  readonly #arm: Arm;
  readonly #supervisor: Supervisor;

  constructor(tools: Tool[], arm: Arm, supervisor = new Supervisor()) {
    this.#arm = arm;
    this.#supervisor = supervisor;
    for (const tool of tools) {
      if (this.#tools.has(tool.name))
        throw new UsageError(`Two components offer a tool named "${tool.name}". Rename one.`);
      this.#tools.set(tool.name, tool);
    }
    this.allSpecs = tools.map(({ name, description, schema }) => ({
      name,
      description,
      parameters: parametersOf(schema),
    }));
    this.#offered = this.allSpecs;
  }

  /** The tools that are on offer now. It is the same list until that changes. */
  get specs(): ToolSpec[] {
    const offered = this.allSpecs.filter(({ name }) => this.#tools.get(name)?.offered?.() ?? true);
    const same = offered.length === this.#offered.length && sharedLength(offered, this.#offered) === offered.length;
    if (!same) this.#offered = offered;
    return this.#offered;
  }

  *run(calls: readonly ToolCall[], runner: CallRunner): Steps<TurnResults> {
    let checked = calls.map((call) => this.#check(call));
    if (this.#arm.bad_call === "turn" && checked.some((call) => "problem" in call)) {
      checked = checked.map((call) => ("problem" in call ? call : { problem: BESIDE_BAD_CALL }));
    }
    const results: Observation[] = [];
    let submitted = false;
    for (const batch of this.#batches(checked)) {
      if (submitted) {
        results.push(...batch.map(() => AFTER_SUBMIT));
        continue;
      }
      const start = results.length;
      const observed = yield* together(batch.map((call, offset) => this.#runOne(call, start + offset, runner)));
      // Decided before any hook can change the text.
      submitted = submits(calls.slice(start), observed, this.#arm);
      for (const [offset, observation] of observed.entries()) {
        const call = calls[start + offset];
        const ran = call && "tool" in (batch[offset] ?? {}) && !observation.denied;
        results.push(ran ? yield* this.#afterTool(call, observation, start + offset, runner) : observation);
      }
    }
    return { results, submitted, malformed: checked.length > 0 && checked.every((call) => "problem" in call) };
  }

  #check({ name, arguments: text }: ToolCall): CheckedCall {
    const names = this.specs.map((spec) => spec.name);
    const tool = names.includes(name) && this.#tools.get(name);
    if (!tool) {
      const problem = name ? `There is no tool named "${name}".` : "The call names no tool.";
      return { problem: `${problem} ${suggest(name || "(no name)", names)}` };
    }
    const { args, unknown } = normalizeArguments(parseJson(text.trim() || "{}"), parametersOf(tool.schema));
    if (!isRecord(args)) return { problem: `The arguments of ${name} must be one valid JSON object.` };
    const unknowns = unknown.slice(0, MAX_NAMED_ARGUMENTS).map(describeUnknown);
    const parsed = tool.schema.safeParse(args, { reportInput: true });
    // An unknown argument, such as `append` or `dry_run`, may be what would have made a change safe.
    if (parsed.success && (tool.readOnly || unknowns.length === 0)) {
      return { tool, args: parsed.data, notice: unknowns.map((each) => `[Ignored ${each}]\n`).join("") };
    }
    const invalid = explainIssues(parsed.error?.issues ?? [], tool.schema).map(
      ({ path, message }) => `${showPath(path)}: ${message}`,
    );
    return { problem: `Bad arguments for ${name}, so it did not run. ${[...unknowns, ...invalid].join(" ")}` };
  }

  /** Neighbouring read-only calls form a batch. Every other call stands alone. */
  #batches(calls: CheckedCall[]): CheckedCall[][] {
    const readOnly = (call: CheckedCall | undefined) => call !== undefined && "tool" in call && call.tool.readOnly;
    const batches: CheckedCall[][] = [];
    for (const call of calls) {
      const last = batches.at(-1);
      if (last && last.length < this.#arm.parallel_reads && readOnly(last[0]) && readOnly(call)) last.push(call);
      else batches.push([call]);
    }
    return batches;
  }

  *#runOne(call: CheckedCall, index: number, runner: CallRunner): Steps<Observation> {
    if ("problem" in call) return { text: this.#cut(call.problem), failed: true };
    const { tool, args, notice } = call;
    const result = yield* this.#permitted(tool, args, () => runner.run(tool, args, index));
    const { label, keepsFolder } = tool;
    const text = notice + this.#cut(result.text);
    return { ...result, text, ...(label && { label }), ...(keepsFolder && { keepsFolder }) };
  }

  *#afterTool(call: ToolCall, observation: Observation, index: number, runner: CallRunner): Steps<Observation> {
    const result = runner.afterTool ? yield* runner.afterTool(call, observation, index) : observation;
    return result === observation ? result : { ...result, text: this.#cut(result.text) };
  }

  #cut(text: string): string {
    return cutText(text, this.#arm.max_result_chars);
  }

  *#permitted(tool: Tool, args: unknown, run: () => Steps<Observation>): Steps<Observation> {
    const permission = permissionFor(this.#arm.permissions, tool.name, args);
    const { action, reason } = permission;
    if (action === "deny")
      return { text: `Permission denied: ${reason ?? "a rule forbids this call"}`, failed: false, denied: true };
    const refusal = yield* this.#supervisor.review(tool.name, args as JsonObject, permission);
    if (refusal) return refusal;
    const result = yield* run();
    if (typeof result?.text !== "string") throw new Error(`The tool ${tool.name} must return { text, failed }.`);
    const { text, failed, denied } = result;
    return { text, failed: Boolean(failed), ...(denied && { denied }) };
  }
}
