import { readFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { GraderError } from "../../../experiments/benchmarks/task.ts";
import { SandboxLost } from "../../../harness/sandbox/sandbox.ts";
import { scratch } from "../../support/files.ts";
import { describeNeeding, program, variable } from "../../support/needs.ts";
import { testImage } from "../../support/sandboxes.ts";
import { attempt, harborTask, load, sandboxes, verifier } from "./fixtures.ts";

const taskOf = async (files) => (await load(scratch(harborTask("one", files)))).tasks[0];
const writeProgram = (body) =>
  `cat >answer.sh <<'END'\n${body}\nEND\nbash answer.sh </dev/null >/dev/null 2>&1 || true\n`;
const SOLVE = writeProgram("echo 42");
const JUDGE = '[ "$answer" = 42 ] && echo 1 >"$logs/reward.txt" || echo 0 >"$logs/reward.txt"';
/** Kills the shell that serves this local sandbox: the last ancestor before the process that runs the test. */
const KILL_SANDBOX = `p=$$; while q=$(ps -o ppid= -p $p) && ((q > 1 && q != ${process.pid})); do p=$q; done; ((q == ${process.pid})) && kill -9 $p`;
const NOT_FOUND = "test.sh: line 3: uv: command not found";

/** A verifier that runs `first`, and then the agent's program. */
const running = (first) => ({
  "tests/test.sh": verifier(`${first}\nanswer=$(bash answer.sh)\n${JUDGE}`),
  "solution/solve.sh": `#!/bin/bash\n${SOLVE}`,
});

/** A shell condition that follows `pattern` on its uses, 1 for true, and then repeats the last. It needs `local`. */
function sequence(pattern) {
  const file = join(scratch({ uses: "" }), "uses");
  return {
    next: `{ echo >>${file}; p=${pattern}; n=$(wc -l <${file}); [ "\${p:n > \${#p} ? -1 : n - 1:1}" = 1 ]; }`,
    uses: () => readFileSync(file, "utf8").length,
  };
}

const locally = async (files, command, options) => attempt(await taskOf(files), sandboxes("local"), command, options);

describe("a grading that reaches the agent's program", () => {
  test.each([
    ["exits 3 under set -e", "set -e", "exit 3", "no_reward"],
    ["prints what a failed install would", "", `echo '${NOT_FOUND}' >&2`, "verifier_setup_failed"],
    ["prints that and exits", "set -e", `echo '${NOT_FOUND}' >&2; exit 127`, "verifier_setup_failed"],
  ])("is final when that program %s only once", async (_, first, fault, flag) => {
    // Its first use is the agent's own.
    const works = sequence("101");
    const grade = await locally(running(first), writeProgram(`if ${works.next}; then echo 42; else ${fault}; fi`));
    expect(grade).toMatchObject({ resolved: false, reward: 0, flags: [flag] });
    expect(works.uses()).toBe(2);
  });

  test("is final even when the control's download fails for a moment", async () => {
    const files = running(`set -e; ${sequence("1001").next} || exit`);
    expect(await locally(files, writeProgram("exit 3"))).toMatchObject({ resolved: false, flags: ["no_reward"] });
  });

  test("is a failure when the program's output makes a bad reward", async () => {
    const files = {
      "tests/test.sh": verifier('bash answer.sh >"$logs/reward.txt"'),
      "solution/solve.sh": `#!/bin/bash\n${writeProgram("echo 1")}`,
    };
    expect(await locally(files, writeProgram("echo oops"))).toMatchObject({ resolved: false, flags: ["bad_reward"] });
  });

  test("is an error when the reference solution fails the same way", async () => {
    const grading = locally(running("set -e; bash answer.sh; false"), SOLVE);
    await expect(grading).rejects.toThrow("It fails without the agent's work too.");
  });

  test("is a failure when the program kills the sandbox, even if not every time", async () => {
    const works = sequence("01101");
    const command = `cat >answer.sh <<'END'\n${works.next} && echo 42 || { ${KILL_SANDBOX}; }\nEND`;
    expect(await locally(running(""), command)).toMatchObject({ resolved: false, flags: ["sandbox_broken"] });
  });

  test("is left to the driver when the sandbox dies with the agent's live process", async () => {
    const files = running(`${sequence("01").next} || { ${KILL_SANDBOX}; }`);
    await expect(locally(files, `${SOLVE}sleep 600 >/dev/null 2>&1 &`)).rejects.toThrow(SandboxLost);
  });

  test("is repeated when something else kills the sandbox once", async () => {
    const calm = sequence("01");
    const files = running(`${calm.next} || { ${KILL_SANDBOX}; }`);
    const grade = await locally(files, SOLVE);
    expect([grade.resolved, grade.flags, calm.uses() > 1]).toEqual([true, undefined, true]);
  });
});

describe.each([
  ["writes 0", `{ echo '${NOT_FOUND}'; echo 0 >"$logs/reward.txt"; exit; }`],
  ["writes nothing", "exit 1"],
  ["writes 0 and says nothing", `{ : curl; echo 0 >"$logs/reward.txt"; exit; }`],
])("a verifier that %s when its download fails", (_, onFailure) => {
  const downloading = (pattern) => running(`${sequence(pattern).next} || ${onFailure}`);

  test.each(["01", "0101", "01001"])("is tried again after the outage %s", async (pattern) => {
    const grade = await locally(downloading(pattern), SOLVE);
    expect([grade.resolved, grade.flags]).toEqual([true, undefined]);
  });

  test.each(["0", "010"])("gives an error in the outage %s", async (pattern) => {
    await expect(locally(downloading(pattern), SOLVE)).rejects.toThrow(GraderError);
  });
});

describe("a verifier whose download fails once", () => {
  const failing = (before = "") => `${before}\n${sequence("01").next} || { echo '${NOT_FOUND}'; exit 1; }`;

  test("gives a flaky program one chance, not two", async () => {
    const works = sequence("101");
    const grade = await locally(running(`set -e; ${failing()}`), writeProgram(`${works.next} && echo 42`));
    expect([grade.resolved, works.uses()]).toEqual([false, 2]);
  });

  test("may have read the task's own files, and what the agent installed", async () => {
    const install = "echo pytest >requirements.txt; mkdir -p $HOME/.cache; echo x >$HOME/.cache/pip";
    const files = running(failing("cat notes.txt requirements.txt $HOME/.cache/pip"));
    expect(await locally(files, SOLVE + install)).toMatchObject({ resolved: true });
  });

  test("runs again in the same sandbox where the agent left a process", async () => {
    const grade = await locally(running(failing()), `${SOLVE}sleep 600 >/dev/null 2>&1 &`);
    expect(grade).toMatchObject({ resolved: true });
  });

  test.each([
    ["before its download", (once) => `${once}; ${failing()}`, "cannot run twice in one sandbox"],
    ["after its download", (once) => `${failing()}; ${once}`, true],
  ])(
    "and that cannot run twice %s is not scored against an agent with a live process",
    async (_, script, outcome) => {
      const grading = locally(running(script("mkdir tools || exit")), `${SOLVE}sleep 600 >/dev/null 2>&1 &`);
      const seen = await grading.then(
        ({ resolved }) => resolved,
        ({ message }) => message,
      );
      expect(String(seen)).toContain(String(outcome));
    },
    60_000,
  );

  test("runs again in a new sandbox of its own, with the same artifacts", async () => {
    const toml = 'artifacts = ["answer.sh"]\n[verifier]\nenvironment_mode = "separate"';
    expect(await locally({ ...running(failing()), "task.toml": toml }, SOLVE)).toMatchObject({ resolved: true });
  });
});

describeNeeding("a failed install after the agent's program has run", [program("bwrap")], () => {
  test.each([
    ["is tried again if the grading used the network", ": </dev/tcp/127.0.0.1/8000", "[ -e /tmp/outage ]", true],
    ["is a failure if it fails each time", ": </dev/tcp/127.0.0.1/8000", "grep -q echo.43 answer.sh", false],
    ["is final if it is only words", ":", "[ -e /tmp/outage ]", false],
  ])("%s", async (_, download, fails, resolved) => {
    const install = `if ${fails}; then (${download}); echo '${NOT_FOUND}'; exit 1; fi`;
    const task = await taskOf({
      ...running(`bash answer.sh; ${install}`),
      "task.toml": "[environment]\nallow_internet = false",
    });
    const work = writeProgram("echo 42 # not echo 43");
    const grade = await attempt(task, sandboxes("bubblewrap"), work, { inFirst: "touch /tmp/outage" });
    expect([grade.resolved, grade.flags]).toEqual([resolved, resolved ? undefined : ["verifier_setup_failed"]]);
  });
});

describeNeeding("an agent that leaves a job running", [program("bwrap")], () => {
  const JOB = "sleep 600 >/dev/null 2>&1 &";
  const isolated = async (files, command) =>
    attempt(
      await taskOf({ "task.toml": "[environment]\nallow_internet = false", ...files }),
      sandboxes("bubblewrap"),
      command,
    );

  test("has failed if it wrote no answer, though the verifier's complaint names a temporary folder", async () => {
    const files = running("set -e; d=$(mktemp -d); cp -r . $d; cat $d/answer.sh");
    expect(await isolated(files, JOB)).toMatchObject({ resolved: false, flags: ["no_reward"] });
  });

  test("is not graded on what the job writes during the control", async () => {
    const files = { ...running("set -e; touch /tmp/begun"), "solution/solve.sh": `#!/bin/bash\nsleep 8\n${SOLVE}` };
    const late = `(until [ -e /tmp/begun ]; do sleep 0.1; done; sleep 5; echo 'echo 42' >answer.sh) >/dev/null 2>&1 &`;
    expect(await isolated(files, late)).toMatchObject({ resolved: false, flags: ["no_reward"] });
  });

  test("is not blamed for a failed download because the job reads its own files", async () => {
    const files = running(`rmdir /tmp/outage 2>/dev/null && { sleep 1; echo '${NOT_FOUND}'; exit 1; }`);
    const polling = "mkdir /tmp/outage; echo x >app.conf; while :; do cat app.conf; sleep 0.2; done >/dev/null 2>&1 &";
    expect(await isolated(files, SOLVE + polling)).toMatchObject({ resolved: true });
  });
});

describeNeeding("an agent in a container", [program("podman"), variable("ABLATE_TEST_IMAGE")], () => {
  const toml = `[environment]\ndocker_image = "${testImage}"\nallow_internet = false`;
  const inPodman = async (files, command, options) =>
    attempt(await taskOf({ "task.toml": toml, ...files }), sandboxes("podman"), command, options);
  // As in Terminal-Bench, the script goes on after a failed install and writes 0.
  const APT = running(`apt-get install -y bash || { echo '${NOT_FOUND}'; echo 0 >"$logs/reward.txt"; exit; }`);
  const HOLD_LOCK = `python3 -c 'import fcntl, time
f = open("/var/lib/dpkg/lock-frontend", "w"); fcntl.lockf(f, fcntl.LOCK_EX); open("/run/held", "w"); time.sleep(600)' >/dev/null 2>&1 &
    until [ -e /run/held ]; do sleep 0.05; done`;

  test.each([
    [
      "has a program that removes bash",
      writeProgram("[ ! -e /tests ] || rm /usr/bin/bash"),
      /^sandbox_broken$/,
      /bash/,
    ],
    ["removes tar", "rm /usr/bin/tar", /^sandbox_broken$/, /tar/],
    ["interrupts dpkg", "echo >/var/lib/dpkg/updates/0000", /^verifier_setup_failed$/, /dpkg was interrupted/],
    ["holds dpkg's lock", HOLD_LOCK, /^verifier_setup_failed$/, /Could not get lock/],
  ])("has failed when it %s", { timeout: 300_000 }, async (_, damage, flag, log) => {
    expect(await inPodman(APT, SOLVE + damage)).toMatchObject({
      resolved: false,
      flags: [expect.stringMatching(flag)],
      log: expect.stringMatching(log),
    });
  });

  // Only the first sandbox has this file, so a second grading would pass.
  const onlyFirst = { inFirst: "touch /var/cache/unlucky" };

  test("gets no second chance for a flaky program outside its working directory", async () => {
    const flaky = `[ ! -e /var/cache/unlucky ] || { echo '${NOT_FOUND}' >&2; exit 127; }; echo 42`;
    const files = running("set -e; [ -e answer.sh ] || { cp /opt/answer.sh .; sleep 0.05; }");
    const grade = await inPodman(files, `cd /opt; ${writeProgram(flaky)}`, onlyFirst);
    expect(grade).toMatchObject({ resolved: false, flags: ["verifier_setup_failed"] });
  }, 300_000);

  test("gets no second chance for a flaky service", async () => {
    const serve = `mkdir /srv/www; cd /srv/www; python3 -m http.server 8000 >/dev/null 2>&1 &
      until (: </dev/tcp/127.0.0.1/8000) 2>/dev/null; do sleep 0.05; done`;
    const ask =
      "set -e; [ -e answer.sh ] || { : </dev/tcp/127.0.0.1/8000; [ -e /var/cache/asked ] || { touch /var/cache/asked; exit 1; }; echo 'echo 42' >answer.sh; }";
    const grade = await inPodman(running(ask), serve);
    expect(grade).toMatchObject({ resolved: false, flags: ["no_reward"] });
  }, 300_000);

  test("is not blamed for a failed download after it has changed dpkg's records", async () => {
    const files = running(`dpkg -l >/dev/null; [ ! -e /var/cache/unlucky ] || { echo '${NOT_FOUND}'; exit 1; }`);
    expect(await inPodman(files, `${SOLVE}echo >>/var/lib/dpkg/status`, onlyFirst)).toMatchObject({ resolved: true });
  }, 300_000);
});
