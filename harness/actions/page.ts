import { MIMEType } from "node:util";
import type { Download } from "./download.ts";
import { ToolError } from "./operation.ts";
import { inThread, type ThreadTask } from "./thread.ts";

export type Format = "markdown" | "text";

const CONVERT: ThreadTask = {
  library: "turndown",
  source: String.raw`(Turndown, { html, format }) => {
    const service = new Turndown({ headingStyle: "atx", codeBlockStyle: "fenced", bulletListMarker: "-" });
    // A model copies names from the page, and snake\_case is not one.
    service.escape = (text) => text;
    const plain = (text, node) => (node.isBlock ? "\n\n" + text + "\n\n" : node.nodeName === "BR" ? "\n" : text);
    if (format === "text") service.addRule("plain", { filter: () => true, replacement: plain });
    service.addRule("unseen", { filter: ["script", "style", "noscript", "template"], replacement: () => "" });
    return service.turndown(html);
  }`,
  seconds: 20,
  failureMessage: "The page's HTML is too complex to convert.",
};

/** The text of a download, with HTML turned into `format`. */
export async function pageText({ bytes, contentType }: Download, format: Format, signal?: AbortSignal) {
  const text = decode(bytes, contentType);
  if (text.includes("\0")) throw new ToolError(`The reply is binary (${contentType || "no content type"}), not text.`);
  return /^(text\/html|application\/xhtml)/i.test(contentType)
    ? inThread<string>(CONVERT, { html: text, format }, signal)
    : text;
}

function decode(bytes: Buffer, contentType: string): string {
  try {
    return new TextDecoder(new MIMEType(contentType).params.get("charset") ?? undefined).decode(bytes);
  } catch {
    return new TextDecoder().decode(bytes);
  }
}
