import { randomBytes } from "node:crypto";
import { homedir } from "node:os";
import { join } from "node:path";
import { SCRIPTED_NOTICE } from "../../analysis/compare/display.ts";
import { dollars } from "../../analysis/compare/format.ts";
import type { Grid } from "../../experiments/grid/load.ts";
import type { Manifest } from "../../experiments/journal/manifest.ts";
import type { Row } from "../../experiments/journal/row.ts";
import { openRun } from "../../experiments/results/open.ts";
import { AllowList } from "../../experiments/solve/allow.ts";
import { chooseConfig } from "../../experiments/solve/config.ts";
import { Interruption } from "../../experiments/solve/interruption.ts";
import { solve } from "../../experiments/solve/solve.ts";
import { benchmarkSubject, folderSubject, type SolveTarget } from "../../experiments/solve/subject.ts";
import { SUBMIT_MARKERS } from "../../harness/config/prompts.ts";
import { quote } from "../../harness/sandbox/channel/server.ts";
import { Failure, messageOf, UsageError } from "../../util/errors.ts";
import { plural } from "../../util/text.ts";
import { stopSignal } from "../interrupt.ts";
import { plain, printJson } from "../output.ts";
import type { SolveFlags } from "./flags.ts";
import { hasTerminal, Terminal } from "./terminal.ts";
import { EpisodePrinter } from "./transcript.ts";
import { UserInput } from "./user-input.ts";

const LOG_LINES = 20;

const ENDINGS: Record<string, string> = {
  finished: "Finished",
  stopped: "Stopped",
  step_limit: "Stopped at the step limit",
  cost_limit: "Stopped at the cost limit",
  time_limit: "Stopped at the time limit",
  overflow: "Stopped with the window full",
  stuck: "Stopped as stuck",
  format_errors: "Stopped by repeated format errors",
};

/** Calls that change nothing, and read nothing outside the workspace. */
function readOnlyCalls({ arms }: Grid): string[] {
  const guarded = arms.every(({ arm }) => arm.workspace_guard === "on");
  const reads = guarded ? ["read_file", "list_files", "glob_files", "grep_text"] : [];
  return ["update_plan", "recall_event", ...reads, ...SUBMIT_MARKERS.map((marker) => `echo ${marker}`)];
}

function newFolder(): string {
  const state = process.env.XDG_STATE_HOME || join(homedir(), ".local/state");
  const when = new Date().toISOString().slice(0, 19).replaceAll(":", "");
  return join(state, "ablate/solve", `${when}-${randomBytes(2).toString("hex")}`);
}

function checkUsage(request: string | undefined, { task, mode }: SolveFlags): void {
  if (task !== undefined && request !== undefined) {
    throw new UsageError("--task names a benchmark's task, which has its own instruction. Give it or a request.");
  }
  if (task === undefined && !request?.trim()) {
    throw new UsageError('Say what to do, as in: ablate solve "Fix the failing test". Or name a task with --task.');
  }
  if (mode === "human" && !hasTerminal()) throw new UsageError("--mode human needs a terminal.");
}

function heading({ configs, models, starts }: Manifest, { folder, task }: SolveTarget, flags: SolveFlags): string {
  const { model = "", label } = configs[0] ?? {};
  const where = folder ? `${folder}, with no sandbox` : `the task ${task.name}, under ${starts[0]?.sandboxes}`;
  const scripted = models[model]?.scripted ? `\n${SCRIPTED_NOTICE}` : "";
  return `${model}, arm ${label}, in ${where}. Mode: ${flags.mode}.${scripted}`;
}

function outcomeLine({ stop, turns, cost_usd, resolved, scripted }: Row): string {
  const cost = cost_usd === null ? "" : `, for ${dollars(cost_usd)}`;
  const verdict = resolved === null ? "Not graded." : `The task's tests say: ${resolved ? "" : "not "}resolved.`;
  const line = `${ENDINGS[stop ?? ""] ?? stop} after ${plural(turns ?? 0, "turn")}${cost}. ${verdict}`;
  return scripted ? `${line}\n${SCRIPTED_NOTICE}` : line;
}

function report(out: string, json: boolean | undefined, transcript: EpisodePrinter): Row | undefined {
  const run = openRun(out);
  const row = run.episodes[0]?.row;
  const trajectory = row && run.trajectories(row).get(row.config);
  const log = (trajectory?.grade?.log ?? trajectory?.errorLog)?.trimEnd().split("\n").slice(-LOG_LINES).join("\n");
  if (log) transcript.say(`\nThe end of the grader's log:\n${log}`, "dim");
  transcript.say(`\nSee it again with: ablate view ${/^[\w./-]+$/.test(out) ? out : quote(out)}`, "dim");
  if (json) printJson({ ...row, run: out });
  else if (row?.stop) console.log(outcomeLine(row));
  return row;
}

/** `ablate solve`: one episode, with a person at the terminal if there is one. */
export async function solveCommand(request: string | undefined, flags: SolveFlags): Promise<void> {
  checkUsage(request, flags);
  const { api, baseUrl, apiKeyEnv, price, preset, maxSteps, costLimit, timeLimit, out = newFolder() } = flags;
  const grid = await chooseConfig({
    ...flags,
    modelFlags: { api, base_url: baseUrl, api_key_env: apiKeyEnv, price },
    armFlags: { preset, max_steps: maxSteps, cost_limit: costLimit, time_limit: timeLimit },
  });
  const allowed = new AllowList([...readOnlyCalls(grid), ...(flags.allow ?? [])]);
  const subject = request ? folderSubject(process.cwd(), request) : await benchmarkSubject(grid, flags.task ?? "");

  const [transcript, interruption] = [new EpisodePrinter(), new Interruption()];
  const signal = stopSignal((text) => transcript.say(text));
  let [started, steerable] = [false, false];
  // A second Ctrl-C, or one with no turn to interrupt, stops the program as it would anywhere else.
  const onInterrupt = () => (steerable && !interruption.raised ? interruption.raise() : process.emit("SIGINT"));
  const terminal = hasTerminal() ? new Terminal(onInterrupt) : undefined;
  signal.addEventListener("abort", () => terminal?.close());
  const user = new UserInput({ mode: flags.mode, allowed, terminal, transcript, interruption });

  const halt = await solve(grid, subject, {
    out,
    signal,
    interruption,
    maxWaitSeconds: flags.maxWait,
    async answer(question) {
      const answer = await user.answer(question);
      steerable = question.about !== "comment" && answer !== "stop";
      return answer;
    },
    onStart(manifest, notices) {
      started = true;
      transcript.models = manifest.models;
      transcript.say([heading(manifest, subject, flags), ...notices, `Journal: ${out}`].join("\n"), "dim");
    },
    onDelta: (delta) => transcript.delta(delta),
    onRecord: (record) => transcript.record(record),
  })
    .catch((error: unknown) => {
      if (!started) throw error;
      return messageOf(error);
    })
    .finally(() => terminal?.close());

  const row = report(out, flags.json, transcript);
  const problem = halt ?? row?.error;
  if (problem) throw new Failure(plain(problem));
  if (user.unanswered) {
    const remedy =
      "Run it in a terminal, list the call with --allow, or pass --yolo to run whatever no rule asks about.";
    throw new Failure(`A call needed approval, and there is no terminal to ask at, so it was not run. ${remedy}`);
  }
}
