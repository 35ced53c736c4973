import type { Run } from "../journal/run.ts";
import { type CellValue, writeCsv } from "./table.ts";

export type RowFormat = "jsonl" | "csv" | "arrow";

const FIRST = ["benchmark", "task", "model", "trial", "config"];

/** Arrow's types, as arquero takes them. Left to guess, it picks 8-bit integers, and no type for a column of nulls. */
const TYPES = {
  integer: { typeId: 2, bitWidth: 64, signed: true, values: BigInt64Array },
  float: { typeId: 3, precision: 2, values: Float64Array },
  text: { typeId: 5, offsets: Int32Array },
  boolean: { typeId: 6 },
} as const;

function typeOf(name: string, values: CellValue[]): keyof typeof TYPES {
  if (["resolved", "scripted", "needed"].includes(name)) return "boolean";
  // An axis may mix numbers with `off`.
  if (["stop", "flags", "error"].includes(name) || values.some((value) => typeof value === "string")) return "text";
  return /cost|seconds|^reward$/.test(name) || !values.every((value) => Number.isInteger(value ?? 0))
    ? "float"
    : "integer";
}

async function toArrow(columns: string[], rows: CellValue[][]): Promise<Uint8Array> {
  const { table, toArrowIPC } = await import("arquero");
  const data: Record<string, CellValue[]> = {};
  const types: Record<string, (typeof TYPES)[keyof typeof TYPES]> = {};
  for (const [index, name] of columns.entries()) {
    const values = rows.map((row) => row[index] ?? null);
    const type = typeOf(name, values);
    data[name] = type === "text" ? values.map((value) => (value === null ? null : String(value))) : values;
    types[name] = TYPES[type];
  }
  return toArrowIPC(table(data, columns), { types, format: "file" });
}

/** One row for each planned episode. Arrow is the IPC file format, which is also Feather. */
export async function formatRows({ manifest, episodes }: Run, format: RowFormat): Promise<string | Uint8Array> {
  const columns = [...new Set([...FIRST, ...manifest.axes, ...Object.keys(episodes[0]?.row ?? {})])];
  if (format === "jsonl") return episodes.map(({ row }) => `${JSON.stringify(row, columns)}\n`).join("");
  const rows = episodes.map(({ row }) => columns.map((column) => row[column]));
  return format === "csv" ? writeCsv(columns, rows) : toArrow(columns, rows);
}
