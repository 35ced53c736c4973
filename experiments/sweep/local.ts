import type { LocalGate } from "../../harness/models/gate.ts";
import { openGate } from "../../harness/models/open.ts";
import { mapValues } from "../../util/collections.ts";
import { COHORTS_AHEAD, hiddenFolders, type OpenBackend } from "./backend.ts";
import { allScripted } from "./models.ts";
import { defaultConcurrency, openRunner, requirementsOf } from "./runner.ts";

export const localBackend: OpenBackend = async (setup) => {
  const { grid, runId, tasks, budget, signal, onNotice, concurrency = defaultConcurrency() } = setup;
  const required = requirementsOf(grid, tasks);
  const gates = mapValues(required.models, (settings, name) => openGate(name, settings, setup));
  const hidden = hiddenFolders(setup);
  const { runner, sandboxes, contextLimits } = await openRunner({
    ...required,
    concurrency,
    machine: { baseDir: grid.baseDir, runId, allowLocal: allScripted(required.models), hidden, onNotice },
    gateOf: (model) => gates[model] as LocalGate,
    budget,
    componentsOf: grid.componentsOf,
    signal,
  });
  return {
    capacity: concurrency + COHORTS_AHEAD,
    sandboxes,
    contextLimits,
    run: (job, journal, cohortSignal) => runner.run(job, journal, cohortSignal),
    gateState: (model) => gates[model]?.state(),
    close: () => runner.close(),
  };
};
