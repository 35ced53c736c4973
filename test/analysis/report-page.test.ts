import { execFileSync } from "node:child_process";
import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { shortNames } from "../../analysis/figures/text.ts";
import { LABEL_COLORS } from "../../analysis/figures/theme.ts";
import { groupBy } from "../../util/collections.ts";
import { scratch } from "../support/files.ts";
import { describeNeeding, program } from "../support/needs.ts";
import { describeReports, edit, PENDING, report, SCREEN, TWO_ARMS } from "./report-support.ts";
import { syntheticRun } from "./synthetic.ts";

describeReports("a report that is mailed", (test, { open, show }) => {
  test("for 176 configs, opens with one picture and a short table, and names every point", async () => {
    const models = ["nano-30b", "super-120b", "medium-3.5", "ultra-550b"];
    const run = syntheticRun({ models, benchmarks: { "swe-bench-verified": 14, "terminal-bench": 10 } });
    // As in a grid, which lists its families by comparison and then by benchmark.
    run.manifest.families = [...groupBy(run.manifest.families, ({ by }) => by).values()].flat();
    const { page, seen } = await show(run);

    const summary = page.locator("#summary");
    const { y, height } = await summary.boundingBox();
    expect(y + height).toBeLessThan(SCREEN.height);
    expect([await summary.locator("svg").count(), await summary.locator("tbody tr").count()]).toEqual([1, 12]);
    expect(await summary.locator("table").innerText()).toMatch(
      /T1–T4 vs T0 at 32k.*planning on vs off.*actions tools vs bash/s,
    );
    const column = (at) => summary.locator(`tbody td:nth-child(${at})`).allInnerTexts();
    expect((await column(1)).join()).toBe("swe-bench-verified,,,,,,terminal-bench,,,,,");
    expect(await column(3)).toEqual([...Array(6).fill("14"), ...Array(6).fill("10")]);
    expect(await summary.locator("p").innerText()).toMatch(/T0 does nothing; T1 elides.*T2 .*T3 summarizes; T4 /);
    expect(await page.evaluate("document.documentElement.scrollWidth")).toBeLessThanOrEqual(SCREEN.width);

    expect((await seen("li")).slice(0, 6).map((finding) => finding.split(". ")[0])).toEqual(
      ["Tier against T0", "Planning: on against off", "Actions: tools against bash"].flatMap((name) =>
        ["swe-bench-verified", "terminal-bench"].map((benchmark) => `${name}, on ${benchmark}`),
      ),
    );

    // Paper has no tooltips.
    await page.emulateMedia({ media: "print" });
    for (const name of ["swe-bench-verified", "swe-bench-verified-by-model"]) {
      const figure = page.locator(`#figure-success-against-cost-on-${name}`);
      const key = await seen(`#figure-success-against-cost-on-${name} .key text`);
      const points = await figure.locator(".point").evaluateAll((all) =>
        all.map((point) => {
          const [title, marker, label] = point.children;
          const [box, mark] = [label, marker].map((part) => part.getBoundingClientRect().toJSON());
          return {
            title: title.textContent,
            number: label.textContent,
            box,
            mark,
            outline: marker.getAttribute("fill") === "none",
          };
        }),
      );
      expect(points).toHaveLength(88);
      for (const [index, { title, number, box, mark, outline }] of points.entries()) {
        expect(title.split(/[,:]/)[0]).toBe(key[key.indexOf(number) + 1]);
        const near = (a, b, pixels) =>
          Math.abs(a.x + a.width / 2 - b.x - b.width / 2) < pixels.x &&
          Math.abs(a.y + a.height / 2 - b.y - b.height / 2) < pixels.y;
        const others = points.slice(0, index);
        expect(
          others.filter((other) => near(other.box, box, { x: (other.box.width + box.width) / 2 - 1, y: 9 })),
        ).toEqual([]);
        if (!outline) expect(others.filter((other) => near(other.mark, mark, { x: 2, y: 2 }))).toEqual([]);
      }
      expect((await seen(`#figure-success-against-cost-on-${name} svg`))[0]).toContain("log scale");
    }
    const fills = await page
      .locator("#figure-trajectory-profiles-on-terminal-bench path")
      .evaluateAll((all) => all.map((path) => path.getAttribute("fill")));
    expect(fills).toEqual(expect.arrayContaining([LABEL_COLORS.Write, LABEL_COLORS.Verify]));
  }, 240_000);

  test("opens with its notices, and hides no column of a half-finished import's tests, or of the first table on a phone", async () => {
    const run = edit(
      syntheticRun({ arms: TWO_ARMS, models: ["qwen3.5-27b-instruct"], scripted: false }),
      ({ planning }, task) =>
        planning === "on" && task > 29 ? PENDING : { flags: task < 3 ? "verifier_setup_failed" : null },
    );
    run.manifest.imported = "harbor";
    const { page } = await show(run);
    for (const notice of [/^Imported from harbor files/, /^Incomplete: .* 10 of 80/, /6 flagged episodes/]) {
      expect((await page.locator("body > p").filter({ hasText: notice }).boundingBox()).y).toBeLessThan(150);
    }
    const clipped = (selector) =>
      page.locator(`${selector} .rows`).evaluateAll((all) => all.map((rows) => rows.scrollWidth > rows.clientWidth));
    expect(await clipped("[id^=table-planning-against-off]")).toEqual([false, false, false]);
    await page.setViewportSize({ width: 390, height: 800 });
    expect(await clipped("#summary")).toEqual([false]);
    expect(await page.evaluate("document.documentElement.scrollWidth")).toBe(390);
  }, 240_000);

  test("keeps the part of a long name that differs, in its figures", async () => {
    const models = ["2b", "27b"].map(
      (size) => `some-laboratory/swerl-qwen35-instruct-${size}-tmax-terminal-reinforced-step100`,
    );
    const { seen } = await show(syntheticRun({ arms: TWO_ARMS, models, benchmarks: { bench: 4 } }));
    const figures = await seen("svg");
    const shortened = figures.filter((figure) => figure.includes("…"));
    expect(shortened.length).toBeGreaterThan(2);
    for (const figure of shortened) expect([/\b2b/.test(figure), /\b27b/.test(figure)], figure).toEqual([true, true]);
  });

  test("gives each figure's and table's files from the page alone", async () => {
    const { path, files, embedded } = await report(syntheticRun({ arms: TWO_ARMS, benchmarks: { bench: 6 } }), {
      files: true,
    });
    expect([...embedded.keys()].sort()).toEqual(readdirSync(files).filter((name) => name !== ".written"));
    const { page } = await open(path);
    expect(await page.locator("figure:not(:has(a[download]))").count()).toBe(0);
    const links = await page.locator("#summary a[download]").all();
    expect(links).toHaveLength(5);
    for (const link of links) {
      const [download] = await Promise.all([page.waitForEvent("download"), link.click()]);
      const saved = readFileSync(await download.path());
      expect(saved.equals(readFileSync(join(files, download.suggestedFilename())))).toBe(true);
    }

    // The PNG shows what the SVG does. Small copies of the two are compared, since their letters are smoothed differently.
    await page.goto("about:blank");
    const sources = ["png", "svg+xml"].map(
      (type) =>
        `data:image/${type};base64,${embedded.get(`figure-termination-stages-on-bench.${type.slice(0, 3)}`).toString("base64")}`,
    );
    const [png, svg] = await page.evaluate(
      (all) =>
        Promise.all(
          all.map(async (src) => {
            const image = Object.assign(new Image(), { src });
            await image.decode();
            const [large, small] = [
              [1000, 400],
              [25, 10],
            ].map((size) => new OffscreenCanvas(...size).getContext("2d"));
            large.drawImage(image, 0, 0, 1000, 400);
            small.imageSmoothingQuality = "high";
            small.drawImage(large.canvas, 0, 0, 25, 10);
            return [...small.getImageData(0, 0, 25, 10).data];
          }),
        ),
      sources,
    );
    expect(Math.min(...png)).toBeLessThan(120);
    expect(Math.max(...png.map((value, at) => Math.abs(value - svg[at])))).toBeLessThan(40);
  }, 240_000);
});

