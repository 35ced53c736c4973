import { posix } from "node:path";
import { SUBMIT_MARKER } from "../../harness/config/prompts.ts";
import { firstOperand, gitArguments, type SimpleCommand } from "../../util/shell.ts";
import { countLines, type FileWrite, type ObservedOperation, UNKNOWN_FILE } from "./operations.ts";
import { changesOf } from "./patches.ts";
import { commandsOf } from "./variables.ts";
import type { KnownFiles } from "./workspace.ts";

const oneOf = (words: string) => new RegExp(`^(?:${words.trim().split(/\s+/).join("|")})$`);

const READERS = oneOf(`cat tac head tail less more nl wc sed g?awk [ef]?grep rg ag ack find fd ls tree stat file du df
  diff cmp od xxd hexdump strings jq sort uniq cut column readlink realpath which whereis type command
  uname id whoami printenv env free nproc lscpu man readelf objdump nm ldd (md5|sha\\d+)sum`);
const PROCESS_READERS = oneOf("ps pgrep pidof fuser lsof ss netstat journalctl");
const IDLE = oneOf(`echo printf pwd pushd popd true false : exit return set unset export source \\. alias sleep wait
  clear kill pkill killall test \\[ read local date history tr tee basename dirname seq sync C-[a-z]`);
const HOUSEKEEPING = oneOf("rmdir chmod chown ln mktemp");
const CHECKERS =
  oneOf(`py\\.?test tox nox unittest nosetests doctest runtests?(\\.py|\\.sh)? run[_-]tests\\.sh jest vitest
  mocha rspec ctest bats phpunit py_compile compileall flake8 pyflakes mypy eslint golangci-lint shellcheck`);
const BUILDERS =
  oneOf(`make cmake ninja meson configure autoreconf gcc g\\+\\+ cc clang(\\+\\+)? rustc javac tsc setup\\.py
  service systemctl`);
const SERVICE_MANAGERS = oneOf("service systemctl");
const PREPARERS = oneOf("wget useradd venv virtualenv ensurepip tar unzip gunzip ssh-keygen");
const MANAGERS = oneOf(
  "apt(-get|-cache)? dpkg apk yum dnf pip[\\d.]* uv conda mamba npm pnpm yarn cargo go gem opam mvn gradlew?",
);
const INTERPRETERS = oneOf("python[\\d.]* node deno bun tsx ruby perl php R(script)? (ba|z)?sh");
const TEST_TARGET = oneOf("tests?(:.*)? check lint vet --test");
const TEST_FILE = /(^|[._-])tests?[._-]/;
const QUERY = oneOf("list ls show freeze search info policy env version status -[lLs] --list");
const GIT_READERS = oneOf("diff log show blame grep ls-files ls-tree reflog cat-file fsck rev-(parse|list) ls-remote");
const SERVICE_VERB = oneOf("start restart reload");
const SETUP_VERB = oneOf("install start restart reload");
const OUTPUT_OPTION = oneOf("-o -out -keyout --output");
const SYSTEM_PROGRAM = /^\/(usr|s?bin|opt)\//;
const OUTPUT = oneOf("> >> >\\| &> &>>");
const SUBMITS = new RegExp(`\\becho ["']?(?:${SUBMIT_MARKER}|COMPLETE_TASK_AND_SUBMIT|MINI_SWE_AGENT_FINAL)`);
/** Enough for `bash run.sh` to reach the `python test.py` inside it, and too little for scripts to multiply. */
const SCRIPT_DEPTH = 2;

const operands = (args: string[]) => args.filter((arg) => !arg.startsWith("-"));
const inputFiles = ({ redirects }: SimpleCommand) =>
  redirects.filter(({ operator }) => operator === "<").map(({ target }) => target);
const inPlace = (args: string[]) => args.some((arg) => /^(-[nErpl0-9]*i|--in-place)/.test(arg));
const asksForHelp = (args: string[]) =>
  args.at(-1) === "--help" || (args.length === 1 && /^(--?version|-V|-h|-help)$/.test(args[0] ?? ""));

