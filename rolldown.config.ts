import { copyFileSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { defineConfig, type Plugin } from "rolldown";
import subsetFont from "subset-font";
import { COMMON_CHARACTERS, FONT_FILES, wholeFontPath } from "./analysis/figures/fonts.ts";

const smallFonts: Plugin = {
  name: "small-fonts",
  async writeBundle() {
    mkdirSync("dist/fonts", { recursive: true });
    copyFileSync(wholeFontPath("../LICENSE"), "dist/fonts/LICENSE");
    for (const file of FONT_FILES) {
      writeFileSync(`dist/fonts/${file}`, await subsetFont(readFileSync(wholeFontPath(file)), COMMON_CHARACTERS));
    }
  },
};

// The program is bundled with its libraries, since Node takes longer to find and link their files than to run them.
const program = defineConfig({
  input: "cli/main.ts",
  platform: "node",
  transform: { target: "node20.19" },
  // These look for files of their own, or are large and seldom needed.
  external: [/^(jiti|@vscode\/ripgrep|bullmq|ioredis|@google\/genai|@anthropic-ai\/sdk)(\/|$)/],
  plugins: [smallFonts],
  output: { dir: "dist/cli", cleanDir: true, comments: { jsdoc: false } },
  logLevel: "warn",
});

const viewerScript = defineConfig({
  input: "analysis/viewer/browser.ts",
  platform: "browser",
  output: { file: "dist/browser/viewer.js", comments: { jsdoc: false } },
  logLevel: "warn",
});

export default [program, viewerScript];
