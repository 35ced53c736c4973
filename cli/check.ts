import type { AgentReport } from "../experiments/check/agents.ts";
import {
  checkAgents,
  checkEndpoints,
  checkRequests,
  checkTasks,
  type EndpointReport,
  passes,
  type TaskReport,
} from "../experiments/check/check.ts";
import type { RequestGroup } from "../experiments/check/requests.ts";
import { brokenFile } from "../experiments/grid/broken-tasks.ts";
import { loadGrid } from "../experiments/grid/load.ts";
import { plural } from "../util/text.ts";
import { stopSignal } from "./interrupt.ts";
import { formatTable, plain, printJson } from "./output.ts";

export interface CheckOptions {
  parts: string[];
  tasks?: string[];
  limit?: number;
  concurrency: number;
  set?: string[];
  json?: boolean;
}

const LINE_WIDTH = 116;
const LOG_LINES = 6;

const indent = (text: string, by = "  ") => plain(text).replace(/^/gm, by);
const shorten = (line: string) => (line.length > LINE_WIDTH ? `${line.slice(0, LINE_WIDTH - 3)}...` : line);

function showRequests(groups: RequestGroup[], title = "First requests"): string {
  const arms = groups.reduce((sum, group) => sum + group.arms.length, 0);
  const parts = groups.map(({ arms, differences }, index) => {
    const heading = `${index + 1}. ${arms.join(", ")}`;
    const lines = differences.filter((line) => !/^. \w+:$/.test(line)).map(shorten);
    return indent(index === 0 ? heading : `${heading}\n${indent(["against 1:", ...lines].join("\n"), "   ")}`);
  });
  return [`${title}: ${groups.length} distinct among ${plural(arms, "arm")}`, ...parts].join("\n");
}

function showAgent({ agent, task, groups, failures }: AgentReport): string {
  const { tools = [], messages = [] } = groups[0]?.request ?? {};
  const first = [
    `tools: ${tools.map(({ name }) => name).join(", ") || "none"}`,
    ...messages.map(({ role, text }) =>
      shorten(`${role} (${text.length} characters): ${text.trim().replace(/\s+/g, " ")}`),
    ),
  ];
  return [
    showRequests(groups, `First requests of ${agent} on ${task}`),
    ...(groups.length > 0 ? [indent(`Request 1, which --json gives whole:\n${indent(first.join("\n"), "   ")}`)] : []),
    ...failures.map(({ arm, reason }) => indent(`${arm} does not start: ${reason}`)),
  ].join("\n");
}

function showEndpoints(endpoints: EndpointReport[]): string {
  const rows = endpoints.flatMap(({ model, replica, findings }) =>
    findings.map(({ topic, level, detail }) => [replica ? `${model} at ${replica}` : model, topic, level, detail]),
  );
  return `Endpoints\n${indent(formatTable(["model", "probe", "result", "detail"], rows))}`;
}

function showTasks(tasks: TaskReport[]): string {
  const statuses = [...new Set(tasks.map(({ status }) => status))];
  const counts = statuses.map((status) => `${tasks.filter((task) => task.status === status).length} ${status}`);
  const problems = tasks
    .filter(({ status }) => status !== "ok")
    .map(({ benchmark, task, status, reason, log = "" }) => {
      const tail = log.split("\n").filter(Boolean).slice(-LOG_LINES);
      return [`${benchmark}/${task}: ${status}. ${reason}`, ...tail.map((line) => `  | ${shorten(line)}`)].join("\n");
    });
  const warnings = [...new Set(tasks.flatMap((task) => task.warnings))].map((warning) => {
    const [first, ...others] = tasks.filter((task) => task.warnings.includes(warning));
    return `warning: ${first?.task}${others.length > 0 ? ` (and ${plural(others.length, "other")})` : ""}: ${warning}.`;
  });
  return [`Tasks: ${counts.join(", ")}`, ...[...problems, ...warnings].map((text) => indent(text))].join("\n");
}

/** `ablate check`: each part is printed as soon as it is done. */
export async function check(file: string, options: CheckOptions): Promise<void> {
  const grid = await loadGrid(file, { settings: options.set });

  async function part<T>(name: string, work: () => T | Promise<T>, show: (result: T) => string) {
    if (!options.parts.includes(name)) return undefined;
    const result = await work();
    if (!options.json) console.log(`${show(result)}\n`);
    return result;
  }
  const onChecked = ({ task, status }: TaskReport, done: number, total: number) =>
    console.error(plain(`[${done}/${total}] ${task}: ${status}`));
  // The first Ctrl-C ends the program at once until there are sandboxes to remove.
  let signal: AbortSignal | undefined;
  const stop = () => (signal ??= stopSignal());
  const hasOwn = grid.arms.some(({ arm }) => !arm.agent);
  const hasOthers = grid.arms.some(({ arm }) => arm.agent);
  const requests = hasOwn ? await part("requests", () => checkRequests(grid), showRequests) : undefined;
  const showAgents = (reports: AgentReport[]) => reports.map(showAgent).join("\n\n");
  const agents = hasOthers ? await part("agents", () => checkAgents(grid, options, stop()), showAgents) : undefined;
  const endpoints = await part("endpoints", () => checkEndpoints(grid), showEndpoints);
  const tasks = await part("tasks", () => checkTasks(grid, { ...options, onChecked, signal: stop() }), showTasks);

  const broken = tasks?.filter(({ status }) => status === "broken").length ?? 0;
  const ok = passes(endpoints, tasks) && !agents?.some(({ failures }) => failures.length > 0);
  if (options.json) printJson({ ok, requests, agents, endpoints, tasks });
  if (broken > 0) {
    console.error(
      `Runs of this grid will leave ${plural(broken, "broken task")} out of every arm: see ${brokenFile(file)}.`,
    );
  }
  console.error(ok ? "The check passed." : "The check found problems.");
  if (!ok) process.exitCode = 1;
}