/** What a bash script does. `depth` counts the launchers and scripts that led here. */
export function shellOperations(script: string, workspace: KnownFiles, depth = 0): ObservedOperation[] {
  const submits = SUBMITS.test(script);
  let upstream: SimpleCommand | undefined;
  let upstreamActed = false;
  // A subshell's `cd` ends with it.
  let subshell: number | undefined;
  let outerFolder = workspace.folder;
  const enter = (next: number | undefined) => {
    if (subshell === undefined) outerFolder = workspace.folder;
    else if (next !== subshell) workspace.folder = outerFolder;
    subshell = next;
  };
  const operations = commandsOf(script).flatMap((command) => {
    enter(command.subshell);
    if (command.wraps && command.program !== "find") return [];
    // As in `cat <<EOF | python`.
    const input = command.input ?? (command.piped && upstream?.program === "cat" ? upstream.input : undefined);
    const own = programOperations({ ...command, input }, workspace, depth);
    const saved = outputOperations(command, command.piped ? upstream : undefined, workspace);
    // Output that is saved or submitted is not read, and a filter such as `| tail` only trims another command's.
    const notShown = saved.length > 0 || submits || (command.piped && upstreamActed);
    upstream = command;
    upstreamActed = own.length > 0 || (command.piped && upstreamActed);
    // Saving a program's output to read it later is part of running it.
    const running = own.some(({ kind }) => kind === "run" || kind === "test");
    const writes = saved.filter(({ path }) => !(running && /^\/tmp\/|\.(log|out)$/.test(path)));
    if (own.some((each) => each.kind === "run" && each.own)) for (const { path } of saved) workspace.work.add(path);
    return [...own.filter(({ kind }) => !(notShown && kind === "read")), ...writes];
  });
  enter(undefined);
  return operations;
}

