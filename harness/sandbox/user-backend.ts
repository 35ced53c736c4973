import { z } from "zod";
import { messageOf, UsageError } from "../../util/errors.ts";
import { isRecord } from "../../util/json.ts";
import { misspeltField } from "../config/fields.ts";
import { explainIssues, showPath } from "../config/issues.ts";
import { loadUserFile, USER_FILE, type UserFile } from "../config/modules.ts";
import {
  type BackendContext,
  BackendUnavailable,
  type PreparedTask,
  type SandboxBackend,
  type Shell,
} from "./backend.ts";
import type { SandboxSettings } from "./settings.ts";

export interface UserBackend {
  file: UserFile;
  create(context: BackendContext): Promise<SandboxBackend>;
}

const OPTIONAL_FIELDS = {
  backend: ["whyNot", "canMount", "canRunSidecars", "expect", "close"] satisfies (keyof SandboxBackend)[],
  task: ["image", "enforces", "singleUser", "takesTurns", "recover", "release"] satisfies (keyof PreparedTask)[],
  shell: [
    "close",
    "ready",
    "startSidecars",
    "hosts",
    "setup",
    "beforeCommand",
    "ripgrep",
    "writableLayer",
    "rootFolder",
  ] satisfies (keyof Shell)[],
};

export function refuseMisspelt(kind: string, object: object, what: keyof typeof OPTIONAL_FIELDS): void {
  const misspelt = USER_FILE.test(kind) && misspeltField(object, OPTIONAL_FIELDS[what]);
  if (misspelt) throw new UsageError(`${kind}: ${misspelt}`);
}

/** Loads the file that `sandbox.kind` names and checks its options. Throws a `UsageError`. Nothing is started. */
export async function loadUserBackend({ kind, options = {} }: SandboxSettings, baseDir: string): Promise<UserBackend> {
  const file = await loadUserFile(kind, baseDir);
  const { default: factory } = file;
  const expected = "its default export must be a function that gives an object with a prepare method";
  if (typeof factory !== "function") throw new UsageError(`${kind}: ${expected}.`);
  const schema = file.exports.options ?? z.object({});
  if (!(schema instanceof z.ZodObject)) throw new UsageError(`${kind}: the export "options" must be a zod object.`);
  const strict = schema.strict();
  const parsed = strict.safeParse(options, { reportInput: true });
  if (!parsed.success) {
    const [{ path, message } = { path: [], message: "" }] = explainIssues(parsed.error.issues, strict);
    throw new UsageError(`${kind}: ${showPath(["options", ...path])}: ${message}`);
  }
  return {
    file,
    async create(context) {
      let backend: unknown;
      try {
        backend = await factory(context, parsed.data);
      } catch (error) {
        throw new BackendUnavailable(messageOf(error));
      }
      if (!isRecord(backend) || typeof backend.prepare !== "function") throw new UsageError(`${kind}: ${expected}.`);
      refuseMisspelt(kind, backend, "backend");
      return backend as unknown as SandboxBackend;
    },
  };
}
