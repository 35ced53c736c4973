import { createRequire } from "node:module";
import { UsageError } from "../../util/errors.ts";
import { isRecord, parseJson } from "../../util/json.ts";
import { readText, suggest } from "../../util/text.ts";
import { CellIndex, type TableRow } from "./cells.ts";

const MAX_MEGABYTES = 256;
const MAX_TITLE_LINES = 20;
const DELIMITERS = [",", ";", "\t", "|"];

const BLANK = /^(|null|none|nan|na|n\/a|#n\/a|-|–|—)$/i;
const YES = /^(true|t|yes|y|pass|passed|resolved|1([.,]0+)?)$/i;
const NO = /^(false|f|no|n|fail|failed|unresolved|0([.,]0+)?)$/i;
const NUMBER = /^[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?$/i;
const THOUSANDS = /^[-+]?[1-9]\d{0,2},\d{3}$/;
const CURRENCY = /^\$\s*/;
/** The apostrophe by which `writeCsv` keeps a spreadsheet from running a cell. */
const FORMULA_GUARD = /^'(?=[-=+@\t\r＝＋－＠])/;

export type CellValue = string | number | boolean | null | undefined;

/** `Cost USD`, `cost-usd` and `cost_usd` are one column. */
export function columnName(text: string): string {
  const words = text.trim().toLowerCase();
  return words.replace(/[\s-]+/g, "_");
}

/** A user's table, read a column at a time. A value that cannot be read is a `UsageError` that names its line. */
export class Table {
  readonly file: string;
  /** As `columnName` writes them. */
  readonly columns: string[];
  readonly #cells: CellIndex;
  readonly #rows: TableRow[];

  constructor(sheet: CellIndex, columns: string[], rows: TableRow[]) {
    this.file = sheet.file;
    this.#cells = sheet;
    this.columns = columns;
    this.#rows = rows;
  }

  get length(): number {
    return this.#rows.length;
  }

  /** The line of the file on which a row, counted from 0, starts. */
  line(row: number): number {
    return this.#rows[row]?.number ?? 0;
  }

  has(column: string): boolean {
    return this.columns.includes(columnName(column));
  }

  /** Each cell of a column through `read`, which sees each distinct text once and gives undefined for a bad one. */
  map<T>(column: string, read: (text: string) => T | undefined, expected = "a value"): T[] {
    const name = columnName(column);
    const index = this.columns.indexOf(name);
    if (index < 0) throw new UsageError(`${this.file}: no column "${column}". ${suggest(name, this.columns)}`);
    if (this.columns.lastIndexOf(name) > index) {
      throw new UsageError(`${this.file}: two columns are named "${name}". Rename or remove one.`);
    }
    const seen = new Map<string, T>();
    let above = "";
    let value: T | undefined;
    return this.#rows.map((row) => {
      const cell = this.#cells.cell(row, index);
      if (cell !== above) value = seen.get(cell);
      above = cell;
      if (value !== undefined) return value;
      const text = cell.replace(FORMULA_GUARD, "").replaceAll("\u00a0", " ").trim().normalize();
      value = read(text);
      if (value === undefined) {
        const shown = text === "" ? "empty" : JSON.stringify(text.slice(0, 80));
        throw new UsageError(`${this.file}:${row.number}: ${name} is ${shown}. Expected ${expected}.`);
      }
      seen.set(cell, value);
      return value;
    });
  }

  /** An empty cell is "". */
  text(column: string): string[] {
    return this.map(column, (text) => text);
  }

  /** An empty cell, `NA` and the like are null. */
  booleans(column: string): (boolean | null)[] {
    const read = (text: string) =>
      YES.test(text) ? true : NO.test(text) ? false : BLANK.test(text) ? null : undefined;
    return this.map(column, read, "true, false, 1, 0, or nothing for an episode with no verdict");
  }

  /** An empty cell, `NA` and the like are null. A comma is a decimal point, unless every cell could also be read as thousands. */
  numbers(column: string): (number | null)[] {
    let decimalCommas: boolean | undefined;
    const showsDecimal = (text: string) => /^[-+]?\d*,\d+$/.test(text) && !THOUSANDS.test(text);
    const read = (text: string) => {
      if (BLANK.test(text)) return null;
      const plain = text.replace(CURRENCY, "");
      if (THOUSANDS.test(plain))
        decimalCommas ??= this.text(column).some((each) => showsDecimal(each.replace(CURRENCY, "")));
      const pointed = decimalCommas || !THOUSANDS.test(plain) ? plain.replace(",", ".") : plain;
      return NUMBER.test(pointed) ? Number(pointed) : undefined;
    };
    return this.map(column, read, "a number such as 1234.5, with no unit or thousands separator");
  }
}

