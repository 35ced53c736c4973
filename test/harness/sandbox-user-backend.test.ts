import { execFile } from "node:child_process";
import { appendFileSync, cpSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { promisify } from "node:util";
import { afterAll, describe, expect, test } from "vitest";
import { loadGrid, openRun, runSweep } from "../../experiments/index.ts";
import { PackFile } from "../../harness/sandbox/checkpoints/store.ts";
import { sandboxContract } from "../../harness/sandbox/contract/contract.ts";
import { SandboxError, SandboxLost } from "../../harness/sandbox/sandbox.ts";
import { UsageError } from "../../util/errors.ts";
import { packagePath } from "../../util/package.ts";
import { localQueue, needsRedis, oneArm } from "../queue/support.ts";
import { scratch } from "../support/files.ts";
import { describeNeeding } from "../support/needs.ts";
import { environmentSpec, sandboxKinds, sh, testImage, testSandboxes } from "../support/sandboxes.ts";
import { chatServer, rowsOf, study } from "../support/study.ts";
import { playing } from "../support/turns.ts";

const podman = sandboxKinds.find(({ kind }) => kind === "podman");
const providerOf = (source, settings = {}) =>
  testSandboxes({ kind: "./mine.ts", ...settings }, { baseDir: scratch({ "mine.ts": source }) });
const starting = (shell) => `export default () => ({ prepare: () => ({ start: () => (${shell}) }) })`;
const start = async (provider, spec = {}) => (await provider.prepare(environmentSpec(spec))).start("home");

function exampleCopy() {
  const folder = scratch();
  cpSync(packagePath("examples"), folder, { recursive: true });
  const load = (...settings) =>
    loadGrid(join(folder, "podman-runtime.yaml"), { settings: [`sandbox.image=${testImage ?? "any"}`, ...settings] });
  return { folder, load };
}

describe("a back end that is wrong", () => {
  test.each([
    ["sandbox.options.runtim=crun", /podman-runtime.ts: options.runtim.*runtime/],
    ["sandbox.options.runtime=[1]", /options.runtime/],
    ["sandbox.kind=./absent.ts", /absent.ts/],
    ["sandbox.kind=./gate.yaml", /or a file such as/],
    ["sandbox.kind=podman", /options.*back end of your own/],
  ])("is refused when its grid is loaded: %s", async (setting, message) => {
    const loading = exampleCopy().load(setting);
    await expect(loading).rejects.toThrow(UsageError);
    await expect(loading).rejects.toThrow(message);
  });

  test.each([
    ["export default {}", {}, /default export must be a function/],
    ["export default () => ({})", {}, /prepare method/],
    ['export default () => { throw new Error("no token") }', {}, /mine.ts: no token/],
    ["export default () => ({ prepare() {} })", {}, /must give a start method/],
    ['export default () => ({ prepare() {}, whyNot: async () => "no GPUs" })', {}, /mine.ts: no GPUs/],
    ["export default () => ({ prepare() {}, whynot() {} })", {}, /Did you mean "whyNot"/],
    [starting("{ argv: ['bash'], setUp: ':' }"), {}, /Did you mean "setup"/],
    [starting("{}"), { image: { name: "debian" } }, /needs the image debian.*did not say which image/],
    [starting("{}"), { mounts: { tasks: packagePath("tasks") } }, /cannot bring in the host's files/],
  ])("is refused before a sandbox starts: %s", async (source, spec, message) => {
    const starts = start(providerOf(source), spec);
    await expect(starts).rejects.toThrow(UsageError);
    await expect(starts).rejects.toThrow(message);
  });

  test.each([
    ["{}", /must give either argv, or stdin and stdout/],
    ['Promise.reject(new Error("out of quota"))', /mine.ts: out of quota/],
    ['{ argv: ["no-such-program"] }', /did not start.*ENOENT/],
    ['{ argv: ["bash"] }', /did not start: its bash can see this machine's files/],
  ])("fails as infrastructure when it starts %s", async (shell, message) => {
    const starts = start(providerOf(starting(shell)));
    await expect(starts).rejects.toThrow(SandboxError);
    await expect(starts).rejects.toThrow(message);
  });
});

describeNeeding("a back end of the user's", podman.missing, () => {
  const run = ["podman", "run", "--rm", "-i", "--network", "none", testImage];

  test("is refused if its bash is not process 1", async () => {
    const argv = JSON.stringify([...run, "sh", "-c", "bash; :"]);
    await expect(start(providerOf(starting(`{ argv: ${argv}, env: process.env }`)))).rejects.toThrow("process 1");
  });

  test("is refused if it gives a network to a task that must have none", async () => {
    const argv = JSON.stringify(["podman", "run", "--rm", "-i", "--network", "private", testImage, "bash"]);
    await expect(start(providerOf(starting(`{ argv: ${argv}, env: process.env }`)))).rejects.toThrow("has a route");
  });

  test("may reach its bash over a connection, whose loss is the sandbox's", async () => {
    const provider = providerOf(`
      import { spawn } from "node:child_process";
      import { once } from "node:events";
      import { connect, createServer } from "node:net";
      export default async () => {
        const server = createServer({ allowHalfOpen: true }, (socket) => {
          const bash = spawn("podman", ${JSON.stringify([...run.slice(1), "bash"])});
          socket.on("error", () => bash.stdin.end()).pipe(bash.stdin);
          bash.stdout.on("data", (bytes) => (bytes.includes("cut here") ? socket.resetAndDestroy() : socket.write(bytes)));
          bash.on("exit", () => socket.end());
          socket.on("close", () => bash.stdin.end());
        });
        await once(server.listen(0, "127.0.0.1"), "listening");
        const start = () => {
          const socket = connect(server.address().port, "127.0.0.1");
          return { stdin: socket, stdout: socket, close: () => socket.destroy() };
        };
        return { prepare: () => ({ start }), close: () => once(server.close(), "close") };
      };`);
    const environment = await provider.prepare(environmentSpec({ files: scratch({ given: "1\n" }) }));
    expect(environment.unenforced).toEqual(["memory_mb", "processes"]);
    const sandbox = await environment.start("home");
    await sh(sandbox, "echo 2 >>given; rm /etc/issue");
    const store = new PackFile(await provider.temporaryPath());
    const { id } = await sandbox.checkpoint(store);
    await expect(sh(sandbox, "echo cut here; sleep 100")).rejects.toThrow(SandboxLost);
    const restored = await environment.restore("home", store, id);
    expect(await sh(restored, "cat given; ls /etc/issue*")).toBe("1\n2\n/etc/issue.net\n");
    store.close();
  });

  test("whose sandboxes end at some age gives an error, and its failed clean-up only a notice", async () => {
    const argv = JSON.stringify([...run.toSpliced(2, 0, "--timeout=4"), "bash"]);
    const source = `const fail = () => { throw new Error("no answer"); };
      export default () => ({ close: fail, prepare: () => ({ release: fail, start: () => ({ argv: ${argv}, env: process.env }) }) });`;
    const server = await chatServer({ reply: playing(["sleep 8; touch done"]) });
    const [sandbox, notices] = [{ kind: "./mine.ts" }, []];
    const grid = study({ server, sandbox, files: { "mine.ts": source }, defaults: oneArm });
    expect(rowsOf(await grid.run({ onNotice: (text) => notices.push(text) }))).toMatchObject([
      { status: "error", error: expect.stringContaining("may limit its age") },
    ]);
    expect(notices.join()).toContain("could not clean up: no answer");
  });

  test("the example has at most 40 lines, and passes the contract under node:test", { timeout: 600_000 }, async () => {
    expect(readFileSync(packagePath("examples/podman-runtime.ts"), "utf8").split("\n").length).toBeLessThanOrEqual(41);
    const argv = ["--test-reporter=tap", packagePath("examples/podman-runtime.contract.mjs")];
    const env = { ...process.env, IMAGE: testImage };
    const { stdout } = await promisify(execFile)(process.execPath, argv, { env }).catch((error) => error);
    expect(stdout).toMatch(/# pass 2\d\n# fail 0/);
  });

  test("the example runs a grid with a fork, records what it cannot enforce, and is part of the run", async () => {
    const { folder, load } = exampleCopy();
    const [out, notices] = [join(folder, "run"), []];
    await runSweep(await load("sandbox.cpus=1"), { out, onNotice: (text) => notices.push(text) });
    const run = openRun(out);
    expect(rowsOf(run).map(({ gate, resolved }) => [gate, resolved])).toEqual([
      ["off", false],
      ["on", true],
    ]);
    expect(run.unenforced).toEqual(["cpus", "memory_mb"]);
    expect(notices).toEqual([expect.stringContaining("cannot enforce the limit cpus")]);

    await runSweep(await load("sandbox.cpus=1", "sandbox.image_cache_gb=5"), { out });
    appendFileSync(join(folder, "podman-runtime.ts"), "// edited\n");
    await expect(runSweep(await load("sandbox.cpus=1"), { out })).rejects.toThrow(
      /source of .*podman-runtime.ts changed/,
    );
  });
});

describeNeeding("a back end of the user's under a queue", [...podman.missing, ...needsRedis], () => {
  test("travels to a worker that allows code, and to no other", async () => {
    const { folder, load } = exampleCopy();
    const grid = await load("sandbox.allow_host_loopback=true");
    // A worker has only what the coordinator sends.
    rmSync(join(folder, "podman-runtime.ts"));
    const { backend, worker } = await localQueue();
    const out = join(folder, "run");
    const running = runSweep(grid, { out, backend });
    expect(`${await worker({ allowLocal: false }).ended}`).toMatch(/--allow-local.*localhost.*--allow-code/s);
    worker({ allowCode: true });
    await running;
    expect(rowsOf(openRun(out)).map(({ resolved }) => resolved)).toEqual([false, true]);
    expect(openRun(out).manifest.starts[0].sandboxes).toEqual(["./podman-runtime.ts"]);
  });
});

const WITHOUT_IMAGES = `import { existsSync, mkdirSync, utimesSync } from "node:fs";
const system = ["/usr", "/bin", "/lib", "/lib64", "/etc/alternatives"].filter(existsSync);
function start(root) {
  for (const folder of [root + "/tmp", root + "/root"]) {
    mkdirSync(folder, { recursive: true });
    utimesSync(folder, 0, 0);
  }
  return { argv: [
    ..."bwrap --unshare-all --as-pid-1 --die-with-parent --uid 0 --gid 0 --hostname sandbox".split(" "),
    ...["--cap-drop", "ALL", "--cap-add", "CAP_DAC_OVERRIDE", "--bind", root, "/"],
    ...system.flatMap((folder) => ["--ro-bind", folder, folder]),
    ..."--proc /proc --dev /dev --setenv HOME /root bash".split(" "),
  ] };
}
export default ({ scratch }) => ({
  whyNot: (spec) => (spec.network === "none" ? undefined : "it has no network"),
  prepare: () => ({ singleUser: true, start: () => start(scratch.path()) }),
});`;

describeNeeding(
  "a back end that runs no images",
  sandboxKinds.find(({ kind }) => kind === "bubblewrap").missing,
  () => {
    const folder = mkdtempSync(join(tmpdir(), "ablate-test-"));
    writeFileSync(join(folder, "mine.ts"), WITHOUT_IMAGES);
    afterAll(() => rmSync(folder, { recursive: true }));
    sandboxContract({ kind: "./mine.ts" }, { test, after: afterAll }, folder);
  },
);
