import { html } from "hono/html";
import type { Config } from "../../../experiments/journal/manifest.ts";
import { axisText } from "../../../util/text.ts";
import { configLevels } from "../../compare/levels.ts";
import { differingSettings } from "../difference.ts";
import type { HtmlContent } from "./elements.ts";

/** Warns that no one setting explains a difference between two configs. */
export function confoundingNotice(a: Config, b: Config): HtmlContent {
  const settings = differingSettings(a, b).map((name) => {
    const [first, second] = [a, b].map((config) => axisText(name, configLevels(config)[name] ?? "") || "not set");
    return `${name} (${first} against ${second})`;
  });
  if (settings.length < 2) return undefined;
  return html`<p class="caution">These two differ in ${settings.length} settings, so any of them may be the cause: ${settings.join(", ")}.</p>`;
}
