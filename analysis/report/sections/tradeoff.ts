import { isRepresentative } from "../../compare/display.ts";
import { configNames, modelName } from "../../compare/names.ts";
import type { AveragedColumn } from "../../compare/summary.ts";
import { numberTick } from "../../figures/axes.ts";
import { tradeoffs } from "../../figures/scatter.ts";
import { COLORS, seriesStyle } from "../../figures/theme.ts";
import { ENOUGH_TASKS } from "../../stats/bootstrap.ts";
import { type Figure, figure } from "../blocks.ts";
import { type AnalyzedConfig, comparable, type Study, sentences } from "../study.ts";

const DOT = { name: "", color: COLORS.blue };

/** Success against cost, or against input tokens where there are no prices. With several models, also for each alone. */
export function costFigures(study: Study, benchmark: string, entries: AnalyzedConfig[]): Figure[] {
  const has = (column: AveragedColumn) => (entry: AnalyzedConfig) =>
    Boolean(entry.means[column]) && isRepresentative(entry.known[column], entry.scored);
  const priced = entries.some(has(study.cost.column));
  const column = priced ? study.cost.column : "input_tokens";
  if (!entries.some(has(column))) return [];
  const {
    configs: shown,
    tasks,
    note,
  } = comparable(study, entries, { having: column, ...(!priced && { costs: false }) });
  const models = new Set(shown.map(({ config }) => config.model)).size;
  const oneArmEach = models === shown.length;
  const name = configNames(shown.map(({ config }) => config));
  const label = priced ? `Mean cost of a task (USD, ${study.cost.phrase})` : "Mean input tokens for a task";
  const draw = (colorBy: (entry: AnalyzedConfig) => string, apart: boolean) => () => {
    const names = [...new Set(shown.map(colorBy))];
    const styles = names.map((each, index) => (names.length > 1 ? seriesStyle(each, index) : DOT));
    const points = shown.map((entry) => ({
      panel: apart ? modelName(entry.config.model) : "",
      name: oneArmEach ? name(entry.config) : entry.config.label,
      cost: entry.means[column] ?? 0,
      success: entry.success ?? 0,
      costInterval: priced ? entry.costInterval : null,
      interval: entry.interval,
      style: styles[names.indexOf(colorBy(entry))] ?? DOT,
    }));
    return tradeoffs(points, { label, tick: priced ? (usd) => `$${numberTick(usd)}` : numberTick });
  };
  const byTier = ({ config }: AnalyzedConfig) => String(config.axes.tier ?? "");
  const byModel = ({ config }: AnalyzedConfig) => config.model;
  const title = `Success against ${priced ? "cost" : "tokens"} on ${benchmark}`;
  const caption = sentences(
    `Bars are ${study.level} intervals, cut where they leave the frame. No config beats one on the frontier in both respects, as estimated.`,
    "A point that another would hide is drawn as an outline around it.",
    priced &&
      shown.some(({ costInterval }) => costInterval) &&
      tasks.size < ENOUGH_TASKS &&
      `With fewer than ${ENOUGH_TASKS} tasks the cost intervals may be too narrow.`,
  );
  return [
    ...figure(title, caption, shown.length > 1 ? shown : [], draw(models > 1 ? byModel : byTier, false), note),
    ...figure(
      `${title}, by model`,
      caption,
      models > 1 && shown.length > 4 * models ? shown : [],
      draw(byTier, true),
      note,
    ),
  ];
}
