import { join } from "node:path";
import { importRun } from "../../experiments/exchange/import.ts";
import { openRun } from "../../experiments/results/open.ts";
import { scratch } from "../support/files.ts";

/** A version 1 trajectory of mini-swe-agent. */
export function mini(task, { commands = ["ls"], status = "Submitted", submission = "patch", model = "acme/one" } = {}) {
  const usage = { prompt_tokens: 100, completion_tokens: 10, prompt_tokens_details: { cached_tokens: 40 } };
  const turns = commands.flatMap((command) => [
    { role: "assistant", content: `Next:\n\`\`\`bash\n${command}\n\`\`\``, extra: { response: { usage } } },
    { role: "user", content: "<returncode>1</returncode>" },
  ]);
  return JSON.stringify({
    trajectory_format: "mini-swe-agent-1",
    instance_id: task,
    info: {
      exit_status: status,
      submission,
      model_stats: { instance_cost: 0 },
      config: { model: { model_name: model } },
    },
    messages: [{ role: "system", content: "Be brief." }, { role: "user", content: "Mend it." }, ...turns],
  });
}

export const report = (task, resolved) => JSON.stringify({ [task]: { patch_exists: true, resolved } });

/** The files of one Harbor trial. */
export function trial(name, { reward = 0, kwargs = {}, exception = undefined, files = {} } = {}) {
  const result = {
    task_name: name.split("__")[0],
    config: { agent: { kwargs } },
    agent_info: { name: "agent", model_info: { name: "one" } },
    verifier_result: { rewards: { reward } },
    exception_info: exception && { exception_type: exception },
  };
  const all = Object.entries({ "result.json": JSON.stringify(result), ...files });
  return Object.fromEntries(all.map(([file, text]) => [`job/${name}/${file}`, text]));
}

export const bash = (command, output = "") => [
  { role: "assistant", tool_calls: [{ id: "c", function: { name: "bash", arguments: JSON.stringify({ command }) } }] },
  { role: "tool", tool_call_id: "c", content: output },
];
export const chat = (...turns) => ({
  "agent/trajectory.json": JSON.stringify([{ role: "user", content: "Go" }, ...turns.flat()]),
});
export const LS = bash("ls");
export const MARKER = "COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT";
export const SUBMIT = bash(`echo ${MARKER}`);

export async function importPaths(paths, options?) {
  const dir = join(scratch(), "run");
  const { notes } = await importRun(paths, dir, options);
  const run = openRun(dir);
  return { run, notes: notes.join("\n"), rows: run.episodes.map(({ row }) => row) };
}

export const importFiles = (files, options?) => importPaths([scratch(files)], options);

export const trajectoryOf = (run, row) => run.trajectories(row).get(row.config);
