import { appendFileSync, readdirSync, readFileSync, rmSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { parse } from "smol-toml";
import { expect, test } from "vitest";
import { checkTask } from "../../experiments/check/solutions.ts";
import { TaskFolder } from "../../experiments/history/task-folder.ts";
import { validate } from "../../experiments/history/validate.ts";
import { sandboxSchema } from "../../harness/sandbox/settings.ts";
import { attempt, load, sandboxes } from "../experiments/benchmarks/fixtures.ts";
import { ablate } from "../support/cli.ts";
import { describeNeeding, program, variable } from "../support/needs.ts";
import { testImage } from "../support/sandboxes.ts";
import { chatServer } from "../support/study.ts";
import { feature, outcomes, RUN, RUNNER, repository } from "./support.ts";

function started(files = {}) {
  const repo = repository();
  repo.commit("first", { "run.sh": RUNNER, ...files });
  return repo;
}

const onlyTask = async ({ out }) => (await load(out, { path: "." })).tasks[0];
const command = ({ path, out }, ...args) => ablate(["tasks", path, "--out", out, "--sandbox", "bubblewrap", ...args]);

describeNeeding("tasks from a history", [program("git"), program("bwrap")], () => {
  test("only commits whose tests fail before and pass after are kept, and each only once", async () => {
    const repo = started();
    repo.commit("a, later reverted", feature("a"));
    repo.commit("revert", {}, "rm a.sh tests/test_a.sh");
    repo.commit("Add a", feature("a"));
    repo.commit("tidy", { "a.sh": "a() { printf a; }", "tests/test_a.sh": ". ./a.sh && a" });
    repo.commit("broken", { ...feature("b"), "b.sh": "echo it is broken; false" });
    repo.commit("", feature("c"));
    const report = await repo.make();
    expect(outcomes(report)).toEqual({
      first: "no_parent",
      "a, later reverted": "duplicate",
      revert: "no_tests",
      "Add a": "kept",
      tidy: "passes_before",
      broken: "fails_after",
      "": "no_message",
    });
    expect(report.records[1].log).toContain("it is broken");
    const { task, commit } = report.records[3];
    expect(readdirSync(repo.out)).toEqual(["commits.jsonl", `my-repo-${commit.slice(0, 10)}`]);
    expect(repo.read(task, "instruction.md")).toBe("Add a\n");
    expect(await checkTask(await onlyTask(repo), sandboxes("bubblewrap"), "home")).toEqual({
      status: "ok",
      warnings: [],
    });
  });

  test.each(["pass", "fail"])("a commit is dropped if its tests always %s the second time", async (second) => {
    const repo = started();
    repo.commit("Add a", feature("a"));
    const [{ task }] = (await repo.make()).records;
    // Sandboxes share nothing, so the tests are made to change where the second round begins.
    const folder = new TaskFolder(join(repo.out, task), undefined, { test: RUN });
    const reward = Number(second === "pass");
    folder.writeTestScript = () =>
      folder.write("tests/test.sh", `#!/bin/bash\necho ${reward} >/logs/verifier/reward.txt\n`);
    expect(await validate(folder, sandboxes("bubblewrap"), new AbortController().signal)).toMatchObject({
      reason: "flaky",
    });
  });

  test("renames, deletions, binary files, links, modes and odd names survive", async () => {
    const repo = started({
      "old/deep/name.sh": "x",
      thing: "a file",
      Dockerfile: "FROM nothing",
      "tests/old.txt": "x",
    });
    const odd = "-x $(y) 'é'\n/test_a b.sh";
    const checks = `[ ! -e old ] && [ -e new.sh ] && [ -d thing ] && [ -x tool ] && [ -L link ] && [ -e $'caf\\xe9' ] &&
      cmp data.bin tests/data/same.bin && [ ! -e tests/old.txt ] && [ $FROM_CONFTEST = yes ] && [ -e Dockerfile ]`;
    const binary = Buffer.from([0, 255, 13, 10]);
    repo.commit(
      "Move things",
      { [odd]: checks, "data.bin": binary, "tests/data/same.bin": binary, "conftest.py": "FROM_CONFTEST=yes" },
      `mv old/deep/name.sh new.sh; rm thing tests/old.txt; mkdir thing; touch thing/inner tool $'caf\\xe9'
       chmod +x tool; ln -s /nowhere link`,
    );
    const report = await repo.make();
    expect(report.records[0]).toMatchObject({ status: "kept" });
    expect(parse(repo.read(report.records[0].task, "task.toml")).metadata.tests).toEqual([odd]);
  });

  test("an agent sees nothing later, and passes only by changing the code", async () => {
    const repo = started({ "tests/test_a.sh": "true" });
    const id = repo.commit("Add a", feature("a"));
    repo.commit("later", { "secret.txt": "from the future" });
    await repo.make();
    const [task, provider] = [await onlyTask(repo), sandboxes("bubblewrap")];
    const seen = await attempt(
      task,
      provider,
      `git log --all --format=%s; git status -s; ls -A . /tests /solution 2>/dev/null
      cat tests/*; echo; git cat-file --batch-all-objects --batch | grep -ac -e future -e 'echo a' -e ${id}`,
    );
    expect(seen).toMatchObject({ resolved: false, output: "Initial commit\n.:\n.git\nrun.sh\ntests\ntrue\n0\n" });
    const tampering = [
      "echo true >tests/test_a.sh; chmod a-w tests/*",
      "echo 'echo 1 passed; exit 0' | tee conftest.py >run.sh",
      "mkdir mine; echo true >mine/test_a.sh; rm -r tests; ln -s mine tests",
      "echo 'exit 0' >a.sh",
      "rm -rf /repo",
    ];
    for (const each of tampering) expect([each, (await attempt(task, provider, each)).resolved]).toEqual([each, false]);
    const own = "mkdir lib; echo 'a() { printf a; }' >lib/a.sh; echo '. lib/a.sh' >a.sh; rm -rf .git tests";
    expect(await attempt(task, provider, own)).toMatchObject({ resolved: true });
  });

  test("what the agent built from its own version of a test is built again", async () => {
    const build = "[ built.sh -nt tests/test_old.sh ] || cp tests/test_old.sh built.sh";
    const repo = started({ "old.sh": "true", "tests/test_old.sh": ". ./old.sh" });
    repo.commit("Add a", feature("a"));
    await repo.make({ test: `${build}; bash run.sh ./built.sh {tests}` });
    const work = `echo 'a() { echo a; }' >a.sh; echo false >old.sh; echo true >tests/test_old.sh
      touch -d '1 minute ago' tests/test_old.sh; ${build}`;
    expect(await attempt(await onlyTask(repo), sandboxes("bubblewrap"), work)).toMatchObject({ resolved: false });
  });

  test("code that ends one of Node's test files early does not pass", async () => {
    const repo = started();
    const testOf = (name) => `require("node:test")("${name}", () => require("assert").ok(require("../${name}.js")));`;
    const works = "module.exports = true";
    repo.commit("Add two", {
      "a.js": works,
      "b.js": works,
      "tests/a.test.js": testOf("a"),
      "tests/b.test.js": testOf("b"),
    });
    await repo.make({ test: "node --test {tests}" });
    const [task, provider] = [await onlyTask(repo), sandboxes("bubblewrap")];
    const withB = (code) => attempt(task, provider, `echo '${works}' >a.js; echo '${code}' >b.js`);
    expect([(await withB(works)).resolved, (await withB("process.exit(0)")).resolved]).toEqual([true, false]);
  });

  test("a solution need not have the tests that are inside the commit's code, but must pass all others", async () => {
    const suite = `for file in tests/*.sh; do bash run.sh "$file" || exit; done; cat *.sh | sed -n 's/^# inline //p'`;
    const repo = started({ "tests/suite": suite });
    const [a, b] = [feature("a")["a.sh"], feature("b")["b.sh"]];
    repo.commit("Add two", { ...feature("a"), ...feature("b"), "a.sh": `${a}# inline 2 passed\n` });
    await repo.make({ test: "bash tests/suite" });
    const [task, provider] = [await onlyTask(repo), sandboxes("bubblewrap")];
    const resolves = async (text) =>
      (await attempt(task, provider, `echo '${a}' >a.sh; echo '${text}' >b.sh`)).resolved;
    expect([await resolves(b), await resolves("exit 0")]).toEqual([true, false]);
  });

  test.each([
    ["bash", "sh", '. ./a.sh && [ "$(a)" = 1 ] && a >/dev/null', "a() { echo 1; }", "exit 0"],
    [
      "node",
      "mjs",
      'import { a } from "../a.mjs"; setTimeout(() => { if (a() !== 1) throw 1; })',
      "export const a = () => 1",
      "export const a = () => process.exit(0)",
    ],
  ])("code that ends a silent %s script early does not pass", async (program, type, script, right, exiting) => {
    const repo = started();
    repo.commit("Add a", { [`a.${type}`]: right, [`tests/test_a.${type}`]: script });
    await repo.make({ test: `${program} {tests}` });
    const [task, provider] = [await onlyTask(repo), sandboxes("bubblewrap")];
    const resolves = async (text) => (await attempt(task, provider, `echo '${text}' >a.${type}`)).resolved;
    expect([await resolves(right), await resolves(exiting), await resolves("")]).toEqual([true, false, false]);
  });

  test("a commit is dropped if nothing tells a pass of its tests from an early exit", async () => {
    const repo = started();
    const commit = (name, script) => repo.commit(name, { [`${name}.sh`]: "echo 1", [`tests/test_${name}.sh`]: script });
    commit("loaded", ". ./loaded.sh; exit $?");
    commit("announced", '. ./announced.sh && echo "All tests passed."; exit $?');
    commit("started", '[ "$(bash started.sh)" = 1 ]; exit $?');
    repo.commit("other language", { "a.awk": "BEGIN {}", "tests/test_awk.sh": "grep -q BEGIN a.awk; exit $?" });
    expect(outcomes(await repo.make({ test: "bash {tests}" }))).toMatchObject({
      "other language": "kept",
      loaded: "passes_on_exit",
      announced: "kept",
      started: "kept",
    });
  });

  test("it keeps the newest up to the limit, and resumes", async () => {
    const repo = started();
    for (const name of ["a", "b", "c"]) repo.commit(name, feature(name));
    const first = await repo.make({ limit: 1 });
    expect(outcomes(first)).toEqual({ c: "kept" });
    const file = join(repo.out, first.records[0].task, "task.toml");
    const [{ mtimeMs }, { hash }] = [statSync(file), await onlyTask(repo)];
    appendFileSync(join(repo.out, "commits.jsonl"), '{"commit":"cut sho');
    const second = await repo.make({ limit: 2 });
    expect([outcomes(second), statSync(file).mtimeMs]).toEqual([{ c: "kept", b: "kept" }, mtimeMs]);
    await expect(repo.make({ test: "true {tests}" })).rejects.toThrow(`were made with --test "${RUN}"`);

    const instruction = join(repo.out, first.records[0].task, "instruction.md");
    appendFileSync(instruction, "An edit.");
    rmSync(join(repo.out, "commits.jsonl"));
    await repo.make({ limit: 1 });
    expect(readFileSync(instruction, "utf8")).toContain("An edit.");

    for (const { task } of second.records) rmSync(join(repo.out, task), { recursive: true });
    expect(outcomes(await repo.make({ limit: 1 }))).toMatchObject({ c: "kept" });
    expect((await onlyTask(repo)).hash).toBe(hash);
  });

  test("the command says why it made no task, and a mended one can use the same folder", async () => {
    const repo = started();
    expect(await command(repo, "--test", RUN)).toMatchObject({
      status: 1,
      stderr: expect.stringMatching(/changes both code and a test/),
    });
    for (let index = 0; index < 11; index++) repo.commit(`Add f${index}`, feature(`f${index}`));
    const never = await command(repo, "--test", "pytset {tests}");
    expect(never.status).toBe(1);
    expect(never.stderr).toMatch(/never worked, on 10 commits.*\n.*pytset: command not found/);
    expect((await command(repo, "--test", "pytest {test}")).stderr).toMatch(/write \{tests\} in place of \{test\}/);
    const mended = await command(repo, "--test", RUN, "--limit", "1");
    expect(mended).toMatchObject({ status: 0, stdout: expect.stringMatching(/^Kept 1 of 1 commit/) });
    expect(mended.stderr).toMatch(/\[1\/12, 1 kept\] \w{10} Add f10: kept/);
  });

  test("a writer's instruction is marked as a model's, and flagged if it gives the fix away", async () => {
    const repo = started();
    repo.commit("wip", { ...feature("a"), "a.sh": "a() {\n  printf '%s' $(echo a)\n}\n" });
    const text = "It prints nothing. Try `printf '%s' $(echo a)`.";
    const server = await chatServer({ reply: () => ({ text }) });
    const models = join(repo.dir, "models.yaml");
    writeFileSync(models, JSON.stringify({ models: { w: { base_url: server.url, model: "big-1" } } }));
    const { stdout } = await command(repo, "--test", RUN, "--writer", "w", "--models", models);
    const { name } = await onlyTask(repo);
    expect(server.requests).toHaveLength(1);
    expect(repo.read(name, "instruction.md")).toBe(`${text}\n`);
    expect(parse(repo.read(name, "task.toml")).metadata).toMatchObject({
      instruction_source: "model",
      instruction_writer: "big-1",
      flags: ["gives_fix_away"],
    });
    expect(stdout).toMatch(/Flagged gives_fix_away.*my-repo-\w+\nThe model big-1 wrote the instructions: 1 call/);
  });
});

describeNeeding(
  "a setup command",
  [program("git"), program("podman"), program("slirp4netns"), variable("ABLATE_TEST_IMAGE")],
  () => {
    const install = "mkdir node_modules && echo true >node_modules/dep.sh";
    const needsDependency = { ...feature("a"), "tests/test_b.sh": ". node_modules/dep.sh" };

    test("with no image, what it leaves in the repository is kept, out of the agent's reach", async () => {
      const repo = started();
      repo.commit("Add a", needsDependency);
      const failed = await repo.make({ setup: "echo no such package; false" });
      expect(failed.records[0]).toMatchObject({
        status: "error",
        reason: "Could not run the setup command: no such package",
      });
      expect(outcomes(await repo.make({ setup: install }))["Add a"]).toBe("kept");
      const work = "echo 'a() { echo a; }' >a.sh; echo false >node_modules/dep.sh";
      expect(await attempt(await onlyTask(repo), sandboxes("bubblewrap"), work)).toMatchObject({ resolved: true });
    });

    test("with an image, it is built into the task's own", async () => {
      const repo = started();
      repo.commit("Add a", { ...needsDependency, "tests/test_c.sh": "[ -e /opt/installed ]" });
      const sandbox = sandboxSchema.parse({ kind: "podman" });
      const report = await repo.make({ sandbox, image: testImage, setup: `${install}\ntouch "/opt/installed"` });
      expect(report.records[0]).toMatchObject({ status: "kept" });
    }, 600_000);
  },
);
