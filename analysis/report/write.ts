import { mkdirSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { sum } from "simple-statistics";
import type { Run } from "../../experiments/journal/run.ts";
import { plural } from "../../util/text.ts";
import type { CompareOptions } from "../compare/estimate.ts";
import { whole } from "../compare/format.ts";
import type { TestRequest } from "../compare/request.ts";
import { testRestores } from "../compare/restores.ts";
import { isCustomMetric } from "../compare/source.ts";
import { toPngs } from "../figures/png.ts";
import { toSvg } from "../figures/sheet.ts";
import { storedJudge } from "../labels/judge.ts";
import { analyzeRunCompactly } from "../trajectories/analyze.ts";
import { type Block, type Section, slug } from "./blocks.ts";
import { holdsReportFiles, writeReportFiles } from "./files.ts";
import { findingsOf } from "./findings.ts";
import { toCsv, toMarkdown } from "./formats.ts";
import { toLatex } from "./latex.ts";
import { type RenderedBlock, type ReportPage, toHtml } from "./page.ts";
import { accountSection } from "./sections/accounts.ts";
import { behaviourSection } from "./sections/behaviour.ts";
import { comparisonSection } from "./sections/comparisons.ts";
import { contextSection } from "./sections/context.ts";
import { methodSection } from "./sections/methods.ts";
import { recallSection } from "./sections/recall.ts";
import { requestedSection } from "./sections/requested.ts";
import { successSection } from "./sections/success.ts";
import { summarySection } from "./sections/summary.ts";
import { type Study, studyOf } from "./study.ts";
import { fileNotices, noticesOf, warningsOf } from "./warnings.ts";

export interface ReportOptions extends TestRequest {
  /** An `.html` file, or a folder for `report.html`. Default: the run's folder. */
  out?: string;
  /**
   * Whether to write each figure and table as files too, in a folder beside the page. Default: yes. The files of an
   * earlier report are replaced in any case, or they would contradict the page.
   */
  files?: boolean;
}

const SECTIONS = [
  successSection,
  comparisonSection,
  contextSection,
  recallSection,
  behaviourSection,
  accountSection,
  methodSection,
];

/** Numbers and names each figure and table that it is given, and renders its files. */
function blockRenderer(notices: string[]): (block: Block) => RenderedBlock | string {
  const names = { Figure: new Set<string>(), Table: new Set<string>() };
  const notice = notices.join("\n") || undefined;
  return (block) => {
    if (typeof block === "string") return block;
    const { title, caption } = block;
    const kind = "drawing" in block ? "Figure" : "Table";
    const stem = `${slug(kind)}-${slug(title).slice(0, 120)}`;
    const name = names[kind].has(stem) ? `${stem}-${names[kind].size + 1}` : stem;
    const about = { number: `${kind} ${names[kind].add(name).size}`, name, title, caption };
    if (!("drawing" in block)) {
      const files = { csv: toCsv(block, notice), md: toMarkdown(block, notice), tex: toLatex(block, name, notice) };
      return { ...about, table: block, files };
    }
    const svg = toSvg(block.drawing, title, [notice, block.note].filter(Boolean).join("\n"));
    return { ...about, svg, files: { svg } };
  };
}

function pageOf(study: Study, requested: Section): ReportPage {
  const { run, entries } = study;
  const render = blockRenderer(fileNotices(study));
  const rendered = ({ title, blocks }: Section) => ({ title, blocks: blocks.map(render) });
  const tasks = sum(Object.values(run.manifest.benchmarks).map((benchmark) => benchmark.tasks.length));
  const scored = whole(sum(entries.map((entry) => entry.scored)));
  return {
    title: run.manifest.name,
    overview: `${plural(entries.length, "config")}, ${plural(tasks, "task")}, ${plural(run.manifest.trials, "trial")}. ${scored} of ${plural(run.episodes.length, "episode")} scored.`,
    notices: noticesOf(study),
    warnings: warningsOf(study),
    summary: rendered(summarySection(study)),
    findings: findingsOf(study),
    sections: [requested, ...SECTIONS.map((section) => section(study))]
      .filter(({ blocks }) => blocks.length > 0)
      .map(rendered),
  };
}

async function addPngs(renderedBlocks: RenderedBlock[]): Promise<void> {
  const figures = renderedBlocks.filter((block) => "svg" in block);
  const pngs = await toPngs(figures.map(({ svg }) => svg));
  for (const [index, { files }] of figures.entries()) Object.assign(files, { png: pngs[index] });
}

/** The options for tests of success. With a metric, margins are in its unit, so they are for its own tests alone. */
function successOptions({
  correction,
  alpha,
  midP,
  costs,
  margin,
  nonInferiority,
  metric,
}: TestRequest): CompareOptions {
  return { correction, alpha, midP, costs, ...(!isCustomMetric(metric) && { margin, nonInferiority }) };
}

/** Writes one self-contained HTML page. `files` is the folder of figures and tables, where they were written. */
export async function writeReport(
  run: Run,
  { out = run.dir, files = true, ...request }: ReportOptions = {},
): Promise<{ path: string; files?: string }> {
  const path = /\.html?$/i.test(out) ? out : join(out, "report.html");
  const folder = path.replace(/\.html?$/i, "-files");
  const withFiles = files || holdsReportFiles(folder);
  // First, so that a mistyped option is refused before the slow part.
  const requested = requestedSection(run, request);
  const judge = storedJudge(run.dir);
  const study = {
    ...studyOf(run, analyzeRunCompactly(run, judge), successOptions(request)),
    judge,
    restores: testRestores(run),
  };
  const page = pageOf(study, requested);
  const blocks = [page.summary, ...page.sections].flatMap((section) => section.blocks);
  const renderedBlocks = blocks.filter((block) => typeof block !== "string");
  if (withFiles) await addPngs(renderedBlocks);
  mkdirSync(dirname(path), { recursive: true });
  writeFileSync(path, toHtml(page));
  if (!withFiles) return { path };
  writeReportFiles(folder, renderedBlocks);
  return { path, files: folder };
}
