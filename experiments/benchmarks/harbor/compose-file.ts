import { parseDocument, YAMLError } from "yaml";
import { z } from "zod";
import { explainIssues, showPath } from "../../../harness/config/issues.ts";
import { number } from "../../../harness/config/values.ts";
import { mapValues } from "../../../util/collections.ts";
import { messageOf } from "../../../util/errors.ts";
import { isRecord } from "../../../util/json.ts";
import { readText } from "../../../util/text.ts";
import { UnusableTask } from "./unusable.ts";

// The part of the Compose format that a sidecar may use. Every other key is refused by name, so that none can grant a
// privilege, a device or a way to the host.

const MAX_MEGABYTES = 1;
const MAX_SERVICES = 20;
/** These have no effect here. Ports are never published, and a sidecar has the grid's limits. */
const IGNORED = new Set([
  ...["expose", "ports", "restart", "pull_policy", "labels", "logging", "init", "tty", "stdin_open", "platform"],
  ...["stop_grace_period", "stop_signal", "mem_limit", "cpus", "deploy"],
]);
const SECONDS_IN: Record<string, number> = { us: 1e-6, ms: 1e-3, s: 1, m: 60, h: 3600 };

const name = z.string().regex(/^[a-zA-Z0-9][\w.-]*$/, "expected letters, digits, _, . and -");
const scalar = z.union([z.string(), z.number(), z.boolean()]).transform(String);
const duration = z
  .string()
  .regex(/^(\d+(\.\d+)?(us|ms|s|m|h))+$/, "expected a duration, such as 30s or 1m30s")
  .transform((text) =>
    [...text.matchAll(/([\d.]+)(\D+)/g)].reduce(
      (sum, [, n, unit = ""]) => sum + Number(n) * (SECONDS_IN[unit] ?? 0),
      0,
    ),
  );
const listOf = (value: unknown) => (typeof value === "string" ? [value] : value);
const keyedBy = (value: unknown) => (Array.isArray(value) ? Object.fromEntries(value.map((key) => [key, {}])) : value);

const pairs = z.preprocess(
  (value) =>
    Array.isArray(value)
      ? Object.fromEntries(value.map((pair) => /^([^=]*)=(.*)$/s.exec(String(pair))?.slice(1) ?? [pair, null]))
      : value,
  z.record(z.string().min(1), scalar.nullable()),
);

/** Compose splits a string as a shell would, and expands nothing. */
const splitWords = (text: string) =>
  (text.match(/(?:"(?:\\.|[^"\\])*"|'[^']*'|\\.|\S)+/gs) ?? []).map((word) =>
    word.replace(
      /"((?:\\.|[^"\\])*)"|'([^']*)'|\\(.)/gs,
      (_, double?: string, single?: string, escaped?: string) =>
        double?.replace(/\\(.)/gs, "$1") ?? single ?? escaped ?? "",
    ),
  );
const words = z.preprocess((value) => (typeof value === "string" ? splitWords(value) : value), z.array(scalar));

function longVolume(value: unknown): unknown {
  if (typeof value !== "string") return value;
  const [first, target, mode = ""] = value.split(":");
  return target === undefined
    ? { target: first }
    : { source: first, target, read_only: mode.split(",").includes("ro") };
}

const serviceSchema = z.object({
  image: z
    .string()
    .regex(/^\w\S*$/, "expected the name of an image")
    .optional(),
  build: z
    .preprocess(
      (value) => (typeof value === "string" ? { context: value } : value),
      z.strictObject({
        context: z.string().default("."),
        dockerfile: z.string().optional(),
        target: name.optional(),
        args: pairs.optional(),
      }),
    )
    .optional(),
  command: words.nullish(),
  entrypoint: words.nullish(),
  environment: pairs.nullish(),
  user: scalar.optional(),
  working_dir: z.string().optional(),
  hostname: name.optional(),
  container_name: name.optional(),
  shm_size: scalar.optional(),
  depends_on: z
    .preprocess(
      keyedBy,
      z.record(
        name,
        z.object({
          condition: z
            .enum(["service_started", "service_healthy", "service_completed_successfully"])
            .default("service_started"),
        }),
      ),
    )
    .default({}),
  healthcheck: z
    .object({
      test: z
        .preprocess((test) => (typeof test === "string" ? ["CMD-SHELL", test] : test), z.array(scalar))
        .refine(([kind]) => /^(NONE|CMD|CMD-SHELL)$/.test(kind ?? ""), "expected CMD, CMD-SHELL or NONE first")
        .optional(),
      disable: z.boolean().optional(),
      interval: duration.optional(),
      timeout: duration.optional(),
      start_period: duration.optional(),
      retries: number(z.int().nonnegative()).optional(),
    })
    .optional(),
  networks: z
    .preprocess(keyedBy, z.record(name, z.strictObject({ aliases: z.array(name).optional() }).nullable()))
    .optional(),
  tmpfs: z.preprocess(listOf, z.array(z.string().startsWith("/"))).optional(),
  volumes: z
    .array(
      z.preprocess(
        longVolume,
        z.object({
          type: z.enum(["volume", "bind"]).optional(),
          source: z.string().optional(),
          target: z.string().regex(/^\/[^:,]*$/, "expected an absolute path"),
          read_only: z.boolean().optional(),
        }),
      ),
    )
    .default([]),
});

