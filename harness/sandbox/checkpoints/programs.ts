import { Readable } from "node:stream";
import { quote } from "../channel/server.ts";
import type { SandboxSession } from "../channel/session.ts";
import type { ObjectStore } from "../sandbox.ts";
import { ArchiveWriter, END_OF_ARCHIVE, type Member, readMember } from "./archive.ts";

// Checkpoints read and write an agent's files only with programs inside its sandbox, so no link that it made can lead
// them to the host's. Paths are absolute from the sandbox's root, and held as latin1 because they need not be UTF-8.

const GNU = "--acls --xattrs --xattrs-include='user.*' --xattrs-include=security.capability";
const GNU_CREATE = `${GNU} --sparse --ignore-failed-read --pax-option=delete=atime,delete=ctime`;
const GNU_EXTRACT = `${GNU} --delay-directory-restore`;

/** Only `local` on a Mac has BSD's tar, which needs none of GNU's options to do the same. */
const isGnu = ({ root }: SandboxSession) => root === "" || process.platform !== "darwin";

const inRoot = ({ root }: SandboxSession, script: string) =>
  `export LC_ALL=C COPYFILE_DISABLE=1 PATH=/usr/bin:/bin:$PATH; cd ${quote(`${root}/`)} || exit; ${script}`;

export const relativeName = (path: string) => (path === "/" ? "." : `.${path}`);

const nameList = (paths: string[]) => Buffer.from(paths.map((path) => `${relativeName(path)}\0`).join(""), "latin1");

/** Runs `find` from each of `paths` that exists, and returns the records that it prints, each ended by a NUL. */
export async function find(session: SandboxSession, paths: string[], expression: string): Promise<string[]> {
  if (paths.length === 0) return [];
  const search = `find "$@" ${expression} 2>/dev/null; [ $? -le 1 ]`;
  // Most lists are short enough for a command line, which saves three processes.
  const short = paths.length <= 20;
  const words = short ? paths.map((path) => quote(Buffer.from(relativeName(path), "latin1"))).join(" ") : "";
  const script = short ? `set -- ${words}; ${search}` : `exec xargs -0 bash -c ${quote(search)} -`;
  const input = short ? undefined : nameList(paths);
  const output = await session.runScript("list its files with GNU find", inRoot(session, script), { input });
  return output.toString("latin1").split("\0").slice(0, -1);
}

/** Stores the files at `paths`, without what folders hold. One that has vanished has no member. */
export async function archive(
  session: SandboxSession,
  paths: string[],
  store: ObjectStore,
): Promise<Map<string, Member>> {
  const writer = new ArchiveWriter(store);
  if (paths.length === 0) return writer.finish();
  let failure: unknown;
  const onOutput = (bytes: Buffer) => {
    try {
      if (!failure) writer.write(bytes);
    } catch (error) {
      failure = error;
    }
  };
  const options = `--format=posix --numeric-owner --no-recursion ${isGnu(session) ? GNU_CREATE : ""}`;
  // Status 1 says that a live process changed a file as it was read.
  const script = `tar -cf - ${options} --null -T - 2>/dev/null; [ $? -le 1 ]`;
  await session.runScript("archive its files with GNU tar", inRoot(session, script), {
    input: nameList(paths),
    onOutput,
  });
  if (failure) throw failure;
  return writer.finish();
}

/** `inPlace` rewrites files instead of replacing them, which is all that a mounted file allows. */
export async function extract(
  session: SandboxSession,
  members: Member[],
  get: ObjectStore["get"],
  { inPlace = false } = {},
): Promise<void> {
  if (members.length === 0) return;
  let failure: unknown;
  function* pieces() {
    try {
      for (const member of members) yield* readMember(member, get);
      yield END_OF_ARCHIVE;
    } catch (error) {
      failure = error;
      throw error;
    }
  }
  const length = members.reduce((sum, member) => sum + member.length, END_OF_ARCHIVE.length);
  const options = `--numeric-owner ${isGnu(session) ? GNU_EXTRACT : ""} ${inPlace ? "--overwrite" : ""}`;
  await session
    .runScript("restore its files", inRoot(session, `exec tar -xpf - ${options}`), {
      input: { length, stream: Readable.from(pieces(), { objectMode: false }) },
      writes: true,
    })
    .catch((error) => Promise.reject(failure ?? error));
}

export async function remove(session: SandboxSession, paths: string[]): Promise<void> {
  if (paths.length === 0) return;
  await session.runScript("delete files", inRoot(session, "exec xargs -0 rm -rf --"), { input: nameList(paths) });
}
