import { isRecord, parseJson } from "../../util/json.ts";
import type { KeyPath } from "../config/issues.ts";

/** The part of JSON Schema that says which shapes a value may have. */
export interface ArgumentSchema {
  type?: string | string[];
  properties?: Record<string, ArgumentSchema>;
  additionalProperties?: ArgumentSchema | boolean;
  required?: string[];
  items?: ArgumentSchema;
  anyOf?: ArgumentSchema[];
  oneOf?: ArgumentSchema[];
  allOf?: ArgumentSchema[];
}

/** An argument that the tool does not have, and the names that it does have at that place. */
export interface UnknownArgument {
  path: KeyPath;
  known: string[];
}

function alternatives(shape: ArgumentSchema): ArgumentSchema[] {
  const inner = shape.anyOf ?? shape.oneOf ?? shape.allOf;
  return inner ? inner.flatMap(alternatives) : [shape];
}

/** A shape with no type takes anything. */
const takes = (shapes: ArgumentSchema[], type: string) =>
  shapes.some((shape) => shape.type === undefined || [shape.type].flat().includes(type));

/**
 * Reads a call's arguments as the model meant them, at any depth. JSON inside a string is decoded where no string is
 * allowed, and null for an optional argument means that it was left out. Unknown arguments are taken out and listed.
 */
export function normalizeArguments(
  given: unknown,
  schema: ArgumentSchema,
): { args: unknown; unknown: UnknownArgument[] } {
  const unknown: UnknownArgument[] = [];

  function normalize(raw: unknown, allowed: ArgumentSchema[], path: KeyPath): unknown {
    const shapes = allowed.flatMap(alternatives);
    if (shapes.length === 0 || shapes.some(({ type }) => type === undefined)) return raw;
    const value = typeof raw === "string" && !takes(shapes, "string") ? (parseJson(raw) ?? raw) : raw;
    if (Array.isArray(value)) {
      const items = shapes.flatMap((shape) => shape.items ?? []);
      return value.map((item, index) => normalize(item, items, [...path, index]));
    }
    if (!isRecord(value) || !takes(shapes, "object")) return value;

    const known = [...new Set(shapes.flatMap(({ properties = {} }) => Object.keys(properties)))];
    const entries = Object.entries(value).flatMap(([key, inner]) => {
      const declared = shapes.flatMap(({ properties = {}, additionalProperties: others }) => {
        if (Object.hasOwn(properties, key)) return properties[key] ?? [];
        return others === true ? {} : others || [];
      });
      const nullable = declared.flatMap(alternatives).some(({ type }) => [type].flat().includes("null"));
      if (inner === null && !nullable && !shapes.some(({ required }) => required?.includes(key))) return [];
      if (declared.length > 0) return [[key, normalize(inner, declared, [...path, key])]];
      unknown.push({ path: [...path, key], known });
      return [];
    });
    return Object.fromEntries(entries);
  }

  return { args: normalize(given, [schema], []), unknown };
}
