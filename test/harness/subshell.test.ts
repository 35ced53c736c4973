import { expect, test } from "vitest";
import { mayUseSubshell } from "../../harness/sandbox/channel/subshell.ts";
import { describeNeeding } from "../support/needs.ts";
import { sandboxKinds, sh, testSandbox } from "../support/sandboxes.ts";

const IN_NEW_SHELL = { env: { _: "" } };
const SHOW_SHELL = "cat /tmp/show-shell | sh -s";

const PLAIN = [
  "missing; cd /missing\n./missing; /tmp; cat <missing; echo >/missing/file",
  "perl -e 'kill 11, $$'; perl -e 'kill 9, $$' | cat; perl -e 'kill 15, $$'",
  "perl -e 'kill 2, $$'; echo after",
  "perl -e 'kill 15, getppid'; echo after",
  "yes | head -1; false || ! true && echo no",
  "cd /proc/self; grep -E '^(Sig[BIC]|Umask)' /proc/self/status; ls /proc/self/fd; cat oom_score_adj limits",
  "env | sort",
  "cd /tmp; touch été Zed abc; echo * ?t?; printf '%q %5s\\n' été été; été; echo ~ ~nobody ~-",
  "echo a >&3; echo b >&6; cat <&7; cat <&4; echo c >&10; cat",
  "echo out >/dev/stdout; echo error >/dev/stderr",
  "cd /tmp; cd -; cd -; cd; pwd; cd /tmp/..; pwd -P",
  "echo 'echo no shebang' >/tmp/a; printf '#!/missing' >/tmp/b; /tmp/a; chmod +x /tmp/a /tmp/b; /tmp/a; /tmp/b; rm /tmp/a",
  "printf %d x; printf -v PATH /; ls",
  `cat <<'END' | wc -c\n${"$x été\n".repeat(9000)}END\nmissing`,
  "cat <<END\nnever ended",
  "# Only a comment",
];

const COULD_TELL = [
  "kill $$",
  "sleep 5 & kill %1",
  "echo $((1 / 0))",
  'echo "$(echo $PPID)"',
  "echo `true`",
  "ls | command . ./file",
  "'source' file",
  "_say end",
  "A=1 ls",
  "(ls)",
  "cat <<END\n$SECONDS\nEND",
  "echo 'never ended",
];

test.each(COULD_TELL)("%j gets a new bash", (command) => expect(mayUseSubshell(command, {})).toBe(false));

for (const { kind, settings, missing } of sandboxKinds.filter(({ isolated }) => isolated)) {
  describeNeeding(`a command under ${kind}`, missing, () => {
    test.each([{}, { LANG: "C.UTF-8" }, { LC_ALL: "C.UTF-8" }, { LC_ALL: "C" }])(
      "cannot tell a subshell from a new bash, with %j",
      async (env) => {
        const sandbox = await testSandbox(settings, { env });
        const run = async (command, options = {}) => {
          const { exitCode, output } = await sandbox.run(command, { timeoutSeconds: 60, ...options });
          return { command, exitCode, output: output.toString().replace(/ +\d+ (?=[A-Z])/g, " PID ") };
        };
        await sandbox.write("/tmp/show-shell", Buffer.from("cat /proc/$PPID/cmdline"));
        expect(await sh(sandbox, SHOW_SHELL)).toContain("--norc");
        expect(await sh(sandbox, SHOW_SHELL, IN_NEW_SHELL)).toContain("_command");
        const builtins = (await sh(sandbox, "compgen -b"))
          .split("\n")
          .filter((name) => name && mayUseSubshell(name, {}));
        expect(builtins).toEqual(["cd", "echo", "false", "printf", "pwd", "true"]);
        for (const command of PLAIN) {
          expect(mayUseSubshell(command, env), command).toBe(true);
          expect.soft(await run(command)).toEqual(await run(command, IN_NEW_SHELL));
        }
      },
    );

    test("reads BASH_ENV anew, and finds a program that has been put earlier on the path", async () => {
      const sandbox = await testSandbox(settings, { env: { PATH: "/tmp:/usr/bin:/bin" } });
      await sh(sandbox, "echo 'echo mine' >/tmp/mkfifo; chmod +x /tmp/mkfifo");
      expect(await sh(sandbox, "mkfifo")).toBe("mine\n");
      await sh(sandbox, "echo 'ls() { echo function; }' >/tmp/start");
      expect(await sh(sandbox, "ls", { env: { BASH_ENV: "/tmp/start" } })).toBe("function\n");
    });
  });
}
