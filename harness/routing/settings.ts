import { z } from "zod";
import type { JsonObject } from "../../util/json.ts";
import { suggest } from "../../util/text.ts";
import type { Problem } from "../config/issues.ts";
import { count, number, off, onOff, word } from "../config/values.ts";
import { baseUrl, variable } from "../models/settings.ts";

const share = number(z.number().min(0).max(1));
const whole = number(z.int().min(0));
const tier = word("fast", "strong");
const modelName = z.string().min(1);
const timeout = (seconds: number) =>
  number(z.number().positive().max(3600)).default(seconds).describe("Seconds for a whole decision, retries included.");

const patterns = z
  .array(
    z.string().superRefine((source, context) => {
      try {
        new RegExp(source);
      } catch {
        context.addIssue({ code: "custom", message: "this is not a valid regular expression" });
      }
    }),
  )
  .max(200)
  .default([]);

export const PROVIDERS = {
  openrouter: { base_url: "https://openrouter.ai/api", api_key_env: "OPENROUTER_API_KEY", model: "typesafe/jev-1.13" },
  typesafe: { base_url: "https://api.typesafe.ai", api_key_env: "TYPESAFE_API_KEY", model: "jev-latest" },
  local: { base_url: "http://localhost:8090", api_key_env: undefined, model: "agentdecision-4b" },
};

const service = z.strictObject({
  type: z.literal("service"),
  provider: word("local", "openrouter", "typesafe").default("local"),
  base_url: baseUrl.pipe(z.string({ error: "expected one address" })).optional(),
  api_key_env: variable.optional(),
  model: modelName.optional(),
  price: z.strictObject({ input: number(z.number().min(0)) }).optional(),
  timeout: timeout(8),
  retries: number(z.int().min(0).max(10)).default(2),
});

const decider = z.union(
  [
    word("rules", "none").transform((type) => ({ type })),
    z.discriminatedUnion(
      "type",
      [
        z.strictObject({ type: z.enum(["rules", "none"]) }),
        z.strictObject({ type: z.literal("random"), share: share.describe("The chance that a step is called hard.") }),
        z.strictObject({ type: z.literal("model"), model: modelName, timeout: timeout(30) }),
        service,
      ],
      { error: "expected rules, none, random, model or service" },
    ),
  ],
  { error: "expected rules, none, or a mapping whose type is random, model or service" },
);

/** A decision point: a mode alone, or a mapping. A mode left out comes from the preset. */
function point<const M extends readonly [string, ...string[]], S extends z.ZodRawShape>(modes: M, shape: S) {
  const expected = `expected ${modes.join(", ")} or off`;
  const mode = z.union([word(...modes), off], { error: expected });
  const settings = z.strictObject({ mode: mode.optional(), ...shape });
  const bare = mode.transform((chosen) => settings.parse({ mode: chosen }));
  return z.union([bare, settings], { error: expected }).prefault({} as never);
}

const notOffered = z
  .unknown()
  .refine(() => false, "this point needs the agent's own code, so a route cannot offer it. Remove it")
  .optional();

const decisions = z.strictObject({
  routing: point(["cascade", "guard", "shadow"], { tau: share.optional() }),
  tool_select: point(["cascade", "assist", "guard", "shadow"], {
    tau: share.default(0.99),
    k: count.default(5),
    min_tools: whole.default(12),
    max_options: number(z.int().min(2).max(255)).default(100),
    tier: tier.default("fast"),
    force: onOff.default("on"),
  }),
  stop: point(["strong", "guard", "trigger", "shadow"], {
    tau: share.default(0.9),
    scope: word("fast", "all").default("fast"),
    submit: patterns,
  }),
  reflection: point(["trigger", "always", "shadow"], { tau: share.default(0.8), every: count.default(5) }),
  action: point(["guard", "deny", "shadow"], {
    tau: share.default(0.5),
    prefilter: word("risky", "command", "all").default("risky"),
    tools: z.array(z.string().min(1)).default([]),
    patterns,
    on_error: word("recheck", "accept").default("recheck"),
  }),
  tool_params: notOffered,
  memory_write: notOffered,
  memory_read: notOffered,
});

