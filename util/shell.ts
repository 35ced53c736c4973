import { LRUCache } from "lru-cache";
import { type Command, forEachChild, parse, type Redirection, type SyntaxNode } from "unbash";

export interface Redirect {
  /** Such as `>`, `>>`, `<` or `>&`. */
  operator: string;
  target: string;
  /** The 2 of `2>`. */
  descriptor?: number;
}

/** One program with its arguments. Quotes are removed; variables and substitutions stay as they were written. */
export interface SimpleCommand {
  /** The first word as written, such as `./run.sh`; empty for a bare redirection. */
  name: string;
  /** `name` without its folder. */
  program: string;
  args: string[];
  /** Its own, and those of the wrappers and blocks around it. */
  redirects: Redirect[];
  /** Its here-document or here-string. */
  input?: string;
  /** It reads another command's output. */
  piped: boolean;
  /** It starts other commands, which follow it in the list: `sudo`, `xargs`, `bash -c`, `find -exec`. */
  wraps: boolean;
  /** Numbers the outermost subshell that it runs in, if any: `( … )`, a substitution or `bash -c`. */
  subshell?: number;
}

type Streams = Pick<SimpleCommand, "redirects" | "input" | "piped" | "subshell">;

const NO_STREAMS: Streams = { redirects: [], piped: false };
const MAX_SYNTAX_DEPTH = 200;
const MAX_WRAPPERS = 12;

/** Syntax that runs nothing but the words in sight: no variable, substitution, assignment, block or function. */
const PLAIN_SYNTAX = new Set<SyntaxNode["type"]>([
  "Script",
  "Statement",
  "AndOr",
  "Pipeline",
  "Command",
  "Word",
  "Literal",
  "Glob",
  "SingleQuoted",
  "DoubleQuoted",
  "Redirect",
  "FileDescriptor",
  "HereDoc",
  "HereDocDelimiter",
  "HereDocBody",
]);

interface Wrapper {
  /** Options whose value is the next word. */
  valued?: RegExp;
  /** Options under which nothing is started. */
  inert?: RegExp;
  /** Words between the options and the command. */
  operands?: number;
}

const WRAPPERS = new Map<string, Wrapper>(
  Object.entries({
    builtin: {},
    command: { inert: /^-p?[vV]/ },
    doas: { valued: /^-[uC]$/ },
    env: { valued: /^(-[uC]|--(unset|chdir))$/ },
    exec: { valued: /^-a$/ },
    nice: { valued: /^(-n|--adjustment)$/ },
    nohup: {},
    setsid: {},
    stdbuf: { valued: /^-[ioe]$/ },
    sudo: { valued: /^(-[A-Za-z]*[ugCDpRTU]|--(user|group|chdir|prompt))$/ },
    time: { valued: /^(-[fo]|--(format|output))$/ },
    timeout: { valued: /^(-[sk]|--(signal|kill-after))$/, operands: 1 },
    xargs: { valued: /^(-[0rtpx]*[adEILnPs]|--(arg-file|delimiter|max-args|max-procs|max-chars))$/ },
  }),
);

const SHELL = /^(ba|da|z|k)?sh$/;

