import type { CellValue } from "../../experiments/exchange/table.ts";
import { decimal, percent, range, UNKNOWN, whole } from "../compare/format.ts";
import { modelName } from "../compare/names.ts";
import type { Drawing } from "../figures/sheet.ts";
import type { Interval } from "../stats/bootstrap.ts";
import type { AnalyzedConfig } from "./study.ts";

export interface Figure {
  title: string;
  caption: string;
  /** What it rests on, where that is not every episode. It is drawn inside the figure, so that a copy keeps it. */
  note?: string;
  drawing: Drawing;
}

export interface ReportTable {
  title: string;
  caption: string;
  /** For people. */
  header: string[];
  rows: string[][];
  numeric: boolean[];
  /** For programs: unrounded, with rates as fractions. */
  data: { header: string[]; rows: CellValue[][] };
}

/** A string is a paragraph. */
export type Block = Figure | ReportTable | string;

export interface Section {
  title: string;
  blocks: Block[];
}

export interface Column<T> {
  name: string;
  text(item: T): string;
  /** The column's fields in CSV. */
  data(item: T): Record<string, CellValue>;
  numeric?: boolean;
}

export const slug = (text: string, joint = "-") => (text.toLowerCase().match(/[a-z\d]+/g) ?? []).join(joint);

export function words<T>(name: string, text: (item: T) => string): Column<T> {
  return { name, text, data: (item) => ({ [slug(name, "_")]: text(item) }) };
}

type NumberFormat = (value: number | null) => string;

export function figures<T>(
  name: string,
  value: (item: T) => number | null | undefined,
  write: NumberFormat = decimal,
): Column<T> {
  const data = (item: T) => ({ [slug(name, "_")]: value(item) });
  return { name, numeric: true, text: (item) => write(value(item) ?? null), data };
}

export const counts = <T>(name: string, value: (item: T) => number | null | undefined) => figures(name, value, whole);
export const shares = <T>(name: string, value: (item: T) => number | null | undefined) => figures(name, value, percent);

/** An interval as one column of text, and as two fields of CSV. */
export function intervalColumn<T>(
  name: string,
  fields: [string, string],
  interval: (item: T) => Interval | null | undefined,
  write?: (end?: number | null) => string,
): Column<T> {
  const data = (item: T) => ({ [fields[0]]: interval(item)?.low, [fields[1]]: interval(item)?.high });
  return { name, numeric: true, text: (item) => range(interval(item)?.low, interval(item)?.high, write), data };
}

export const configColumns: Column<Pick<AnalyzedConfig, "config">>[] = [
  words("Model", ({ config }) => modelName(config.model)),
  { name: "Arm", text: ({ config }) => config.label, data: ({ config }) => ({ arm: config.label, ...config.axes }) },
];

/** Nothing where there are no items. A column in which nothing is known is left out. */
export function table<T>(title: string, caption: string, items: T[], all: Column<NoInfer<T>>[]): ReportTable[] {
  if (items.length === 0) return [];
  const columns = all.filter(({ text }) => items.some((item) => ![UNKNOWN, ""].includes(text(item))));
  const records = items.map((item) => new Map(columns.flatMap(({ data }) => Object.entries(data(item)))));
  const fields = [...new Set(records.flatMap((record) => [...record.keys()]))];
  return [
    {
      title,
      caption,
      header: columns.map(({ name }) => name),
      rows: items.map((item) => columns.map(({ text }) => text(item))),
      numeric: columns.map(({ numeric }) => numeric === true),
      data: { header: fields, rows: records.map((record) => fields.map((field) => record.get(field))) },
    },
  ];
}

/** Nothing where there is nothing to draw. */
export function figure<T>(
  title: string,
  caption: string,
  items: T[],
  draw: (items: T[]) => Drawing,
  note?: string,
): Figure[] {
  return items.length > 0 ? [{ title, caption, note, drawing: draw(items) }] : [];
}
