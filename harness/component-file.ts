import { isDeepStrictEqual } from "node:util";
import { z } from "zod";
import { messageOf, UsageError } from "../util/errors.ts";
import { isRecord, type JsonObject } from "../util/json.ts";
import { readOnOff } from "../util/on-off.ts";
import { literalPattern, suggest } from "../util/text.ts";
import { type Component, type ComponentFactory, HOOKS } from "./component.ts";
import type { Arm } from "./config/arm.ts";
import { explainIssues, showPath } from "./config/issues.ts";
import type { UserFile } from "./config/modules.ts";
import { TOOL_LABELS } from "./effects.ts";

const FIELDS = ["system", "tools", "aside", ...HOOKS];
const COMMENT = /^\s*(?:\/\/.*|\/\*[\s\S]*?\*\/)/gm;
const EVERY_KEY = "*";

/** A value, and what else its author may have meant by it: YAML reads `on` and a quoted number as text. */
function readingsOf(value: unknown): unknown[] {
  if (typeof value === "boolean") return [value, String(value), value ? "on" : "off"];
  if (typeof value === "number") return [value, String(value)];
  if (typeof value !== "string") return [value];
  const flag = readOnOff(value);
  return [value, ...(flag ? [flag === "on", flag] : []), ...(value.trim() ? [Number(value)] : [])];
}

function toolProblem(tool: unknown): string | undefined {
  if (!isRecord(tool) || typeof tool.name !== "string" || typeof tool.run !== "function") {
    return "each tool needs a name, a description, a schema and run";
  }
  if (!(tool.schema instanceof z.ZodType)) return `the schema of ${tool.name} must be a zod object`;
  if (tool.label === undefined || TOOL_LABELS.some((label) => label === tool.label)) return undefined;
  return `${tool.name} has the unknown label "${tool.label}". ${suggest(String(tool.label), TOOL_LABELS)}`;
}

/** Also refuses a misspelt hook, which would never run, so that its arm would equal the baseline. */
function fieldProblem(field: string, value: unknown): string | undefined {
  if (!FIELDS.includes(field)) {
    const hint = suggest(field, FIELDS);
    const misspelt = hint.startsWith("Did") && field.length > 5;
    const unknownHook = typeof value === "function" && /^(on|before|after)[A-Z]/.test(field);
    return (misspelt && typeof value === "function") || unknownHook
      ? `there is no hook "${field}". ${hint}`
      : undefined;
  }
  if (value === undefined) return undefined;
  if (field === "system") return typeof value === "string" ? undefined : "system must be text";
  if (field === "tools") return Array.isArray(value) ? value.map(toolProblem).find(Boolean) : "tools must be a list";
  if (typeof value !== "function") return `${field} must be a function`;
  const isAsync = value.constructor.name.startsWith("Async");
  return isAsync ? `${field} is async. Make it a generator (function*), and use yield* in place of await` : undefined;
}

/** A user's component: its factory, the options that it declares, and which settings its code reads. */
export class ComponentFile {
  readonly name: string;
  readonly userFile: UserFile;
  readonly schema: z.ZodObject | undefined;
  readonly #code: string;
  readonly #optionsRead = new Set<string>();
  readonly #mentions = new Map<string, number>();

  /** `name` is the path as the grid gives it. */
  constructor(name: string, userFile: UserFile) {
    this.name = name;
    this.userFile = userFile;
    const { options } = userFile.exports;
    this.schema = options instanceof z.ZodObject ? options : undefined;
    if (
      !this.schema &&
      (options instanceof z.ZodType ||
        (isRecord(options) && Object.values(options).some((each) => each instanceof z.ZodType)))
    ) {
      throw new UsageError(
        `${name}: its options must be a zod object, such as z.object({ keep: z.int().default(5) }).`,
      );
    }
    this.#code = [...userFile.sources.texts.values()].join("\n").replace(COMMENT, "");
  }

  get optionNames(): string[] {
    return Object.keys(this.schema?.shape ?? {});
  }

