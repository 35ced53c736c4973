import { createHash } from "node:crypto";
import { lstatSync, readdirSync, readFileSync, readlinkSync } from "node:fs";
import { hostname } from "node:os";
import { join } from "node:path";
import { messageOf } from "../../../util/errors.ts";
import { cacheFolder } from "../../../util/package.ts";
import type { ImageConfig } from "../backend.ts";
import { execute, freeBytes, shortHash } from "../host.ts";
import type { ContainerImage, ImageSource, ImageStore } from "./images.ts";

const MAX_HASHED_BYTES = 256 * 2 ** 20;

type Build = Extract<ImageSource, { buildContext: string }>;

interface Inspected {
  Id: string;
  Os: string;
  Architecture: string;
  Size: number;
  RootFS: { Layers?: string[] };
  Config?: ImageConfig;
}

export interface Engine {
  /** The path of `docker` or `podman`. */
  program: string;
  /** The engine's host name and the folder of its images there, which tell one engine from another. */
  host: string;
  storage: string;
}

/** The images of Docker or Podman. One that we build is named for its files, so that a later run meets the same one. */
export function engineImages({ program, host, storage }: Engine): ImageStore {
  const tags = new Map<string, string>();

  function target(source: ImageSource) {
    if ("name" in source) return { reference: withRegistry(source.name), reusable: true };
    const { buildContext, ...options } = source;
    const hash = tags.get(buildContext) ?? hashFolder(buildContext);
    tags.set(buildContext, hash);
    const variant = Object.values(options).some(Boolean) ? `-${shortHash(JSON.stringify(options))}` : "";
    return { reference: `localhost/ablate-build:${hash}${variant}`, reusable: true };
  }

  async function inspect(reference: string): Promise<Inspected | undefined> {
    try {
      return JSON.parse(await execute([program, "image", "inspect", reference]))[0];
    } catch (error) {
      // Any other failure must not make us take the user's image for ours.
      if (!/no such image|image not known|not found/i.test(messageOf(error))) throw error;
    }
  }

  /** Whether the image that the Dockerfile's last stage starts from has been replaced on this machine since the build. */
  async function isOutdated(built: Inspected, source: Build): Promise<boolean> {
    if (source.target) return false;
    const dockerfile = readFileSync(join(source.buildContext, source.dockerfile ?? "Dockerfile"), "utf8");
    const name = [...dockerfile.matchAll(/^\s*FROM\s+(?:--\S+\s+)*(\w[\w./:@-]*)/gim)].at(-1)?.[1];
    const base = name ? await inspect(name).catch(() => undefined) : undefined;
    return base?.RootFS.Layers?.some((layer, index) => layer !== built.RootFS.Layers?.[index]) ?? false;
  }

  return {
    folder: cacheFolder("images", shortHash(`${hostname()} ${host} ${storage}`)),
    freeBytes: () => (host === hostname() ? freeBytes(storage) : undefined),
    target,
    async find(source, { justMade } = { justMade: false }): Promise<ContainerImage | undefined> {
      const found = await inspect("name" in source ? source.name : target(source).reference);
      if (!found) return undefined;
      if ("buildContext" in source && !justMade && (await isOutdated(found, source))) return undefined;
      const { Id, Os, Architecture, Config = {} } = found;
      const name = "name" in source ? source.name : "Dockerfile";
      return { name, id: idOf(found), platform: `${Os}/${Architecture}`, config: Config, reference: Id };
    },
    async fetch(source, deadline) {
      const { reference } = target(source);
      if ("buildContext" in source) {
        // An outdated image would be left without a name.
        await execute([program, "rmi", reference]).catch(() => {});
        await execute([program, "build", "--force-rm", "--tag", reference, ...buildArguments(source)], deadline);
        return;
      }
      await execute([program, "pull", "--quiet", reference], deadline).catch((error) => {
        if (!/no matching manifest|no image found in (manifest list|image index)/.test(messageOf(error))) throw error;
        return execute([program, "pull", "--quiet", "--platform", "linux/amd64", reference], deadline);
      });
    },
    // A benchmark's images share most of their layers, so adding up their sizes would count several times too much.
    async layers({ reference, id }) {
      const [found, history] = await Promise.all([
        inspect(reference),
        execute([program, "history", "--human=false", "--format", "{{.Size}}", reference]),
      ]);
      const sizes = history.split("\n").map(parseBytes).filter(Boolean).reverse();
      const keyOf = (bytes: number, index: number) =>
        shortHash(`${found?.RootFS.Layers?.slice(0, index + 1)} ${bytes}`);
      const unexplained = sizes.reduce((rest, bytes) => rest - bytes, found?.Size ?? 0);
      return {
        ...Object.fromEntries(sizes.map((bytes, index) => [keyOf(bytes, index), bytes])),
        [id]: Math.max(0, unexplained),
      };
    },
    async remove({ reference, id }) {
      const found = await inspect(reference);
      if (found && (!id || idOf(found) === id)) await execute([program, "rmi", reference]);
    },
  };
}

function buildArguments({ buildContext, dockerfile, target, args = {} }: Build): string[] {
  return [
    ...(dockerfile ? ["--file", join(buildContext, dockerfile)] : []),
    ...(target ? ["--target", target] : []),
    ...Object.entries(args).map(([name, value]) => `--build-arg=${name}=${value}`),
    buildContext,
  ];
}

/** A very large file counts by its size and time, so that a run's start need not read it. */
function hashFolder(folder: string, hash = createHash("sha256")): string {
  for (const name of readdirSync(folder).sort()) {
    const path = join(folder, name);
    const stats = lstatSync(path);
    hash.update(JSON.stringify([name, stats.mode, stats.isFile() && stats.size]));
    if (stats.isDirectory()) hashFolder(path, hash);
    else if (stats.isSymbolicLink()) hash.update(readlinkSync(path));
    else if (stats.isFile()) hash.update(stats.size > MAX_HASHED_BYTES ? `${stats.mtimeMs}` : readFileSync(path));
  }
  return hash.update("\0").copy().digest("hex").slice(0, 24);
}

const idOf = ({ Id }: Inspected) => `sha256:${Id.replace("sha256:", "")}`;

/** Docker prints a number of bytes, and Podman the likes of `1.5 MB`. */
function parseBytes(text: string): number {
  const [, amount = "0", unit = ""] = /^([\d.]+)\s*([kMGT])?/.exec(text) ?? [];
  return Number(amount) * 1000 ** ["", "k", "M", "G", "T"].indexOf(unit);
}

/** Podman will not assume Docker Hub for a name without a registry. */
function withRegistry(name: string): string {
  return /^(localhost|[^/]*[.:][^/]*)\//.test(name) ? name : `docker.io/${name}`;
}
