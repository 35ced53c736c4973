import { html, raw } from "hono/html";
import type { Manifest } from "../../../experiments/journal/manifest.ts";
import type { Row } from "../../../experiments/journal/row.ts";
import { digest } from "../../../util/json.ts";
import { UNKNOWN } from "../../compare/format.ts";
import { type Drawing, toSvg } from "../../figures/sheet.ts";

// Small pieces of markup that the pages share.

/** Markup. Any plain string put into it is escaped. */
export type Html = ReturnType<typeof html>;
export type HtmlContent = Html | string | false | undefined | HtmlContent[];

/** An id made from what an element stands for. A live update matches by id, so focus stays on the same thing. */
export const idFor = (...key: (string | number)[]) => `id-${digest(key)}`;

/** A browser would drop control characters, or let them reorder the text. */
export function visible(text: string): string {
  return text.replace(/[^\P{Cc}\t\n\r]|\r(?!\n)|[\u202a-\u202e\u2066-\u2069]/gu, (character) => {
    const code = character.charCodeAt(0);
    return code < 32 ? String.fromCharCode(0x2400 + code) : `<U+${code.toString(16).padStart(4, "0")}>`;
  });
}

export const verbatim = (text: string, style = "") => html`<div class="text ${style}">${visible(text)}</div>`;

export function fold(title: HtmlContent, content: HtmlContent, { open = false, id = "" } = {}): Html {
  return html`<details ${id && html`id="${id}"`} ${open && "open"}><summary>${title}</summary>${content}</details>`;
}

export const tag = (text: string, style = "") => html`<span class="tag ${style}">${text}</span>`;

/** A page's heading, followed by those of `details` that are known. */
export const heading = (title: string, details: (string | false)[]) =>
  html`<h1>${title} <span class="muted">${details.filter(Boolean).join(" · ")}</span></h1>`;

/** An episode that an import lacks is `missing`, since it will never come. */
export function outcomeOf({ status, resolved }: Row, { imported }: Manifest): string {
  if (status === "scored") return resolved ? "resolved" : "unresolved";
  if (status === "pending" && imported) return "missing";
  return status === "ungraded" ? "not graded" : status;
}

export const outcomeTag = (row: Row, manifest: Manifest) => tag(outcomeOf(row, manifest), outcomeOf(row, manifest));

/** Why the episode stopped. Empty where it has not. An import may have a verdict and no reason. */
export const stopOf = ({ stop, status }: Row) => stop ?? (status === "scored" ? "unknown" : "");

/** Figures side by side, each under its name. */
export function facts(figures: Record<string, HtmlContent>): Html {
  const known = Object.entries(figures).filter(([, value]) => value && value !== UNKNOWN);
  return html`<dl class="facts">${known.map(([name, value]) => html`<div><dt>${name}</dt><dd>${value}</dd></div>`)}</dl>`;
}

/** A column whose name starts with `>` holds numbers. */
export type Columns<T> = Record<string, (item: T) => HtmlContent>;

/** `idOf` gives each row an id from `idFor`. */
export function table<T>(items: T[], idOf: (item: T) => string, columns: Columns<T>): Html {
  const entries = Object.entries(columns).map(([name, cell]) => ({
    name: name.replace(/^>/, ""),
    style: name.startsWith(">") ? "number" : "",
    cell,
  }));
  const line = (item: T) =>
    html`<tr id="${idOf(item)}">${entries.map(({ style, cell }) => html`<td class="${style}">${cell(item)}</td>`)}</tr>`;
  return html`<div class="rows"><table class="list">
<thead><tr>${entries.map(({ name, style }) => html`<th scope="col" class="${style}">${name}</th>`)}</tr></thead>
<tbody>${items.map(line)}</tbody></table></div>`;
}

/** `toSvg` escapes its own text. */
export function chart(drawing: Drawing, title: string, caption?: string): Html {
  return html`<figure><div class="rows">${raw(toSvg(drawing, title))}</div>${caption && html`<figcaption>${caption}</figcaption>`}</figure>`;
}
