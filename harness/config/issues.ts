import { z } from "zod";
import { isRecord } from "../../util/json.ts";
import { suggest } from "../../util/text.ts";

export type KeyPath = readonly PropertyKey[];

export interface Problem {
  path: KeyPath;
  message: string;
}

export function showPath(path: KeyPath): string {
  return path
    .map((key, index) => (typeof key === "number" ? `[${key}]` : `${index ? "." : ""}${String(key)}`))
    .join("");
}

/** The keys that `schema` takes at `path`. */
function keysAt(schema: unknown, path: KeyPath): string[] {
  const [key, ...rest] = path;
  if (schema instanceof z.ZodObject)
    return key === undefined ? Object.keys(schema.shape) : keysAt(schema.shape[String(key)], rest);
  if (schema instanceof z.ZodRecord) {
    if (key !== undefined) return keysAt(schema.valueType, rest);
    return schema.keyType instanceof z.ZodEnum ? schema.keyType.options.map(String) : [];
  }
  if (schema instanceof z.ZodArray) return key === undefined ? [] : keysAt(schema.element, rest);
  if (!(schema instanceof z.ZodType)) return [];
  const {
    options = [],
    innerType,
    in: before,
    out,
  } = schema.def as { options?: unknown[]; innerType?: unknown; in?: unknown; out?: unknown };
  return [...new Set([...options, innerType, before, out].flatMap((inner) => keysAt(inner, path)))];
}

/** Keys and addresses may be secret, so their values are never repeated. */
const SECRET = /key|token|secret|password|header|url/i;

function found(input: unknown, path: KeyPath): string {
  if (input === null) return ", but it is empty";
  if (Array.isArray(input)) return ", not a list";
  if (isRecord(input)) return ", not a mapping";
  const secret = typeof input === "string" && path.some((key) => SECRET.test(String(key)));
  return secret ? "" : `, not ${(JSON.stringify(input) ?? `a ${typeof input}`).slice(0, 60)}`;
}

const KINDS: Record<string, string> = {
  object: "a mapping",
  record: "a mapping",
  array: "a list",
  string: "text",
  number: "a number",
  int: "a whole number",
  boolean: "true or false",
};

const sentence = (text: string) => (/[.?]$/.test(text) ? text : `${text}.`);

/** An issue that only says the value has another shape than this branch of a union takes. */
const wrongShape = (issue: z.core.$ZodIssue) =>
  issue.path.length === 0 &&
  (issue.code === "invalid_type" || issue.code === "invalid_value" || issue.code === "invalid_union");

function explain(issue: z.core.$ZodIssue, parent: KeyPath, schema: z.ZodType): Problem[] {
  const path = [...parent, ...issue.path];
  const one = (message: string) => [{ path, message }];
  if (issue.code === "unrecognized_keys") {
    return issue.keys.map((key) => ({
      path: [...path, key],
      message: `unknown key. ${suggest(key, keysAt(schema, path))}`.trim(),
    }));
  }
  if (issue.code === "invalid_key") return issue.issues.flatMap((inner) => explain(inner, path, schema));
  if (issue.code !== "custom" && issue.input === undefined) return one("this is required, but it is missing.");
  switch (issue.code) {
    case "invalid_union": {
      const nested = typeof issue.input === "object" && issue.input !== null;
      const fitting = issue.errors.find((branch) => nested && !branch.some(wrongShape));
      const worded = issue.message.startsWith("expected");
      const inner = fitting ?? (worded ? undefined : issue.errors[0]);
      if (inner) return inner.flatMap((each) => explain(each, path, schema));
      return one(worded ? `${issue.message}${found(issue.input, path)}.` : sentence(issue.message));
    }
    case "invalid_type":
      return one(`expected ${KINDS[issue.expected] ?? issue.expected}${found(issue.input, path)}.`);
    case "invalid_value":
      return one(`expected ${issue.values.map(String).join(" or ")}${found(issue.input, path)}.`);
    default:
      return one(sentence(issue.message));
  }
}

/** Zod's issues in plain words. Parse with `reportInput`. Unknown keys come first, as they often cause the rest. */
export function explainIssues(issues: readonly z.core.$ZodIssue[], schema: z.ZodType): Problem[] {
  const unknownFirst = issues.toSorted(
    (a, b) => Number(b.code === "unrecognized_keys") - Number(a.code === "unrecognized_keys"),
  );
  return unknownFirst.flatMap((issue) => explain(issue, [], schema));
}

/** The first thing that is wrong with `value`, in plain words. */
export function firstProblem(schema: z.ZodType, value: unknown): Problem | undefined {
  return explainIssues(schema.safeParse(value, { reportInput: true }).error?.issues ?? [], schema)[0];
}
