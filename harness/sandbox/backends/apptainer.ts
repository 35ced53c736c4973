import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { messageOf } from "../../../util/errors.ts";
import { type BackendContext, BackendUnavailable, type SandboxBackend, type Shell } from "../backend.ts";
import { BASH, quote, SERVER_ARGV } from "../channel/server.ts";
import { HOSTNAME, RIPGREP } from "../conventions.ts";
import { execute, findProgram, hostRipgrep } from "../host.ts";
import { MOUNT_ROOT, mountOption, mountsOf } from "../mounts.ts";
import type { EnvironmentSpec } from "../sandbox.ts";
import { removeTree } from "../tree.ts";
import { apptainerImages } from "./apptainer-images.ts";
import { ulimits } from "./cgroup.ts";
import { type ContainerImage, Images } from "./images.ts";
import { connectNetwork, networkMode, ownResolvConf, whyNoNetwork } from "./network.ts";

// Root in the sandbox is the calling user, which asks nothing of a cluster's administrators.
const AS_ROOT = ["unshare", "--map-root-user", "--mount"];
// Apptainer's own --overlay lacks `userxattr`, and deleting one of the image's folders then fails with EIO.
// This shell stays, since Apptainer moves to a user namespace from which its network cannot be set up.
const MOUNT_OVERLAY =
  'cd "$0" && echo $$ >pid && ln -s "$1" lower && shift && mount -t overlay -o userxattr,lowerdir=lower,upperdir=upper,workdir=work overlay root && "$@"; exit';
// Root in the sandbox has no rights over this network, and must still be able to serve on port 80.
const OWN_NETWORK = ["--net", "sh", "-c", 'echo 0 >/proc/sys/net/ipv4/ip_unprivileged_port_start; exec "$@"', "sh"];
/** These variables name host paths, which differ from one sandbox to the next. */
const FORGET_HOST = `unset "\${!APPTAINER_@}" "\${!SINGULARITY_@}" PROMPT_COMMAND; exec "$@"`;
const ISOLATION = [
  ...["--userns", "--writable", "--containall", "--no-init", "--no-eval"],
  ...["--no-mount", "home,cwd,tmp,hostfs,bind-paths", "--hostname", HOSTNAME, "--pwd", "/"],
  // Or the agent could make a read-only mount of a host file writable, or route packets to the host's loopback.
  ...["--drop-caps", "CAP_SYS_ADMIN,CAP_NET_ADMIN,CAP_NET_RAW"],
];

/** An unpacked image under a writable overlay. */
export async function apptainerBackend(context: BackendContext): Promise<SandboxBackend> {
  const { scratch, settings } = context;
  if (!findProgram("apptainer")) throw new BackendUnavailable("apptainer is not installed");
  if (process.getuid?.() === 0)
    throw new BackendUnavailable("it would give the agent root's rights over /proc and /sys; run as an ordinary user");
  await execute([...AS_ROOT, "apptainer", "--version"]).catch((error) => {
    throw new BackendUnavailable(messageOf(error));
  });
  const images = new Images(apptainerImages(scratch), context);
  await images.removeLeftovers();

  function start(image: ContainerImage, spec: EnvironmentSpec, rg: string | undefined): Shell {
    const overlay = scratch.path();
    for (const folder of ["work", "root", `upper${MOUNT_ROOT}/mounts`, "upper/etc"])
      mkdirSync(join(overlay, folder), { recursive: true });
    // Apptainer makes no mount point in a writable image.
    for (const file of [RIPGREP, "/etc/hostname", "/etc/resolv.conf"]) writeFileSync(join(overlay, "upper", file), "");
    const mounts = mountsOf(spec);
    for (const { target, type } of mounts) {
      if (type === "folder") mkdirSync(join(overlay, "upper", target));
      else writeFileSync(join(overlay, "upper", target), "");
    }
    const network = networkMode(spec, settings);
    let disconnect = () => {};
    return {
      argv: [
        ...[...AS_ROOT, ...(network === "own" ? OWN_NETWORK : []), "sh", "-c", MOUNT_OVERLAY, overlay, image.reference],
        ...["apptainer", "--quiet", "exec", ...ISOLATION],
        ...(network === "none" ? ["--net", "--network", "none"] : []),
        ...(rg ? ["--bind", `${rg}:${RIPGREP}:ro`] : []),
        ...mounts.flatMap(mountOption),
        ...[join(overlay, "root"), ...BASH, FORGET_HOST, "-", ...SERVER_ARGV],
      ],
      // Apptainer reads variables that add mounts and pass values in.
      env: { PATH: process.env.PATH },
      setup: `chmod 1777 /tmp; ${network === "own" ? `printf %s ${quote(ownResolvConf())} >/etc/resolv.conf` : ""}`,
      beforeCommand: ulimits(context.limits(spec)),
      ripgrep: rg && RIPGREP,
      async ready() {
        if (network === "own") disconnect = await connectNetwork(Number(readFileSync(join(overlay, "pid"), "utf8")));
      },
      writableLayer: () => join(overlay, "upper"),
      close() {
        disconnect();
        return removeTree(overlay);
      },
    };
  }

  return {
    canMount: true,
    whyNot: (spec) =>
      spec.image && "buildContext" in spec.image ? "it cannot build a Dockerfile" : whyNoNetwork(spec, settings),
    expect: (spec) => images.expect(spec),
    async prepare(spec, signal) {
      const rg = await hostRipgrep();
      const lease = await images.lease(spec, signal);
      return { ...lease, singleUser: true, enforces: ["processes"], start: () => start(lease.image, spec, rg) };
    },
    close: () => images.close(),
  };
}
