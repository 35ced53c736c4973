import { z } from "zod";
import { names, number, onOff } from "../../../harness/config/values.ts";
import { packagePath } from "../../../util/package.ts";
import { defineFormat } from "../format.ts";
import type { HarborTask } from "./task.ts";

const options = z.strictObject({
  host_env: names.optional().describe("The host's variables that a task.toml may read."),
  force_build: onOff.optional().describe("Build a task's Dockerfile even where it names an image."),
  pass_at: number().optional().describe("The least reward that counts as resolved. Default: 1."),
});

// The code is imported on first use, since every command reads these options to check its grid.
export const harbor = defineFormat<HarborTask, z.output<typeof options>>({
  options,
  checkPath: (path) => (path ? undefined : "give the folder that holds the tasks"),
  load: async (source) => (await import("./load.ts")).loadHarbor(source),
  open: async (task, context) => (await import("./grader.ts")).harborGrader(task, context),
  results: { title: "Harbor jobs", open: async (scan) => (await import("./trials.ts")).trialsReader(scan) },
});

/** The package's own tasks. */
export const bundled: typeof harbor = {
  ...harbor,
  checkPath: (path) => path && "the bundled tasks take no path. For your own, use format: harbor",
  defaultPath: () => packagePath("tasks"),
  results: undefined,
};
