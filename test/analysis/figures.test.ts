import { parseHTML } from "linkedom";
import { expect, test } from "vitest";
import { COMMON_CHARACTERS } from "../../analysis/figures/fonts.ts";
import { lineThrough, marker } from "../../analysis/figures/marks.ts";
import { toPng } from "../../analysis/figures/png.ts";
import { toSvg } from "../../analysis/figures/sheet.ts";
import { bars, profiles } from "../../analysis/figures/stacks.ts";

const [RED, BLUE] = ["red", "blue"].map((color) => ({ name: color, color }));

/** A figure read back by its own axes: `x` and `y` give the place of the tick with that label. */
function drawn(drawing) {
  const { document } = parseHTML(toSvg(drawing, "title"));
  const tick = (selector, text) => [...document.querySelectorAll(selector)].find((each) => each.textContent === text);
  const last = (selector) => [...document.querySelectorAll(selector)].at(-1);
  const numbers = (selector, attribute) =>
    last(selector)
      .getAttribute(attribute)
      .match(/[\d.]+/g)
      .map(Number);
  return {
    x: (text) => Number(tick("g > text:not([text-anchor])", text).getAttribute("x")),
    // A label's baseline is a little below its tick.
    y: (text) => Number(tick("text[text-anchor=end]", text).getAttribute("y")) - 3.5,
    numbers,
  };
}

const near = (...values) => values.map((value) => expect.closeTo(value, 1));

test("marks stand at the ticks of their values, on a logarithmic axis too", () => {
  const panel = {
    title: "",
    x: { domain: [1, 100], log: true, ticks: [1, 10, 100] },
    y: { domain: [0, 4], ticks: 4, insets: [5, 0] },
    marks: [
      marker(10, 3, RED),
      lineThrough(
        [
          [1, 0],
          [100, 2],
        ],
        { ...BLUE, steps: true },
      ),
    ],
  };
  const { x, y, numbers } = drawn({ panels: [panel], columns: 1, height: 100, legend: [] });
  expect([x("10"), y("0") - y("4")]).toEqual(near((x("1") + x("100")) / 2, 95));
  expect(numbers("[fill=red]", "transform")).toEqual(near(x("10"), y("3")));
  expect(numbers("[stroke=blue]", "d")).toEqual(near(x("1"), y("0"), x("100"), y("0"), x("100"), y("2")));
});

test("a bar's layer starts where the one before it ends", () => {
  const layers = [
    { panel: "", row: "arm", value: 0.2, style: RED },
    { panel: "", row: "arm", value: 0.4, style: BLUE },
  ];
  const { x, numbers } = drawn(bars(layers, { label: "", shares: true }));
  const [left, , right] = numbers("[fill=blue]", "d");
  expect([left, right]).toEqual(near(x("20"), x("60")));
});

test("a profile stacks its labels, and its last turn is as wide as the others", () => {
  const shares = { red: [0.5, 0.5, 0], blue: [0.5, 0.5, 0.5] };
  const layers = [RED, BLUE].flatMap((style) =>
    shares[style.name].map((value, at) => ({ heading: "", title: "", turn: at + 1, value, style })),
  );
  const { x, y, numbers } = drawn(profiles(layers));
  const path = numbers("[fill=blue]", "d");
  const corners = path.flatMap((value, at) => (at % 2 ? [] : [[value, path[at + 1]]]));
  const half = (x("2") - x("1")) / 2;
  expect(corners).toContainEqual(near(x("1") - half, y("50")));
  expect(corners).toContainEqual(near(x("2") + half, y("100")));
  expect(corners).toContainEqual(near(x("3") + half, y("50")));
  expect(corners).toContainEqual(near(x("3") + half, y("0")));
  expect(corners).not.toContainEqual(near(x("3") + half, y("100")));
});

test("a PNG's text is the same in the small fonts as in the whole ones, which any rarer letter gets", () => {
  const drawing = bars([{ panel: "", row: "office AV", value: 1, style: RED }], { label: "" });
  const svg = toSvg(drawing, COMMON_CHARACTERS, COMMON_CHARACTERS);
  const same = (one, other) => Buffer.from(toPng(one, 1)).equals(toPng(other, 1));
  expect(same(svg, `${svg}<!-- α -->`)).toBe(true);
  // Letters that a font lacks would all be drawn alike.
  expect(same(toSvg(drawing, "α"), toSvg(drawing, "β"))).toBe(false);
  expect(same(toSvg(drawing, "α"), toSvg(drawing, "α").replaceAll("α", "&#945;"))).toBe(true);
});
