import { posix } from "node:path";
import { quote } from "../../harness/sandbox/channel/server.ts";
import type { Sandbox } from "../../harness/sandbox/sandbox.ts";
import { groupBy } from "../../util/collections.ts";
import { digest } from "../../util/json.ts";
import { STEP_SECONDS } from "./commands.ts";

// Measures whether a grading reached the agent's work. A log cannot show that, since the agent's program can print
// anything. The kernel can: reading or running a file changes its access time, and connections are counted.

const MAX_LIST_BYTES = 32 << 20;
/** More files than this are not compared with the untouched task's. */
const MAX_COMPARED = 200;

/** How long the agent's processes are watched, to learn which files they read by themselves. */
const IDLE_SECONDS = 3;
/** By default Linux records only the first read after a change. A chmod that changes no bit counts as a change. */
const RECORD_NEXT_READ = "-exec chmod u+ {} +";

const LOG_FILE = /(\.log|\/nohup\.out)$/;

/** A verifier reads these while it installs its own tools, so reading them is not reaching the agent's work. */
const INSTALLED_PATHS = [
  "/usr",
  "/bin",
  "/sbin",
  "/lib*",
  "/etc",
  "/var/lib",
  "/var/cache",
  "/var/log",
  "/root/.*",
  "/home/*/.*",
  "*/lib/python*",
];
const INSTALLED_NAMES = [
  ...[".git", "site-packages", "dist-packages", "node_modules", ".venv", "pip", "pip3", "pip3.*", "uv", "uvx"],
  ...["pyproject.toml", "uv.toml", "uv.lock", ".python-version", "requirements*.txt", "package*.json", ".npmrc"],
];
const NOT_WORK = ["/proc", "/sys", "/dev", "/.*", "/var/.*", "/solution", "/logs/verifier"];

/** What a grading used of the agent's work: these files, and perhaps a service. */
export interface UsedWork {
  /** Paths within the sandbox's root, in Latin-1 so that any name survives. */
  files: string[];
  service: boolean;
  /** It tried to open a connection or to look up a name, as a download does. */
  network: boolean;
  /** It may have used more, in a way that leaves no access time. */
  doubtful: boolean;
}

interface FileTimes {
  accessed: string;
  changed: string;
  size: string;
}

interface Listing {
  files: Map<string, FileTimes>;
  /** The kernel's counts of connections accepted, and of attempts to send. */
  connections: string;
  attempts: string;
}

/** Runs `find` over the files that changed since the sandbox started. */
function findWork({ root, workdir }: Sandbox, action: string): string {
  const skip = (paths: string[]) =>
    [...paths.map((path) => `-path ${quote(path)}`), ...INSTALLED_NAMES.map((name) => `-name ${quote(name)}`)].join(
      " -o ",
    );
  const system = [...INSTALLED_PATHS, ...NOT_WORK].map((path) => root + path);
  const find = (starts: string[], skipped: string[]) =>
    `find ${starts.map(quote).join(" ")} -mindepth 1 \\( ${skip(skipped)} \\) -prune -o -type f "\${recent[@]}" ${action} 2>/dev/null`;
  // Field 22 of a process's stat is its start, in hundredths of a second. Under a private root, every file is new.
  const recent = `read -ra first </proc/1/stat; read -ra own </proc/self/stat
    recent=(-newerct "$(((own[21] - first[21]) / 100 + 2)) seconds ago")`;
  return [
    root ? "recent=(-true)" : recent,
    find([root || "/"], [...system, workdir]),
    find([...(workdir === "/" ? [] : [workdir]), `${root}/usr/local/bin`], []),
  ].join("\n");
}

/** Undefined where the sandbox cannot list its files: `first` failed, or there is no GNU find. */
async function list(
  sandbox: Sandbox,
  first: string,
  action: string,
  signal?: AbortSignal,
): Promise<Listing | undefined> {
  const script = `${first} || exit
    while read -ra counts; do
      case \${counts[0]} in
        Ip:) unrouted=\${counts[12]} ;;
        Tcp:) opened=\${counts[5]} accepted=\${counts[6]} ;;
        Udp:) sent=\${counts[4]} ;;
      esac
    done 2>/dev/null </proc/net/snmp
    find / -maxdepth 0 -printf "$accepted\\0$unrouted $opened $sent\\0" || exit
    ${findWork(sandbox, `-printf '%A@ %C@ %s %p\\0' ${action}`)}
    exit 0`;
  const options = {
    timeoutSeconds: STEP_SECONDS,
    user: "root",
    cwd: "/",
    bare: true,
    maxBytes: MAX_LIST_BYTES,
    signal,
  };
  const { exitCode, output, cut } = await sandbox.run(script, options);
  if (exitCode !== 0 || cut) return undefined;
  const [connections = "", attempts = "", ...files] = output.toString("latin1").split("\0").slice(0, -1);
  const entries = files.map((line) => {
    const [accessed = "", changed = "", size = "", ...path] = line.split(" ");
    return [path.join(" ").slice(Buffer.byteLength(sandbox.root)), { accessed, changed, size }] as const;
  });
  return { connections, attempts, files: new Map(entries) };
}

