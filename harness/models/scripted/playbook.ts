import { existsSync, readdirSync } from "node:fs";
import { parse } from "yaml";
import { z } from "zod";
import { digest } from "../../../util/json.ts";
import { packagePath } from "../../../util/package.ts";
import { readText } from "../../../util/text.ts";

const notes = {
  /** Opens a new item of the plan. */
  phase: z.string().optional(),
  say: z.string(),
  /** What this step's output tells: `find` captures it, and `guess` is a wrong value that the model may use. Later steps say `{{name}}`. */
  facts: z.record(z.string(), z.strictObject({ find: z.string(), guess: z.string().optional() })).default({}),
  /** A mistake that the model may make: the first text of the step's command or content is written as the second. */
  slip: z.tuple([z.string(), z.string()]).optional(),
};

const stepSchema = z.union([
  z.strictObject({ ...notes, list: z.string() }),
  z.strictObject({ ...notes, read: z.string() }),
  z.strictObject({ ...notes, grep: z.string(), path: z.string() }),
  z.strictObject({ ...notes, run: z.string(), check: z.boolean().optional() }),
  z.strictObject({ ...notes, write: z.string(), text: z.string() }),
  z.strictObject({ ...notes, edit: z.string(), old: z.string(), text: z.string() }),
]);

const playbookSchema = z.strictObject({ steps: z.array(stepSchema), closing: z.string() });

export type PlaybookStep = z.output<typeof stepSchema>;

export interface Playbook extends z.output<typeof playbookSchema> {
  /** The first line of the task's instruction, by which the task is recognised. */
  cue: string;
}

let loaded: Playbook[] | undefined;

export function bundledPlaybooks(): Playbook[] {
  loaded ??= readdirSync(packagePath("tasks"))
    .sort()
    .flatMap((task) => {
      const file = packagePath("tasks", task, "solution", "playbook.yaml");
      if (!existsSync(file)) return [];
      const [cue = ""] = readText(packagePath("tasks", task, "instruction.md"), 1).split(/\r?\n/);
      return [{ cue, ...playbookSchema.parse(parse(readText(file, 1))) }];
    });
  return loaded;
}

const FACT = /\{\{(\w+)\}\}/g;

export const factsUsedBy = (step: PlaybookStep): string[] =>
  [...JSON.stringify(step).matchAll(FACT)].map(([, name = ""]) => name);

function rewritten(step: PlaybookStep, change: (text: string, key: string) => string): PlaybookStep {
  const entries = Object.entries(step).map(([key, value]) => [
    key,
    typeof value === "string" ? change(value, key) : value,
  ]);
  return Object.fromEntries(entries) as PlaybookStep;
}

export const withFacts = (step: PlaybookStep, facts: ReadonlyMap<string, string>): PlaybookStep =>
  rewritten(step, (text) => text.replace(FACT, (whole, name: string) => facts.get(name) ?? whole));

export function withSlip(step: PlaybookStep): PlaybookStep {
  const [right, wrong] = step.slip ?? ["", ""];
  return rewritten(step, (text, key) => (key === "text" || key === "run" ? text.replace(right, () => wrong) : text));
}

/** The step that undoes a slip. */
export function correctionOf(step: PlaybookStep): PlaybookStep {
  const path = "edit" in step ? step.edit : "write" in step ? step.write : undefined;
  if (!path || !step.slip) return step;
  return { say: step.say, facts: {}, edit: path, old: step.slip[1], text: step.slip[0] };
}

export const playbooksHash = (): string => digest(bundledPlaybooks());
