import { chatServer, rowsOf, study, trajectoryOf } from "./study.ts";

const IMPORTS = `import { bashOnly, defineTool, metric, note, perform, runCommand, together } from "harness-ablation/harness";
  import { z } from "zod";
  const ASK = [{ role: "user", text: "Nested" }];`;

/** Runs one task with every component of `components`, by name and source, on. */
export async function play(components, reply, { defaults = {}, ...settings } = {}) {
  const server = await chatServer({ reply });
  const names = Object.keys(components);
  const grid = study({
    server,
    files: Object.fromEntries(names.map((name) => [`${name}.ts`, `${IMPORTS}\n${components[name]}`])),
    components: Object.fromEntries(names.map((name) => [name, `${name}.ts`])),
    defaults: { tier: "T0", planning: "off", ...Object.fromEntries(names.map((name) => [name, "on"])), ...defaults },
    ...settings,
  });
  const run = await grid.run();
  const [row] = rowsOf(run);
  return { grid, server, run, row, trajectory: trajectoryOf(run, row) };
}