  /** One option as its schema takes it (`input`) and as the factory gets it (`output`). */
  readOption(key: string, value: unknown): { input: unknown; output: unknown } | { problem: string } {
    const schema: z.ZodType = this.schema?.shape[key];
    for (const input of readingsOf(value)) {
      const parsed = schema.safeParse(input);
      if (parsed.success) return { input, output: parsed.data };
    }
    const [problem] = explainIssues(schema.safeParse(value, { reportInput: true }).error?.issues ?? [], schema);
    return { problem: problem?.message ?? "" };
  }

  defaultOf(key: string): unknown {
    return this.schema?.shape[key]?.safeParse(undefined).data;
  }

  /** The options that it declares, from `given` or their defaults. */
  parseOptions(given: Record<string, unknown>): JsonObject {
    if (!this.schema) return {};
    const inputs = this.optionNames.flatMap((key) => {
      const read = Object.hasOwn(given, key) && this.readOption(key, given[key]);
      return read ? [[key, "input" in read ? read.input : given[key]]] : [];
    });
    const parsed = this.schema.safeParse(Object.fromEntries(inputs), { reportInput: true });
    if (!parsed.success) {
      const [{ path, message } = { path: [], message: "" }] = explainIssues(parsed.error.issues, this.schema);
      throw new UsageError(`${this.name}: ${showPath(["options", ...path])}: ${message}`);
    }
    const options = Object.fromEntries(Object.entries(parsed.data).filter(([, value]) => value !== undefined));
    if (isDeepStrictEqual(JSON.parse(JSON.stringify(options)), options)) return options as JsonObject;
    throw new UsageError(`${this.name}: its options must come out as JSON, since they are stored with the run.`);
  }

  /** Calls the factory once, and throws a `UsageError` if what it makes is no component. */
  bind(arm: Arm, options: JsonObject, needs?: "manage") {
    const { default: exported } = this.userFile;
    const expected = `its default export must be a function from the arm's options to an object${needs ? ` with a ${needs} generator` : ""}`;
    if (typeof exported !== "function") throw new UsageError(`${this.name}: ${expected}.`);
    const { value: made, hashes } = this.userFile.record((): unknown => {
      try {
        return exported({ ...arm, options: this.#trackingReads(arm.options) }, this.#trackingReads(options));
      } catch (error) {
        throw new UsageError(`${this.name}: ${messageOf(error)}`);
      }
    });
    const valid = isRecord(made) && !(made instanceof Promise) && (!needs || typeof made[needs] === "function");
    const problem = valid
      ? Object.entries(made)
          .map(([field, value]) => fieldProblem(field, value))
          .find(Boolean)
      : expected;
    if (problem) throw new UsageError(`${this.name}: ${problem}${/[.?]$/.test(problem) ? "" : "."}`);
    const factory: ComponentFactory = (each) =>
      this.userFile.record((): Component => exported(each, structuredClone(options))).value;
    return { factory, hashes: hashes() };
  }

  /**
   * Whether its code may use this setting or helper. A hook may read one only late in an episode, so this looks in the
   * text, and says yes where it cannot tell.
   */
  mentions(name: string): boolean {
    return this.#count(name) > 0 || /\barm\s*\[/.test(this.#code);
  }

  readsOption(key: string): boolean {
    if (this.#optionsRead.has(key) || this.#optionsRead.has(EVERY_KEY) || /\boptions\s*\[/.test(this.#code))
      return true;
    // Declaring an option is one mention of it.
    return this.#count(key) > (this.optionNames.includes(key) ? 1 : 0);
  }

  #count(name: string): number {
    // An installed package is not searched, and may be handed the whole arm.
    if (this.userFile.sources.packages.size > 0) return Number.POSITIVE_INFINITY;
    const word = literalPattern(name);
    const inCode = new RegExp(`\\.${word}\\b|["'\`]${word}["'\`]|(?<=[{,]\\s*)${word}\\s*(?:[,}=:]|as\\b)`, "g");
    const count = this.#mentions.get(name) ?? this.#code.match(inCode)?.length ?? 0;
    this.#mentions.set(name, count);
    return count;
  }

  #trackingReads<T extends object>(options: T): T {
    const read = this.#optionsRead;
    return new Proxy(structuredClone(options), {
      get(target, key) {
        read.add(String(key));
        return Reflect.get(target, key);
      },
      ownKeys(target) {
        read.add(EVERY_KEY);
        return Reflect.ownKeys(target);
      },
    });
  }
}
