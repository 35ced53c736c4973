import { existsSync } from "node:fs";
import { z } from "zod";
import { trimmed, word } from "../../../harness/config/values.ts";
import { defineFormat } from "../format.ts";
import { cachedDataset, DATASET_NAME, fetchDataset } from "./hub.ts";
import type { SweBenchTask } from "./load.ts";
import { predictionFiles, readPredictions } from "./predictions.ts";

const options = z.strictObject({
  dataset: trimmed
    .regex(DATASET_NAME, "expected a Hugging Face name, such as SWE-bench/SWE-bench_Verified")
    .optional()
    .describe("A Hugging Face dataset, in place of `path`."),
  split: trimmed.optional().describe("The dataset's split. Default: test."),
  revision: trimmed.optional().describe("The dataset's commit, tag or branch. Default: main."),
  image: trimmed.optional().describe("Replaces the official images. `{id}` stands for the instance."),
  grading_network: word("public", "none").optional().describe("Default: public, as in the official grader."),
});

// The code is imported on first use, since every command reads these options to check its grid.
export const swebench = defineFormat<SweBenchTask, z.output<typeof options>>({
  options,
  checkPath: (path, { dataset }) => (!path === !dataset ? "give either a path or a dataset" : undefined),
  defaultPath: cachedDataset,
  download: fetchDataset,
  load: async (source) => (await import("./load.ts")).loadSweBench(source),
  open: async (task, context) => (await import("./grader.ts")).sweBenchGrader(task, context),
  logJudges: async ({ path }) => (await import("./evaluate.ts")).logJudges(path),
  readPredictions,
  results: { title: "SWE-bench reports", open: async (scan) => (await import("./reports.ts")).reportsReader(scan) },
  exportFiles: predictionFiles,
  fromFlags({ dataset, image, network }) {
    const isName = !existsSync(dataset) && DATASET_NAME.test(dataset) && !/\.(jsonl?|parquet)$/i.test(dataset);
    const options = { image, grading_network: network };
    return isName ? { options: { ...options, dataset } } : { path: dataset, options };
  },
  // Rows that cannot be run here still have their patches.
  async referencePatches(path) {
    const rows = await (await import("./load.ts")).readRows(path);
    return new Map(rows.map(({ instance_id, patch }) => [instance_id, patch ?? undefined]));
  },
  // Such as `django__django-11133`.
  recognize: (task) => (/^[\w.-]+__[\w.-]+-\d+$/.test(task) ? { benchmark: "swe-bench", kind: "repair" } : undefined),
});
