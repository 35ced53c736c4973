import { html } from "hono/html";
import { sum } from "simple-statistics";
import type { Config } from "../../../experiments/journal/manifest.ts";
import { type ErrorCause, errorsByCause } from "../../../experiments/sweep/status.ts";
import { groupBy } from "../../../util/collections.ts";
import { axisText, plural } from "../../../util/text.ts";
import { isRepresentative } from "../../compare/display.ts";
import { isInterim } from "../../compare/families.ts";
import { amount, dollars, levelName, percent, range, whole } from "../../compare/format.ts";
import { configLevels } from "../../compare/levels.ts";
import { configNames, modelName } from "../../compare/names.ts";
import { costFigures } from "../../report/sections/tradeoff.ts";
import { type AnalyzedConfig, byBenchmark, ownOrComparable, sentences } from "../../report/study.ts";
import { average, countWhere } from "../../stats/sums.ts";
import { comparisonLink, link, type QueryParameters } from "../address.ts";
import { differingSettings } from "../difference.ts";
import { INTERIM_NOTICE, type Page } from "../layout.ts";
import { chart, fold, type Html, type HtmlContent, idFor, table } from "../parts/elements.ts";
import { configFilters, form, levelsOf, plainChoices, select } from "../parts/filters.ts";
import { folded } from "../parts/long-text.ts";
import type { DeclaredTest, Snapshot } from "../snapshot.ts";
import { SHADES } from "../style.ts";

/** More causes of errors than this are folded. */
const CAUSES_SHOWN = 20;

interface Measure {
  /** Completes "Each cell shows ...". */
  meaning: string;
  of(entry: AnalyzedConfig): number | null;
  write(value: number | null): string;
}

const SUCCESS: Measure = {
  meaning: "the share of scored episodes that were resolved",
  of: ({ success }) => success,
  write: percent,
};

/** The mean of any numeric column over a config's scored episodes. Each task counts once, as in the report. */
function columnMean(column: string): Measure {
  const of = ({ rows, scored }: AnalyzedConfig) => {
    const known = rows.filter((row) => row.status === "scored" && typeof row[column] === "number");
    if (!isRepresentative(known.length, scored)) return null;
    const tasks = [...groupBy(known, ({ task }) => task).values()];
    return average(tasks.map((trials) => average(trials.map((row) => Number(row[column]))) ?? 0));
  };
  return { meaning: `the mean of ${column} for a task`, of, write: amount };
}

/** By the value of `show`. */
function measuresOf(snapshot: Snapshot): Map<string, Measure> {
  const { cost, run, numericColumns } = snapshot;
  const overflow = "the share of scored episodes that overflowed the window";
  return new Map([
    ["success", SUCCESS],
    ["cost", { ...columnMean(cost.column), meaning: `the mean cost of a task, ${cost.phrase}`, write: dollars }],
    ["overflow", { meaning: overflow, of: (entry) => entry.overflow, write: percent }],
    ...["turns", "recalls", ...(run.metrics ?? []), ...numericColumns].map((column): [string, Measure] => [
      column,
      columnMean(column),
    ]),
  ]);
}

/** Where each config goes. Columns are an axis and each model has a map; with one axis or none, columns are models. */
function arrange(configs: Config[]) {
  const levelOf = (axis: string) => (config: Config) => config.axes[axis] ?? "";
  const varying = Object.keys(configs[0]?.axes ?? {}).filter((axis) => levelsOf(configs, levelOf(axis)).length > 1);
  const across = varying.length > 1 ? (varying.find((axis) => axis === "window") ?? varying.at(-1)) : undefined;
  const breadth = (axis: string) => levelsOf(configs, levelOf(axis)).length;
  const down = varying.filter((axis) => axis !== across).sort((a, b) => breadth(b) - breadth(a));
  // A value that most arms have is left out, so a row reads "T4 planning=off".
  const usual = (axis: string, config: Config) =>
    down.length > 1 && countWhere(configs, ({ axes }) => axes[axis] === config.axes[axis]) > 0.75 * configs.length;
  const names = (config: Config) =>
    down.flatMap((axis) =>
      usual(axis, config) || levelOf(axis)(config) === "" ? [] : levelName(axis, levelOf(axis)(config)),
    );
  const unnamed = down.length > 1 ? "defaults" : down.map((axis) => `${axis} not set`).join("");
  return {
    map: (config: Config) => (across ? modelName(config.model) : ""),
    row: (config: Config) => names(config).join(" ") || unnamed,
    column: across ? levelOf(across) : (config: Config) => modelName(config.model),
    across: across ?? "",
  };
}

