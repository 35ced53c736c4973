import { groupBy } from "../../util/collections.ts";
import { numberTick, percentTick, rowAxis } from "./axes.ts";
import { block, steppedBand } from "./marks.ts";
import type { Panel } from "./panel.ts";
import { columnsFor, type Drawing } from "./sheet.ts";
import type { Style } from "./theme.ts";

/** Layers stack in the order in which they are given. */
export interface StackSegment {
  panel: string;
  value: number;
  style: Style;
}

/** Each layer with where it starts and ends, on top of the earlier ones of its stack. */
function stacked<T extends { value: number }>(layers: T[], stackOf: (layer: T) => unknown) {
  const heights = new Map<unknown, number>();
  return layers.map((layer) => {
    const stack = stackOf(layer);
    const low = heights.get(stack) ?? 0;
    heights.set(stack, low + layer.value);
    return { layer, low, high: low + layer.value };
  });
}

const legendOf = (layers: Omit<StackSegment, "panel">[]) => {
  const used = new Set(layers.filter(({ value }) => value > 0).map(({ style }) => style));
  const styles = [...new Set(layers.map(({ style }) => style))].filter((style) => style.name && used.has(style));
  return styles.map((style): Style => ({ ...style, shape: "block" }));
};

/** One bar to a row, on one scale. `shares` draws fractions from 0 to 100%. */
export function bars(
  layers: (StackSegment & { row: string })[],
  { label, shares }: { label: string; shares?: boolean },
): Drawing {
  const rows = [...new Set(layers.map(({ row }) => row))];
  const { y, ...size } = rowAxis(rows);
  const segments = stacked(layers, ({ panel, row }) => `${panel}\n${row}`);
  const longest = segments.reduce((most, { high }) => Math.max(most, high), 0) || 1;
  const scale = shares
    ? { domain: [0, 1], ticks: 4, tickFormat: percentTick }
    : { domain: [0, longest * 1.08], ticks: 3, tickFormat: numberTick, grid: true };
  const panels = [...groupBy(segments, ({ layer }) => layer.panel)].map(
    ([title, group]): Panel => ({
      title,
      x: { ...scale, label },
      y,
      marks: group.flatMap(({ layer: { row, value, style }, low, high }) => {
        const at = rows.indexOf(row);
        return value > 0 ? block([low, high], [at - 0.38, at + 0.38], style.color) : [];
      }),
    }),
  );
  return { panels, columns: columnsFor(panels.length), ...size, legend: legendOf(layers) };
}

/** Shares stacked at each whole turn. Panels with one `heading` share a scale of turns, and a column if there is room. */
export function profiles(
  layers: (Omit<StackSegment, "panel"> & { heading: string; title: string; turn: number })[],
): Drawing {
  const lengths = new Map<string, number>();
  for (const { heading, title, turn } of layers) {
    const scale = title && heading;
    lengths.set(scale, Math.max(turn, lengths.get(scale) ?? 1));
  }
  const groups = [...groupBy(layers, ({ heading, title }) => `${heading}\n${title}`).values()];
  const columns = columnsFor(lengths.size > 1 ? lengths.size : groups.length);
  const panels = groups.map((group, index): Panel => {
    const [{ heading, title }] = group;
    const last = lengths.get(title && heading) ?? 1;
    const bands = groupBy(
      stacked(group, ({ turn }) => turn),
      ({ layer }) => layer.style,
    );
    return {
      title: title || heading,
      subtitle: title && heading,
      x: {
        domain: [0.5, last + 0.5],
        ticks: Math.min(4, last),
        tickFormat: (turn) => (Number.isInteger(turn) ? String(turn) : ""),
        label: index + columns >= groups.length ? "Turn" : "",
      },
      y: { domain: [0, 1], ticks: 2, tickFormat: percentTick, label: "Running (%)" },
      marks: [...bands].map(([{ color }, band]) => {
        const steps = band.map(({ layer, low, high }) => ({ x: layer.turn - 0.5, low, high }));
        // Each turn is a step, so the last one needs an end.
        return steppedBand([...steps, ...steps.slice(-1).map((step) => ({ ...step, x: step.x + 1 }))], color);
      }),
    };
  });
  return { panels, columns, height: groups.length > 2 * columns ? 84 : 140, legend: legendOf(layers) };
}
