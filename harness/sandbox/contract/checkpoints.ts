import assert from "node:assert/strict";
import { CheckpointDiffs } from "../checkpoints/diff.ts";
import { SandboxBroken } from "../sandbox.ts";
import { type Checks, sh } from "./fixture.ts";

/** Everything about each file that a checkpoint must keep, with times to the nanosecond. */
const LISTING = `find . "$HOME" "\${TMPDIR:-/tmp}" \\( -type d -printf '%p %m %T@\\n' -o -printf '%p %y %m %n %s %l %T@\\n' \\) | LC_ALL=C sort | cat -v
  find . "$HOME" "\${TMPDIR:-/tmp}" -type f -size -2M -readable -exec cksum {} + | LC_ALL=C sort | cat -v`;

/** The side that closes first keeps its port. */
const SERVE_ONCE = `perl -MIO::Socket::INET -e '$s = IO::Socket::INET->new(LocalAddr => "127.0.0.1:8123", Listen => 1);
  $c = IO::Socket::INET->new("127.0.0.1:8123"); close $s->accept; <$c>; close $c'`;

export const checkpointChecks: Checks = {
  async "restores each checkpoint exactly, many times and after its sandbox has closed"(fixture) {
    const files = fixture.folder({ "old/gone": "x", "old/kept": "x", "swap/x": "x" });
    const { sandbox, save, restore } = await fixture.start({ files });
    // Without isolation, an ordinary user's unreadable file is closed to tar too.
    const closed = fixture.isolated || process.getuid?.() === 0 ? 0 : 400;
    const steps = [
      "true",
      `echo 1 >a; ln a hard; ln -s nowhere soft; mkfifo pipe; mkdir -p d/e empty; echo 1 >d/e/f; echo h >~/h; echo t >"\${TMPDIR:-/tmp}/t"
       echo x >$'odd\\xff\\n-name'; truncate -s 20G sparse; touch -d '2011-02-03 04:05:06.789012345' dated; echo s >shut; chmod ${closed} shut
       echo x >'back\\slash'; echo x >-C; echo x >${"long-".repeat(45)}; seq 400000 >large; ln a d/third; ln -s /etc/passwd absolute`,
      "touch -r a ref; echo 2 >a; touch -r ref a; rm old/gone; mv d moved; chmod 500 moved/e; rm -r swap; ln -s old swap",
      "echo 3 >>old/kept; rm soft; mkdir soft; echo 4 >>hard; rm a",
      "true",
    ];
    const taken: { id: string; listing: string }[] = [];
    for (const step of steps) {
      assert.equal(await sh(sandbox, `set -e; ${step}`), "");
      taken.push({ id: await save(sandbox), listing: await sh(sandbox, LISTING) });
    }
    await sandbox.close();
    for (const { id, listing } of [...taken, ...taken.slice(-1)]) {
      const restored = await restore(id);
      assert.equal(restored.workdir, sandbox.workdir);
      assert.equal(await sh(restored, LISTING), listing);
      assert.equal(await save(restored), id, "A restored sandbox holds files that its checkpoint does not.");
      await sh(restored, "echo spoiled >>a");
      await restored.close();
    }

    const child = await restore(taken.at(-1)?.id ?? "");
    // `mv` would copy a folder that cannot be renamed.
    await sh(child, `perl -e 'rename "moved", "again"'`);
    const second = await save(child);
    await child.close();
    assert.equal(await sh(await restore(second), "echo 5 >>hard; cat again/e/f again/third"), "1\n2\n4\n5\n");
  },

  async "sees a change that keeps a file's size and time, however soon it follows a checkpoint"(fixture) {
    const { sandbox, store, save } = await fixture.start();
    await sh(sandbox, "echo 0 >f; touch -d @1000 f");
    let before = await save(sandbox);
    for (let digit = 1; digit < 10; digit++) {
      await sh(sandbox, `touch -d @1000 f; echo ${digit} >f; touch -d @1000 f`);
      const after = await save(sandbox);
      const diff = `diff --git a/f b/f\n--- a/f\n+++ b/f\n@@ -1,1 +1,1 @@\n-${digit - 1}\n+${digit}\n`;
      assert.equal(new CheckpointDiffs(store).between(before, after), diff);
      before = after;
    }
  },

  async "says what a checkpoint cannot hold"(fixture) {
    const states = {
      "sleep 600 &": /a process is alive/,
      "perl -MIO::Socket::UNIX -e 'IO::Socket::UNIX->new(Local => \"left.sock\")'": /it holds a socket/,
      ...(fixture.isolated && { "ipcmk -Q": /\/dev/, "echo x >/dev/mine": /\/dev/, [SERVE_ONCE]: /port/ }),
    };
    for (const [command, omits] of Object.entries(states)) {
      const { sandbox, store } = await fixture.start();
      assert.equal((await sandbox.checkpoint(store)).omits, undefined);
      await sh(sandbox, command);
      assert.match((await sandbox.checkpoint(store)).omits ?? `nothing after ${command.slice(0, 6)}`, omits);
      await sandbox.close();
    }
  },

  async "does not run the .bashrc that a command wrote, in a restored sandbox either"(fixture) {
    const { sandbox, save, restore } = await fixture.start();
    await sh(sandbox, "echo 'export FROM_BASHRC=yes' >>~/.bashrc");
    const id = await save(sandbox);
    await sandbox.close();
    assert.equal(await sh(await restore(id), 'echo "[$FROM_BASHRC]"'), "[]\n");
  },
};

