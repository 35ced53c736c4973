import { z } from "zod";
import { isRecord } from "../util/json.ts";
import { suggest } from "../util/text.ts";
import { HOOKS } from "./component.ts";
import { fieldsOf, misspeltField } from "./config/fields.ts";
import { firstProblem, showPath } from "./config/issues.ts";
import { TOOL_LABELS } from "./effects.ts";
import type { History, HistoryTurn } from "./history.ts";

// Users' files are loaded without a type check. A mistake in one must be refused, since it would mostly do nothing,
// and its arm would be scored as a treatment that has no effect.

const COMPONENT_FIELDS = ["system", "tools", "aside", ...HOOKS];
const TOOL_FIELDS = ["name", "description", "schema", "run", "readOnly", "label", "keepsFolder", "offered"];
const INERT_FIELDS = ["name", "description", "constructor"];

/** Whether the component's own code may use a field of this name. */
type UsesField = (name: string) => boolean;

const extendsOneOf = (name: string, known: string[]) => known.some((each) => name.startsWith(each));

/** Names a field that is misspelt, or that neither the harness nor the component uses. */
function unusedField(object: object, known: string[], usesField: UsesField): string | undefined {
  // A class often keeps its constructor's arguments, whether or not it needs them.
  const kept = object.constructor === Object ? [] : Object.keys(object).filter((name) => !extendsOneOf(name, known));
  const allowed = [...known, ...INERT_FIELDS, ...kept];
  const [unused] = fieldsOf(object).find(([name]) => !allowed.includes(name) && !usesField(name)) ?? [];
  return misspeltField(object, known) ?? (unused && `there is no field "${unused}". ${suggest(unused, known)}`);
}

function functionProblem(field: string, value: unknown, kind: "generator" | "plain"): string | undefined {
  if (value === undefined) return undefined;
  if (typeof value !== "function") return `${field} must be a function.`;
  const { name } = value.constructor;
  if (kind === "plain")
    return name === "Function" ? undefined : `${field} must be a plain function, with no * or async.`;
  if (!name.startsWith("Async")) return undefined;
  return `${field} is async. Make it a generator (function*), and use yield* in place of await.`;
}

function toolProblem(tool: unknown, usesField: UsesField = () => true): string | undefined {
  if (!isRecord(tool) || typeof tool.name !== "string" || typeof tool.run !== "function") {
    return "each tool needs a name, a description, a schema and run.";
  }
  if (!(tool.schema instanceof z.ZodType)) return `the schema of ${tool.name} must be a zod object.`;
  if (tool.label !== undefined && !TOOL_LABELS.some((label) => label === tool.label)) {
    return `${tool.name} has the unknown label "${tool.label}". ${suggest(String(tool.label), TOOL_LABELS)}`;
  }
  const problem =
    unusedField(tool, TOOL_FIELDS, usesField) ??
    functionProblem("run", tool.run, "generator") ??
    functionProblem("offered", tool.offered, "plain");
  return problem && `in the tool ${tool.name}, ${problem}`;
}

export function componentProblem(
  component: Record<string, unknown>,
  usesField: UsesField = () => true,
): string | undefined {
  const { system = "", tools = [], aside } = component;
  if (typeof system !== "string") return "system must be text.";
  if (!Array.isArray(tools)) return "tools must be a list.";
  return [
    unusedField(component, COMPONENT_FIELDS, usesField),
    ...tools.map((tool) => toolProblem(tool, usesField)),
    functionProblem("aside", aside, "plain"),
    ...HOOKS.map((hook) => functionProblem(hook, component[hook], "generator")),
  ].find(Boolean);
}

const hasText = (message: unknown) => isRecord(message) && typeof message.text === "string";

function turnProblem(turn: HistoryTurn, given: History): string | undefined {
  const { index, reply, events, feedback } = Object(turn) as HistoryTurn;
  if (!hasText(reply) || !Array.isArray(reply.calls) || !Array.isArray(events)) {
    return "each turn needs a reply, with text and calls, and a list of events";
  }
  if (!events.every((event) => hasText(event?.message)) || (feedback && !hasText(feedback))) {
    return "each event's message, and any feedback, needs a text";
  }
  const unanswered = (each: HistoryTurn) => Math.max(0, each.reply.calls.length - each.events.length);
  if (unanswered(turn) === 0) return undefined;
  // Another agent may itself have left a call without a result.
  const before = given.turns.find((each) => each.index === index);
  if (before && unanswered(before) >= unanswered(turn)) return undefined;
  return "a call has lost its result, which providers refuse. Drop whole turns, or change texts";
}

/** What is wrong with the history that a `manage` made of `given`. */
export function historyProblem(managed: History, given: History): string | undefined {
  if (!Array.isArray(managed?.turns)) return "it has no list of turns";
  if (managed.summary !== undefined && typeof managed.summary !== "string") return "its summary is not text";
  const unchanged = new Set(given.turns);
  return managed.turns.map((turn) => (unchanged.has(turn) ? undefined : turnProblem(turn, given))).find(Boolean);
}

/** Throws if the argument of a helper does not fit `schema`. */
export function checkArgument(helper: string, schema: z.ZodType, argument: unknown): void {
  const problem = firstProblem(schema, argument);
  if (!problem) return;
  throw new Error(
    `Bad argument for ${helper}: ${[showPath(problem.path), problem.message].filter(Boolean).join(": ")}`,
  );
}

export const messagesSchema = z
  .array(z.looseObject({ role: z.enum(["system", "user", "assistant", "tool"]), text: z.string() }))
  .min(1, { error: "give at least one message" });

const failingWith = (problemOf: (value: unknown) => string | undefined) =>
  z.unknown().superRefine((value, context) => {
    const message = problemOf(value);
    if (message) context.addIssue({ code: "custom", message });
  });

export const subagentSchema = z.strictObject({
  name: z.string().optional(),
  instruction: z.string(),
  system: z.string().optional(),
  tools: z.array(failingWith(toolProblem)).optional(),
  maxSteps: z.int().min(1).or(z.literal(Number.POSITIVE_INFINITY)).optional(),
  components: z
    .array(
      failingWith((each) =>
        isRecord(each) ? componentProblem(each) : "expected a component. Call its factory, as in factory(arm).",
      ),
    )
    .optional(),
});