/** A significant result, which names its baseline and opens its own test. */
function verdictLink({ verdict, treatment, baseline }: DeclaredTest): HtmlContent {
  if (verdict !== "better" && verdict !== "worse") return undefined;
  const levels = configLevels(baseline);
  const name = differingSettings(treatment, baseline).map((setting) =>
    levels[setting] === "" ? `${setting} not set` : levelName(setting, levels[setting] ?? ""),
  );
  const title = [treatment, baseline]
    .map(configNames([treatment, baseline]))
    .join(` is significantly ${verdict} than `);
  return html`<a class="tag ${verdict}" href="${comparisonLink(treatment.id, baseline.id)}" title="${title}">${verdict === "better" ? "▲" : "▼"} vs ${name.join(" ")}</a>`;
}

/** `second` is the small figure in each cell. */
function heatMaps(snapshot: Snapshot, entries: AnalyzedConfig[], measure: Measure, second?: Measure): Html {
  const values = entries.flatMap((entry) => measure.of(entry) ?? []);
  const [low, high] = [Math.min(...values), Math.max(...values)];
  const tests = groupBy(measure === SUCCESS ? snapshot.tests : [], ({ treatment }) => treatment.id);
  const nameOf = configNames(entries.map(({ config }) => config));
  const cell = (entry: AnalyzedConfig) => {
    const { config, scored, planned, interval } = entry;
    const value = measure.of(entry);
    const shade =
      value === null ? "none" : Math.round((SHADES - 1) * (high > low ? (value - low) / (high - low) : 0.5));
    const title = `${nameOf(config)}: success ${percent(entry.success)} (${range(interval?.low, interval?.high, percent)})`;
    return html`<a id="${idFor(config.id)}" class="cell shade-${shade}" href="${comparisonLink(config.id)}" title="${title}" data-item>
<b>${measure.write(value)}</b>${second && html`<small>${second.write(second.of(entry))}</small>`}
${scored < planned && html`<small>${scored} of ${planned}</small>`}</a>${tests.get(config.id)?.map(verdictLink)}`;
  };
  const configsOf = (group: AnalyzedConfig[]) => group.map(({ config }) => config);
  const place = arrange(configsOf(entries));
  const maps = [...groupBy(entries, ({ config }) => place.map(config))].map(([model, own]) => {
    const columns = levelsOf(configsOf(own), place.column);
    const rows = [...groupBy(own, ({ config }) => place.row(config))].map(([name, row]) => {
      const cells = columns.map((column) => row.filter(({ config }) => place.column(config) === column).map(cell));
      return html`<tr><th scope="row">${name}</th>${cells.map((each) => html`<td>${each}</td>`)}</tr>`;
    });
    return html`<div class="rows"><table class="heat"><caption>${model}</caption>
<tr><td class="muted">${place.across}</td>${columns.map((column) => html`<th scope="col">${column === "" && place.across ? "not set" : axisText(place.across, column)}</th>`)}</tr>
${rows}</table></div>`;
  });
  const shades = Array.from({ length: SHADES }, (_, shade) => html`<i class="shade-${shade}"></i>`);
  return html`<p class="scale">${high > low && html`${measure.write(low)} <span>${shades}</span> ${measure.write(high)}`}</p>${maps}`;
}

