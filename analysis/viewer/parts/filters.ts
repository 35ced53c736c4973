import { html } from "hono/html";
import type { AxisValue, Config } from "../../../experiments/journal/manifest.ts";
import type { Row } from "../../../experiments/journal/row.ts";
import { axisText } from "../../../util/text.ts";
import { byLevel, levelKey } from "../../compare/levels.ts";
import { LABELS } from "../../labels/labeller.ts";
import { FAILURES, TERMINATIONS } from "../../trajectories/stages.ts";
import type { QueryParameters } from "../address.ts";
import type { Snapshot } from "../snapshot.ts";
import { type Html, type HtmlContent, idFor, outcomeOf, stopOf } from "./elements.ts";

/** A value in the address, and its name on the page. */
export type FilterChoice = [string, string];

/** An axis with one of these names is filtered as `axis_NAME`. */
const OWN_PARAMETERS = "config task outcome stop flag recovery column min max label show from before".split(" ");

export const plainChoices = (values: Iterable<string>) => [...values].map((value): FilterChoice => [value, value]);

export const TURN_LABELS = plainChoices(new Set(Object.values(LABELS).flat()));

export const EPISODE_LABELS: FilterChoice[] = [
  ...TURN_LABELS.map(([label]): FilterChoice => [label, `Has a turn: ${label}`]),
  ...Object.entries(TERMINATIONS).map(([stage, { repair }]): FilterChoice => [stage, `Ended: ${repair}`]),
  ...Object.entries(FAILURES).map(([stage, name]): FilterChoice => [stage, `Failed at: ${name}`]),
];

export function select(name: string, choices: FilterChoice[], chosen = "", { any = true, title = name } = {}): Html {
  const known = chosen === "" || choices.some(([value]) => value === chosen);
  const listed: FilterChoice[] = [...choices];
  if (any) listed.unshift(["", "any"]);
  if (!known) listed.push([chosen, chosen]);
  const options = listed.map(
    ([value, text]) =>
      html`<option id="${idFor("option", name, value)}" value="${value}" ${value === chosen && "selected"}>${text}</option>`,
  );
  return html`<label>${title}<select id="${idFor("field", name)}" name="${name}">${options}</select></label>`;
}

function input(name: string, value: string | undefined, attributes: Html): Html {
  return html`<label>${name}<input id="${idFor("field", name)}" name="${name}" value="${value}" ${attributes}></label>`;
}

/**
 * `kept` are parameters that the form has no field for. Without `autocomplete="off"`, going Back would fill it with
 * the choices that led away from the page.
 */
export function form(fields: HtmlContent[], kept: QueryParameters = {}): Html {
  const hidden = Object.entries(kept).map(
    ([name, value]) => html`<input type="hidden" name="${name}" value="${value}">`,
  );
  return html`<form class="filters" autocomplete="off">${hidden}${fields}<button>Apply</button></form>`;
}

export const levelsOf = (configs: Config[], levelOf: (config: Config) => AxisValue) =>
  [...new Set(configs.map(levelOf))].sort(byLevel);

/** The benchmark, the model and each axis, as filters on configs. */
export function configFilters({ run: { manifest } }: Snapshot, query: QueryParameters) {
  const axes = manifest.axes.map((axis) => ({
    name: OWN_PARAMETERS.includes(axis) ? `axis_${axis}` : axis,
    levelOf: (config: Config) => config.axes[axis] ?? "",
  }));
  const others = (["benchmark", "model"] as const).map((name) => ({ name, levelOf: (config: Config) => config[name] }));
  let configs = manifest.configs.filter(({ id }) => !query.config || id === query.config);
  const fields = [...others, ...axes].map(({ name, levelOf }) => {
    const levels = levelsOf(manifest.configs, levelOf).map((level) => axisText(name, level));
    const typed = query[name];
    const chosen =
      levels.find((level) => level === typed) ?? levels.find((l) => typed && levelKey(l) === levelKey(typed));
    if (typed) configs = configs.filter((config) => axisText(name, levelOf(config)) === chosen);
    return (levels.length > 1 || Boolean(typed)) && select(name, plainChoices(levels.filter(Boolean)), chosen ?? typed);
  });
  const named = manifest.configs.find(({ id }) => id === query.config);
  if (query.config) fields.push(select("config", named ? [[named.id, named.label]] : [], query.config));
  return { configs, fields };
}

/** Keeps the rows whose `column` is known and lies between `min` and `max`. */
function rangeFilter({ numericColumns }: Snapshot, { column, min, max }: QueryParameters) {
  const [low, high] = [min ? Number(min) : -Infinity, max ? Number(max) : Infinity];
  const number = html`type="number" step="any"`;
  return {
    keeps: (row: Row) => {
      const value = column ? row[column] : undefined;
      return !column || (typeof value === "number" && low <= value && value <= high);
    },
    field: html`<span class="group">${select("column", plainChoices(numericColumns), column)}${input("min", min, number)}${input("max", max, number)}</span>`,
  };
}

/** The filters on configs, and those on an episode's row. */
export function rowFilters(snapshot: Snapshot, query: QueryParameters): { rows: Row[]; fields: HtmlContent[] } {
  const { manifest } = snapshot.run;
  const { configs, fields } = configFilters(snapshot, query);
  const ids = new Set(configs.map(({ id }) => id));
  const task = query.task?.trim().toLowerCase();
  const range = rangeFilter(snapshot, query);
  let rows = snapshot.rows.filter(
    (row) => ids.has(row.config) && (!task || row.task.toLowerCase().includes(task)) && range.keeps(row),
  );
  const choose = (name: string, valuesOf: (row: Row) => string[], always?: string[]) => {
    const chosen = query[name];
    if (chosen) rows = rows.filter((row) => valuesOf(row).includes(chosen));
    const values = new Set([...(always ?? []), ...[...new Set(snapshot.rows.flatMap(valuesOf))].sort()]);
    values.delete("");
    return Boolean(always || chosen || values.size > 0) && select(name, plainChoices(values), chosen);
  };
  const choices = [
    choose("outcome", (row) => [outcomeOf(row, manifest)], ["resolved", "unresolved", "error"]),
    choose("stop", (row) => [stopOf(row)], []),
    choose("flag", ({ flags }) => flags?.split(" ") ?? []),
    choose("recovery", ({ recovery }) => (recovery === "none" ? [] : [recovery])),
  ];
  return {
    rows,
    fields: [input("task", query.task, html`placeholder="part of its name"`), fields, choices, range.field],
  };
}
