import { isRecord } from "../../../util/json.ts";
import type { BackendContext, PreparedTask, Shell } from "../backend.ts";
import { Channel } from "../channel/channel.ts";
import { quote } from "../channel/server.ts";
import type { SandboxConnection, SandboxSession } from "../channel/session.ts";
import type { ImageAccess } from "../checkpoints/checkpointer.ts";
import type { FileLayout } from "../checkpoints/listing.ts";
import { CONTROL } from "../conventions.ts";
import { type EnvironmentSpec, SandboxError } from "../sandbox.ts";

/** A task that a back end has prepared. */
export interface TaskContext {
  kind: string;
  spec: EnvironmentSpec;
  prepared: PreparedTask;
  context: BackendContext;
  /** Makes a sandbox that the provider closes if nobody else has. */
  adopt(connection: SandboxConnection, spec: EnvironmentSpec): Promise<SandboxSession>;
}

/** What differs between a sandbox that starts from an image and one that is a host folder. */
export interface SandboxFiles extends Pick<SandboxConnection, "workdir" | "root" | "disk" | "asUser"> {
  /** Shell lines that run at the start. */
  setup: string;
  locate(session: SandboxSession): Promise<FileLayout>;
  /** Puts in what a task starts with. */
  populate(session: SandboxSession): Promise<void>;
  image?: ImageAccess;
}

const HAS_ROUTE = "{ read -r && read -r; } </proc/net/route";
const HAS_DEFAULT_ROUTE = "[[ $(</proc/net/route) =~ $'\\n'[^[:blank:]]+[[:blank:]]0{8} ]]";

/**
 * Shell lines that stop a sandbox which is not isolated. Setting one up rewrites its /etc/hosts, and its channel may
 * kill every process in it, so neither may hit the host. A network would let the agent fetch a task's solution.
 */
function requireIsolation({ spec, context }: TaskContext): string {
  const problems = {
    [`[ -e ${quote(context.scratch.own)} ]`]:
      "its bash can see this machine's files. It needs a file system of its own.",
    "[ $$ != 1 ]":
      "its bash must be process 1, as under `docker run`, `bwrap --unshare-pid --as-pid-1` or `unshare --pid --fork --mount-proc`.",
    ...(spec.network === "none" && {
      [spec.sidecars ? HAS_DEFAULT_ROUTE : HAS_ROUTE]: "it has a route to a network, and the task must have none.",
    }),
  };
  return Object.entries(problems)
    .map(([test, problem]) => `if ${test}; then echo ${quote(problem)} >&2; exit 1; fi`)
    .join("\n");
}

export function requireShell(shell: Shell, kind: string): Shell {
  if (isRecord(shell) && ("argv" in shell ? Array.isArray(shell.argv) : shell.stdin && shell.stdout)) return shell;
  throw new SandboxError(`${kind}: start() must give either argv, or stdin and stdout.`);
}

/** Opens a channel to a sandbox's bash. The caller closes the shell if this fails. */
export async function openChannel(task: TaskContext, shell: Shell, setup: string) {
  const { unisolated, beforeCommand: beforeJob } = shell;
  const options = unisolated ?? {
    control: CONTROL,
    processLimit: task.context.limits(task.spec).processes,
    setup: [requireIsolation(task), shell.setup ?? "", setup].join("\n"),
  };
  const channel = await Channel.open(shell, { ...options, beforeJob });
  try {
    await shell.ready?.();
    return { channel, sidecars: await shell.startSidecars?.(), control: options.control, rg: shell.ripgrep };
  } catch (error) {
    await channel.close();
    throw error;
  }
}
