import { isPlain, simpleCommands } from "../../../util/shell.ts";

// A job is already a subshell of the server, and starting a new bash in it costs more than most commands do.
// So a command that only starts programs stays in that subshell. Anything that could tell the difference gets a new bash.

/** All of bash's builtins but cd, echo, printf, pwd, true and false. */
const BUILTINS = new Set(
  `. : [ alias bg bind break builtin caller command compgen complete compopt continue declare dirs disown enable
  eval exec exit export fc fg getopts hash help history jobs kill let local logout mapfile popd pushd read
  readarray readonly return set shift shopt source suspend test times trap type typeset ulimit umask unalias
  unset wait`.split(/\s+/),
);
/** What bash sets, or reads only as it starts. */
const STARTUP_VARIABLES = /^(BASH.*|SHELLOPTS|POSIXLY_CORRECT|IFS|(OLD)?PWD|SHLVL|_.*)$/;

export function mayUseSubshell(command: string, env: Record<string, string>): boolean {
  return (
    isPlain(command) &&
    // The server's own functions begin with an underscore.
    simpleCommands(command).every(({ name }) => !BUILTINS.has(name) && !name.startsWith("_")) &&
    !Object.keys(env).some((name) => STARTUP_VARIABLES.test(name))
  );
}

/** Undoes the server's settings in a job. It fails under an older bash, or where each new bash reads a file. */
export const IMITATE_NEW_SHELL = `
_imitate_new_shell() {
  ((BASH_VERSINFO > 4)) && [ -z "$BASH_ENV" ] || return
  set +m
  hash -r
  [[ \${LC_ALL@a} = *x* ]] || unset LC_ALL
}`;