function textPrinted({ program, args, input }: SimpleCommand): string | undefined {
  if (program === "cat" || program === "tee") return input;
  const text = operands(args).join(" ").replaceAll("\\n", "\n");
  return (program === "echo" || program === "printf") && !/\$[{(]/.test(text) ? text : undefined;
}

function outputOperations(command: SimpleCommand, upstream: SimpleCommand | undefined, workspace: KnownFiles) {
  const { program, args, redirects } = command;
  const files = redirects
    .filter(({ operator, descriptor = 1 }) => OUTPUT.test(operator) && descriptor === 1)
    .map(({ operator, target }) => ({ path: target, append: operator.endsWith(">>") }));
  if (program === "tee") files.push(...operands(args).map((path) => ({ path, append: args.includes("-a") })));
  const text = textPrinted(command) ?? (program === "tee" && upstream ? textPrinted(upstream) : undefined);
  return files
    .filter(({ path }) => !path.startsWith("/dev/"))
    .map(({ path, append }) => {
      const lines = text === undefined ? null : countLines(text);
      const write = append ? workspace.change(path, lines) : workspace.replace(path, text);
      if (text === undefined && write.purpose === "run") write.purpose = "keep";
      if (program === "curl") workspace.work.delete(path);
      return program === "cat" ? workspace.markSources(args, write) : write;
    });
}

function programOperations(command: SimpleCommand, workspace: KnownFiles, depth: number): ObservedOperation[] {
  const { name, program, args } = command;
  const paths = operands(args);
  // SymPy's runner, which has the name of a shell builtin.
  if (/(^|\.\/|testbed\/)bin\/test$/.test(name)) return [{ kind: "test" }];
  if (program === "cd") workspace.folder = workspace.resolve(paths[0] ?? "~");
  if (program === "" || program === "cd" || IDLE.test(program)) return [];
  if (asksForHelp(args)) return [workspace.read([])];
  if ((program === "sed" || program === "perl") && inPlace(args)) return streamEdit(args, workspace);
  if (PROCESS_READERS.test(program)) return [stateCheck(workspace)];
  if (READERS.test(program)) return [workspace.read(paths.filter((path) => /[./]/.test(path)))];
  if (HOUSEKEEPING.test(program)) return [{ kind: "housekeeping" }];
  switch (program) {
    case "git":
      return gitOperations(command, workspace);
    case "patch":
    case "apply_patch":
      return patchOperations(command, workspace);
    case "cp":
    case "mv":
      return copyOperations(paths, workspace);
    case "rm":
      return paths.map((path) => workspace.remove(path));
    case "touch":
      return paths.map((path) => workspace.replace(path, ""));
    case "mkdir":
      for (const path of paths) workspace.addFolder(path);
      return [{ kind: "housekeeping" }];
    case "curl":
      return [downloads(args) ? { kind: "setup" } : otherProgram(command, workspace)];
    case "npx":
    case "uvx":
      return launched(command, args.slice(firstOperand(args)), workspace, depth);
  }
  if (INTERPRETERS.test(program)) return interpreted(command, workspace, depth);
  const source = name.includes("/") ? workspace.helperScript(name) : undefined;
  if (source !== undefined) {
    const shell = /^#!.*sh\b/.test(source) || name.endsWith(".sh");
    return shell ? ownShellScript(source, workspace, depth) : workspace.execute(source, name);
  }
  if (CHECKERS.test(program) || (TEST_FILE.test(program) && !workspace.isScratch(name))) return [{ kind: "test" }];
  const verb = paths[0] ?? args[0] ?? "";
  const builds = BUILDERS.test(program) || PREPARERS.test(program) || MANAGERS.test(program);
  if (TEST_TARGET.test(verb) || (builds && paths.some((path) => TEST_TARGET.test(path)))) return [{ kind: "test" }];
  if (MANAGERS.test(program) && verb === "run") return launched(command, paths.slice(1), workspace, depth);
  if (builds && onlyQueries(command))
    return [SERVICE_MANAGERS.test(program) ? stateCheck(workspace) : workspace.read([])];
  const outputs = args.filter((arg, index) => OUTPUT_OPTION.test(args[index - 1] ?? "") && !arg.startsWith("/dev/"));
  const operation: ObservedOperation =
    builds || SETUP_VERB.test(verb) || (program === "openssl" && outputs.length > 0)
      ? { kind: "setup" }
      : otherProgram(command, workspace);
  if (BUILDERS.test(program) || SERVICE_VERB.test(verb)) workspace.work.addBuild();
  if (operation.kind === "setup" && program !== "wget") for (const path of outputs) workspace.addWork(path);
  return [operation];
}

/** A look at what is running, or at what has changed. It names no file, and checks whatever work exists. */
const stateCheck = ({ work }: KnownFiles) => ({ kind: "read", own: work.exists }) as const;

function downloads(args: string[]): boolean {
  return args.some((arg, index) => /^(-[a-zA-Z]*[oO]|--output)$/.test(arg) && args[index + 1] !== "/dev/null");
}

/** A package manager, service manager or archiver that is asked only to list or show something. */
function onlyQueries({ program, args }: SimpleCommand): boolean {
  const [first = ""] = args;
  if (program === "tar") return /^(-?[a-z]?t[a-z]{0,3}|--list)$/.test(first);
  if (program === "service") return args.includes("status");
  const hasVerbs = MANAGERS.test(program) || program === "systemctl" || program === "unzip";
  return hasVerbs && (QUERY.test(first) || QUERY.test(operands(args)[0] ?? ""));
}

/** A program that the rules do not know. One of the task's own, such as `./eval.py`, checks whatever work exists. */
function otherProgram(command: SimpleCommand, { work }: KnownFiles): ObservedOperation {
  const { name, args, input = "" } = command;
  const isLocal = name.includes("/") && !SYSTEM_PROGRAM.test(name);
  // As in `nginx -t`, which tests a server's settings.
  const testsItself = args.length === 1 && args[0] === "-t";
  const own =
    ((isLocal || testsItself) && work.exists) ||
    work.isCheckedBy([name, ...args, ...inputFiles(command), input].join(" "));
  return { kind: "run", own };
}

function ownShellScript(text: string, workspace: KnownFiles, depth: number): ObservedOperation[] {
  const { folder } = workspace;
  const operations = depth < SCRIPT_DEPTH ? shellOperations(text, workspace, SCRIPT_DEPTH) : [];
  workspace.folder = folder;
  return [...operations, { kind: "run", own: true }];
}

function launched(
  by: SimpleCommand,
  [name = "", ...args]: string[],
  workspace: KnownFiles,
  depth: number,
): ObservedOperation[] {
  if (depth > SCRIPT_DEPTH) return [{ kind: "run", own: false }];
  return programOperations({ ...by, name, program: posix.basename(name), args }, workspace, depth + 1);
}

function interpreted(command: SimpleCommand, workspace: KnownFiles, depth: number): ObservedOperation[] {
  const { args, input } = command;
  const first = firstOperand(args, /^-[WX]$/);
  const options = args.slice(0, first);
  if (options.some((option) => /^--(test|check)$/.test(option))) return [{ kind: "test" }];
  if (/\binstall\.packages\(/.test(input ?? args[first] ?? "")) return [{ kind: "setup" }];
  if (options.some((option) => /^(-[a-z]?[cep]|--eval)$/.test(option))) return workspace.execute(args[first] ?? "");
  const readsInput = first >= args.length || options.includes("-");
  const [script, ...rest] = readsInput ? inputFiles(command) : args.slice(first);
  if (script === undefined) return workspace.execute(input ?? "");
  const name = options.includes("-m") || script.includes("/") ? script : `./${script}`;
  return launched(command, [name, ...rest], workspace, depth);
}

/** `sed -i` and `perl -i`. */
function streamEdit(args: string[], workspace: KnownFiles): ObservedOperation[] {
  const scripts = args.filter((_, index) => /^-[a-zA-Z0-9]*[ef]$/.test(args[index - 1] ?? ""));
  const files = operands(args).filter((arg) => arg !== "" && !scripts.includes(arg));
  const script = scripts.length > 0 ? scripts.join("\n") : (files.shift() ?? "");
  const [, from = 0, to = 0] = /^(\d+),(\d+) ?[cd]/.exec(script) ?? [];
  const added = countLines(script.replace(/^.*[aic]\\\n/, "").replaceAll("\\n", "\n"));
  const lines = Math.max(added, Number(to) - Number(from) + 1);
  const inserted = /[\d/$] ?r (\S+)$/m.exec(script)?.slice(1) ?? [];
  // Bad quoting spills the script into the operands, and under `xargs` there are none.
  const named = files.filter((file) => !/\s/.test(file));
  return (named.length > 0 ? named : [UNKNOWN_FILE]).map((file) =>
    workspace.markSources(inserted, workspace.change(file, lines)),
  );
}

function copyOperations(paths: string[], workspace: KnownFiles): ObservedOperation[] {
  const [source, target] = paths.slice(-2);
  if (source === undefined || target === undefined) return [];
  const path = /(^|\/)\.?$/.test(target) ? posix.join(target, posix.basename(source)) : target;
  const text = workspace.textOf(source);
  const write = workspace.markSources([source], workspace.replace(path, text));
  if (text === undefined) write.purpose = "keep";
  return [write];
}

function patchOperations({ args, input, redirects }: SimpleCommand, workspace: KnownFiles): ObservedOperation[] {
  if (args.some((arg) => /^--(dry-run|check|stat)$/.test(arg))) return [workspace.read([])];
  const named = [...operands(args), ...redirects.map(({ target }) => target)];
  return patchWrites(input ?? named.map((path) => workspace.textOf(path)).find(Boolean) ?? "", workspace);
}

/** Applies a unified diff, or a patch in OpenAI's envelope. Models write broken diffs, which still name their files. */
export function patchWrites(patch: string, workspace: KnownFiles): FileWrite[] {
  const changes = changesOf(patch);
  const named = [...patch.matchAll(/^(?:\+\+\+ (?:b\/)?|\*\*\* (Add|Update) File: )(\S+)/gm)];
  const files = changes?.size ? [...changes.keys()] : named.map(([, , file = ""]) => file);
  const added = new Set(named.flatMap(([, verb, file]) => (verb === "Add" ? file : [])));
  return (files.length > 0 ? files : [UNKNOWN_FILE]).map((file) =>
    workspace.patch(file, changes?.get(file) ?? { created: added.has(file) }),
  );
}

function gitOperations(command: SimpleCommand, workspace: KnownFiles): ObservedOperation[] {
  const [verb = "", ...args] = gitArguments(command.args);
  if (verb === "diff" && operands(args).every((path) => workspace.work.has(path))) return [stateCheck(workspace)];
  if (GIT_READERS.test(verb)) return [workspace.read([])];
  if (verb === "status") return [{ ...stateCheck(workspace), kept: true }];
  if (verb === "branch") return [{ kind: "read", kept: true }];
  if (verb === "apply") return patchOperations({ ...command, args }, workspace);
  if (verb === "clone" || verb === "init") return [{ kind: "setup" }];
  const restored = /^(checkout|restore)$/.test(verb) && !args.includes("--staged") ? operands(args) : [];
  const files = restored.filter((path) => /\.[a-z]+$/.test(path));
  return files.length > 0 ? files.map((path) => workspace.change(path, null)) : [{ kind: "housekeeping" }];
}
