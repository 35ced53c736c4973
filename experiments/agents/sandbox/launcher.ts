/** The paths on which a launcher talks to the host, beside the model APIs. */
export const START_PATH = "/launcher/start";
export const EXIT_PATH = "/launcher/exit";

/** What the host answers on `START_PATH`. */
export interface AgentCommand {
  command: string;
  args: string[];
  env: Record<string, string>;
  scriptFile: string;
  /** Takes all that the agent prints. A pipe would close under the jobs that it leaves running. */
  outputFile: string;
}

/**
 * The Node program that runs beside an agent in its sandbox. It forwards a loopback port to the host's socket, starts
 * the agent, and reports its exit status. It holds its first request open, and stops the agent when the host writes to that again or ends it.
 * What the host writes then is a time, as `Date.now` gives it. Commands that began after it end with the agent.
 */
export const LAUNCHER = `
const { spawn } = require("node:child_process");
const { openSync, readdirSync, readFileSync, writeFileSync } = require("node:fs");
const { request } = require("node:http");
const { connect, createServer } = require("node:net");
const { constants } = require("node:os");
const { createInterface } = require("node:readline");

const [socketPath, token] = process.argv.slice(2);
// An agent that stops its own servers with pkill node must not lose its model.
process.title = "launcher";

const post = (path) => request({ socketPath, path, method: "POST", agent: false, headers: { "x-api-key": token } });

const forwarder = createServer({ noDelay: true }, (client) => {
  const host = connect(socketPath);
  client.pipe(host).pipe(client);
  client.on("error", () => host.destroy());
  host.on("error", () => client.destroy());
});

// Agents give each command a process group of its own, so it would run on past the time limit.
function descendantsSince(root, time) {
  const TICKS_PER_SECOND = 100;
  const uptime = parseFloat(readFileSync("/proc/uptime", "utf8"));
  const since = (uptime - (Date.now() - time) / 1000) * TICKS_PER_SECOND - 1;
  const all = readdirSync("/proc").filter(Number).flatMap((pid) => {
    try {
      const stat = readFileSync("/proc/" + pid + "/stat", "utf8");
      const fields = stat.slice(stat.lastIndexOf(")") + 2).split(" ");
      return { pid: Number(pid), parent: Number(fields[1]), started: Number(fields[19]) };
    } catch {
      return [];
    }
  });
  const below = (pid) => all.filter(({ parent }) => parent === pid).flatMap((each) => [each, ...below(each.pid)]);
  return below(root).filter(({ started }) => started >= since).map(({ pid }) => pid);
}

function start({ command, args, env, scriptFile, outputFile }, control) {
  const url = "http://127.0.0.1:" + forwarder.address().port;
  const direct = ["127.0.0.1", process.env.no_proxy ?? process.env.NO_PROXY].filter(Boolean).join();
  const output = openSync(outputFile, "a");
  // The command goes by file, so that an agent's pkill -f finds none of its words.
  writeFileSync(scriptFile, command);
  const agent = spawn("bash", [scriptFile, ...args], {
    detached: true,
    stdio: ["ignore", output, output],
    env: {
      ...process.env,
      ...env,
      no_proxy: direct,
      NO_PROXY: direct,
      OPENAI_BASE_URL: url + "/v1",
      OPENAI_API_KEY: token,
      ANTHROPIC_BASE_URL: url,
      ANTHROPIC_API_KEY: token,
    },
  });
  agent.on("spawn", () => console.log("started"));
  const kill = (pid, signal) => {
    try {
      process.kill(pid, signal);
    } catch {}
  };
  const stop = (time) => {
    const commands = time > 0 ? descendantsSince(agent.pid, time) : [];
    kill(-agent.pid, "SIGTERM");
    for (const pid of commands) kill(pid, "SIGKILL");
    setTimeout(kill, 2000, -agent.pid, "SIGKILL");
  };
  control.once("data", (time) => stop(parseFloat(time))).on("close", () => stop(0));
  agent.on("exit", (code, signal) => {
    const report = post("${EXIT_PATH}?status=" + (code ?? 128 + constants.signals[signal]));
    report.on("response", () => process.exit()).on("error", () => process.exit()).end();
  });
}

forwarder.listen(0, "127.0.0.1", () => {
  post("${START_PATH}").on("response", (control) => {
    createInterface(control).on("error", () => {}).once("line", (line) => start(JSON.parse(line), control));
  }).end();
});
`;
