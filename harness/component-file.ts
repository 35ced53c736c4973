import { isDeepStrictEqual } from "node:util";
import { z } from "zod";
import { mapValues } from "../util/collections.ts";
import { messageOf, UsageError } from "../util/errors.ts";
import { isRecord, type Json, type JsonObject } from "../util/json.ts";
import { readOnOff } from "../util/on-off.ts";
import { literalPattern } from "../util/text.ts";
import type { Component, ComponentFactory } from "./component.ts";
import { componentProblem } from "./component-checks.ts";
import type { Arm } from "./config/arm.ts";
import { explainIssues, firstProblem, showPath } from "./config/issues.ts";
import { optionsReadBy } from "./config/modules/option-reads.ts";
import type { UserFile } from "./config/modules.ts";

const COMMENT = /^\s*(?:\/\/.*|\/\*[\s\S]*?\*\/)/gm;
const MAY_READ_ANY_KEY = /\boptions\s*\[|\bObject\.(values|entries)\b|\bJSON\.stringify\b|\.\.\.(\w+\.)?options\b/;

/** A value, and what else its author may have meant by it: YAML reads `on` and a quoted number as text. */
function readingsOf(value: unknown): unknown[] {
  if (typeof value === "boolean") return [value, String(value), value ? "on" : "off"];
  if (typeof value === "number") return [value, String(value)];
  if (typeof value !== "string") return [value];
  const flag = readOnOff(value);
  return [value, ...(flag ? [flag === "on", flag] : []), ...(value.trim() ? [Number(value)] : [])];
}

/** A user's component: its factory, the options that it declares, and which settings its code reads. */
export class ComponentFile {
  readonly name: string;
  readonly userFile: UserFile;
  readonly schema: z.ZodObject | undefined;
  readonly #code: string;
  readonly #optionsRead = new Set<string>();
  readonly #mentions = new Map<string, number>();
  #readsInSyntax: { keys: Set<string> | undefined } | undefined;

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
    return { problem: firstProblem(schema, value)?.message ?? "" };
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
    const call = (each: Arm, copy: (values: JsonObject) => JsonObject): unknown => {
      // Either way of reading an option gives the value that the row shows.
      const all = { ...each.options, ...options };
      return exported({ ...each, options: copy(all) }, copy(this.schema ? options : all));
    };
    const { value: made, hashes } = this.userFile.record((): unknown => {
      try {
        return call(arm, (values) => this.#trackingReads(values));
      } catch (error) {
        throw new UsageError(`${this.name}: ${messageOf(error)}`);
      }
    });
    const valid = isRecord(made) && !(made instanceof Promise) && (!needs || typeof made[needs] === "function");
    const problem = valid ? componentProblem(made, (field) => this.#usesField(field)) : `${expected}.`;
    if (problem) throw new UsageError(`${this.name}: ${problem}`);
    const factory: ComponentFactory = (each) =>
      this.userFile.record(() => call(each, structuredClone) as Component).value;
    return { factory, hashes: hashes() };
  }

  /**
   * Whether its code may use this setting or helper. A hook may read one only late in an episode, so this looks in the
   * text, and says yes where it cannot tell.
   */
  mentions(name: string): boolean {
    return this.#count(name) > 0 || /\barm\s*\[/.test(this.#code);
  }

  /** Exact where the code only takes its options' fields. Where it passes them on, any mention of the key counts. */
  readsOption(key: string): boolean {
    this.#readsInSyntax ??= { keys: this.#findReads() };
    if (this.#readsInSyntax.keys) return this.#readsInSyntax.keys.has(key);
    if (this.#optionsRead.has(key) || MAY_READ_ANY_KEY.test(this.#code)) return true;
    // Declaring an option is one mention of it.
    return this.#count(key) > (this.optionNames.includes(key) ? 1 : 0);
  }

  #findReads(): Set<string> | undefined {
    const { default: factory, sources } = this.userFile;
    if (sources.packages.size > 0 || /\barm\s*\[/.test(this.#code)) return undefined;
    const scripts = [...sources.texts.keys()].flatMap((file) =>
      file.endsWith(".json") ? [] : sources.compile(file, true),
    );
    return optionsReadBy(String(factory), scripts, this.schema && this.optionNames);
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

  /** Whether its code takes a field of this name from any object. */
  #usesField(name: string): boolean {
    const word = literalPattern(name);
    const use = new RegExp(`[^.]\\.${word}\\b|\\{[^{}]*\\b${word}\\b[^{}]*\\}\\s*=\\s*this\\b|\\bthis\\s*\\[`);
    return this.userFile.sources.packages.size > 0 || use.test(this.#code);
  }

  /** It has getters and is no `Proxy`, which a factory could not clone. */
  #trackingReads(options: JsonObject): JsonObject {
    const values = structuredClone(options);
    const accessors = mapValues(values, (_, key) => ({
      enumerable: true,
      configurable: true,
      get: () => {
        this.#optionsRead.add(key);
        return values[key];
      },
      set: (value: Json) => Object.assign(values, { [key]: value }),
    }));
    return Object.defineProperties({}, accessors);
  }
}
