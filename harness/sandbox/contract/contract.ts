import type { z } from "zod";
import { sandboxSchema } from "../settings.ts";
import { checkpointChecks, imageChecks } from "./checkpoints.ts";
import { commandChecks } from "./commands.ts";
import { fileChecks } from "./files.ts";
import { Fixture } from "./fixture.ts";
import { isolationChecks } from "./isolation.ts";

export interface TestRunner {
  /** `test` of node:test, Vitest or Jest. */
  test(name: string, body: () => Promise<void>): unknown;
  /** Their `after` or `afterAll`. */
  after(body: () => Promise<void>): unknown;
}

/**
 * Declares a test for each thing that every kind of sandbox must do. `settings` are those of a grid's `sandbox`, and a
 * back end's file is named from `baseDir`. The tests of images run only with an `image`, which must be Debian or Ubuntu.
 */
export function sandboxContract(
  settings: z.input<typeof sandboxSchema>,
  { test, after }: TestRunner,
  baseDir = process.cwd(),
): void {
  const fixture = new Fixture(sandboxSchema.parse(settings), baseDir);
  const hasImage = settings.image !== undefined && fixture.isolated && settings.kind !== "bubblewrap";
  const checks = {
    ...commandChecks,
    ...fileChecks,
    ...checkpointChecks,
    ...(hasImage && imageChecks),
    // These would harm the host without a PID namespace.
    ...(fixture.isolated && isolationChecks),
  };
  for (const [name, check] of Object.entries(checks)) test(name, () => check(fixture).finally(() => fixture.endTest()));
  after(() => fixture.close());
}
