import { posix } from "node:path";
import { quote } from "../../../harness/sandbox/channel/server.ts";
import { FileError, type Sandbox } from "../../../harness/sandbox/sandbox.ts";
import { runStep } from "../commands.ts";
import { GraderError } from "../task.ts";
import { MAIN, type TaskConfig } from "./config.ts";

const MAX_MEGABYTES = 1024;

/** A tar archive, and where it is unpacked. */
export interface ArtifactArchive {
  bytes: Buffer;
  folder: string;
  exclude: string[];
  /** A file to delete first. */
  replaces?: string;
}

const excluding = (patterns: string[]) => patterns.map((pattern) => `--exclude=${quote(pattern)}`).join(" ");

function asGraderError(error: unknown): never {
  throw error instanceof FileError
    ? new GraderError(`Could not collect the artifacts: ${error.message}`, "", { reachedWork: true })
    : error;
}

const archivePath = (sandbox: Sandbox) => `${sandbox.root}/logs/agent/artifacts.tar`;

/** `/logs/artifacts` and the task's own artifacts, as one archive. Those that the agent never made are skipped. */
export async function packArtifacts(
  sandbox: Sandbox,
  artifacts: TaskConfig["artifacts"],
  signal?: AbortSignal,
): Promise<ArtifactArchive> {
  const archive = archivePath(sandbox);
  const sources = [
    { source: `${sandbox.root}/logs/artifacts`, exclude: [] },
    ...artifacts.filter(({ service }) => service === MAIN),
  ];
  const parts = sources.map(({ source, exclude }) => {
    const member = quote(`.${posix.resolve(sandbox.workdir, source)}`);
    // GNU tar exits with 1 where a file changed while it was read.
    return `if [ -e ${member} ]; then tar -c ${excluding(exclude)} ${member} || [ $? = 1 ]; fi`;
  });
  const script = `set -e; cd /; mkdir -p ${quote(posix.dirname(archive))}; { ${parts.join("\n")}; } >${quote(archive)}`;
  await runStep(sandbox, "collect the artifacts", script, { user: "root", signal });
  return { bytes: await sandbox.read(archive, MAX_MEGABYTES << 20).catch(asGraderError), folder: "/", exclude: [] };
}

/** The artifacts that the task takes from its sidecars. Each is unpacked at the path that it had there. */
export async function packSidecarArtifacts(
  { sidecars }: Sandbox,
  artifacts: TaskConfig["artifacts"],
  signal?: AbortSignal,
): Promise<ArtifactArchive[]> {
  const archives: ArtifactArchive[] = [];
  for (const { service, source, exclude } of artifacts.filter((each) => each.service !== MAIN)) {
    const path = posix.resolve("/", source);
    const bytes = await sidecars?.archive(service, path, MAX_MEGABYTES << 20, signal).catch(asGraderError);
    // What the agent left at that path must not pass for the sidecar's record, even where the sidecar has none.
    archives.push({ bytes: bytes ?? Buffer.alloc(0), folder: posix.dirname(path), exclude, replaces: path });
  }
  return archives;
}

export async function unpackArtifacts(sandbox: Sandbox, packed: ArtifactArchive, signal?: AbortSignal): Promise<void> {
  const { bytes, folder, exclude, replaces } = packed;
  const archive = archivePath(sandbox);
  const steps = replaces ? [`[ -d ${quote(replaces)} ] || rm -f ${quote(replaces)}`] : [];
  if (bytes.length > 0) {
    await sandbox.write(archive, bytes);
    const unpack = `tar -xi --no-same-owner ${excluding(exclude)} -C ${quote(folder)} -f ${quote(archive)}`;
    steps.push(`mkdir -p ${quote(folder)} && ${unpack} && rm ${quote(archive)}`);
  }
  if (steps.length > 0)
    await runStep(sandbox, "hand the artifacts to the verifier", steps.join("\n"), { user: "root", signal });
}
