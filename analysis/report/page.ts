import { html, raw } from "hono/html";
import { type ReportTable, slug } from "./blocks.ts";
import type { ReportFinding } from "./findings.ts";

/** A figure or table with its number, the name of its files, and their contents by extension. */
export type RenderedBlock = {
  number: string;
  name: string;
  title: string;
  caption: string;
  files: Record<string, string | Uint8Array>;
} & ({ svg: string } | { table: ReportTable });

interface PageSection {
  title: string;
  blocks: (RenderedBlock | string)[];
}

export interface ReportPage {
  title: string;
  overview: string;
  notices: string[];
  warnings: string[];
  /** The first screen. Its figure and table stand side by side. */
  summary: PageSection;
  findings: ReportFinding[];
  sections: PageSection[];
}

const STYLE = `
body { font: 16px/1.5 system-ui, sans-serif; color: #1a1a1a; background: #fff; max-width: 1230px; margin: 0 auto; padding: .6rem 1.5rem 4rem; }
header { display: flex; flex-wrap: wrap; align-items: baseline; column-gap: 1rem; }
h1 { margin: 0; font-size: 1.6rem; overflow-wrap: anywhere; }
h2 { margin-top: 2.2rem; border-bottom: 1px solid #ddd; }
p, li, figcaption { max-width: 52rem; overflow-wrap: anywhere; }
li { margin: .5rem 0; }
a { color: #0072b2; }
nav a { margin-right: 1rem; white-space: nowrap; }
.overview { color: #555; margin: 0; }
.notice, .warning { max-width: none; font-size: .88rem; padding: .15rem .7rem; margin: 0; border-left: 4px solid #e69f00; background: #fdf5e3; }
.notice { border-color: #d55e00; background: #fbeee5; font-weight: 600; }
figure { margin: 2rem 0; }
figure svg { max-width: 100%; height: auto; }
figcaption { font-size: .9rem; color: #444; margin: .3rem 0; }
.files a { margin-left: .3rem; white-space: nowrap; }
#summary { display: flex; flex-wrap: wrap; gap: .3rem 1rem; margin-top: .6rem; }
#summary figure { margin: 0; flex: 1 1 25rem; min-width: 0; display: flex; flex-direction: column; }
#summary figure:has(table) { flex: 0 1 auto; }
#summary figcaption { order: 1; font-size: .8rem; width: 0; min-width: 100%; }
#summary p { flex-basis: 100%; max-width: none; margin: 0; font-size: .85rem; }
#summary th, #summary td { padding: .15rem .4rem; }
.more { font-size: .8rem; color: #555; }
.rows { overflow: auto; max-width: 100%; max-height: 44rem; }
@media (max-width: 600px) { body { padding-inline: .6rem; } ul { padding-left: 1rem; } #summary td { white-space: normal; } #summary th, #summary td { padding-inline: .2rem; font-size: .7rem; } }
table { border-collapse: collapse; font-size: .82rem; font-variant-numeric: tabular-nums; }
th, td { padding: .2rem .55rem; text-align: left; }
td { white-space: nowrap; border-top: 1px solid #eee; }
th { position: sticky; top: 0; background: #f3f3f3; vertical-align: bottom; line-height: 1.25; }
tbody tr:hover { background: #f2f8fc; }
.clauses { white-space: normal; } .clauses span { white-space: nowrap; }
.n { text-align: right; }
@media print {
  .rows { max-height: none; overflow: visible; } nav, .files, .more { display: none; } figure:has(svg) { break-inside: avoid; }
  table { font-size: 6.5pt; } td { white-space: normal; } th, td { padding: .1rem .2rem; }
}
`;

const FILE_TYPES: Record<string, { name: string; type: string }> = {
  svg: { name: "SVG", type: "image/svg+xml" },
  png: { name: "PNG", type: "image/png" },
  csv: { name: "CSV", type: "text/csv" },
  md: { name: "Markdown", type: "text/markdown" },
  tex: { name: "LaTeX", type: "application/x-tex" },
};

/** Each link holds its file, so that it works when only the page was mailed. */
function fileLinks({ name, files }: RenderedBlock) {
  const links = Object.entries(files).map(([extension, content]) => {
    const { name: text, type } = FILE_TYPES[extension] ?? {};
    const address = raw(`data:${type};base64,${Buffer.from(content).toString("base64")}`);
    return html` <a download="${name}.${extension}" href="${address}">${text}</a>`;
  });
  return html`<span class="files">${links}</span>`;
}

/** As many as fit in the height that a table may take. */
const ROWS_IN_SIGHT = 25;

/** A cell may break between its clauses, so that a wide table fits the page, but never within a name or an interval. */
function cellHtml(text: string) {
  const clauses = text.split(/(?<=[,;:]) | (?=\()/);
  if (clauses.length === 1) return text;
  return html`<div class="clauses">${clauses.map((clause, at) => html`${at > 0 && " "}<span>${clause}</span>`)}</div>`;
}

function tableHtml({ header, rows, numeric }: ReportTable) {
  const align = (column: number) => raw(numeric[column] ? ' class="n"' : "");
  const line = (row: string[]) =>
    html`<tr>${row.map((cell, column) => html`<td${align(column)}>${cellHtml(cell)}</td>`)}</tr>\n`;
  return html`<div class="rows" tabindex="0"><table>
<thead><tr>${header.map((name, column) => html`<th scope="col"${align(column)}>${name}</th>`)}</tr></thead>
<tbody>${rows.map(line)}</tbody></table></div>${rows.length > ROWS_IN_SIGHT && html`<div class="more">${rows.length} rows. Scroll the table for the rest.</div>`}`;
}

function blockHtml(block: RenderedBlock | string) {
  if (typeof block === "string") return html`<p>${block}</p>\n`;
  const caption = html`<figcaption><b>${block.number}. ${block.title}.</b> ${block.caption}${fileLinks(block)}</figcaption>`;
  const parts = "svg" in block ? [raw(block.svg), caption] : [caption, tableHtml(block.table)];
  return html`<figure id="${block.name}">${parts}</figure>\n`;
}

/** It loads nothing and runs nothing. */
export function toHtml({ title, overview, notices, warnings, summary, findings, sections }: ReportPage): string {
  return String(html`<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>${title}: ablate report</title>
<style>${raw(STYLE)}</style>
</head>
<body>
<header><h1>${title}</h1><p class="overview">${overview}</p></header>
${notices.map((notice) => html`<p class="notice">${notice}</p>\n`)}
${warnings.map((warning) => html`<p class="warning">${warning}</p>\n`)}
<section id="summary" aria-label="${summary.title}">${summary.blocks.map(blockHtml)}</section>
<h2 id="findings">Findings</h2>
<ul>${findings.map(({ lead, text }) => html`<li><b>${lead}</b> ${text}</li>\n`)}</ul>
<nav>${sections.map((section) => html`<a href="#${slug(section.title)}">${section.title}</a> `)}</nav>
${sections.map((section) => html`<h2 id="${slug(section.title)}">${section.title}</h2>\n${section.blocks.map(blockHtml)}`)}
</body>
</html>
`);
}
