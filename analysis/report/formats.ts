import { writeCsv } from "../../experiments/exchange/table.ts";
import type { ReportTable } from "./blocks.ts";

export const oneLine = (text: string) => text.replace(/[\p{Cc}\s]+/gu, " ");

/** The notice is a last column, so that the file is still a plain table. */
export function toCsv({ data: { header, rows } }: ReportTable, notice?: string): string {
  const extra = notice ? [oneLine(notice)] : [];
  return writeCsv(
    notice ? [...header, "notice"] : header,
    rows.map((row) => [...row, ...extra]),
  );
}

export function toMarkdown({ title, caption, header, rows, numeric }: ReportTable, notice?: string): string {
  const text = (raw: string) => oneLine(raw).replace(/[\\`*_[\]<>|&$~]/g, "\\$&");
  const line = (cells: string[]) => `| ${cells.join(" | ")} |`;
  const lines = [
    header.map(text),
    numeric.map((right) => (right ? "---:" : ":---")),
    ...rows.map((row) => row.map(text)),
  ];
  return `**${text(title)}.** ${text(`${caption} ${notice ?? ""}`).trim()}\n\n${lines.map(line).join("\n")}\n`;
}
