import { appendFileSync, existsSync, mkdirSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import type { RenderedBlock } from "./page.ts";

/** Lists the files that a report wrote in its folder. */
const WRITTEN = ".written";

export const holdsReportFiles = (dir: string) => existsSync(join(dir, WRITTEN));

/** Replaces what an earlier report wrote in the folder. Any other file stays. */
export function writeReportFiles(dir: string, renderedBlocks: RenderedBlock[]): void {
  mkdirSync(dir, { recursive: true });
  const earlier = readFileSync(join(dir, WRITTEN), { encoding: "utf8", flag: "a+" }).split("\n");
  for (const name of readdirSync(dir)) if (name === WRITTEN || earlier.includes(name)) rmSync(join(dir, name));
  for (const { name, files } of renderedBlocks) {
    for (const [extension, content] of Object.entries(files)) {
      appendFileSync(join(dir, WRITTEN), `${name}.${extension}\n`);
      writeFileSync(join(dir, `${name}.${extension}`), content);
    }
  }
}
