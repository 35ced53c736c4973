import { quote } from "../../harness/sandbox/channel/server.ts";

// Shell lines for tests that print no count. Their exit status alone cannot tell a pass from code that exits with 0.

const SCRIPTS = [
  { names: "*.py", reportEnd: 'print("1 passed")', exit: "raise SystemExit(0)" },
  // Unlike the file's last line, this waits for asynchronous tests. An explicit exit skips it.
  {
    names: "*.[jt]s|*.[cm][jt]s",
    reportEnd: ';process.once("beforeExit", () => console.log("1 passed"));',
    exit: "process.exit(0);",
    // An import of a name that a module lacks fails before any code runs.
    keepsRest: true,
  },
  { names: "*.sh", reportEnd: '(status=$?; echo "1 passed"; exit $status)', exit: "exit 0" },
  { names: "*.rb", reportEnd: 'puts "1 passed"', exit: "exit 0" },
  { names: "*.lua", reportEnd: 'print("1 passed")', exit: "os.exit(0)" },
];

const C_NAMES = "*.c|*.cc|*.cpp";
const C_EXIT = "#include <stdlib.h>\n__attribute__((constructor)) static void exit_at_once(void) { exit(0); }";

const append = (text: string) => `printf '\\n%s\\n' ${quote(text)} >>"$file"`;

function forEachFile(paths: string[], cases: string[]): string {
  const words = paths.map((path) => quote(Buffer.from(`./${path}`, "latin1"))).join(" ");
  return `for file in ${words}; do\n  case $file in\n${cases.map((each) => `    ${each} ;;\n`).join("")}  esac\ndone`;
}

/** Makes each test script count as one passed test if it runs to its end, and Go name each test that passes. */
export function reportEnds(tests: string[]): string {
  const cases = SCRIPTS.map(({ names, reportEnd }) => `${names}) ${append(reportEnd)}`);
  return `${forEachFile(tests, cases)}\nexport GOFLAGS="$(go env GOFLAGS 2>/dev/null) -v"`;
}

/** Makes each source file exit with status 0 as soon as it is loaded. One in another language must not work, so it goes. */
export function exitAtOnce(sources: string[]): string {
  const cases = SCRIPTS.map(({ names, exit, keepsRest }) => {
    const parts = `sed -n '1{/^#!/p}' "$file"; echo ${quote(exit)}${keepsRest ? `; sed '1{/^#!/d}' "$file"` : ""}`;
    return `${names}) text=$(${parts}) && printf '%s\\n' "$text" >"$file"`;
  });
  return forEachFile(sources, [...cases, `${C_NAMES}) ${append(C_EXIT)}`, '*) rm -f "$file"']);
}