const fileSchema = z.object({
  services: z
    .record(
      name,
      z.preprocess((service) => service ?? {}, serviceSchema),
    )
    .default({}),
  networks: z
    .record(name, z.strictObject({ driver: z.literal("bridge").optional(), name: z.string().optional() }).nullable())
    .nullish(),
  volumes: z
    .record(name, z.strictObject({ driver: z.literal("local").optional(), name: z.string().optional() }).nullable())
    .nullish(),
  name: z.unknown().optional(),
  version: z.unknown().optional(),
});

export type ComposeService = z.output<typeof serviceSchema>;

/** Fills `$NAME`, `${NAME}`, `${NAME:-default}` and their like from `variables`, and never from the host. */
function interpolate(value: unknown, variables: Record<string, string>): unknown {
  if (Array.isArray(value)) return value.map((each) => interpolate(each, variables));
  if (isRecord(value)) return mapValues(value, (each) => interpolate(each, variables));
  if (typeof value !== "string") return value;
  const reference = /\$(?:\$|([A-Za-z_]\w*)|\{(\w+)(?:(:?)([-+?])((?:[^{}]|\{[^{}]*\})*))?\}|\{)/g;
  return value.replace(
    reference,
    (all, bare?: string, braced?: string, colon?: string, operator?: string, rest = "") => {
      if (all === "${")
        throw new UnusableTask(`${value.slice(0, 60)} has a \${ that is malformed or nested too deeply`);
      const key = bare ?? braced;
      if (!key) return "$";
      const found = Object.hasOwn(variables, key) ? variables[key] : undefined;
      const isSet = found !== undefined && !(colon && found === "");
      if (operator === "+") return isSet ? String(interpolate(rest, variables)) : "";
      if (isSet) return found;
      if (operator === "-") return String(interpolate(rest, variables));
      throw new UnusableTask(
        `it asks for the host's variable ${key}. Give it a default, or write $$ for a dollar sign`,
      );
    },
  );
}

function unsupportedKeys(data: unknown): string[] {
  const keysOutside = (value: unknown, shape: object) =>
    Object.keys(isRecord(value) ? value : {}).filter((key) => !Object.hasOwn(shape, key) && !key.startsWith("x-"));
  const services = Object.entries(isRecord(data) && isRecord(data.services) ? data.services : {});
  return [
    ...keysOutside(data, fileSchema.shape),
    ...services.flatMap(([service, settings]) =>
      keysOutside(settings, serviceSchema.shape).flatMap((key) => (IGNORED.has(key) ? [] : `${key} in ${service}`)),
    ),
    ...(services.length > MAX_SERVICES ? [`more than ${MAX_SERVICES} services`] : []),
  ];
}

export function readComposeFile(file: string, variables: Record<string, string>): Record<string, ComposeService> {
  let data: unknown;
  try {
    const text = readText(file, MAX_MEGABYTES).replace(/\r\n?/g, "\n");
    const document = parseDocument(text, { merge: true, logLevel: "error" });
    // A warning is for a tag such as `!reset`, which would be read as if it were not there.
    const [problem] = [...document.errors, ...document.warnings];
    if (problem) throw problem;
    data = interpolate(document.toJS(), variables);
    if (data === null) throw new UnusableTask("it is empty");
  } catch (error) {
    // An alias that is unknown, or that multiplies, gives a ReferenceError, and one that holds itself a RangeError.
    if (![YAMLError, UnusableTask, ReferenceError, RangeError].some((kind) => error instanceof kind)) throw error;
    throw new UnusableTask(`${file}: ${messageOf(error).split("\n")[0]?.replace(/:$/, "")}.`);
  }
  const unsupported = unsupportedKeys(data);
  if (unsupported.length > 0) throw new UnusableTask(`Not supported: ${unsupported.join("; ")} (${file}).`);
  const result = fileSchema.safeParse(data, { reportInput: true });
  if (result.success) return result.data.services;
  const problems = explainIssues(result.error.issues, fileSchema).slice(0, 3);
  throw new UnusableTask(`${file}: ${problems.map(({ path, message }) => `${showPath(path)}: ${message}`).join(" ")}`);
}
