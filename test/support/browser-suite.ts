import type { Browser, Page } from "playwright-core";
import { afterAll, beforeAll, onTestFinished } from "vitest";
import { launchBrowser } from "./browser.ts";
import { describeNeeding, program } from "./needs.ts";

/** A suite with one Chromium. `newPage` gives a tab for one test, and `sharedPage` one that its tests use in turn. */
export function describeWithBrowser(name, suite) {
  describeNeeding(name, [program("chromium")], (test) => {
    let browser: Browser;
    let shared: Page;
    beforeAll(async () => {
      browser = await launchBrowser();
    });
    afterAll(() => browser.close());
    async function openPage(options = {}) {
      const page = await browser.newPage({ viewport: { width: 1200, height: 700 }, ...options });
      page.setDefaultTimeout(60_000);
      return page;
    }
    async function newPage(options = {}) {
      const page = await openPage(options);
      onTestFinished(() => page.close());
      return page;
    }
    async function sharedPage() {
      shared ??= await openPage();
      return shared;
    }
    suite(test, { newPage, sharedPage });
  });
}
