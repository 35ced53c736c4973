import { USER_FILE } from "../../harness/config/modules.ts";
import { homeOf } from "../../harness/models/wire/target.ts";
import { keyVariableOf } from "../../harness/routing/service.ts";
import { PROVIDERS } from "../../harness/routing/settings.ts";
import { UsageError } from "../../util/errors.ts";
import type { VariableRequest } from "../benchmarks/task.ts";
import type { Plan } from "./plan.ts";

/** What a worker's owner lets a grid do. By default, nothing that reaches past a sandbox. */
export interface Permissions {
  /** Run commands with no isolation. */
  allowLocal?: boolean;
  /** Load a grid's own components and scripted models, which run in the worker's process. */
  allowCode?: boolean;
  /** Variables that a grid may use: `NAME=URL` for that server alone, and `NAME` anywhere, in tasks too. */
  allowEnv?: string[];
}

/** `NAME`, or `NAME=ORIGIN`. */
export function parseGrant(text: string): string {
  const [, name, address] = /^([A-Za-z_]\w*)(?:=(https?:\/\/.+))?$/.exec(text.trim()) ?? [];
  const origin = address && URL.parse(address)?.origin;
  if (name && (origin || !address)) return origin ? `${name}=${origin}` : name;
  throw new UsageError(
    "--allow-env: expected NAME or NAME=URL, as in OPENAI_API_KEY=https://api.openai.com. Never a key.",
  );
}

/** Each variable that the plan would send to a server, as `NAME=ORIGIN`. */
function keyUses({ models, routes }: Plan): string[] {
  const uses = (names: (string | undefined)[], addresses: string | string[] = []) =>
    names.flatMap((name) => (name ? [addresses].flat().map((url) => `${name}=${new URL(url).origin}`) : []));
  const ofModels = Object.values(models).flatMap(({ api, base_url, api_key_env, headers = {} }) => {
    const inHeaders = Object.values(headers).map((value) => (typeof value === "object" ? value.env : undefined));
    return api === "scripted" ? [] : uses([api_key_env, ...inHeaders], base_url ?? homeOf(api));
  });
  const ofServices = Object.values(routes).flatMap(({ decider }) =>
    decider.type === "service"
      ? uses([keyVariableOf(decider)], decider.base_url ?? PROVIDERS[decider.provider].base_url)
      : [],
  );
  return [...ofModels, ...ofServices];
}

export interface Needs {
  local?: boolean;
  loopback?: boolean;
  code?: boolean;
  keys?: string[];
  variables?: VariableRequest[];
}

export const needsOf = (plan: Plan): Needs => ({
  local: plan.sandbox.kind === "local",
  loopback: plan.sandbox.allow_host_loopback,
  code:
    USER_FILE.test(plan.sandbox.kind) ||
    plan.agents.length > 0 ||
    plan.sandbox.start !== undefined ||
    Object.keys(plan.sources.files).length > 0 ||
    Object.values(plan.models).some(({ script }) => script),
  keys: keyUses(plan),
  variables: plan.variables,
});

/** Names every option that is missing at once. */
export function requirePermission(
  { local, loopback, code, keys = [], variables = [] }: Needs,
  given: Permissions,
): void {
  const { allowLocal, allowCode, allowEnv = [] } = given;
  const allowed = (use: string) => allowEnv.includes(use) || allowEnv.includes(use.replace(/=.*/, ""));
  const missing = new Set([
    ...(local && !allowLocal ? ["--allow-local, to run commands with no isolation"] : []),
    ...(loopback && !local && !allowLocal ? ["--allow-local, to let commands reach this machine's localhost"] : []),
    ...(code && !allowCode ? ["--allow-code, to load the grid's own code or install its agents"] : []),
    ...keys.flatMap((use) => (allowed(use) ? [] : `--allow-env ${use}, to send that variable there`)),
    ...variables.flatMap(({ name }) => (allowed(name) ? [] : `--allow-env ${name}, to give that variable to tasks`)),
  ]);
  if (missing.size > 0) throw new UsageError(`This run needs a worker started with:\n  ${[...missing].join("\n  ")}`);
  const unset = variables.find(({ name, required }) => required && process.env[name] === undefined);
  if (unset) throw new UsageError(`A task needs the variable ${unset.name}. Export it.`);
}