export const imageChecks: Checks = {
  async "starts each sandbox from the image, whatever another has done"(fixture) {
    await sh((await fixture.start()).sandbox, "touch /etc/mine /tmp/mine /dev/shm/mine mine");
    const look = "ls /etc/mine /tmp/mine /dev/shm/mine mine 2>/dev/null";
    assert.equal(await sh((await fixture.start()).sandbox, look), "");
  },

  async "can delete and replace the image's folders, in a restored sandbox too"(fixture) {
    const { sandbox, save, restore } = await fixture.start();
    assert.equal(await sh(sandbox, "mv /etc/apt /etc/moved; rm -r /etc/default; mkdir /etc/default"), "");
    const look = "ls -A /etc/default; ls -d /etc/{apt,moved}/apt.conf.d 2>/dev/null";
    assert.equal(await sh(await restore(await save(sandbox)), look), "/etc/moved/apt.conf.d\n");
  },

  async "shows a change to the image's files as a diff from the image"(fixture) {
    const { sandbox, store, save } = await fixture.start();
    const diff = (from: string, to: string) =>
      new CheckpointDiffs(store).between(from, to)?.match(/^(diff|[-+](?![-+])).*/gm);
    const version = (await sh(sandbox, "cat /etc/debian_version")).trim();
    const start = await save(sandbox);
    await sh(sandbox, "echo one >>/etc/issue.net; rm /etc/debian_version; touch /etc/issue; echo new >mine");
    const first = await save(sandbox);
    await sh(sandbox, "echo two >>/etc/issue.net");
    assert.deepEqual(diff(start, first), [
      ...["diff --git a/mine b/mine", "+new", "diff --git /etc/debian_version /etc/debian_version", `-${version}`],
      ...["diff --git /etc/issue.net /etc/issue.net", "+one"],
    ]);
    assert.deepEqual(diff(first, await save(sandbox)), ["diff --git /etc/issue.net /etc/issue.net", "+two"]);
  },

  async "says so once a command has taken its shell away"(fixture) {
    for (const command of ["rm -f /bin/bash /usr/bin/bash", "rm /lib/*/libtinfo.so.6"]) {
      const { sandbox } = await fixture.start();
      await assert.rejects(
        sh(sandbox, command).then(() => sh(sandbox, "echo $$")),
        SandboxBroken,
        `bash still starts after \`${command}\`. An image's files must be writable.`,
      );
    }
  },
};
