import { existsSync, mkdirSync, readFileSync, renameSync, statSync, writeFileSync } from "node:fs";
import { hostname } from "node:os";
import { join, resolve } from "node:path";
import type { BackendContext, ImageConfig } from "../backend.ts";
import { execute, freeBytes, shortHash } from "../host.ts";
import { SandboxError } from "../sandbox.ts";
import { privateTemporaryFolder } from "../scratch.ts";
import { removeTree } from "../tree.ts";
import type { ContainerImage, ImageSource, ImageStore } from "./images.ts";

const REGISTRY = /^(docker|oras|library):\/\//;
const LOCAL_TRANSPORT = /^(docker-archive|docker-daemon|oci|oci-archive):/;

/** The back end refuses a Dockerfile before it comes to this. */
const nameOf = (source: ImageSource) => (source as { name: string }).name;
const pathOnDisk = (name: string) => (/^\.{0,2}\/|\.sif$/.test(name) ? resolve(name) : undefined);

/** Images unpacked into folders. Each holds `root`, and in `config.json` what unpacking would lose. */
export function apptainerImages(scratch: BackendContext["scratch"]): ImageStore {
  const home = privateTemporaryFolder("ablate-images", hostname());

  function target(source: ImageSource) {
    const name = nameOf(source);
    const reusable = !pathOnDisk(name) && !LOCAL_TRANSPORT.test(name);
    return { reference: join(reusable ? home : scratch.own, shortHash(name)), reusable };
  }

  return {
    folder: join(home, "records"),
    freeBytes: () => freeBytes(home),
    target,
    async find(source) {
      const name = nameOf(source);
      const path = pathOnDisk(name);
      const stats = path ? statSync(path, { throwIfNoEntry: false }) : undefined;
      if (path && stats?.isDirectory()) {
        if (stats.uid === process.getuid?.()) return describe(name, path, {});
        throw new SandboxError(
          `The image folder ${name} is another user's, so its files could not be changed. Use a .sif file.`,
        );
      }
      const config = join(target(source).reference, "config.json");
      if (existsSync(config)) return describe(name, join(config, "../root"), JSON.parse(readFileSync(config, "utf8")));
    },
    async fetch(source, deadline) {
      const name = nameOf(source);
      const { reference } = target(source);
      const draft = scratch.path();
      mkdirSync(draft);
      // Apptainer's own cache would keep every image, with no limit.
      const options = {
        ...deadline,
        env: { ...process.env, APPTAINER_DISABLE_CACHE: "true", APPTAINER_TMPDIR: draft },
      };
      try {
        // Only a SIF file keeps the image's working directory and entrypoint.
        const pulled = join(draft, "image.sif");
        const sif = pathOnDisk(name) ?? pulled;
        const address = REGISTRY.test(name) || LOCAL_TRANSPORT.test(name) ? name : `docker://${name}`;
        if (sif === pulled) await execute(["apptainer", "pull", pulled, address], options);
        writeFileSync(join(draft, "config.json"), JSON.stringify(await configIn(sif)));
        await execute(["apptainer", "build", "--sandbox", join(draft, "root"), sif], options);
        await removeTree(pulled);
        // Another process may have been quicker.
        if (!existsSync(reference)) renameSync(draft, reference);
      } finally {
        await removeTree(draft);
      }
    },
    async layers({ reference }) {
      // `du` fails on a folder that the image has closed to its owner, but still counts the rest.
      const kibibytes = await execute(["sh", "-c", 'du -sk "$0"; :', reference]);
      return { [reference]: Number.parseInt(kibibytes, 10) * 1024 };
    },
    async remove({ reference }) {
      if (!existsSync(reference)) return;
      // Moved first, so that no other process finds half of it.
      const moved = scratch.path();
      renameSync(reference, moved);
      await removeTree(moved);
    },
  };
}

async function configIn(sif: string): Promise<ImageConfig> {
  const objects = await execute(["apptainer", "sif", "list", sif]);
  for (const [, id = ""] of objects.matchAll(/^(\d+) .*JSON\.Generic/gm)) {
    const info = await execute(["apptainer", "sif", "info", id, sif]);
    if (info.includes("oci-config.json")) return JSON.parse(await execute(["apptainer", "sif", "dump", id, sif]));
  }
  return {};
}

function describe(name: string, folder: string, config: ImageConfig): ContainerImage {
  const file = join(folder, ".singularity.d/labels.json");
  const labels: Record<string, string> = existsSync(file) ? JSON.parse(readFileSync(file, "utf8")) : {};
  return {
    name,
    // Apptainer keeps no digest of the image that it converted.
    id: "unknown",
    platform: `linux/${labels["org.label-schema.build-arch"] ?? "unknown"}`,
    // A volume is a plain folder here.
    config: { ...config, Volumes: null },
    reference: folder,
  };
}