/** Substitutions and here-documents, for each of which the parser may read the rest of the script again. */
const REREAD = /[$<>]\(|<</g;
const MAX_REREAD_CHARACTERS = 100_000_000;

/** Whether reading the script could take seconds. One of 100 kB may hold a thousand substitutions. */
export function isTooIntricate(script: string): boolean {
  return (script.match(REREAD)?.length ?? 0) * script.length > MAX_REREAD_CHARACTERS;
}

interface Script {
  commands: SimpleCommand[];
  isPlain: boolean;
}

// Each arm that shares a command reads it, as it runs and again when it is labelled.
const recent = new LRUCache<string, Script>({
  maxSize: 1_000_000,
  sizeCalculation: (_, script) => script.length + 200,
  memoMethod: readScript,
});

/** The simple commands of a bash script, in order. Of a broken or very deeply nested script, those that can be read. */
export const simpleCommands = (script: string): readonly Readonly<SimpleCommand>[] => recent.memo(script).commands;

/** Whether a script is well formed and has only `PLAIN_SYNTAX`, with nothing in the background. */
export const isPlain = (script: string) => !isTooIntricate(script) && recent.memo(script).isPlain;

function readScript(script: string): Script {
  const found: SimpleCommand[] = [];
  let isPlain = true;
  let subshells = 0;
  const inSubshell = (streams: Streams, around = streams) => ({ ...streams, subshell: around.subshell ?? subshells++ });

  function read(source: string, streams: Streams, wrappers: number): void {
    function visit(node: SyntaxNode, around: Streams, depth: number): void {
      const isTooDeep = depth > MAX_SYNTAX_DEPTH;
      isPlain &&= !isTooDeep && PLAIN_SYNTAX.has(node.type) && !(node.type === "Statement" && node.background);
      if (isTooDeep) return;
      let inner = around;
      if (node.type === "Pipeline") {
        for (const [index, command] of node.commands.entries()) {
          visit(command, index === 0 ? around : { ...around, input: undefined, piped: true }, depth + 1);
        }
        return;
      }
      if (node.type === "Command") add(wordsOf(node), redirected(around, node.redirects), wrappers);
      else if (node.type === "Redirected") inner = redirected(around, node.redirects);
      else if (node.type === "Script" && depth > 0) inner = inSubshell(NO_STREAMS, around);
      else if (node.type === "Subshell") inner = inSubshell(around);
      forEachChild(node, (child) => visit(child, inner, depth + 1));
    }
    const tree = parse(source);
    visit(tree, streams, 0);
    if (tree.errors?.length) isPlain = false;
  }

  function add([name = "", ...args]: string[], streams: Streams, wrappers: number): void {
    if (name === "" && streams.redirects.length === 0) return;
    const program = name.slice(name.lastIndexOf("/") + 1);
    const source = scriptOf(program, args, streams.input);
    const started = startedBy(program, args);
    found.push({ name, program, args, ...streams, wraps: source !== undefined || started.length > 0 });
    if (wrappers >= MAX_WRAPPERS) return;
    if (source !== undefined) {
      const inner = source === streams.input ? { ...streams, input: undefined } : streams;
      read(source, program === "eval" ? inner : inSubshell(inner), wrappers + 1);
    }
    for (const words of started) add(words, streams, wrappers + 1);
  }

  read(script, NO_STREAMS, 0);
  return { commands: found, isPlain };
}

function wordsOf(command: Command): string[] {
  if (!command.name) return [];
  return [command.name.value, ...command.args.map((arg) => (arg.type === "Word" ? arg.value : arg.text))];
}

function redirected(around: Streams, redirections: readonly Redirection[]): Streams {
  if (redirections.length === 0) return around;
  const streams = { ...around, redirects: [...around.redirects] };
  for (const each of redirections) {
    if (each.type === "HereDoc") streams.input = each.body.text;
    else if (each.type === "HereString") streams.input = each.target?.value;
    else {
      const descriptor = each.descriptor?.type === "FileDescriptor" ? each.descriptor.value : undefined;
      streams.redirects.push({ operator: each.operator, target: each.target?.value ?? "", descriptor });
    }
  }
  return streams;
}

/** The shell source that a command runs, where the script itself holds it. */
function scriptOf(program: string, args: string[], input: string | undefined): string | undefined {
  if (program === "eval") return args.join(" ");
  if (!SHELL.test(program)) return undefined;
  const first = firstOperand(args, /^[-+][A-Za-z]*[oO]$/);
  const options = args.slice(0, first);
  if (options.some((option) => /^-[A-Za-z]*c/.test(option))) return args[first];
  return first >= args.length || options.includes("-s") ? input : undefined;
}

/** The words of each command that this one starts. */
function startedBy(program: string, args: string[]): string[][] {
  if (program === "find") return findActions(args);
  const wrapper = WRAPPERS.get(program);
  if (!wrapper || wrapper.inert?.test(args[0] ?? "")) return [];
  let first = firstOperand(args, wrapper.valued) + (wrapper.operands ?? 0);
  while (/^\w+=/.test(args[first] ?? "")) first++;
  return first < args.length ? [args.slice(first)] : [];
}

function findActions(args: string[]): string[][] {
  const actions: string[][] = [];
  let open: string[] | undefined;
  for (const arg of args) {
    if (open && (arg === ";" || (arg === "+" && open.at(-1) === "{}"))) open = undefined;
    else if (open) open.push(arg);
    else if (/^-(exec|ok)(dir)?$/.test(arg)) {
      open = [];
      actions.push(open);
    }
  }
  return actions;
}

/** The index of the first word that is neither an option nor the value of a `valued` one. */
export function firstOperand(args: readonly string[], valued?: RegExp): number {
  let index = 0;
  for (let arg = args[0]; arg !== undefined; arg = args[index]) {
    if (arg === "--") return index + 1;
    if (valued?.test(arg)) index += 2;
    else if (arg.startsWith("-")) index += 1;
    else break;
  }
  return index;
}

/** Git's arguments from its subcommand on, without options such as `-C folder`. */
export function gitArguments(args: readonly string[]): string[] {
  return args.slice(firstOperand(args, /^(-[Cc]|--(git-dir|work-tree|namespace|config-env))$/));
}
