import { html } from "hono/html";
import { plural } from "../../../util/text.ts";
import type { Range } from "../word-diff.ts";
import { type Html, type HtmlContent, visible } from "./elements.ts";

// Long texts show only the parts that matter, and fold the rest. A browser lays out only what is unfolded.

const PREVIEW_LINES = 6;
/** A longer line counts as several. */
const LINE_CHARACTERS = 120;
/** A fold would save no room on a text shorter than this. */
const LEAST_FOLDED = { lines: 3, characters: 300 };
const MARKS_SHOWN = 8;

/** Moves an offset out of the middle of a surrogate pair. */
const atCharacter = (text: string, at: number) => ((text.codePointAt(at - 1) ?? 0) > 0xffff ? at + 1 : at);

/** The end of the `count`th line from an offset. */
function linesAfter(text: string, from: number, count: number): number {
  let at = from;
  for (let line = 0; line < count; line++) at = text.indexOf("\n", at) + 1 || text.length;
  return atCharacter(text, Math.min(at, from + count * LINE_CHARACTERS));
}

/** The start of the `count`th line back from an offset. */
function linesBefore(text: string, from: number, count: number): number {
  let at = from + 1;
  for (let line = 0; line < count; line++) at = at > 1 ? text.lastIndexOf("\n", at - 2) + 1 : 0;
  return atCharacter(text, Math.max(at, from - count * LINE_CHARACTERS));
}

/** The start of a range, with some lines on each side. */
export function around(text: string, [start, end]: Range, lines = 2): Range {
  const preview = linesAfter(text, start, PREVIEW_LINES);
  const last = end > preview ? preview : linesAfter(text, Math.max(start, end - 1), lines + 1);
  return [linesBefore(text, start, lines + 1), last];
}

/** The stretches to fold: those between the `shown` ranges, where they are long enough. */
function foldsBetween(text: string, shown: Range[]): Range[] {
  const folds: Range[] = [];
  let at = 0;
  for (const [start, end] of [...shown.toSorted(([a], [b]) => a - b), [text.length, text.length] as Range]) {
    const gap = text.slice(at, Math.max(at, start));
    const lines = gap.split("\n", LEAST_FOLDED.lines + 1).length;
    if (gap.length >= LEAST_FOLDED.characters || lines > LEAST_FOLDED.lines) folds.push([at, start]);
    at = Math.max(at, end);
  }
  return folds;
}

function highlighted(text: string, [from, to]: Range, marks: Range[]): HtmlContent[] {
  const pieces: HtmlContent[] = [];
  let at = from;
  for (const [start, end] of marks) {
    const inside = start === end ? from <= start && (start < to || to === text.length) : start < to && end > from;
    if (!inside || from === to) continue;
    const [first, last] = [Math.max(from, start), Math.min(to, end)];
    pieces.push(visible(text.slice(at, first)), html`<mark>${visible(text.slice(first, last))}</mark>`);
    at = last;
  }
  return [...pieces, visible(text.slice(at, to))];
}

/** The whole text, with `marks` highlighted and all but `shown` folded. */
export function excerpt(text: string, { marks, shown }: { marks: Range[]; shown: Range[] }, style = ""): Html {
  const pieces: HtmlContent[] = [];
  let at = 0;
  for (const [start, end] of foldsBetween(text, shown)) {
    const size = plural(end - start, start === 0 ? "earlier character" : "more character");
    const hidden = marks.filter(([first]) => start <= first && first < end).length;
    const summary = hidden > 0 ? `${size}, with ${plural(hidden, "mark")}` : size;
    pieces.push(
      highlighted(text, [at, start], marks),
      html`<details><summary>${summary}</summary>${highlighted(text, [start, end], marks)}</details>`,
    );
    at = end;
  }
  return html`<div class="text ${style}">${pieces}${highlighted(text, [at, text.length], marks)}</div>`;
}

/** A text folded around its first marks, or else after its start. */
export function folded(text: string, style = "", marks: Range[] = []): Html {
  const near = marks.slice(0, MARKS_SHOWN).map((mark) => around(text, mark));
  return excerpt(text, { marks, shown: near.length > 0 ? near : [[0, linesAfter(text, 0, PREVIEW_LINES)]] }, style);
}

/** A short text, highlighted and never folded. */
export const marked = (text: string, marks: Range[]) => highlighted(text, [0, text.length], marks);