function jsonTable(file: string, text: string, lines: string[]): Table {
  const whole = text.trimStart().startsWith("[") ? parseJson(text) : undefined;
  const values = Array.isArray(whole)
    ? whole.map((value, index) => ({ number: index + 1, value }))
    : lines.flatMap((line, index) => (line.trim() ? { number: index + 1, value: parseJson(line) } : []));
  const sheet = new CellIndex(file);
  const columns = new Map<string, number>();
  const names = new Map<string, number>();
  const rows = values.map(({ number, value }) => {
    if (!isRecord(value))
      throw new UsageError(
        `${file}:${number}: not a JSON object. Put one on each line, with null for NaN and no comma after it.`,
      );
    const cells: string[] = [];
    for (const [key, cell] of Object.entries(value)) {
      if (!names.has(key)) {
        if (!columns.has(columnName(key))) columns.set(columnName(key), columns.size);
        names.set(key, columns.get(columnName(key)) ?? 0);
      }
      cells[names.get(key) ?? 0] = cell === null ? "" : typeof cell === "object" ? JSON.stringify(cell) : String(cell);
    }
    return sheet.join(number, cells);
  });
  return new Table(sheet, [...columns.keys()], rows);
}

/** The line, below any title, and the delimiter that give the most required columns, and then the most columns. */
function findHeader(lines: string[], required: string[]): { start: number; delimiter: string } {
  let best = { start: 0, delimiter: ",", score: 0 };
  for (const [start, line] of lines.slice(0, MAX_TITLE_LINES).entries()) {
    for (const delimiter of DELIMITERS) {
      const names = line.replaceAll('"', "").split(delimiter).map(columnName).filter(Boolean);
      const score = required.filter((name) => names.includes(columnName(name))).length + (names.length > 1 ? 0.5 : 0);
      if (score > best.score) best = { start, delimiter, score };
    }
  }
  return best;
}

function delimitedTable(file: string, lines: string[], required: string[]): Table {
  const { start, delimiter } = findHeader(lines, required);
  const sheet = new CellIndex(file);
  const filled = (cell: string) => cell.trim() !== "";
  const hasText = (line: TableRow) => filled(sheet.cell(line, 0)) || sheet.cells(line).some(filled);
  const all = sheet.parse(lines, start, delimiter).filter(hasText);
  const [header] = all;
  const columns = header ? sheet.cells(header).map(columnName) : [];
  const named = columns.findLastIndex(filled) + 1;
  // Files that were joined repeat their header.
  const rows = all.filter(({ text }) => text !== header?.text);
  for (const row of rows) {
    const { number, width } = row;
    if (width < named || (width > columns.length && sheet.cells(row, columns.length).some(filled))) {
      const remedy = width < named ? "Complete or remove it" : `Quote any cell that holds "${delimiter}"`;
      throw new UsageError(`${file}:${number}: the header has ${named} cells and this row ${width}. ${remedy}.`);
    }
  }
  return new Table(sheet, columns, rows);
}

/** CSV, TSV, JSON Lines or a JSON array. The `required` columns tell the header from any title above it. */
export function readTable(file: string, required: string[] = []): Table {
  if (/\.(xlsx?|ods|numbers|parquet|arrow)$/i.test(file)) {
    throw new UsageError(`${file}: only CSV and JSON Lines tables can be read. Save it as one of those.`);
  }
  const text = readText(file, MAX_MEGABYTES);
  if (text.includes("\0")) throw new UsageError(`${file}: this is not UTF-8 text. Save it as UTF-8.`);
  const lines = text.includes("\r") ? text.split(/\r\n?|\n/) : text.split("\n");
  const isJson = /\.(nd)?jsonl?$/i.test(file) || /^\s*(\[\s*)?\{/.test(text);
  const table = isJson ? jsonTable(file, text, lines) : delimitedTable(file, lines, required);
  if (table.length === 0) throw new UsageError(`${file}: the table has no rows.`);
  for (const column of required) if (!table.has(column)) table.text(column);
  return table;
}

/** CSV in which no text can run as a spreadsheet formula. Null is an empty cell. */
export function writeCsv(header: string[], rows: CellValue[][]): string {
  // Loaded here, so that reading a table does not wait for it.
  const { stringify }: typeof import("csv-stringify/sync") = createRequire(import.meta.url)("csv-stringify/sync");
  return stringify([header, ...rows], { escape_formulas: true, cast: { boolean: String } });
}