/** The agent's files and services in one sandbox, from just before the grading. */
export class WorkWatch {
  readonly #sandbox: Sandbox;
  readonly #signal?: AbortSignal;
  #before?: Listing;
  #hasProcesses = false;
  /** The agent's files, without those that an earlier grading in this sandbox made. */
  #work?: string[];

  constructor(sandbox: Sandbox, signal?: AbortSignal) {
    this.#sandbox = sandbox;
    this.#signal = signal;
  }

  async start(): Promise<void> {
    const sandbox = this.#sandbox;
    if (!this.#work) this.#hasProcesses = await sandbox.hasLiveProcess();
    // A chmod could restart a service that watches its own files, so those sandboxes are not measured.
    const unwatched = `[ -z "$(find /proc/[0-9]*/fd -lname anon_inode:inotify 2>/dev/null)" ]`;
    const first = this.#hasProcesses && !sandbox.root ? unwatched : ":";
    this.#before = await list(sandbox, first, RECORD_NEXT_READ, this.#signal);
    this.#work ??= [...(this.#before?.files.keys() ?? [])].filter((path) => !path.startsWith("/tests/"));
  }

  get hasWork(): boolean {
    return this.#hasProcesses || Boolean(this.#work?.length);
  }

  /** Undefined where that cannot be measured, as on a disk that is mounted with `noatime`. */
  async used(): Promise<UsedWork | undefined> {
    const [sandbox, before] = [this.#sandbox, this.#before];
    const recordsReads = `(f=${quote(sandbox.workdir)}/.access-$$; trap 'rm -f "$f"' EXIT
      echo >"$f" && touch -a -t 200001010000 "$f" && read -r <"$f" && [ -n "$(find "$f" -atime -1)" ]) 2>/dev/null`;
    const after = before && (await list(sandbox, recordsReads, "", this.#signal));
    if (!before || !after) return undefined;
    const work = (this.#work ?? []).map((path) => ({ path, was: before.files.get(path), is: after.files.get(path) }));
    // A move records no read, nor does `cp` in a container. A new file of the same size may be a copy.
    const added = [...after.files].filter(([path, { size }]) => !before.files.has(path) && size !== "0");
    const bySize = groupBy(added, ([, { size }]) => size);
    const copiesOf = ({ path, was }: (typeof work)[number]) =>
      (bySize.get(was?.size ?? "") ?? []).filter(
        ([copy]) => !copy.startsWith("/tests/") || posix.basename(copy) === posix.basename(path),
      );
    const isRead = (file: (typeof work)[number]) =>
      (file.is && file.is.accessed !== file.was?.accessed) ||
      copiesOf(file).some(
        ([copy, { accessed, changed }]) =>
          posix.basename(copy) === posix.basename(file.path) && Number(accessed) > Number(changed),
      );
    // Without isolation, the count of connections is the whole host's.
    const countsConnections = this.#hasProcesses && !sandbox.root;
    const read = work.filter(isRead).map(({ path }) => path);
    const files = this.#hasProcesses && read.length > 0 ? await this.#withoutIdleReads(read) : read;
    return {
      files,
      service: countsConnections && after.connections !== before.connections,
      network: !sandbox.root && after.attempts !== before.attempts,
      doubtful:
        files.length < read.length ||
        (this.#hasProcesses && !countsConnections) ||
        work.some((file) => !file.is || copiesOf(file).length > 0),
    };
  }

  /** The names and sizes of the files that have changed since the sandbox started. A log may grow. */
  async fingerprint(): Promise<string | undefined> {
    const listing = await list(this.#sandbox, ":", "", this.#signal);
    const lines = Array.from(listing?.files ?? [], ([path, { size }]) => `${LOG_FILE.test(path) ? "" : size} ${path}`);
    return listing && digest(lines.sort());
  }

  /** A file that is read again while no test runs may have been read only by the agent's own process. */
  async #withoutIdleReads(files: string[]): Promise<string[]> {
    const before = await list(this.#sandbox, ":", RECORD_NEXT_READ, this.#signal);
    const after = await list(this.#sandbox, `sleep ${IDLE_SECONDS}`, "", this.#signal);
    return files.filter((path) => before?.files.get(path)?.accessed === after?.files.get(path)?.accessed);
  }
}

/** A checksum for each file, or undefined where there are too many to be worth comparing. */
export async function checksums(sandbox: Sandbox, files: string[], signal?: AbortSignal): Promise<string | undefined> {
  if (files.length === 0 || files.length > MAX_COMPARED) return undefined;
  const paths = files.map((path) => quote(sandbox.root) + quote(Buffer.from(path, "latin1")));
  const script = `for f in ${paths.join(" ")}; do cksum <"$f" || exit; done`;
  const { exitCode, output } = await sandbox.run(script, {
    timeoutSeconds: STEP_SECONDS,
    user: "root",
    cwd: "/",
    bare: true,
    signal,
  });
  return exitCode === 0 ? output.toString() : undefined;
}
