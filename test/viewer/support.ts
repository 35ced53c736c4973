import { join } from "node:path";
import { parseHTML } from "linkedom";
import { expect, onTestFinished } from "vitest";
import { startViewer } from "../../analysis/viewer/server.ts";
import { writeImportedRun } from "../../experiments/exchange/imported-run.ts";
import { openRun } from "../../experiments/results/open.ts";
import { describeWithBrowser } from "../support/browser-suite.ts";
import { scratch } from "../support/files.ts";
import { chatServer, study } from "../support/study.ts";
import { byTurn, noise } from "../support/turns.ts";

export const MARKUP = `</div><script>window.ran = 1</script><img src="/x" onerror="window.ran = 1">`;

const plan = (status) => ({
  name: "update_plan",
  args: { plan: [{ content: `<i>Read</i> it`, status, activeForm: "Reading" }] },
});

/** `long` overflows a window of 6k unless old outputs go. `short` is over before any arm differs. */
const turns = byTurn((turn, { messages, tools }) => {
  if (!messages[1].text.includes("long")) return ["touch done"][turn];
  const recall = tools.some(({ name }) => name === "recall_event") && { name: "recall_event", args: { id: 3 } };
  const noisy = [2, 3, 4, 5, 6, 7, 8, 9].map((label) => noise(label, 3000));
  return [
    plan("in_progress"),
    `printf '%s\\033' '${MARKUP}'`,
    ...noisy,
    recall || "true",
    plan("completed"),
    "touch done",
  ][turn];
});

export async function tierStudy({ tiers = ["T0", "T1"], wait = () => {}, ...settings } = {}) {
  const reply = async (request) => {
    await wait(request);
    return { reasoning: "<b>thinking</b>", ...turns(request) };
  };
  return study({
    server: await chatServer({ reply }),
    tasks: { long: {}, short: {} },
    defaults: { actions: "bash", planning: "on", window: "6k" },
    sweep: [{ tier: tiers }],
    ...settings,
  });
}

export async function viewing(dir) {
  const { url, close } = await startViewer(dir, { port: 0 });
  onTestFinished(close);
  return {
    url,
    /** A page as the server sends it. `texts` gives the words of each element that a selector matches. */
    async open(path, status = 200) {
      let document: Document;
      // A list that ran out of time is asked for again, as in the browser.
      do {
        const response = await fetch(url + path.replace(/^\.?\//, ""));
        expect(response.status, path).toBe(status);
        ({ document } = parseHTML(await response.text()));
      } while (document.body.dataset.version === "unfinished");
      const all = (selector) => [...document.querySelectorAll(selector)];
      return {
        all,
        texts: (selector) => all(selector).map(({ textContent }) => textContent.replace(/\s+/g, " ").trim()),
        links: (selector = "a") => all(selector).map((link) => link.getAttribute("href")),
      };
    },
  };
}

/** Every page that links lead to from the first, by address. Each must open. */
export async function crawl(viewer) {
  const pages = new Map();
  const queue = new Set(["./"]);
  for (const path of queue) {
    const page = await viewer.open(path);
    pages.set(path, page);
    for (const link of page.links())
      if (!link.startsWith("#") && !link.includes(".json")) queue.add(link.split("#")[0]);
  }
  return pages;
}

export const turn = (text, more = {}) => ({ text, calls: [], costUsd: null, seconds: null, notes: [], ...more });

/** An import of these episodes, each given by what sets it apart from a resolved one. */
export async function importOf(episodes, { name = "import", families = () => [] } = {}) {
  const dir = join(scratch(), "run");
  const usual = { benchmark: "b", task: "t", kind: "repair", model: "m", trial: 1, axes: {}, scripted: true };
  const result = { status: "scored", resolved: true, stop: "finished", metrics: {} };
  await writeImportedRun(dir, {
    name,
    format: "test",
    episodes: episodes.map((episode) => ({ ...usual, ...result, ...episode })),
    families,
  });
  return openRun(dir);
}

/** The arm `new` resolves all but the last task, and `old` only the first and the last. */
export function imported({ tasks = 3, name = (at) => `task-${at}`, arms = ["old", "new"], stop = "done" } = {}) {
  const episodes = arms.flatMap((arm, side) =>
    Array.from({ length: tasks }, (_, at) => {
      const resolved = side === 1 ? at < tasks - 1 : at === 0 || at === tasks - 1;
      const grade = {
        resolved,
        reward: Number(resolved),
        log: `log ${MARKUP}`,
        patch: `--- a/x\n+++ b/x\n+${MARKUP}\n`,
      };
      const trajectory = { instruction: MARKUP, turns: [turn("alike"), turn(arm)], lastNotes: [], grade };
      return { task: name(at), axes: { label: arm }, resolved, stop, metrics: { cost_usd: 1 + side }, trajectory };
    }),
  );
  const families = ([old, other]) =>
    other ? [{ benchmark: "b", by: "label", baseline: {}, tests: [{ treatment: other.id, baseline: old.id }] }] : [];
  return importOf(episodes, { name: MARKUP, families });
}

/** A suite with one Chromium. Its `browse(dir)` starts a viewer and gives a tab on it. */
export function describeInBrowser(name, suite) {
  describeWithBrowser(name, (test, { newPage }) => {
    async function browse(dir, options = {}) {
      const { url } = await viewing(dir);
      const page = await newPage(options);
      const tidy = (text) => text.replace(/\s+/g, " ").trim();
      return {
        page,
        url,
        go: (path) => page.goto(url + path),
        /** What a reader can see of each match: nothing that is folded or hidden. */
        seen: async (selector) => (await page.locator(selector).filter({ visible: true }).allInnerTexts()).map(tidy),
      };
    }
    suite(test, { browse, newPage });
  });
}

export const eventually = (read) => expect.poll(read, { timeout: 60_000 });
