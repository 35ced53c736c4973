import { posix } from "node:path";
import type { SandboxAccess } from "./operation.ts";
import { fields, type RawPath, runScript, word } from "./script.ts";
import type { ResolvedPath } from "./workspace.ts";

/** Listings and searches skip these, unless the given path is inside one. */
export const SKIPPED_FOLDERS = [".git", "__pycache__", ".venv", "node_modules"];
export const SKIPPING = `Skips ${SKIPPED_FOLDERS.join(", ")}.`;

/** Not entered from `/`: they hold no files, and differ on every look. */
export const kernelFolders = (location: ResolvedPath) => (location.real === "/" ? ["dev", "proc", "sys"] : []);

export interface WalkLimits {
  /** 1 is the folder's own entries. */
  depth?: number;
  /** The walk may end once it has found more entries than this. */
  enough?: number;
}

/**
 * What lies below a folder, nearest first. A folder's name ends in `/`, and a symlink is not followed.
 * An image may have no `find`, so bash's globs do the work, with no loop over single files.
 */
export async function walk(
  location: ResolvedPath,
  { depth = 1e9, enough = 1e9 }: WalkLimits,
  access: SandboxAccess,
): Promise<RawPath[]> {
  const closed = ["./", ...kernelFolders(location).map((name) => `./${name}/`)];
  const script = `cd ${word(location.real)} || exit
shopt -s nullglob dotglob
level=(./) depth=${depth} wanted=${enough}
while (( \${#level[@]} && depth-- )); do
  next=()
  for folder in "\${level[@]}"; do
    set -- "$folder"*
    printf '%s\\0' "$@"
    (( wanted -= $# ))
    for each in "$folder"*/; do
      [[ -L \${each%/} ]] && continue
      printf '%s\\0' "$each"
      case $each in
        ${SKIPPED_FOLDERS.map((name) => `*/${name}/`).join("|")}) (( wanted++ )) ;;
        ${closed.join("|")}) ;;
        *) next+=("$each") ;;
      esac
    done
    (( wanted < 0 )) && exit
  done
  level=("\${next[@]}")
done`;
  const printed = fields(await runScript(script, access));
  const folders = new Set(printed.filter((path) => path.endsWith("/")).map((path) => path.slice(0, -1)));
  return printed.flatMap((path) => {
    if (path === "" || path.endsWith("/")) return [];
    if (!folders.has(path)) return path.slice(2);
    return SKIPPED_FOLDERS.includes(posix.basename(path)) ? [] : `${path.slice(2)}/`;
  });
}

/** Everything below a folder but folders, in byte order. */
export async function walkFiles(location: ResolvedPath, limits: WalkLimits, access: SandboxAccess): Promise<RawPath[]> {
  return (await walk(location, limits, access)).filter((path) => !path.endsWith("/")).sort();
}
