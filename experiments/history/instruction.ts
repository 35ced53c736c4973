import { type Candidate, changedLines } from "./candidate.ts";
import { isProse } from "./test-files.ts";

const TRAILER = /^([\w-]+-by|Change-Id|Reviewed-on|git-svn-id): |^\(cherry picked from commit \w+\)$/i;
/** A shorter line, such as `return x`, may be in an instruction by chance. */
const MIN_LEAKED_LINE_LENGTH = 12;
const MAX_READ_CHARACTERS = 10_000;
const COMMENT = /^(#|\/\/|\/?\*|"""|>>>)/;
const DEFINITION =
  /^\s*(?:export |default |async |pub |public |static )*(?:def|class|function\*?|fn|func) +(\w+)|\bexports\.(\w+) *=|^export const (\w+)/;
const REPLACEMENTS = [
  /\b(?:replac|chang|swap|switch)\w* (?:\S+ ){0,4}?(?<from>\S+) (?:with|to|for|by) (?<to>\S+)/gi,
  /(?<to>\S+),? (?:instead of|rather than) (?<from>\S+)/gi,
];

/** The commit's message, without the lines that only name people and reviews. */
export function commitMessage({ commit }: Pick<Candidate, "commit">): string {
  const lines = commit.message.split(/\r?\n/);
  return lines
    .filter((line) => !TRAILER.test(line))
    .join("\n")
    .trim();
}

type Diffs = Pick<Candidate, "codeDiff" | "testDiff">;

const withoutSpacing = (text: string) => text.replace(/\s+/g, "").replaceAll("'", '"');
const wordsOf = (text: string) => new Set(text.match(/\w+/g));

/** The diff of the code alone, without a changelog that would repeat the message. */
function sourceLines(codeDiff: string, sign: "+" | "-"): string[] {
  const files = codeDiff.split(/^(?=diff --git )/m).filter((part) => !isProse(/ "?b\/(.*?)"?\n/.exec(part)?.[1] ?? ""));
  return changedLines(files.join(""), sign).filter((line) => !COMMENT.test(line.trim()));
}

/** Whether `text` quotes code that the fix adds. Signatures, and what the tests use, are fair to tell. */
function quotesNewCode(text: string, added: string[], removed: string[], testDiff: string): boolean {
  const lines = added.filter((line) => !DEFINITION.test(line)).map(withoutSpacing);
  const [newCode, whole] = [lines.join("\n"), withoutSpacing(text)];
  const known = [...removed, testDiff].map(withoutSpacing).join("\n");
  const statements = lines
    .map((line) => line.replace(/^(return|if)|[;:,{]$/g, ""))
    .filter((line) => line.length >= MIN_LEAKED_LINE_LENGTH && whole.includes(line));
  const spans = Array.from(text.matchAll(/`([^`\n]{4,200})`/g), ([, span = ""]) => withoutSpacing(span));
  const expressions = spans.filter((span) => /[=<>[]|\([^)]/.test(span) && newCode.includes(span));
  return [...statements.filter((line) => /[^\w"]/.test(line)), ...expressions].some((code) => !known.includes(code));
}

/** Whether `text` says to replace something that the fix removes with something that it adds. */
function namesReplacement(text: string, added: string[], removed: string[]): boolean {
  const bare = (word = "") => word.replace(/^[`"']+|(\(\))?[`"'.,;]*$/g, "");
  const has = (lines: string[], word: string) =>
    word !== "" && lines.some((line) => (/^\w+$/.test(word) ? wordsOf(line).has(word) : line.includes(word)));
  return REPLACEMENTS.flatMap((pattern) => [...text.slice(0, MAX_READ_CHARACTERS).matchAll(pattern)]).some(
    ({ groups }) => {
      const [from, to] = [bare(groups?.from), bare(groups?.to)];
      return has(removed, from) && has(added, to) && !has(removed, to);
    },
  );
}

function givesFixAway(text: string, { codeDiff, testDiff }: Diffs): boolean {
  const [added, removed] = [sourceLines(codeDiff, "+"), sourceLines(codeDiff, "-")];
  return quotesNewCode(text, added, removed, testDiff) || namesReplacement(text, added, removed);
}

/** Functions and classes that the fix adds and the new tests use. Nobody can pass without knowing their names. */
export function newNames({ codeDiff, testDiff }: Diffs): string[] {
  const defined = (sign: "+" | "-") =>
    sourceLines(codeDiff, sign).flatMap((line) => DEFINITION.exec(line)?.slice(1).find(Boolean) ?? []);
  const [old, used] = [new Set(defined("-")), wordsOf(changedLines(testDiff, "+").join("\n"))];
  return [...new Set(defined("+"))].filter((name) => !old.has(name) && used.has(name) && !name.startsWith("__"));
}

export function instructionFlags(text: string, diffs: Diffs): string[] {
  const words = wordsOf(text);
  return [
    ...(givesFixAway(text, diffs) ? ["gives_fix_away"] : []),
    ...(newNames(diffs).some((name) => !words.has(name)) ? ["omits_new_name"] : []),
  ];
}
