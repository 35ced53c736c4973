import { area, curveLinear, curveStepAfter, line } from "d3-shape";
import { escaped } from "./text.ts";
import { SHAPES, type Style } from "./theme.ts";

/** Where a panel's data lands, in pixels. */
export interface Frame {
  x(value: number): number;
  y(value: number): number;
  left: number;
  right: number;
  top: number;
  bottom: number;
}

/** Something drawn in a panel, as SVG. */
export type Mark = (frame: Frame) => string;

export interface Stroke {
  color: string;
  width?: number;
  opacity?: number;
  dashed?: boolean;
}

/** Pixels, to a hundredth. */
export const px = (value: number) => Math.round(100 * value) / 100;

export function textAt(x: number, y: number, text: string, attributes = ""): string {
  return `<text x="${px(x)}" y="${px(y)}"${attributes && ` ${attributes}`}>${escaped(text)}</text>`;
}

export function markerAt(x: number, y: number, { color, shape = "circle", hollow }: Style): string {
  const paint = hollow ? `fill="white" stroke="${color}" stroke-width="1.2"` : `fill="${color}"`;
  return `<path transform="translate(${px(x)} ${px(y)})" d="${SHAPES[shape]}" ${paint}/>`;
}

export function strokedPath(path: string | null, { color, width = 1, opacity, dashed }: Stroke): string {
  const more = (opacity ? ` stroke-opacity="${opacity}"` : "") + (dashed ? ' stroke-dasharray="4 3"' : "");
  return path ? `<path d="${path}" fill="none" stroke="${color}" stroke-width="${width}"${more}/>` : "";
}

export const marker =
  (x: number, y: number, style: Style): Mark =>
  (frame) =>
    markerAt(frame.x(x), frame.y(y), style);

/** A vertical line at `x`, over `span` or else the whole panel. */
export function ruleX(x: number, stroke: Stroke, span?: { low: number; high: number }): Mark {
  return (frame) => {
    const [from, to] = span ? [frame.y(span.low), frame.y(span.high)] : [frame.bottom, frame.top];
    return strokedPath(`M${px(frame.x(x))} ${px(from)}V${px(to)}`, stroke);
  };
}

/** A horizontal line at `y`, over `span` or else the whole panel. */
export function ruleY(y: number, stroke: Stroke, span?: { low: number; high: number }): Mark {
  return (frame) => {
    const [from, to] = span ? [frame.x(span.low), frame.x(span.high)] : [frame.left, frame.right];
    return strokedPath(`M${px(from)} ${px(frame.y(y))}H${px(to)}`, stroke);
  };
}

/** A line through `[x, y]` points. With `steps`, each value holds until the next point. */
export function lineThrough(points: [number, number][], { steps, ...stroke }: Stroke & { steps?: boolean }): Mark {
  return (frame) => {
    const path = line(
      ([x]) => px(frame.x(x)),
      ([, y]) => px(frame.y(y)),
    ).curve(steps ? curveStepAfter : curveLinear);
    return `<g stroke-linejoin="round">${strokedPath(path(points), { width: 1.5, ...stroke })}</g>`;
  };
}

/** A filled rectangle, with a thin white edge that parts it from its neighbours. */
export function block([left, right]: [number, number], [top, bottom]: [number, number], color: string): Mark {
  return ({ x, y }) => {
    const path = `M${px(x(left))} ${px(y(top))}H${px(x(right))}V${px(y(bottom))}H${px(x(left))}z`;
    return `<path d="${path}" fill="${color}" stroke="white" stroke-width="0.6"/>`;
  };
}

interface LinePoint {
  x: number;
  low: number;
  high: number;
}

/** The area between `low` and `high`, each of which holds until the next step's `x`. */
export function steppedBand(steps: LinePoint[], color: string): Mark {
  const differs = ({ low, high }: LinePoint, at: number) => low !== steps[at - 1]?.low || high !== steps[at - 1]?.high;
  const changes = steps.filter((step, at) => differs(step, at) || at === steps.length - 1);
  return ({ x, y }) => {
    const path = area<LinePoint>(
      (step) => px(x(step.x)),
      (step) => px(y(step.low)),
      (step) => px(y(step.high)),
    ).curve(curveStepAfter);
    // Smoothed edges would leave hairlines between bands.
    return `<path d="${path(changes)}" fill="${color}" shape-rendering="crispEdges"/>`;
  };
}
