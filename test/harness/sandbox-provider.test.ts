import { execFileSync, spawn } from "node:child_process";
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { existsSync, readdirSync, readFileSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { homedir } from "node:os";
import { join } from "node:path";
import { afterEach, describe, expect, onTestFinished, test, vi } from "vitest";
import { environmentInPlace } from "../../harness/sandbox/backends/local.ts";
import { PackFile } from "../../harness/sandbox/checkpoints/store.ts";
import { Disk } from "../../harness/sandbox/disk.ts";
import { findProgram } from "../../harness/sandbox/host.ts";
import { SandboxLost } from "../../harness/sandbox/sandbox.ts";
import { UsageError } from "../../util/errors.ts";
import { scratch, smallDisk, smallDiskNeeds } from "../support/files.ts";
import { describeNeeding, program } from "../support/needs.ts";
import {
  checkpointing,
  environmentSpec,
  processesRunning,
  sandboxKinds,
  sh,
  testSandbox,
  testSandboxes,
  uniqueSleep,
} from "../support/sandboxes.ts";

afterEach(() => vi.unstubAllEnvs());

const withImage = environmentSpec({ image: { name: "some/image" } });

function onlyPrograms(...names) {
  const folder = scratch();
  for (const name of names) symlinkSync(findProgram(name), join(folder, name));
  vi.stubEnv("PATH", folder);
}

describe("choosing a kind", () => {
  test("auto takes local only for scripted models, and otherwise says what to install", async () => {
    onlyPrograms("bash");
    expect(await testSandboxes({}, { allowLocal: true }).kindFor(environmentSpec())).toBe("local");
    expect(await testSandboxes({ kind: "Local" }).kindFor(environmentSpec())).toBe("local");
    const refusal = testSandboxes({}).kindFor(environmentSpec());
    await expect(refusal).rejects.toThrow(UsageError);
    await expect(refusal).rejects.toThrow(/Install bubblewrap.*podman: podman is not installed/s);
  });

  test("a task that needs an image never runs without it", async () => {
    onlyPrograms("bash");
    await expect(testSandboxes({}, { allowLocal: true }).prepare(withImage)).rejects.toThrow(
      /some\/image.*Install Docker/,
    );
    for (const kind of ["local", "bubblewrap"]) {
      await expect(testSandboxes({ kind }).prepare(withImage)).rejects.toThrow(/some\/image.*cannot run/);
    }
  });
});

test("a mount that is absent, badly named or holds a hidden folder is refused", async () => {
  const project = scratch({ "tasks/solution": "x", "agent/main": "x" });
  const provider = testSandboxes({ kind: "local" }, { hidden: [join(project, "tasks")] });
  const prepare = (mounts) => provider.prepare(environmentSpec({ mounts }));
  await expect(prepare({ agent: join(project, "absent") })).rejects.toThrow(/absent.*does not exist/);
  await expect(prepare({ "../bin": join(project, "agent") })).rejects.toThrow("cannot name a mount");
  await expect(prepare({ agent: project })).rejects.toThrow(/holds .*tasks, which the agent must not see/);
  expect((await prepare({ agent: join(project, "agent") })).paths.mounts.agent).toBe(join(project, "agent"));
});

test("working in place keeps the user's folder and hides their keys", async () => {
  vi.stubEnv("ANTHROPIC_API_KEY", "sk-secret");
  vi.stubEnv("HOME", scratch({ ".bashrc": "export ANTHROPIC_API_KEY=sk-secret" }));
  const folder = scratch({ mine: "1" });
  const sandbox = await environmentInPlace(folder).start("solve");
  onTestFinished(() => sandbox.close());
  expect(await sh(sandbox, 'cat mine >copy; echo "$PWD|$ANTHROPIC_API_KEY|$HOME"')).toBe(`${folder}||${homedir()}\n`);
  await expect(sandbox.checkpoint(new PackFile(join(scratch(), "pack")))).rejects.toThrow(/in place/);
  await sandbox.close();
  expect(readdirSync(folder)).toEqual(["copy", "mine"]);
});

test("checkpoints store only what changed, and the same content once", async () => {
  const { sandbox, store, save } = await checkpointing(testSandboxes({ kind: "local" }));
  await sh(sandbox, "head -c 3000000 /dev/urandom >big");
  for (let turn = 0; turn < 20; turn++) {
    await sh(sandbox, `echo ${turn} >small; ${turn % 5 === 0 ? `cp big copy-${turn}; touch big` : ""}`);
    await save(sandbox);
  }
  expect(store.bytes).toBeGreaterThan(3_000_000);
  expect(store.bytes).toBeLessThan(3_050_000);
});

describeNeeding("bubblewrap", [program("bwrap")], () => {
  const settings = { kind: "bubblewrap" };

  test("is what auto prefers, unless the task works in a read-only folder", async () => {
    onlyPrograms("bash", "bwrap", "true");
    const provider = testSandboxes({});
    expect(await provider.kindFor(environmentSpec())).toBe("bubblewrap");
    await expect(provider.kindFor(environmentSpec({ workdir: "/usr/src/app" }))).rejects.toThrow("/usr is read-only");
  });

  test("hides the home folder, the host's secrets and hidden folders among its programs", async () => {
    const sandbox = await testSandbox(settings, {}, { hidden: ["/usr/share", "/usr/share/doc", "/absent"] });
    expect(
      await sh(
        sandbox,
        `find /usr/share ${homedir()} /home /etc/shadow /etc/ssh -mindepth 1 2>/dev/null; ls /etc/shadow`,
      ),
    ).toMatch(/^ls: .*No such file/);
    expect(await sh(sandbox, "touch /usr/x /etc/x /opt/x 2>&1 | grep -c Read-only; mv /etc /e; mv /bin /b")).toMatch(
      /^3\n.*busy\n.*busy\n$/,
    );
  });

  test("needs slirp4netns only for a task with a network, and says what to install", async () => {
    onlyPrograms("bash", "bwrap", "true");
    const provider = testSandboxes({});
    await expect(provider.kindFor(environmentSpec({ network: "public" }))).rejects.toThrow(
      /bubblewrap: the task needs a network.*apt install slirp4netns/,
    );
    expect(await provider.kindFor(environmentSpec({ network: "none" }))).toBe("bubblewrap");
  });

  test.each([
    ["keeps stopping every other process", "while :; do kill -STOP -1; done"],
    ["has a name that reads like another's", "cp /bin/sleep $'/tmp/a) S 1 \\n'; exec /tmp/a* 600"],
  ])("kills a command that runs out of time and %s", async (_, command) => {
    const sandbox = await testSandbox(settings);
    expect(await sandbox.run(command, { timeoutSeconds: 1 })).toMatchObject({ timedOut: true, exitCode: 143 });
    expect(await sandbox.hasLiveProcess()).toBe(false);
  });

  test("kills a command that is cancelled as soon as it is sent", async () => {
    const sandbox = await testSandbox(settings);
    const cancel = new AbortController();
    const running = sandbox.run("sleep 600", { timeoutSeconds: 600, signal: cancel.signal });
    setImmediate(() => cancel.abort());
    expect((await running).timedOut).toBe(true);
    expect(await sandbox.hasLiveProcess()).toBe(false);
  });

  test("survives a fork bomb", async () => {
    const sandbox = await testSandbox({ ...settings, processes: 64 }, { cpus: 0.5 });
    await sandbox.run("bomb() { bomb | bomb & }; bomb; sleep 100", { timeoutSeconds: 1 });
    expect(await sh(sandbox, "echo alive")).toBe("alive\n");
  });
});

describeNeeding("a full disk", smallDiskNeeds, () => {
  test("is an error of ours, never an observation", async () => {
    vi.stubEnv("TMPDIR", smallDisk("4m"));
    expect(await sh(await testSandbox({ kind: "local" }), "echo x >/dev/full")).toContain("No space left");
    for (const fill of [
      (sandbox) => sh(sandbox, "head -c 9M /dev/zero >big; true"),
      (sandbox) => sandbox.write("big", Buffer.alloc(9e6)),
      // Stopped before the last byte is gone, and while the command still runs.
      (sandbox) => sh(sandbox, "head -c 3500K /dev/zero >big; sleep 50; rm big"),
    ]) {
      const sandbox = await testSandbox({ kind: "local" });
      await sh(sandbox, "true");
      await expect(fill(sandbox)).rejects.toMatchObject({ code: "ENOSPC", filledIt: true });
      await sandbox.close();
    }
  });

  test("is never caused by a checkpoint, which is refused if it does not fit", async () => {
    vi.stubEnv("TMPDIR", smallDisk("4m"));
    const { sandbox, save } = await checkpointing(testSandboxes({ kind: "local" }));
    await sh(sandbox, "head -c 2500K /dev/urandom >big");
    await expect(save(sandbox)).rejects.toThrow("no room for a checkpoint of 3 MB");
    expect(await sh(sandbox, "rm big; echo fine")).toBe("fine\n");
    await save(sandbox);
  });

  test("counts against all that was under way, though it has room again when that ends", () => {
    const disk = smallDisk("4m");
    const begunBefore = Disk.at(disk).watch();
    writeFileSync(join(disk, "big"), Buffer.alloc(3.5 * 2 ** 20));
    const begunMeanwhile = Disk.at(disk).watch();
    rmSync(join(disk, "big"));
    expect([begunBefore(), begunMeanwhile(), Disk.at(disk).watch()()]).toEqual([true, true, false]);
  });
});

const HOST = `
  const { openSandboxes } = await import(process.argv[1]);
  const { settings, runId, spec, command } = JSON.parse(process.argv[2]);
  const provider = openSandboxes({ settings: { processes: 2048, ...settings }, runId, allowLocal: false, hidden: [] });
  const sandbox = await (await provider.prepare(spec)).start("home");
  process.on("SIGINT", async () => console.log(String((await sandbox.run("echo still here", { timeoutSeconds: 60 })).output)));
  await sandbox.run(command + " &", { timeoutSeconds: 60 });
  console.log("ready");
`;

for (const { kind, settings, missing } of sandboxKinds) {
  describeNeeding(`deaths under ${kind}`, [...missing, existsSync("/proc/self") ? undefined : "not Linux"], () => {
    test("Ctrl-C does not reach a sandbox, a killed host takes it along, and the next open cleans up", async () => {
      const temporary = scratch();
      vi.stubEnv("TMPDIR", temporary);
      const [runId, command] = [randomUUID(), uniqueSleep()];
      const bystander = await testSandbox(settings, {}, { runId: "another run" });
      const before = readdirSync(temporary);
      const provider = new URL("../../dist/harness/sandbox/provider.js", import.meta.url).href;
      const job = JSON.stringify({ settings, runId, command, spec: environmentSpec() });
      const host = spawn(process.execPath, ["--input-type=module", "-e", HOST, provider, job], {
        detached: true,
        stdio: ["ignore", "pipe", "inherit"],
      });
      onTestFinished(() => host.kill("SIGKILL"));
      await once(host.stdout, "data");
      process.kill(-host.pid, "SIGINT");
      expect(String(await once(host.stdout, "data"))).toContain("still here");
      await vi.waitFor(() => expect(processesRunning(command)).toHaveLength(1), 60_000);

      host.kill("SIGKILL");
      await once(host, "exit");
      await vi.waitFor(() => expect(processesRunning(command)).toEqual([]), 60_000);
      expect(readdirSync(temporary)).not.toEqual(before);
      const next = testSandboxes(settings, { runId });
      await next.kindFor(environmentSpec());
      await next.close();
      expect(readdirSync(temporary)).toEqual(before);
      const names =
        kind === "podman"
          ? execFileSync("podman", ["ps", "-a", "--filter", `name=-${host.pid}-`])
          : execFileSync("find", ["/sys/fs/cgroup", "-maxdepth", "2"]);
      expect(String(names)).not.toContain(`-${host.pid}-`);
      expect(await sh(bystander, "echo untouched")).toBe("untouched\n");
    });

    test("a sandbox that is killed rejects with SandboxLost", async () => {
      const sandbox = await testSandbox(settings);
      const command = uniqueSleep();
      const running = sh(sandbox, `exec ${command}`).catch((error) => error);
      await vi.waitFor(() => expect(processesRunning(command)).toHaveLength(1), 60_000);
      const parent = (pid) => Number(/^PPid:\s*(\d+)/m.exec(readFileSync(`/proc/${pid}/status`, "utf8"))[1]);
      process.kill(parent(parent(processesRunning(command)[0])), "SIGKILL");
      expect(await running).toBeInstanceOf(SandboxLost);
      await expect(sandbox.checkpoint(new PackFile(join(scratch(), "pack")))).rejects.toThrow(SandboxLost);
      await sandbox.close();
      await vi.waitFor(() => expect(processesRunning(command)).toEqual([]), 20_000);
    });
  });
}
