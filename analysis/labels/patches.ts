import { parsePatch } from "diff";

export interface PatchedFile {
  created: boolean;
  /** The line of the original at which each line is removed or added. */
  lines: number[];
  /** The lines removed or the lines added, whichever are more. */
  size: number;
}

/** What a unified diff does to each file. Undefined if it is no diff. */
export function changesOf(patch: string): Map<string, PatchedFile> | undefined {
  const files = new Map<string, PatchedFile>();
  try {
    for (const { oldFileName, newFileName, hunks } of parsePatch(patch)) {
      const created = oldFileName === "/dev/null";
      const name = created ? newFileName : oldFileName;
      if (!name) continue;
      const lines = hunks.flatMap((hunk) => {
        let line = hunk.oldStart;
        return hunk.lines.flatMap(([mark]) => {
          const at = line;
          if (mark === " " || mark === "-") line++;
          return mark === "+" || mark === "-" ? at : [];
        });
      });
      const marks = hunks.flatMap((hunk) => hunk.lines.map(([mark]) => mark));
      const size = Math.max(...["+", "-"].map((side) => marks.filter((mark) => mark === side).length));
      files.set(name.replace(/^[ab]\//, ""), { created, lines, size });
    }
  } catch {
    return undefined;
  }
  return files.size > 0 || patch.trim() === "" ? files : undefined;
}
