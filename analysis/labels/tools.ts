import type { Turn } from "../../experiments/journal/run.ts";
import { isShellCall } from "../../harness/actions/shell-calls.ts";
import type { ToolCall } from "../../harness/models/messages.ts";
import { isRecord, parseJson } from "../../util/json.ts";
import { patchWrites, shellOperations } from "./commands.ts";
import { countLines, type ObservedOperation } from "./operations.ts";
import type { KnownFiles } from "./workspace.ts";

// Our own tools, and their names in other agents whose trajectories are imported.
const EDITORS = /^(str_replace_editor|str_replace_based_edit_tool|file_editor)$/;
const READERS = /^(read|view|list|ls|glob|grep|search|find|web_?(fetch|search)|recall_event)(_|$)/i;
const WRITERS = /^(write|create)(_file)?$/i;
const CHANGERS = /^(edit|edit_file|multiedit|replace|str_replace|insert)$/i;
const PATH_ARGUMENTS = ["path", "file_path", "filePath", "absolute_path"];
const FAILED_CD = /: cd: /;

/** The first of these arguments that is text. An argument vector counts as its last word, as in `bash -lc SCRIPT`. */
function argumentReader(call: ToolCall): (...names: string[]) => string | undefined {
  const args = parseJson(call.arguments);
  return (...names) =>
    names
      .map((name) => (isRecord(args) ? args[name] : undefined))
      .map((value) => (Array.isArray(value) ? value.at(-1) : value))
      .find((value) => typeof value === "string");
}

/** The file that a call's arguments name. */
export const pathOf = (call: ToolCall) => argumentReader(call)(...PATH_ARGUMENTS);

export function callOperations(call: Turn["calls"][number], workspace: KnownFiles): ObservedOperation[] {
  const argument = argumentReader(call);
  workspace.folder = ".";
  if (isShellCall(call)) {
    const { keepsFolder, denied, text = "" } = call.result ?? {};
    workspace.folder = workspace.resolve(argument("cwd", "workdir") ?? (keepsFolder ? workspace.shellFolder : "."));
    const operations = shellOperations(argument("command", "cmd", "keystrokes") ?? "", workspace);
    if (keepsFolder && !denied && !FAILED_CD.test(text)) workspace.shellFolder = workspace.folder;
    return operations;
  }
  const action = EDITORS.test(call.name) ? (argument("command") ?? "") : call.name;
  const path = argument(...PATH_ARGUMENTS);
  if (READERS.test(action)) return [workspace.read(path === undefined ? [] : [path])];
  if (action === "apply_patch") return patchWrites(argument("input", "patch") ?? "", workspace);
  if (path === undefined) return [];
  if (WRITERS.test(action)) return [workspace.replace(path, argument("content", "file_text"))];
  if (!CHANGERS.test(action)) return [];
  const sides = [argument("old_text", "old_string", "old_str"), argument("new_text", "new_string", "new_str")];
  const sizes = sides.flatMap((side) => (side === undefined ? [] : countLines(side)));
  return [workspace.change(path, sizes.length > 0 ? Math.max(...sizes) : null)];
}
