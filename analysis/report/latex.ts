import type { ReportTable } from "./blocks.ts";
import { oneLine } from "./formats.ts";

/** Pairs each character of `signs` with a word of `commands`. */
function commandsFor(signs: string, commands: string, write: (command: string) => string): Record<string, string> {
  return Object.fromEntries(commands.split(" ").map((command, index) => [signs[index], write(command)]));
}

const math = (command: string) => `$\\${command}$`;

/** What pdfLaTeX can set with no further package. */
const COMMANDS: Record<string, string> = {
  ...commandsFor("&%$#_{}", "& % $ # _ { }", (sign) => `\\${sign}`),
  // After the end of a row, a bare [ or * would be read as an option of \\.
  ...commandsFor("[]*", "[ ] *", (sign) => `{${sign}}`),
  ...commandsFor("–—‘’“”", "-- --- ` ' `` ''", (text) => text),
  ...commandsFor(
    "\\~^<>|†‡§¶ßæÆøØœŒłŁ£",
    "textbackslash textasciitilde textasciicircum textless textgreater textbar dag ddag S P ss ae AE o O oe OE l L pounds",
    (command) => `\\${command}{}`,
  ),
  ...commandsFor(
    "αβγδεζηθικλμνξπρσςτυφχψωΓΔΘΛΞΠΣΥΦΨΩ",
    "alpha beta gamma delta varepsilon zeta eta theta iota kappa lambda mu nu xi pi rho sigma varsigma tau upsilon " +
      "phi chi psi omega Gamma Delta Theta Lambda Xi Pi Sigma Upsilon Phi Psi Omega",
    math,
  ),
  ...commandsFor(
    "×÷±∞≤≥≠≈→←↑↓·√",
    "times div pm infty leq geq neq approx rightarrow leftarrow uparrow downarrow cdot surd",
    math,
  ),
  "−": "$-$",
};

const ACCENTS = commandsFor(
  "\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0327",
  "` ' ^ ~ = u . \" r H v c",
  (command) => `\\${command}`,
);

function latexCharacter(character: string): string {
  const known = COMMANDS[character];
  if (known !== undefined || character <= "~") return known ?? character;
  const [, letter, mark = ""] = /^([a-z])(.)$/iu.exec(character.normalize("NFD")) ?? [];
  if (ACCENTS[mark]) return `${ACCENTS[mark]}{${letter}}`;
  // XeLaTeX and LuaLaTeX take any character. pdfLaTeX would stop at it, so it gets the character's number.
  const code = character.codePointAt(0)?.toString(16).toUpperCase().padStart(4, "0");
  return `\\ifdefined\\Umathchar ${character}\\else{[U+${code}]}\\fi{}`;
}

function latex(raw: string): string {
  const text = oneLine(raw)
    .normalize("NFKC")
    .replace(/[^a-z\d .,()+-]/giu, latexCharacter);
  return text.replace(/(?<=^|[ (])-(?=\d)/g, () => "$-$");
}

/** A long heading is stacked, or it would set the width of its column and shrink the whole table. */
function heading(name: string, align: string): string {
  const lines = oneLine(name).match(/.{1,11}(?:[ -]|$)|[^ -]+[ -]?|./gu) ?? [];
  return lines.length > 1
    ? `\\shortstack[${align}]{${lines.map((line) => latex(line.trim())).join("\\\\")}}`
    : latex(name);
}

const ROWS_ON_A_PAGE = 44;

/** Floats that shrink to the page's width, one for each page of rows. */
export function toLatex({ title, caption, header, rows, numeric }: ReportTable, label: string, notice = ""): string {
  const line = (cells: string[]) => `${cells.map(latex).join(" & ")} \\\\`;
  const aligns = numeric.map((right) => (right ? "r" : "l"));
  const floats = Array.from({ length: Math.ceil(rows.length / ROWS_ON_A_PAGE) }, (_, page) => [
    "\\begin{table}",
    "\\centering\\footnotesize",
    page === 0
      ? `\\caption{${latex(`${title}. ${caption} ${notice}`.trim())}}\\label{tab:${label}}`
      : `\\caption{${latex(`${title}, continued. ${notice}`.trim())}}`,
    "\\smallskip",
    "\\resizebox{\\ifdim\\width>\\linewidth\\linewidth\\else\\width\\fi}{!}{%",
    `\\begin{tabular}{${aligns.join("")}}`,
    "\\toprule",
    `${header.map((name, column) => heading(name, aligns[column] ?? "l")).join(" & ")} \\\\`,
    "\\midrule",
    ...rows.slice(page * ROWS_ON_A_PAGE, (page + 1) * ROWS_ON_A_PAGE).map(line),
    "\\bottomrule",
    "\\end{tabular}}",
    "\\end{table}",
  ]);
  return `% Needs \\usepackage{booktabs,graphicx}\n${floats.flat().join("\n")}\n`;
}