test("shortened names keep the part that differs", () => {
  const shortened = (names, most) => names.map(shortNames(names, most));
  const steps = ["swerl-qwen35-instruct-2b-tmax-terminal-step100", "swerl-qwen35-instruct-27b-tmax-terminal-step100"];
  expect(shortened(steps, 24).map((name) => /\d+b/.exec(name)?.[0])).toEqual(["2b", "27b"]);
  expect(Math.max(...shortened(steps, 24).map(({ length }) => length))).toBeLessThanOrEqual(24);
  const unbroken = ["a".repeat(30) + 1 + "z".repeat(30), "a".repeat(30) + 2 + "z".repeat(30), "short"];
  expect(new Set(shortened(unbroken, 20)).size).toBe(3);
  expect(new Set(shortened([...steps, "other"], 16)).size).toBe(3);
});

describeNeeding("LaTeX tables", [program("pdflatex")], () => {
  test("compile whatever the arms are named", async () => {
    const labels = ["α=0.5", "Δ≤5µs ±1 → café Łódź ð", "模型 🙂 да", '[a]*_%&#{}~^\\ "q" ½'];
    const arms = labels.map((label, index) => ({ label, tier: `T${index}` }));
    const { embedded, file } = await report(syntheticRun({ arms, models: ["β"], benchmarks: { γ名: 4 } }));
    const dir = scratch();
    const tables = [...embedded.keys()].filter((name) => name.endsWith(".tex"));
    for (const name of tables) writeFileSync(join(dir, name), file(name));
    const body = tables.map((name) => `\\input{${name}}\\clearpage`).join("\n");
    const preamble = "\\documentclass{article}\\usepackage{booktabs,graphicx}";
    writeFileSync(join(dir, "paper.tex"), `${preamble}\\begin{document}\\listoftables\n${body}\\end{document}`);
    // The second pass reads the captions back from the list of tables.
    const compile = () =>
      execFileSync("pdflatex", ["-halt-on-error", "-interaction=nonstopmode", "paper.tex"], {
        cwd: dir,
        stdio: "pipe",
      });
    compile();
    expect(String(compile())).toContain("Output written on paper.pdf");
    expect(tables.map(file).join()).toContain("$\\alpha$=0.5");
  }, 120_000);
});
