import { copyFileSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { parseHTML } from "linkedom";
import { expect } from "vitest";
import { writeReport } from "../../analysis/report/write.ts";
import { describeWithBrowser } from "../support/browser-suite.ts";
import { scratch } from "../support/files.ts";
import { syntheticRun } from "./synthetic.ts";

export const TWO_ARMS = [{ label: "plan" }, { label: "no plan", planning: "off" }];

export const twoArms = (options) => syntheticRun({ arms: TWO_ARMS, scripted: false, ...options });

/** A written page. `html` is without the files that its links hold, which `file` gives by name. */
export function read(path) {
  const whole = readFileSync(path, "utf8");
  const html = whole.replace(/base64,[^"]*/g, "");
  const { document } = parseHTML(whole);
  const texts = (selector) => [...document.querySelectorAll(selector)].map((node) => node.textContent);
  expect(html).not.toMatch(/NaN|undefined|Infinity|\[object/);
  const links = [...document.querySelectorAll("a[download]")];
  const embedded = new Map(
    links.map((link) => [
      link.getAttribute("download"),
      Buffer.from(link.getAttribute("href").split(",")[1], "base64"),
    ]),
  );
  /** A table's rows, each by the names of its columns. */
  const rows = (id) =>
    [...document.querySelectorAll(`#${id} tbody tr`)].map((row) =>
      Object.fromEntries(texts(`#${id} th`).map((name, column) => [name, row.children[column].textContent])),
    );
  return { html, texts, rows, embedded, file: (name) => String(embedded.get(name)) };
}

export async function report(run, options) {
  const written = await writeReport({ ...run, dir: scratch() }, { files: false, ...options });
  return { ...written, ...read(written.path) };
}

export const SCREEN = { width: 1280, height: 720 };

/** Runs in the page. The words that a reader sees of each element: none that is hidden, or outside its figure. */
function visibleTexts(elements) {
  const isDrawn = (text) => {
    const [box, frame] = [text, text.ownerSVGElement].map((each) => each.getBoundingClientRect());
    return box.width > 0 && box.left >= frame.left && box.right <= frame.right && box.bottom <= frame.bottom;
  };
  const drawnWords = (element) =>
    (element.matches("text") ? [element] : [...element.querySelectorAll("text")])
      .filter(isDrawn)
      .map((text) => text.textContent);
  // biome-ignore lint/performance/useDomNodeTextContent: what is rendered is the point.
  const wordsOf = (element) => element.innerText ?? drawnWords(element).join(" ");
  return elements
    .filter((element) => element.checkVisibility({ visibilityProperty: true, opacityProperty: true }))
    .map((element) => wordsOf(element).replace(/\s+/g, " ").trim());
}

/** A suite whose `open(path)` shows a copy of a report in Chromium, alone, as if it had been mailed. */
export function describeReports(name, suite) {
  describeWithBrowser(name, (test, { sharedPage }) => {
    async function open(path) {
      const mailed = join(scratch(), "report.html");
      copyFileSync(path, mailed);
      const page = await sharedPage();
      await page.setViewportSize(SCREEN);
      await page.emulateMedia({ media: "screen" });
      await page.goto(pathToFileURL(mailed).href);
      const seen = (selector) => page.locator(selector).evaluateAll(visibleTexts);
      const [text] = await seen("body");
      expect(text).not.toMatch(/NaN|undefined|Infinity|\[object/);
      return {
        page,
        text,
        seen,
        /** A table's rows, each by the names of its columns. */
        async rows(id) {
          const [names, cells] = [await seen(`#${id} th`), await seen(`#${id} td`)];
          expect(names, id).not.toEqual([]);
          return Array.from({ length: cells.length / names.length }, (_, row) =>
            Object.fromEntries(names.map((name, column) => [name, cells[row * names.length + column]])),
          );
        },
        /** The contents that the page's links give, by file name. */
        async files() {
          const links = await page.locator("a[download]").evaluateAll((all) => all.map((a) => [a.download, a.href]));
          return new Map(links.map(([name, href]) => [name, Buffer.from(href.split(",")[1], "base64")]));
        },
      };
    }
    const show = async (run, options?) =>
      open((await writeReport({ ...run, dir: scratch() }, { files: false, ...options })).path);
    suite(test, { open, show });
  });
}

/** Changes each row as `change` says. */
export function edit(run, change) {
  for (const { row } of run.episodes) Object.assign(row, change(row, Number(row.task.split("-").at(-1))));
  return run;
}

export const PENDING = { status: "pending", resolved: null };
