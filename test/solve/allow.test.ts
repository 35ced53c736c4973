import { expect, test } from "vitest";
import { AllowList } from "../../experiments/solve/allow.ts";

const list = new AllowList(["ls", "git diff", "npm test", "find", "edit_file"]);

test.each([
  "ls",
  "ls -la src/*.ts 'a b' \"c d\" e\\ f ~/g",
  "git diff --stat HEAD~1 && npm test 2>&1 | ls",
  "ls >/dev/null; ls\nls # rm x",
  "find . -name '*.ts'",
  "ls 'a; rm x'",
])("%j runs unasked", (command) => {
  expect(list.allows("bash", { command })).toBe(true);
});

test.each([
  "lsof",
  "./ls",
  "git push",
  "git -c core.pager=x diff",
  "ls; rm x",
  "ls && rm x",
  "ls || rm x",
  "ls | rm x",
  "ls\nrm x",
  "ls # note\nrm x",
  "ls & rm x",
  "npm test &",
  "ls $(rm x)",
  'ls "$(rm x)"',
  "ls `rm x`",
  "ls <(rm x)",
  "ls $X",
  "ls $((x))",
  "ls > x",
  "ls >& x",
  "ls 2>> x",
  "ls <<END\n$(rm x)\nEND",
  "ls <<'END'\nrm x\nEND",
  "PATH=. ls",
  "PATH=.; ls",
  "ls() { rm x; }; ls",
  "(rm x)",
  "find . -exec rm {} +",
  "find . {-exec,rm,x,';'}",
  "sudo ls",
  "ls 'unclosed; rm x",
  "ls )\nrm x",
])("%j is asked about", (command) => {
  expect(list.allows("bash", { command })).toBe(false);
});

test("a tool is listed by its name, and a command only for the working directory", () => {
  expect(list.allows("edit_file", { path: "a" })).toBe(true);
  expect(list.allows("write_file", { path: "a" })).toBe(false);
  expect(list.allows("bash", { command: "npm test", cwd: "../other" })).toBe(false);
  expect(new AllowList(["bash"]).allows("bash", { command: "rm x" })).toBe(false);
  expect(list.allows("bash", { command: `${"(".repeat(5000)}rm x${")".repeat(5000)}` })).toBe(false);
});

test.each(["", "ls; rm", "^git .*", "git *", "sudo ls"])("%j is refused as an entry", (entry) => {
  expect(() => new AllowList([entry])).toThrow(/first words of one command/);
});
