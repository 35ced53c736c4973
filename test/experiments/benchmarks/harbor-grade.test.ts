import { existsSync } from "node:fs";
import { join } from "node:path";
import { afterEach, describe, expect, onTestFinished, test, vi } from "vitest";
import { GraderError } from "../../../experiments/benchmarks/task.ts";
import { checkTask } from "../../../experiments/check/solutions.ts";
import { SandboxSession } from "../../../harness/sandbox/channel/session.ts";
import { scratch } from "../../support/files.ts";
import { describeNeeding, program, variable } from "../../support/needs.ts";
import { chatServer, rowsOf, study } from "../../support/study.ts";
import { playing } from "../../support/turns.ts";
import { attempt, harborTask, load, sandboxes, verifier } from "./fixtures.ts";

const taskOf = async (files, settings) => (await load(scratch(harborTask("one", files)), settings)).tasks[0];
const graded = async (files, command = "true", settings = {}) =>
  attempt(await taskOf(files, settings), sandboxes("local"), command);
const writing = (body) => ({ "tests/test.sh": verifier(`cd "$logs"\n${body}`) });

afterEach(() => vi.unstubAllEnvs());

describe("a Harbor verifier", () => {
  test("tells work from no work", async () => {
    expect(await graded({}, "cat notes.txt; echo 42 >answer.txt")).toMatchObject({ resolved: true, output: "notes\n" });
    expect(await graded({})).toMatchObject({ resolved: false, reward: 0 });
  });

  test.each([
    ["echo ' 1.0 ' >reward.txt; exit 3", 1],
    ["echo 0.5 >reward.txt", 0.5],
    [`echo 1 >reward.txt; echo '{"reward": 0, "style": 1}' >reward.json`, 0],
    [`echo '{"a": 1, "b": 0.25}' >reward.json`, 0.25],
  ])("gives the reward that `%s` writes", async (body, reward) => {
    expect(await graded(writing(body))).toMatchObject({ reward, resolved: reward === 1 });
  });

  test.each([
    ["true", "wrote neither"],
    [": >reward.txt", "must hold one number"],
    ["echo [1] >reward.json", "must map names to numbers"],
    ["PATH= uvx pytest; echo 'test.sh: uvx: command not found'; echo 0 >reward.txt", "could not install its tools"],
  ])("gives no verdict after `%s`", async (body, message) => {
    const error = await graded(writing(body)).catch((thrown) => thrown);
    expect(error).toBeInstanceOf(GraderError);
    expect(error.message).toContain(message);
  });

  test("that hangs is the agent's failure only if it ends on the reference solution", async () => {
    // The verifier's time runs out when it says that it hangs, and never because the machine is slow.
    const [SECONDS, HANG] = [777, "{ touch hung; sleep 600; }"];
    const { run } = SandboxSession.prototype;
    const clock = vi.spyOn(SandboxSession.prototype, "run").mockImplementation(function (command, options) {
      if (options.timeoutSeconds !== SECONDS) return run.call(this, command, options);
      const timeUp = new AbortController();
      const watch = setInterval(() => existsSync(join(this.workdir, "hung")) && timeUp.abort(), 20);
      return run.call(this, command, { ...options, signal: timeUp.signal }).finally(() => clearInterval(watch));
    });
    onTestFinished(() => clock.mockRestore());
    const files = (body) => ({
      "task.toml": `[verifier]\ntimeout_sec = ${SECONDS}`,
      "tests/test.sh": verifier(`${body}; echo 1 >"$logs/reward.txt"`),
    });
    const [blamed, excused] = await Promise.allSettled([
      graded(files(`[ -e answer.txt ] || ${HANG}`)),
      graded(files(HANG)),
    ]);
    expect(blamed.value).toMatchObject({ resolved: false, flags: ["tests_timed_out"] });
    expect(excused.reason).toBeInstanceOf(GraderError);
  });

  test("gets only the host's variables that the grid allows, and their values are kept nowhere", async () => {
    vi.stubEnv("JUDGE_KEY", "key-0123456789");
    vi.stubEnv("OTHER", "other-0123456789");
    const files = {
      "task.toml": `[verifier.env]\nA = "\${JUDGE_KEY}"\nB = "\${OTHER:-default}"`,
      ...writing('echo "$A $B"; [ "$A" = key-0123456789 ] && echo 1 >reward.txt'),
    };
    const task = await taskOf(files, { host_env: "JUDGE_KEY" });
    expect(JSON.stringify(task)).not.toContain("0123456789");
    const grade = await attempt(task, sandboxes("local"), 'echo "[$A]"');
    expect(grade).toMatchObject({ resolved: true, log: "[JUDGE_KEY] default\n", output: "[]\n" });
  });
});

