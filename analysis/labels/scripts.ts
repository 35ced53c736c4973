// What a Python or JavaScript program that the agent wrote would do, judged from its text.

const OPERAND = String.raw`\s*(r?["'][^"'\n]{1,300}["']|\w{1,80})\s*`;
const WRITES = [
  String.raw`\bopen\(${OPERAND},\s*(?:mode=)?["'](?:[wa]|r\+)`,
  String.raw`\bPath\(${OPERAND}\)\.write_(?:text|bytes)\(`,
  String.raw`\b(\w{1,80})\.write_(?:text|bytes)\(`,
  String.raw`\.(?:to_(?:csv|json|parquet)|savetxt|savefig|save|imwrite)\(${OPERAND}[,)]`,
  String.raw`\.write\((["'][\w./-]{1,300}\.xml["'])`,
  String.raw`\b(?:write|append)File(?:Sync)?\(${OPERAND},`,
].map((source) => new RegExp(source, "g"));
const ASSIGNMENT = /\b(\w{1,80}) ?= ?(?:(?:pathlib\.)?Path\()?r?["']([^"'\n]{1,300})["']/g;
const READS = /\.read(?:lines|_text)?\(|readFile|\bos\.(?:walk|listdir)\(|\bglob\(/;
const IMPORT = /(?:^|;)[ \t]{0,40}(?:import|from) ([\w.]+)|require\(["'](?:node:)?([^"']{1,300})/gm;
const TEXT_MODULES = /^(os(\.path)?|sys|re|ast|glob|pathlib|json|difflib|fs|path)$/;
const INTROSPECTION = /inspect\.getsource|print\(\w+\.__(?:file|version)__\)/;
const TEST_RUNNER = /\b(?:pytest\.main|get_runner|DiscoverRunner)\(/;

export interface ScriptEffects {
  /** The files that it writes, where it names them. */
  writes: string[];
  /** It reads files, so what it writes may be a change to one. */
  reads: boolean;
  does: "read" | "run" | "test";
}

export function readScript(source: string): ScriptEffects {
  const variables = new Map(Array.from(source.matchAll(ASSIGNMENT), ([, name, value]) => [name, value]));
  const writes = WRITES.flatMap((pattern) => [...source.matchAll(pattern)]).flatMap(
    ([, operand = ""]) => /["'](.*)["']/.exec(operand)?.[1] ?? variables.get(operand) ?? [],
  );
  const reads = READS.test(source);
  const modules = Array.from(source.matchAll(IMPORT), ([, python, node]) => python ?? node ?? "");
  const onlyReads =
    (reads && writes.length === 0 && modules.every((name) => TEXT_MODULES.test(name))) || INTROSPECTION.test(source);
  return { writes: [...new Set(writes)], reads, does: TEST_RUNNER.test(source) ? "test" : onlyReads ? "read" : "run" };
}
