import type { Components } from "../../harness/components.ts";
import type { Arm } from "../../harness/config/arm.ts";
import { packSources, type SourceBundle } from "../../harness/config/modules.ts";
import { DEFAULT_PROMPTS } from "../../harness/config/prompts.ts";
import { firstRequest } from "../../harness/loop/agent.ts";
import { refuseHidden } from "../../harness/sandbox/mounts.ts";
import { digest, distinct } from "../../util/json.ts";
import type { Task } from "../benchmarks/benchmark.ts";
import type { VariableRequest } from "../benchmarks/task.ts";
import { type BackendSetup, hiddenFolders } from "../sweep/backend.ts";
import { type Requirements, requirementsOf } from "../sweep/runner.ts";

/** What a worker must be able to do before it takes a cohort. It names keys' variables, and holds no key. */
export interface Plan extends Requirements {
  budgetUsd?: number;
  arms: { arm: Arm; promptDigest: string }[];
  variables: VariableRequest[];
  /** The user's own code, with all that it loads. */
  sources: SourceBundle;
}

/** Two checkouts may share a version number and still differ in their prompts or tools. */
export function promptDigest(arm: Arm, components: Components): string {
  return digest([firstRequest(arm, components, { instruction: "" }), DEFAULT_PROMPTS]);
}

/** The host's variables that running and grading a task would read. */
export const variablesOf = (task: Task): VariableRequest[] => task.hostVariables ?? [];

export function planOf(setup: BackendSetup): Plan {
  const { grid, tasks, budget } = setup;
  const required = requirementsOf(grid, tasks);
  // A worker has only a copy, and cannot tell that it holds the tasks' solutions.
  for (const { files } of required.agents) if (files) refuseHidden([{ source: files.folder }], hiddenFolders(setup));
  return {
    ...required,
    budgetUsd: budget?.capUsd,
    arms: grid.arms.map(({ arm, components }) => ({ arm, promptDigest: promptDigest(arm, components) })),
    variables: distinct(tasks.flatMap(variablesOf)),
    sources: packSources(grid.userFiles, grid.baseDir),
  };
}
