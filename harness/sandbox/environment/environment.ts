import { codeOf, messageOf, UsageError } from "../../../util/errors.ts";
import { countUses } from "../../../util/shared.ts";
import type { SandboxConnection, SandboxSession } from "../channel/session.ts";
import { Checkpointer } from "../checkpoints/checkpointer.ts";
import { GIT_VARIABLES } from "../conventions.ts";
import { DiskFull } from "../disk.ts";
import { CheckpointError, type Environment, SandboxError } from "../sandbox.ts";
import { refuseMisspelt } from "../user-backend.ts";
import { openChannel, requireShell, type SandboxFiles, type TaskContext } from "./connect.ts";
import { folderFiles } from "./folder.ts";
import { awaitHealth } from "./health.ts";
import { imageFiles } from "./image.ts";

/** Makes whole sandboxes, with commands, files and checkpoints, of the shells that any back end starts. */
export function environmentOf(task: TaskContext): Environment {
  const { kind, spec, prepared } = task;
  const hold = countUses(() => cleanUp(() => prepared.release?.(), task.context.notify));
  const release = hold();

  async function connectOnce(
    home: string,
    untouched: boolean,
  ): Promise<{ connection: SandboxConnection; files: SandboxFiles }> {
    const shell = requireShell(await prepared.start(home, untouched), kind);
    const letGo = hold();
    const dispose = async (exited: boolean) => {
      try {
        await shell.close?.(exited);
      } finally {
        await letGo();
      }
    };
    const files = shell.rootFolder
      ? folderFiles(task, shell, shell.rootFolder)
      : imageFiles(task, shell, async () => task.adopt((await connect(home, true)).connection, spec));
    const hasBeenFull = files.disk.watch();
    try {
      refuseMisspelt(kind, shell, "shell");
      const { workdir, root, disk, asUser, setup } = files;
      return {
        files,
        connection: {
          ...(await openChannel(task, shell, untouched ? "" : setup)),
          workdir,
          root,
          disk,
          asUser,
          dispose,
        },
      };
    } catch (error) {
      const cause = hasBeenFull() ? new DiskFull() : error;
      await dispose(false);
      throw cause;
    }
  }

  /** An `untouched` sandbox only shows what the image holds. */
  const connect = (home: string, untouched = false) =>
    connectOnce(home, untouched)
      .catch(async (error) => ((await prepared.recover?.()) ? connectOnce(home, untouched) : Promise.reject(error)))
      .catch(rethrowAsSandboxError(kind));

  async function open(
    home: string,
    fill: (session: SandboxSession, files: SandboxFiles, from: Checkpointer) => Promise<void>,
  ) {
    const { connection, files } = await connect(home);
    const session = await task.adopt(connection, { ...spec, env: { ...GIT_VARIABLES, ...spec.env } });
    const hasBeenFull = files.disk.watch();
    try {
      const checkpointer = new Checkpointer(session, await files.locate(session), files.image);
      session.files = checkpointer;
      await fill(session, files, checkpointer);
      return session;
    } catch (error) {
      const cause = hasBeenFull() ? new DiskFull() : error;
      await session.close();
      throw cause;
    }
  }

  const { image } = prepared;
  return {
    kind,
    image: image && { name: image.name, id: image.id, platform: image.platform },
    takesTurns: prepared.takesTurns ?? false,
    release,
    start: (home) =>
      open(home, async (session, files) => {
        await files.populate(session);
        if (spec.healthcheck) await awaitHealth(session, spec.healthcheck);
      }),
    // An entrypoint's files are in the checkpoint, so it is not run again.
    async restore(home, store, id) {
      if (spec.sidecars) throw new CheckpointError("No checkpoint holds the state of a task's sidecars.");
      return open(home, (_session, _files, checkpointer) => checkpointer.restore(store, id));
    },
  };
}

/** A back end that cannot clean up has still run its episodes, so that must not cost the run its report. */
export async function cleanUp(action: () => unknown, notify: (text: string) => void): Promise<void> {
  try {
    await action();
  } catch (error) {
    notify(`The sandbox's back end could not clean up: ${messageOf(error)}`);
  }
}

/** Whatever a back end throws is a fault of the infrastructure. A code such as `ENOSPC` is kept. */
export const rethrowAsSandboxError =
  (kind: string) =>
  (error: unknown): never => {
    if (error instanceof SandboxError || error instanceof UsageError) throw error;
    throw Object.assign(new SandboxError(`${kind}: ${messageOf(error)}`, { cause: error }), { code: codeOf(error) });
  };
