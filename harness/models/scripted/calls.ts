import { posix } from "node:path";
import { shellQuoted } from "../../../util/text.ts";
import type { ScriptedCall } from "./options.ts";
import type { PlaybookStep } from "./playbook.ts";

const quoted = (text: string) => (/^[\w./-]+$/.test(text) ? text : shellQuoted(text));

/** Only what bash 3.2 and both GNU's and BSD's tools have, with output in a fixed order. */
export function commandFor(step: PlaybookStep): string {
  if ("run" in step) return step.run;
  if ("read" in step) return `cat ${quoted(step.read)}`;
  if ("list" in step) return `find ${quoted(step.list)} -type f | sort`;
  if ("grep" in step) return `grep -rnHE ${quoted(step.grep)} ${quoted(step.path)} | sort`;
  if ("write" in step) {
    return `mkdir -p ${quoted(posix.dirname(step.write))} && cat > ${quoted(step.write)} <<'EOF'\n${step.text}EOF`;
  }
  return [
    `file=${quoted(step.edit)} old=${quoted(step.old)} new=${quoted(step.text)}`,
    `text=$(<"$file") && [[ $text == *"$old"* ]] && printf '%s\\n' "\${text%%"$old"*}$new\${text#*"$old"}" > "$file"`,
  ].join("\n");
}

function typedCall(step: PlaybookStep): ScriptedCall | undefined {
  if ("run" in step) return undefined;
  if ("read" in step) return { name: "read_file", args: { path: step.read } };
  if ("list" in step) return { name: "list_files", args: { path: step.list, recursive: true } };
  if ("grep" in step) return { name: "grep_text", args: { query: step.grep, path: step.path } };
  if ("write" in step) return { name: "write_file", args: { path: step.write, content: step.text, overwrite: true } };
  return { name: "edit_file", args: { path: step.edit, old_text: step.old, new_text: step.text } };
}

/** The shell tool of Codex, of Claude Code, or else ours, which mini-swe-agent and pi have too. */
function shellCall(command: string, offered: ReadonlySet<string>): ScriptedCall {
  if (offered.has("exec_command")) return { name: "exec_command", args: { cmd: command, yield_time_ms: 30_000 } };
  return { name: offered.has("Bash") ? "Bash" : "bash", args: { command } };
}

/** The typed tool for a step where it is offered, and otherwise bash. */
export function callFor(step: PlaybookStep, offered: ReadonlySet<string>): ScriptedCall {
  const typed = typedCall(step);
  return typed && offered.has(typed.name) ? typed : shellCall(commandFor(step), offered);
}
