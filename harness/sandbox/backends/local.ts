import { mkdirSync, mkdtempSync, readdirSync, readFileSync, realpathSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { type BackendContext, BackendUnavailable, type SandboxBackend, type Shell } from "../backend.ts";
import { Channel } from "../channel/channel.ts";
import { quote, SERVER_ARGV } from "../channel/server.ts";
import { SandboxSession } from "../channel/session.ts";
import { Disk } from "../disk.ts";
import { findProgram, hostRipgrep, isAlive, shortHash } from "../host.ts";
import { CheckpointError, type Environment, SandboxError } from "../sandbox.ts";
import { removeTree } from "../tree.ts";

/** Commands run on the host with no isolation. They get none of its variables but `PATH`. */
export function localBackend({ scratch }: BackendContext): SandboxBackend {
  if (!findProgram("bash")) throw new BackendUnavailable("bash is not installed");
  const inUse = new Set<string>();

  async function start(home: string): Promise<Shell> {
    const root = join(scratch.shared, "local", shortHash(home));
    if (inUse.has(root)) throw new SandboxError(`Another local sandbox is open at ${root}.`);
    inUse.add(root);
    const control = scratch.path();
    async function close() {
      await Promise.all([removeTree(root), removeTree(control)]).finally(() => inUse.delete(root));
    }
    try {
      await removeTree(root);
      mkdirSync(root, { recursive: true });
    } catch (error) {
      await close();
      throw error;
    }
    const shell = await hostShell(root, control, {
      PATH: `${process.env.PATH}:${dirname(process.execPath)}`,
      HOME: join(root, "root"),
      TMPDIR: join(root, "tmp"),
      LANG: "C.UTF-8",
      VERIFIER_LOGS: join(root, "logs/verifier"),
      // Or git would find a repository that happens to hold the temporary folder.
      GIT_CEILING_DIRECTORIES: root,
    });
    return { ...shell, rootFolder: root, close };
  }

  return { canMount: true, prepare: () => ({ takesTurns: true, start }) };
}

/** Variables that tell the user's own tools where they are. None holds a key. */
const TOOL_VARIABLES =
  /^(PATH|HOME|USER|LOGNAME|SHELL|TMPDIR|TZ|LANG|LC_[A-Z]+|VIRTUAL_ENV|CONDA_PREFIX|(JAVA|CARGO|RUSTUP)_HOME|GO(PATH|ROOT)|PYENV_(ROOT|VERSION))$/;

/** The user's own folder, which is never copied or deleted. */
export function environmentInPlace(folder: string): Environment {
  return {
    kind: "local",
    takesTurns: true,
    release: async () => {},
    restore: () => Promise.reject(new CheckpointError(`${folder} is worked on in place, and has no checkpoints.`)),
    async start() {
      const workdir = realpathSync(folder);
      const root = mkdtempSync(join(tmpdir(), "ablate-solve-"));
      const env = Object.fromEntries(Object.entries(process.env).filter(([name]) => TOOL_VARIABLES.test(name)));
      const control = join(root, "control");
      const shell = await hostShell(root, control, env);
      const channel = await Channel.open(shell, { ...shell.unisolated, beforeJob: shell.beforeCommand });
      const dispose = () => removeTree(root);
      const connection = { channel, control, workdir, root, rg: shell.ripgrep, disk: Disk.at(root), dispose };
      return new SandboxSession(connection, { env: {} });
    },
  };
}

async function hostShell(root: string, control: string, env: NodeJS.ProcessEnv) {
  // A daemon leaves its process group but keeps its variables, which Linux lets us read.
  const mark = `ABLATE_SANDBOX=${root}`;
  const marked = markedProcesses(mark);
  const unisolated = {
    control,
    onClose: `
      for _p in $_groups; do _kill "$_p"; done
      for _p in $(grep -lzxF ${quote(mark)} /proc/[0-9]*/environ); do _p=\${_p#/proc/}; kill -KILL "\${_p%/*}"; done
      kill -KILL "$_relayed"
      rm -rf "$_dir"`,
    survivors(groups: Set<number>) {
      for (const group of groups) if (!isAlive(-group)) groups.delete(group);
      return [...groups, ...marked()];
    },
  };
  return { argv: SERVER_ARGV, env, beforeCommand: `export ${quote(mark)}`, ripgrep: await hostRipgrep(), unisolated };
}

/** Lists the processes that have the variable `mark`, reading each process's variables only once. */
function markedProcesses(mark: string): () => number[] {
  if (process.platform !== "linux") return () => [];
  const list = () => readdirSync("/proc").filter((name) => /^\d/.test(name));
  const hasMark = (pid: string) => {
    try {
      const variables = readFileSync(`/proc/${pid}/environ`);
      return variables.length === 0 ? undefined : variables.includes(`${mark}\0`);
    } catch {
      return false;
    }
  };
  let known = new Map<string, boolean | undefined>(list().map((pid) => [pid, false]));
  return () => {
    known = new Map(list().map((pid) => [pid, known.get(pid) ?? hasMark(pid)]));
    return [...known].filter(([, marked]) => marked).map(([pid]) => Number(pid));
  };
}