/** The errors of the configs that the filters leave, by cause. */
function errors({ run }: Snapshot, configs: Config[], { show, ...filters }: QueryParameters): HtmlContent {
  const ids = new Set(configs.map(({ id }) => id));
  const causes = errorsByCause({ ...run, episodes: run.episodes.filter(({ row }) => ids.has(row.config)) });
  if (causes.length === 0) return undefined;
  const list = (some: ErrorCause[]) =>
    table(some, ({ cause }) => idFor(cause), {
      ">Episodes": ({ episodes }) => whole(episodes),
      Tasks: ({ tasks }) => (tasks.length > 3 ? plural(tasks.length, "task") : tasks.join(", ")),
      Cause: ({ cause }) => folded(cause),
    });
  const rest = causes.slice(CAUSES_SHOWN);
  return html`<section id="errors"><h2>Errors <span class="muted">${plural(sum(causes.map(({ episodes }) => episodes)), "episode")}, ${plural(causes.length, "cause")}</span></h2>
<p class="muted">These episodes have no verdict and are in no rate. <a href="${link("episodes", { ...filters, outcome: "error" })}">List them</a>.</p>
${list(causes.slice(0, CAUSES_SHOWN))}${rest.length > 0 && fold(plural(rest.length, "more cause"), list(rest))}</section>`;
}

/** What the cells mean, leaving out whatever none of them has. */
function legend({ tests }: Snapshot, entries: AnalyzedConfig[], measure: Measure, second?: Measure): Html {
  const marked = tests.some(
    ({ verdict, treatment }) => /better|worse/.test(verdict) && entries.some(({ config }) => config === treatment),
  );
  return html`<p id="legend" class="muted">Each cell shows ${measure.meaning}${second && `, and below that ${second.meaning}`}.
${entries.some((entry) => measure.of(entry) === null) && "A dash is a figure that most of the episodes lack."}
${entries.some(({ scored, planned }) => scored < planned) && "A cell with episodes missing says how many of them are scored. Such cells may rest on different tasks."}
${measure === SUCCESS && marked && "▲ and ▼ mark an arm that is significantly better or worse than the baseline named, after correction."}
Open a cell for its paired test.</p>`;
}

export function gridPage(snapshot: Snapshot, query: QueryParameters): Page {
  const { study } = snapshot;
  const { configs, fields } = configFilters(snapshot, query);
  const measures = measuresOf(snapshot);
  const shown = query.show && measures.has(query.show) ? query.show : "success";
  const measure = measures.get(shown) ?? SUCCESS;
  const entries = study.entries.filter(({ config }) => configs.includes(config));
  const other = measure === SUCCESS ? measures.get("cost") : SUCCESS;
  const second = entries.some((entry) => other?.of(entry) !== null) ? other : undefined;
  const sections = byBenchmark(entries).map(([benchmark, own]) => {
    const [tradeoff] = costFigures(study, benchmark, own);
    const { configs: mapped, note } = ownOrComparable(study, own);
    return html`<section><h2>${benchmark} <span class="muted">${plural(snapshot.run.manifest.benchmarks[benchmark]?.tasks.length ?? 0, "task")}</span></h2>
${note && html`<p class="caution">Some configs stopped early. ${note} Open a cell for its test on all of its own tasks.</p>`}
<div class="beside">${heatMaps(snapshot, mapped, measure, second)}
${tradeoff && chart(tradeoff.drawing, tradeoff.title, sentences(tradeoff.note, tradeoff.caption))}</div></section>`;
  });
  const body = html`<h1>Grid</h1>
${form([select("show", plainChoices(measures.keys()), shown, { any: false }), fields])}
${isInterim(snapshot.run) && html`<p class="caution">${INTERIM_NOTICE}</p>`}
${legend(snapshot, entries, measure, second)}
${sections.length > 0 ? sections : html`<p class="empty">Nothing matches.</p>`}
${errors(snapshot, configs, query)}`;
  return { title: "Grid", section: "Grid", body };
}
