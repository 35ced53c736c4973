import { partition } from "../../../util/collections.ts";
import { isRepresentative } from "../../compare/display.ts";
import { axisNames, modelName } from "../../compare/names.ts";
import type { AveragedColumn } from "../../compare/summary.ts";
import { percentTick } from "../../figures/axes.ts";
import { type Point, type Quantity, windowLines } from "../../figures/lines.ts";
import { COLORS, type Style, seriesStyle } from "../../figures/theme.ts";
import { figure, type Section } from "../blocks.ts";
import { type AnalyzedConfig, byBenchmark, comparable, type Study } from "../study.ts";

/** The configs that have a twin at another window. */
function swept(entries: AnalyzedConfig[]): AnalyzedConfig[] {
  const twins = partition(
    entries,
    ({ config }) => config.model,
    ({ config }) => JSON.stringify({ ...config.axes, window: 0 }),
  );
  const lines = twins.filter((line) => line.length > 1);
  return lines.flat().filter(({ config, scored }) => typeof config.axes.window === "number" && scored > 0);
}

const knownMean = (column: AveragedColumn) => (entry: AnalyzedConfig) =>
  isRepresentative(entry.known[column], entry.scored) ? entry.means[column] : null;

export function contextSection(study: Study): Section {
  const { level, cost } = study;
  const blocks = byBenchmark(study.entries).flatMap(([benchmark, group]) => {
    const { configs: entries, note } = comparable(study, swept(group), { costs: false });
    const name = axisNames(
      entries.map(({ config }) => config),
      ["window"],
    );
    const names = [...new Set(entries.map(({ config }) => name(config)))];
    const styles = new Map(names.map((each, index) => [each, seriesStyle(each || "Every config", index)]));
    const points = (
      value: (entry: AnalyzedConfig) => number | null,
      extra?: (entry: AnalyzedConfig) => Partial<Point> | null,
    ) =>
      entries.flatMap((entry): Point | [] => {
        const { config } = entry;
        const [found, style] = [value(entry), styles.get(name(config))];
        if (found === null || !style) return [];
        return {
          panel: modelName(config.model),
          window: Number(config.axes.window),
          value: found,
          style,
          ...extra?.(entry),
        };
      });

    const plain = entries.filter(({ config }) => (config.arm?.tier ?? config.axes.tier) === "T0");
    const first = plain[0] && name(plain[0].config);
    const dashed: Style = { name: `${first || "T0"} overflow rate`, color: COLORS.vermilion, dashed: true };
    const overflow = points(
      (entry) => (name(entry.config) === first ? entry.overflow : null),
      () => ({ style: dashed }),
    );
    const rates = [
      ...points(
        ({ success }) => success,
        ({ interval }) => interval,
      ),
      ...overflow,
    ];
    const usable = ({ config }: AnalyzedConfig) => config.arm?.window ?? Number(config.axes.window);
    const peakShare = (entry: AnalyzedConfig) => {
      const peak = knownMean("peak_context")(entry);
      return peak && peak / usable(entry);
    };
    const quantities: Quantity[] = [
      {
        label: "Peak / window (%)",
        tick: percentTick,
        points: points(peakShare),
      },
      { label: "Elisions per task", points: points(knownMean("elisions")) },
      { label: "Summaries per task", points: points(knownMean("summaries")) },
      { label: "Cost (USD)", cost: true, points: points(knownMean(cost.column)) },
    ];
    return [
      ...figure(
        `Success against the window on ${benchmark}`,
        `Bars are ${level} intervals. Series are set a little apart, so that equal ones stay visible.`,
        rates,
        () =>
          windowLines([
            {
              label: overflow.length > 0 ? "Success and overflow (%)" : "Success (%)",
              tick: percentTick,
              most: 1,
              points: rates,
            },
          ]),
        note,
      ),
      ...figure(
        `Context and cost against the window on ${benchmark}`,
        `Means for a task. Peak is the largest prompt of an episode, and an elision is one pass. Costs are ${cost.phrase}.`,
        quantities.filter((quantity) => quantity.points.length > 0),
        windowLines,
        note,
      ),
    ];
  });
  return { title: "Context window", blocks };
}
