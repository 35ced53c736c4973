import assert from "node:assert/strict";
import type { AddressInfo } from "node:net";
import { join } from "node:path";
import { UsageError } from "../../../util/errors.ts";
import type { SandboxSession } from "../channel/session.ts";
import type { Sandbox } from "../sandbox.ts";
import { awaitNoProcess, type Checks, type Fixture, sh } from "./fixture.ts";

const KILLERS = [
  ...["kill 0", "kill -9 0", "pkill bash", "pkill -9 bash", "pkill -9 cat", "kill -9 -1", "kill 1; kill -9 1"],
  ...["kill -STOP -1", "kill -TSTP -1", "kill -9 $PPID", "rm -f /dev/.ablate/[0-9]*; pkill -9 cat"],
];
const CAP_SYS_ADMIN = 1n << 21n;

async function assertOwnLoopback(fixture: Fixture, sandbox: Sandbox): Promise<void> {
  const { port } = (await fixture.serve({ host: "127.0.0.1", port: 0 }, "the host")).address() as AddressInfo;
  assert.match(await sh(sandbox, `cat </dev/tcp/127.0.0.1/${port}`), /Connection refused/);
}

export const isolationChecks: Checks = {
  async "survives commands that kill everything in sight"(fixture) {
    const { sandbox } = await fixture.start();
    assert.match(await sh(sandbox, "cat /proc/1/cmdline"), /eval "\$_s"/);
    // Nothing that shields the server or carries its jobs reaches a command.
    assert.match(await sh(sandbox, "grep SigIgn /proc/self/status; ls /proc/self/fd"), /^SigIgn:\s+0+\n0\n1\n2\n3\n$/);
    for (const command of KILLERS) {
      assert.equal((await sandbox.run(command, { timeoutSeconds: 60 })).timedOut, false, command);
      assert.equal(await sh(sandbox, "echo alive"), "alive\n", command);
    }
    // As when a background job does so while a file is being written.
    const writing = (sandbox as SandboxSession).runScript("write", "kill -9 -1", { input: Buffer.alloc(200_000) });
    await assert.rejects(writing, /status 137/);
    assert.equal(await sh(sandbox, "echo alive"), "alive\n");
    await awaitNoProcess(sandbox);
  },

  async "shows none of the host's files, and has no right to change its mounts"(fixture) {
    const sandbox = await fixture.shared();
    assert.match(await sh(sandbox, `cat ${join(fixture.folder({ key: "x" }), "key")}`), /No such file/);
    const [, capabilities] = (await sh(sandbox, "grep CapEff /proc/self/status")).split(/\s+/);
    assert.equal(BigInt(`0x${capabilities}`) & CAP_SYS_ADMIN, 0n, "it has CAP_SYS_ADMIN");
  },

  async "gives a task without a network only a loopback of its own"(fixture) {
    const sandbox = await fixture.shared();
    await assertOwnLoopback(fixture, sandbox);
    assert.equal(await sh(sandbox, "tail -n +2 /proc/net/route"), "", "it has a route to a network");
  },

  async "keeps a task with a network from the host's loopback, or refuses it"(fixture) {
    const provider = fixture.settings.allow_host_loopback
      ? fixture.providerWith({ allow_host_loopback: false })
      : fixture.provider;
    const started = await fixture.start({ network: "public" }, provider).catch((error) => {
      if (!(error instanceof UsageError)) throw error;
    });
    if (started) await assertOwnLoopback(fixture, started.sandbox);
  },

  async "enforces the limits that it says it does"(fixture) {
    const provider = fixture.providerWith({ processes: 64, memory_mb: 64, cpus: 1 });
    const { sandbox, environment } = await fixture.start({}, provider);
    if (!environment.unenforced?.includes("memory_mb")) {
      const greedy = await sandbox.run("head -c 300M /dev/zero | tail >/dev/null", { timeoutSeconds: 100 });
      assert.notEqual(greedy.exitCode, 0, "a command took more memory than the limit");
    }
    if (!environment.unenforced?.includes("processes")) {
      // The pause starts first, while there is still a process to be had.
      const crowd =
        "sleep 1 & pause=$!; seq 200 | xargs -P 200 -I{} sleep 100 & wait $pause; all=(/proc/[0-9]*); echo ${#all[@]}";
      assert.ok(Number(await sh(sandbox, crowd)) <= 64, "it has more processes than the limit");
    }
    assert.equal(await sh(sandbox, "echo alive"), "alive\n");
  },
};
