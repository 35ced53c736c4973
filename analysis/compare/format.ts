export { levelName } from "../../util/text.ts";

// How figures are written, alike in the terminal, the report and the viewer. An unknown figure is a dash.

type Figure = number | null | undefined;

export const UNKNOWN = "–";

export function decimal(value: Figure, digits = 1): string {
  if (value === null || value === undefined) return UNKNOWN;
  if (!Number.isFinite(value)) return "∞";
  const text = Math.abs(value).toFixed(digits);
  return value < 0 && Number(text) !== 0 ? `-${text}` : text;
}

export const whole = (count: Figure) =>
  typeof count === "number" ? Math.round(count).toLocaleString("en-US") : UNKNOWN;

/** The level of the intervals that go with tests at `alpha`, such as `95%`. */
export const confidence = (alpha = 0.05) => `${+(100 - 100 * alpha).toFixed(3)}%`;

const scaled = (fraction: Figure) => (typeof fraction === "number" ? fraction * 100 : null);

export function percent(fraction: Figure, digits = 1): string {
  return typeof fraction === "number" ? `${decimal(scaled(fraction), digits)}%` : UNKNOWN;
}

/** A difference of rates in percentage points, with its sign. */
export function points(fraction: Figure, digits = 1): string {
  const text = decimal(scaled(fraction), digits);
  return Number(text) > 0 ? `+${text}` : text;
}

/** An end of an interval in points. One that is near zero gets more digits, so that it shows its side. */
function pointsEnd(fraction: Figure): string {
  return points(fraction, [1, 2, 3, 4].find((digits) => Number(points(fraction, digits)) !== 0) ?? 1);
}

/** A value in any unit, to three significant digits or the nearest whole number. */
export function amount(value: Figure): string {
  if (typeof value !== "number") return UNKNOWN;
  return Math.abs(value) >= 100 ? whole(value) : value.toLocaleString("en-US", { maximumSignificantDigits: 3 });
}

export const signedAmount = (value: Figure) => `${value && value > 0 ? "+" : ""}${amount(value)}`;

/** A relative change, such as `+35%`. */
export const relative = (fraction: Figure) => (typeof fraction === "number" ? `${points(fraction, 0)}%` : UNKNOWN);

export function range(low: Figure, high: Figure, write: (value: Figure) => string = pointsEnd): string {
  return typeof low === "number" ? `${write(low)} to ${write(high)}` : UNKNOWN;
}

/** By their number of decimals. Making one takes far longer than using it. */
const dollarFormats: Intl.NumberFormat[] = [];

/** Cents, or two significant digits where that takes more. */
export function dollars(usd: Figure): string {
  if (typeof usd !== "number") return UNKNOWN;
  const digits = usd > 0 ? Math.min(8, Math.max(2, 1 - Math.floor(Math.log10(usd)))) : 2;
  dollarFormats[digits] ??= new Intl.NumberFormat("en-US", {
    minimumFractionDigits: digits,
    maximumFractionDigits: digits,
  });
  return `$${dollarFormats[digits].format(usd)}`;
}

export function probability(p: Figure): string {
  if (typeof p !== "number") return UNKNOWN;
  if (p < 1e-300) return "<1e-300";
  return p < 0.001 ? p.toExponential(1) : p.toFixed(3);
}

export const capitalized = (text: string) => text.charAt(0).toUpperCase() + text.slice(1);
