import { bundled, harbor } from "./harbor/format.ts";
import { programbench } from "./programbench/format.ts";
import { swebench } from "./swebench/format.ts";

export const BUILT_IN_FORMATS = { harbor, swebench, programbench, bundled };

/** The format of `--dataset`, unless `--format` says otherwise. */
export const DEFAULT_DATASET_FORMAT: keyof typeof BUILT_IN_FORMATS = "swebench";
/** The format in which tasks are made from a git history. */
export const HISTORY_FORMAT: keyof typeof BUILT_IN_FORMATS = "harbor";
/** The package's own tasks, which need no path. */
export const EXAMPLE_FORMAT: keyof typeof BUILT_IN_FORMATS = "bundled";
