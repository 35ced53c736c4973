import { once } from "node:events";
import { createServer } from "node:http";
import { expect, onTestFinished, vi } from "vitest";
import { startAblate } from "../support/cli.ts";
import { rowsOf, trajectoryOf } from "../support/study.ts";
import { turnOf } from "../support/turns.ts";
import { describeInBrowser, eventually, MARKUP, tierStudy } from "./support.ts";

describeInBrowser("the viewer in Chromium", (test, { newPage }) => {
  /** Runs `ablate view`, and notes whatever a page asks for or complains of. */
  async function visit(dir, options = {}) {
    const viewer = startAblate(["view", dir, "--port", "0"]);
    onTestFinished(() => viewer.child.kill());
    await eventually(() => viewer.seen.stdout).toMatch(/^http:\/\/127\.0\.0\.1:\d+\/[\da-f]{32}\/\n$/);
    const url = viewer.seen.stdout.trim();
    const page = await newPage(options);
    const [asked, complaints] = [[], []];
    page.on("request", (request) => asked.push(request.url()));
    page.on("console", (message) => complaints.push(message.text()));
    page.on("pageerror", (error) => complaints.push(error.message));
    await page.goto(url);
    return { page, url, viewer, asked, complaints };
  }

  test("the keyboard goes from the heat map to the first request that differs, and markup stays text", async () => {
    const run = await (await tierStudy()).run();
    const elider = rowsOf(run).find(({ task, tier }) => task === "long" && tier === "T1");
    const split =
      trajectoryOf(run, elider).turns.findIndex(({ notes }) => notes.some(({ kind }) => kind === "elision")) + 1;
    expect(split).toBeGreaterThan(4);
    const { page, url, asked, complaints } = await visit(run.dir);
    const press = async (...keys) => {
      for (const key of keys) await page.keyboard.press(key);
    };

    expect(await page.locator(".cell b").allTextContents()).toEqual(["50.0%", "100.0%"]);
    await press("j", "ArrowDown", "Enter");
    await page.waitForURL("**/compare?*");
    expect(await page.locator("h1").textContent()).toContain("T1 against T0");
    expect(await page.locator("#discordant a").allTextContents()).toEqual(["long"]);
    await press("j", "Enter");
    await page.waitForURL("**/pair?*");

    const difference = page.locator("#difference");
    expect(await difference.locator("h2").textContent()).toBe(`First request that differs: turn ${split}`);
    const [elided, kept] = await difference.locator(".columns").first().locator(".text").allTextContents();
    expect(elided).toContain("[output elided");
    expect(kept).toContain("some output of 2");
    expect(await page.evaluate("scrollY")).toBeGreaterThan(700);
    const { y } = await difference.boundingBox();
    expect(y > 0 && y < 200).toBe(true);
    expect(await page.locator(".tag", { hasText: "shared" }).count()).toBe(2 * (split - 1));

    expect(await page.locator("#turn-2 .result").first().textContent()).toContain(`${MARKUP}␛`);
    expect(await page.locator("main :is(script, img, i)").count()).toBe(0);
    expect(await page.evaluate("window.ran")).toBeUndefined();

    await press("j", "o");
    expect(await page.locator(`#turn-${split} details[open]`).count()).toBe(2);
    await press("Enter");
    await page.waitForURL(`**/request?*turn=${split}`);
    expect(await page.locator("main").textContent()).toContain("[output elided");
    await press("e");
    await page.waitForURL("**/episodes");
    await press("/", "Tab", "Tab", "Tab", "o", "Enter");
    await page.waitForURL("**/episodes?stop=overflow");
    await eventually(() => page.locator("tbody tr").count()).toBe(1);

    expect(asked.filter((address) => !address.startsWith(url))).toEqual([]);
    expect(complaints).toEqual([]);
  });

  test("another local port learns nothing of the token, and cannot read the viewer through the browser", async () => {
    const { page, url } = await visit((await (await tierStudy({ tasks: { short: {} } })).run()).dir);
    const heard = [];
    const neighbour = createServer((request, response) => {
      // The browser may ask for an icon at any time, with the neighbour's own page as the referrer.
      if (request.url !== "/favicon.ico") heard.push(request.rawHeaders);
      response.setHeader("Content-Type", "text/html").end("<p>Another server</p>");
    }).listen(0, "127.0.0.1");
    onTestFinished(() => void neighbour.close());
    await once(neighbour, "listening");
    const address = `http://127.0.0.1:${neighbour.address().port}/`;

    await page.getByRole("link", { name: "Episodes" }).click();
    await page.waitForURL(`${url}episodes`);
    await page.evaluate(`void setTimeout(() => (location.href = "${address}"))`);
    await page.waitForURL(address);
    expect(heard.length).toBeGreaterThan(0);
    expect(heard.flat().filter((header) => /^(referer|cookie)$/i.test(header))).toEqual([]);
    expect(await page.evaluate("[document.referrer, document.cookie, window.name]")).toEqual(["", "", ""]);
    expect((await page.goto(new URL("/episodes", url).href)).status()).toBe(403);
  });

  test("pages follow a running sweep, and keep what the reader has unfolded", async () => {
    let [allowed, reached] = [3, 0];
    const wait = (request) => {
      reached = Math.max(reached, turnOf(request));
      return vi.waitUntil(() => turnOf(request) < allowed, 100_000);
    };
    const experiment = await tierStudy({ wait, tasks: { long: {} } });
    const sweep = experiment.run();
    await eventually(() => reached).toBe(3);

    const { page: grid, url, viewer } = await visit(experiment.out, { colorScheme: "dark" });
    const progress = () => grid.locator("#progress").innerText();
    expect(await progress()).toMatch(/running\s+0 of 2 episodes scored/);
    const episode = await newPage();
    await episode.goto(`${url}episodes?tier=T1`);
    await episode.locator("[data-item]").click();
    await episode.waitForURL("**/episode?*");
    const turns = () => episode.locator("[id^=turn-]").count();
    const before = await turns();
    await episode.getByText("System prompt").click();

    allowed = 6;
    await eventually(turns).toBeGreaterThan(before);
    expect(await episode.locator("#end").innerText()).toContain("It has not ended yet");
    allowed = Number.POSITIVE_INFINITY;
    await sweep;
    await eventually(progress).toMatch(/complete\s+2 of 2 episodes scored/);
    expect(await grid.locator(".cell b").allTextContents()).toEqual(["0.0%", "100.0%"]);
    await eventually(() => episode.locator("#end .tag").innerText()).toBe("resolved");
    expect(await turns()).toBe(14);
    expect(await episode.locator("details[open]:not(.patch) summary").allTextContents()).toEqual(["System prompt"]);

    viewer.child.kill("SIGINT");
    expect((await viewer.done).status).toBe(0);
    await eventually(() => grid.locator("#offline").isVisible()).toBe(true);
  });
});
