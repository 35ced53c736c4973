import { join } from "node:path";
import { sleep } from "../../../util/abort.ts";
import { memoized } from "../../../util/memo.ts";
import type { Shell } from "../backend.ts";
import { quote } from "../channel/server.ts";
import type { SandboxSession } from "../channel/session.ts";
import { TICK_SECONDS } from "../checkpoints/checkpointer.ts";
import { ImageFiles, type StartUntouched } from "../checkpoints/image-files.ts";
import { type FileLayout, MOUNTED_FILES } from "../checkpoints/listing.ts";
import { CONTROL, DEFAULT_WORKDIR, GIT_CONFIG, HOSTS } from "../conventions.ts";
import { Disk } from "../disk.ts";
import { MOUNT_ROOT } from "../mounts.ts";
import type { SandboxFiles, TaskContext } from "./connect.ts";

/** How long an image's entrypoint may run before it is taken for a service. */
const ENTRYPOINT_SECONDS = 30;

// The server is root, and coreutils' chroot is the one program in every image that can start another as any user.
const BECOME = `
_become() {
  local who=\${1%%:*} group= name uid gid home spec
  [[ $1 == *:* ]] && group=:\${1#*:}
  spec=$who\${group:-:0} HOME=/
  while IFS=: read -r name _ uid gid _ home _; do
    if [ "$name" = "$who" ] || [ "$uid" = "$who" ]; then spec=$name$group HOME=$home; break; fi
  done </etc/passwd
  shift
  exec "$(PATH=/usr/sbin:/sbin:/usr/bin:/bin type -P chroot)" --userspec="$spec" --skip-chdir / "$@"
}`;

const originalFilesOf = memoized((_image: object) => new ImageFiles());

const isRoot = (user = "") => /^(root|0)?(:(root|0))?$/.test(user);

/** A sandbox that starts from an image, under any back end. */
export function imageFiles({ kind, spec, prepared }: TaskContext, shell: Shell, start: StartUntouched): SandboxFiles {
  const config = prepared.image?.config ?? {};
  const workdir = spec.workdir ?? (config.WorkingDir || DEFAULT_WORKDIR);
  const defaultUser = spec.user ?? config.User;
  const volumes = Object.keys(config.Volumes ?? {}).map((path) => path.replace(/(.)\/+$/, "$1"));
  const isOther = (user?: string): user is string => !prepared.singleUser && !isRoot(user);
  const handOver = isOther(defaultUser) ? `chown -R ${quote(defaultUser)} ${quote(workdir)}` : undefined;

  async function locate(session: SandboxSession): Promise<FileLayout> {
    const script = `echo "$(</proc/self/mountinfo)"; exec date -r ${CONTROL}/born +%s.%N`;
    const lines = (await session.runScript("list its mounts", script)).toString("latin1").trim().split("\n");
    const startedMs = 1000 * Number.parseFloat(lines.pop() ?? "");
    const hostFolder = shell.writableLayer?.(lines.join("\n"));
    session.setDisk(hostFolder ? Disk.at(join(hostFolder, "../..")) : Disk.ofEngine(kind));
    const own = ["/dev/shm", ...volumes];
    const excluded = new Set([MOUNT_ROOT, `${MOUNT_ROOT}/mounts`, ...lines.map((line) => line.split(" ")[4] ?? "")]);
    for (const path of ["/", ...own, ...MOUNTED_FILES]) excluded.delete(path);
    // From here on, a change is later than the start on the files' clock too.
    await sleep(TICK_SECONDS);
    return { hostFolder, startedMs, volumes: own, excluded };
  }

  /** An entrypoint prepares the container and then runs its arguments. Here those only say that it has got so far. */
  async function runEntrypoint(session: SandboxSession): Promise<void> {
    const words = config.Entrypoint ?? [];
    if (words.length === 0) return;
    const user = config.User || "root";
    const done = `${CONTROL}/entered`;
    await session.runScript("start the entrypoint", `: >${done}; chmod 666 ${done}`);
    const command = `{ ${words.map(quote).join(" ")} sh -c 'echo >${done}'; echo >${done}; } >/dev/null 2>&1 &
      until [ -s ${done} ] || ((SECONDS >= ${ENTRYPOINT_SECONDS})); do sleep 0.01; done`;
    await session.run(command, { timeoutSeconds: 2 * ENTRYPOINT_SECONDS, user, bare: true });
  }

  return {
    root: "",
    workdir,
    disk: Disk.ofEngine(kind),
    asUser: (user = defaultUser) => (isOther(user) ? `_become ${quote(user)}` : ""),
    image: { files: originalFilesOf(prepared.image ?? prepared), start },
    locate,
    // The engine's own list of hosts names the container.
    setup: `${BECOME}
          printf %s ${quote(HOSTS + (shell.hosts ?? ""))} >/etc/hosts
          [ -d ${quote(workdir)} ] || { mkdir -p ${quote(workdir)} && ${handOver ?? ":"}; }`,
    async populate(session) {
      await session.runScript("configure git", `printf '\\n%s' ${quote(GIT_CONFIG)} >>/etc/gitconfig`, {
        writes: true,
      });
      if (spec.files) await session.unpack(spec.files, workdir);
      if (spec.files && handOver) await session.runScript("hand over the files", handOver);
      await runEntrypoint(session);
    },
  };
}
