import { spawnSync } from "node:child_process";
import { realpathSync } from "node:fs";
import { dirname, join } from "node:path";
import { findProgram } from "../../../harness/sandbox/host.ts";
import { UsageError } from "../../../util/errors.ts";

// Finds the `programbench` package, which holds both the tasks and the official grader.

const PRINT_FOLDER = "import importlib.util as u; print(u.find_spec('programbench').submodule_search_locations[0])";

export interface ProgramBenchPackage {
  program: string;
  tasks: string;
}

export function findPackage(): ProgramBenchPackage | undefined {
  const program = findProgram("programbench");
  if (!program) return undefined;
  // A virtual environment keeps its Python beside its programs.
  for (const python of [join(dirname(realpathSync(program)), "python"), "python3"]) {
    const { status, stdout } = spawnSync(python, ["-c", PRINT_FOLDER], { encoding: "utf8", cwd: "/" });
    if (status === 0) return { program, tasks: join(stdout.trim(), "data/tasks") };
  }
  return undefined;
}

export function requirePackage(): ProgramBenchPackage {
  const found = findPackage();
  if (found) return found;
  throw new UsageError(
    "ProgramBench needs its official grader, and no working `programbench` is on the PATH. Install it: pip install programbench",
  );
}
