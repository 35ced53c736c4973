import { createRequire } from "node:module";
import { packagePath } from "../../util/package.ts";

// The fonts are bundled, so every machine draws the same. resvg reads a font's whole file again for each piece of
// text, so the build makes small copies that have only the characters that most figures use.

const require = createRequire(import.meta.url);

export const FONT_FILES = ["DejaVuSans.ttf", "DejaVuSans-Bold.ttf"];
export const wholeFontPath = (file: string) => require.resolve(`dejavu-fonts-ttf/ttf/${file}`);

const ASCII = String.fromCodePoint(...Array.from({ length: 95 }, (_, at) => 32 + at));
export const COMMON_CHARACTERS = `${ASCII}\n–…×±·≤≥−’`;

/** The smallest fonts that have all of an SVG's text. */
export function fontsFor(svg: string): string[] {
  // A character may also be written by its number, as in `&#945;`. Only the apostrophe is, in a figure of ours.
  const rare = svg.replaceAll("&#39;", "").match(/[^ -~]|&#/g) ?? [];
  const common = rare.every((character) => COMMON_CHARACTERS.includes(character));
  return FONT_FILES.map((file) => (common ? packagePath("dist/fonts", file) : wholeFontPath(file)));
}
