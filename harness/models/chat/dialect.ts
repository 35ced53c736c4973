import type { ModelSettings } from "../settings.ts";
import type { Target } from "../wire/target.ts";

export type ServerDialect = NonNullable<ModelSettings["dialect"]>;

const HOSTS: [RegExp, ServerDialect][] = [
  [/(^|\.)(api\.openai\.com|openai\.azure\.com)$/, "openai"],
  [/(^|\.)openrouter\.ai$/, "openrouter"],
  [/(^|\.)mistral\.ai$/, "mistral"],
  [/(^|\.)deepseek\.com$/, "deepseek"],
  [/^generativelanguage\.googleapis\.com$/, "gemini"],
];

export function dialectOf({ settings, urls }: Target): ServerDialect {
  const { hostname } = new URL(urls[0] ?? "");
  return settings.dialect ?? HOSTS.find(([host]) => host.test(hostname))?.[1] ?? "generic";
}

/** Mistral's tokenizer brings its rules on ids and roles to whichever server runs it. */
export function hasMistralRules(target: Target): boolean {
  const named = !target.settings.dialect && /(mis|mix|devs|magis|codes|minis|pix)tral/i.test(target.model);
  return named || dialectOf(target) === "mistral";
}
