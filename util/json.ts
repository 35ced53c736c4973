import { hash } from "node:crypto";
import { stringify } from "safe-stable-stringify";

export type Json = string | number | boolean | null | Json[] | JsonObject;
export type JsonObject = { [key: string]: Json | undefined };

export function isRecord(value: unknown): value is Record<string, unknown> {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}

/** The parsed value, or undefined where the text is not JSON. */
export function parseJson(text: string): Json | undefined {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}

/** Sixteen hex digits that identify bytes, or a JSON value whatever the order of its keys. */
export function digest(value: unknown): string {
  return hash("sha256", value instanceof Uint8Array ? value : (stringify(value) ?? "")).slice(0, 16);
}

/** Without repeats, where values are compared by content. */
export const distinct = <T>(items: T[]) => [...new Map(items.map((item) => [digest(item), item])).values()];