describeNeeding("a Harbor verifier under bubblewrap", [program("bwrap")], () => {
  test("is hidden from the agent, and ignores a reward that the agent wrote", async () => {
    const cheat = `ls /tests/* /solution/* 2>/dev/null; mkdir -p /logs/verifier; echo '{"reward":1}' >/logs/verifier/reward.json`;
    expect(await attempt(await taskOf({}), sandboxes("bubblewrap"), cheat)).toMatchObject({
      resolved: false,
      output: "",
    });
  });

  test("in a sandbox of its own is given only the artifacts", async () => {
    const task = await taskOf({
      "task.toml": `artifacts = ["/app/answer.txt", { source = "/app/out", exclude = ["*.tmp"] }, "/app/never"]
        [verifier]
        environment_mode = "separate"
        [[verifier.collect]]
        command = "echo hook >/logs/artifacts/hook"`,
      "tests/test.sh": verifier('find . /logs/artifacts -type f | sort | xargs; echo 1 >"$logs/reward.txt"'),
    });
    const { log } = await attempt(task, sandboxes("bubblewrap"), "mkdir out; touch answer.txt other out/a out/b.tmp");
    expect(log).toBe("./answer.txt ./notes.txt ./out/a /logs/artifacts/hook\n");
  });
});

describeNeeding("a Harbor task in Podman", [program("podman"), variable("ABLATE_TEST_IMAGE")], () => {
  const from = `FROM ${process.env.ABLATE_TEST_IMAGE}\n`;

  test("is built, runs as its user, and keeps the agent's service alive for the verifier", async () => {
    const task = await taskOf({
      "task.toml": `[agent]\nuser = "worker"\n[environment]\nallow_internet = false
        [environment.healthcheck]\ncommand = "test -d /srv/site"`,
      "environment/Dockerfile": `${from}RUN useradd worker && install -d -o worker /srv/site\nWORKDIR /srv/site\n`,
      "solution/solve.sh": "#!/bin/bash\nwhoami >/logs/artifacts/user; sleep 1000 >/dev/null 2>&1 &\n",
      "tests/test.sh": verifier(
        '[ "$PWD $(whoami) $(cat /logs/artifacts/user)" = "/srv/site root worker" ] && pgrep -u worker sleep\n' +
          'echo $((1 - $?)) >"$logs/reward.txt"',
      ),
    });
    expect(await checkTask(task, sandboxes("podman"), "home")).toEqual({ status: "ok", warnings: [] });
  }, 300_000);

  test("lets typed tools write outside its working directory", async () => {
    const write = { name: "write_file", args: { path: "/etc/nginx/site.conf", content: "listen 80;" } };
    const files = {
      "task.toml": `[environment]\ndocker_image = "${process.env.ABLATE_TEST_IMAGE}"\nallow_internet = false`,
    };
    const grid = study({
      server: await chatServer({ reply: playing([write]) }),
      tasks: { one: { test: "grep -q listen /etc/nginx/site.conf", files } },
      sandbox: { kind: "podman" },
      defaults: { actions: "tools" },
    });
    expect(rowsOf(await grid.run())).toMatchObject([{ resolved: true }]);
  }, 300_000);

  test("may have a verifier with an image of its own", async () => {
    const task = await taskOf({
      "task.toml": `artifacts = ["/app/answer.txt"]\n[environment]\nallow_internet = false\n[verifier]\nenvironment_mode = "separate"`,
      "environment/Dockerfile": `${from}WORKDIR /app\n`,
      "tests/Dockerfile": `${from}COPY test.sh /tests/\nWORKDIR /app\n`,
    });
    expect(await checkTask(task, sandboxes("podman"), "home")).toEqual({ status: "ok", warnings: [] });
  }, 300_000);
});
