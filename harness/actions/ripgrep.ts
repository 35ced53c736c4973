import { execFile } from "node:child_process";
import { codeOf } from "../../util/errors.ts";
import { SandboxError } from "../sandbox/sandbox.ts";
import type { Text } from "./contents.ts";
import { clipLine } from "./cut.ts";
import { MAX_FILE_BYTES } from "./files.ts";
import { ToolError } from "./operation.ts";
import { type RawPath, SCRIPT_SECONDS } from "./script.ts";

// Ripgrep's default engine takes time linear in the text, whatever the pattern.
export const matchingOptions = (query: string) => ["--no-config", "--crlf", `--regexp=${query}`];

const NEWLINE = Buffer.from("\n");

export interface Match {
  path: RawPath;
  line: number;
  text: string;
}

/** The first `most` matching lines, found by the host's ripgrep in one stream of all the texts. */
export async function searchTexts(query: string, texts: Text[], most: number, signal?: AbortSignal): Promise<Match[]> {
  const input = Buffer.concat(texts.flatMap(({ bytes }) => (bytes.at(-1) === 10 ? [bytes] : [bytes, NEWLINE])));
  const options = ["--text", "--encoding=none", "--byte-offset", "--max-columns=1", `--max-count=${most}`];
  const output = await hostRipgrep([...matchingOptions(query), ...options, "-"], input, signal);
  const offsets = [...output.matchAll(/^\d+(?=:)/gm)].map(Number);
  const matches: Match[] = [];
  let start = 0;
  for (const { path, bytes } of texts) {
    const end = start + bytes.length + (bytes.at(-1) === 10 ? 0 : 1);
    for (let line = 1; (offsets[matches.length] ?? end) < end; line++) {
      const next = input.indexOf(10, start) + 1;
      if (start === offsets[matches.length]) {
        matches.push({ path, line, text: clipLine(input.toString("utf8", start, next).replace(/\r?\n$/, "")) });
      }
      start = next;
    }
    start = end;
  }
  return matches;
}

async function hostRipgrep(args: string[], input: Buffer, signal?: AbortSignal): Promise<string> {
  const { rgPath } = await import("@vscode/ripgrep");
  return new Promise((resolve, reject) => {
    const options = { signal, timeout: SCRIPT_SECONDS * 1000, maxBuffer: MAX_FILE_BYTES };
    const child = execFile(rgPath, args, options, (error, stdout, stderr) => {
      if (!error || error.code === 1) resolve(stdout);
      else if (signal?.aborted) reject(signal.reason);
      else if (error.code === 2) reject(new ToolError(`The query cannot be used: ${errorText(stderr)}`));
      else if (error.killed) reject(new ToolError(`Gave up after ${SCRIPT_SECONDS} seconds. Try a simpler query.`));
      else reject(new SandboxError(`Could not run ripgrep on this machine: ${codeOf(error) ?? error.signal}.`));
    });
    // Ripgrep stops reading once it has enough matches.
    child.stdin?.on("error", () => {}).end(input);
  });
}

/** Ripgrep's message, without its advice about options that the model cannot set. */
const errorText = (stderr: string) => stderr.replace(/^rg: |\n\nConsider .*/gs, "").trim();
