import { expect } from "vitest";
import { episodeLink, requestLink } from "../../analysis/viewer/address.ts";
import { packagePath } from "../../util/package.ts";
import { rowsOf, study } from "../support/study.ts";
import { describeInBrowser, importOf, turn } from "./support.ts";

const example = (name) => packagePath("examples", name);

describeInBrowser("what users' components add", (test, { browse }) => {
  test("a sub-agent is nested in its call, and options and metrics show and filter", async () => {
    const run = await study({
      models: { scripted: { api: "scripted", script: example("model.ts") } },
      benchmarks: { demo: { format: "harbor", path: example("tasks") } },
      components: { mask: example("mask.ts"), explorer: example("explorer.ts") },
      defaults: { tier: "T0", planning: "off", explorer: "on" },
      sweep: [{ mask: "off" }, { mask: "on", "mask.keep": [1, 3] }],
    }).run();
    const [plain, masked] = rowsOf(run);
    const { page, go, seen } = await browse(run.dir);

    await go(episodeLink(masked));
    expect(await seen(".facts div")).toEqual(
      expect.arrayContaining(["explorations 1", `masked_turns ${masked.masked_turns}`]),
    );
    expect(await seen("[id^=turn-]")).toHaveLength(masked.turns);
    expect(await seen("#turn-4 .note.metric")).toContain("explorations +1");
    await page.locator("#turn-4 .call > .scope > summary").click();
    expect(await seen(".scope .head b")).toEqual(["explore, turn 1", "explore, turn 2"]);
    expect((await seen(".scope .result"))[0]).toContain("greeting=Helo");
    await page.locator(".scope .end").last().click();
    await page.waitForURL("**turn=4.1.2");
    expect((await seen("h1"))[0]).toContain("turn 2 of explore, inside turn 4");
    expect(await seen(".turn .head b")).toEqual(["system", "user", "assistant", expect.stringContaining("grep_text")]);
    expect((await seen("#message-2"))[0]).toContain("Where is the typo?");
    for (const path of [
      [3, 1, 0],
      [3, 0],
      [3, 0, 2],
    ])
      expect((await go(requestLink(masked, path))).status()).toBe(404);

    await go(requestLink(masked, 2));
    expect((await seen("#difference + .turn"))[0]).toContain("[output omitted: event 1]");

    await go("?show=masked_turns");
    expect(await seen(".cell b")).toEqual(rowsOf(run).map((row) => String(row.masked_turns)));
    expect((await seen(".heat")).join()).not.toMatch(/=(\s|$)/);
    const listed = () =>
      page.locator("tbody [data-item]").evaluateAll((links) => links.map((link) => link.getAttribute("href")));
    await go("episodes");
    expect(await seen("thead th")).toEqual(expect.arrayContaining(["explorations", "masked_turns"]));
    await page.locator("[name='mask.keep']").selectOption("1");
    await page.getByText("Apply").click();
    await page.waitForURL("**/episodes?mask.keep=1");
    expect(await listed()).toEqual([episodeLink(masked)]);
    await go("episodes?column=masked_turns&max=0");
    expect(await listed()).toEqual([episodeLink(plain)]);
  });

  test("a side conversation is nested in its turn, to any depth", async () => {
    const inner = { name: "title", turns: [turn("A title")] };
    const turns = [turn("main", { nested: [{ name: "side", turns: [turn("aside", { nested: [inner] })] }] })];
    const run = await importOf([{ trajectory: { instruction: "", turns, lastNotes: [] } }]);
    const { page, go, seen } = await browse(run.dir);
    await go(episodeLink(rowsOf(run)[0]));
    expect(await seen(".said")).toEqual(["main"]);
    await page.keyboard.press("o");
    expect(await seen("#turn-1 .scope .scope .said")).toEqual(["A title"]);
  });
});
