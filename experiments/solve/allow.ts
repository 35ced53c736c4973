import { UsageError } from "../../util/errors.ts";
import type { JsonObject } from "../../util/json.ts";
import { isPlain, type Redirect, type SimpleCommand, simpleCommands } from "../../util/shell.ts";

const touchesNoFile = ({ operator, target }: Redirect) =>
  target === "/dev/null" || (operator === ">&" && /^[12]$/.test(target));

/** A script's commands, or undefined where it does more than run them. */
function plainCommands(script: string): readonly SimpleCommand[] | undefined {
  if (!isPlain(script)) return undefined;
  const commands = simpleCommands(script);
  const onlyRuns = ({ wraps, input, redirects }: SimpleCommand) =>
    !wraps && input === undefined && redirects.every(touchesNoFile);
  return commands.every(onlyRuns) ? commands : undefined;
}

const wordsOf = ({ name, args }: SimpleCommand) => [name, ...args];

/** Calls that need no confirming. An entry is a tool's name, or the first words of a command. */
export class AllowList {
  readonly #entries: string[];
  readonly #prefixes: string[][];

  constructor(entries: string[]) {
    this.#entries = entries;
    this.#prefixes = entries.map((entry) => {
      const [command, ...more] = plainCommands(entry) ?? [];
      if (command && more.length === 0 && !/[*^]/.test(entry)) return wordsOf(command);
      throw new UsageError(
        `--allow ${entry}: expected a tool's name or the first words of one command, such as "git diff", ` +
          "with no pattern, variable or program that starts another.",
      );
    });
  }

  allows(tool: string, { command, cwd }: JsonObject): boolean {
    if (tool !== "bash") return this.#entries.includes(tool);
    // The same words mean something else in another folder.
    if (typeof command !== "string" || (cwd && cwd !== ".")) return false;
    const listed = (words: string[]) => this.#prefixes.some((prefix) => prefix.every((word, at) => words[at] === word));
    return plainCommands(command)?.map(wordsOf).every(listed) ?? false;
  }
}