const routeSchema = z
  .strictObject({
    fast: modelName.describe("The model for routine steps."),
    strong: modelName.describe("The model for hard steps, rechecks and summaries."),
    decider: decider.default({ type: "rules" }).describe("What answers the route's questions."),
    tau: share.default(0.5).describe("A step goes to the strong model when p(hard) is at least this."),
    first_steps_strong: whole.default(1).describe("Opening steps that always go to the strong model."),
    stick_strong: whole.default(0).describe("Further strong steps after a hard one."),
    max_fast_streak: whole.default(0).describe("Fast steps in a row after which one is strong. 0 is no limit."),
    switch_margin: share
      .default(0)
      .describe("Leaving the strong model, and its cache, needs p(hard) this far below tau."),
    verify_finish: onOff.default("on").describe("The strong model redoes a final reply from the fast one."),
    on_error: tier.default("strong").describe("Who takes a step when the decider fails."),
    on_redo_error: word("keep", "fail").default("keep").describe("What the proxy does when a recheck's call fails."),
    audit: share.default(0).describe("The share of steps also put to the other model, to label them for `fit`."),
    preset: word("route", "paper", "safe", "shadow").default("route").describe("Sets the modes that are left out."),
    decisions: decisions.prefault({}).describe("The decision points."),
  })
  .transform(({ decisions: { routing, tool_select, stop, reflection, action }, ...route }) => {
    const shadow = route.preset === "shadow" ? ("shadow" as const) : undefined;
    const finish = route.verify_finish === "on" ? "strong" : "off";
    return {
      ...route,
      decisions: {
        routing: { mode: routing.mode ?? shadow ?? "cascade", tau: routing.tau ?? route.tau },
        tool_select: {
          ...tool_select,
          mode: tool_select.mode ?? shadow ?? (route.preset === "paper" ? "cascade" : "off"),
        },
        stop: { ...stop, mode: stop.mode ?? shadow ?? finish },
        reflection: { ...reflection, mode: reflection.mode ?? shadow ?? "off" },
        action: { ...action, mode: action.mode ?? shadow ?? (route.preset === "safe" ? "guard" : "off") },
      },
    } as const;
  });

export const routesSchema = z.record(z.string().min(1).max(200), routeSchema);

export type Route = z.output<typeof routeSchema>;
export type DecisionPoint = keyof Route["decisions"];
export type Tier = z.output<typeof tier>;
export type ServiceSettings = z.output<typeof service>;

/** Every model that the route may call. */
export function routeModels({ fast, strong, decider }: Route): string[] {
  return [...new Set([fast, strong, ...(decider.type === "model" ? [decider.model] : [])])];
}

/** Modes that act on a question which only a model or a service can answer. */
const NEED_JUDGEMENT = ["routing:guard", "stop:guard", "stop:trigger"].concat(
  ["cascade", "assist", "guard"].map((mode) => `tool_select:${mode}`),
);
const BEYOND: Record<string, string[]> = {
  rules: NEED_JUDGEMENT,
  random: [...NEED_JUDGEMENT, "reflection:trigger", "action:guard", "action:deny"],
};

/** What the schema alone cannot see. Paths start at the file's `routes`. */
export function routeProblems(routes: Record<string, Route>, modelNames: readonly string[]): Problem[] {
  const problems: Problem[] = [];
  for (const [name, route] of Object.entries(routes)) {
    const add = (path: string[], message: string) => problems.push({ path: ["routes", name, ...path], message });
    const known = (path: string[], model: string) =>
      modelNames.includes(model) || add(path, `there is no model "${model}". ${suggest(model, modelNames)}`);
    if (modelNames.includes(name)) add([], "a model has this name too. Rename one of them.");
    known(["fast"], route.fast);
    known(["strong"], route.strong);
    if (route.decider.type === "model") known(["decider", "model"], route.decider.model);
    for (const [point, { mode }] of Object.entries(route.decisions)) {
      if (!BEYOND[route.decider.type]?.includes(`${point}:${mode}`)) continue;
      add(
        ["decisions", point],
        `the ${route.decider.type} decider cannot answer what the mode "${mode}" asks. Use a model or a service as the decider.`,
      );
    }
  }
  return problems;
}

export const serviceModel = (settings: ServiceSettings) => settings.model ?? PROVIDERS[settings.provider].model;

/** What can affect a result. The caller adds the identities of `routeModels`. */
export function routeIdentity({ decider, preset, tau, on_redo_error, ...route }: Route): JsonObject {
  if (decider.type === "service") return { ...route, decider: { type: "service", model: serviceModel(decider) } };
  return { ...route, decider: decider.type === "model" ? { type: "model", model: decider.model } : decider };
}

export function describeDecider({ decider }: Route): string {
  if (decider.type === "service") return `service ${serviceModel(decider)}`;
  if (decider.type === "model") return `model ${decider.model}`;
  return decider.type === "random" ? `random, share ${decider.share}` : decider.type;
}
