// A persistent shell: the folder, variables and functions last from one command to the next. They are kept in a file
// and not in a live process, so that the sandbox can still be forked and restored.
import { type Arm, type Component, defineTool, quote, runCommand } from "harness-ablation/harness";
import { z } from "zod";

const BASH_OWN =
  "_.*|BASH.*|.*PID|S?RANDOM|SECONDS|EPOCH.*|LINENO|HISTCMD|FUNCNAME|PIPESTATUS|SHELLOPTS|DIRSTACK|GROUPS";
// Only variables that differ from a fresh shell's are saved, which keeps the environment's secrets out of the file.
// It runs no program and splits no word, since the agent may have changed PATH or IFS.
const SAVE = `compgen -v | while IFS= read -r _name; do
  [[ $_name =~ ^(${BASH_OWN})$ ]] && continue
  _line=$(declare -p "$_name"); [[ $_fresh == *"$_line"* ]] || printf '%s\\n' "$_line"
done; declare -f; printf 'cd %q\\n' "$PWD"`;

export default (arm: Arm): Component => {
  let stateFile = "";
  return {
    system: "In this episode the shell is not fresh each time: cd, variables and functions last between commands.",
    *onStart(context) {
      const { text, failed } = yield* runCommand({ command: "mktemp" }, arm, context);
      if (failed) throw new Error(`The shell has no file for its state: ${text}`);
      stateFile = quote(text.trim());
    },
    tools: [
      defineTool({
        name: "bash", // It takes the place of the action space's tool of this name.
        keepsFolder: true,
        description: `Run a command in your shell, with no terminal and no input. It is killed after ${arm.command_timeout} seconds, or after timeout_seconds.`,
        schema: z.object({ command: z.string().min(1), timeout_seconds: z.number().positive().optional() }),
        run({ command, timeout_seconds }, context) {
          const save = `{ _status=$?; set +ex; ${SAVE}; } > ${stateFile} 2>/dev/null`;
          const restore = `_fresh=$(declare -p); . ${stateFile} 2>/dev/null; trap ${quote(save)} EXIT`;
          // The trap covers `exit`, and the last step covers a command that sets a trap of its own.
          const script = `${restore}; eval ${quote(command)}; ${save}; exit "$_status"`;
          return runCommand({ command: script, timeout_seconds }, arm, context);
        },
      }),
    ],
  };
};
