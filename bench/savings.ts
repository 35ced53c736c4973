import { join } from "node:path";
import { whole } from "../analysis/compare/format.ts";
import { folderWith, printTable, times } from "./support/measure.ts";
import { LATE_RECALL, saving } from "./support/savings.ts";
import { paperArms, shapeArguments, shapeStudy, shapesOf, tokensOf } from "./support/shapes.ts";

// What sharing saves on the paper's arms. The model is scripted.
// Usage: tsx bench/savings.ts SIZES [--every N] [--reasoning] [--out DIR]

const STUDIES = [
  { name: "the 22 arms", arms: paperArms(), scale: 1 },
  { name: "the 22 arms, doubled", arms: paperArms(), scale: 2 },
  { name: "the 20 tier arms, late recall", arms: LATE_RECALL, scale: 1 },
];

const { lines, out = folderWith() } = shapeArguments();
const rows = [];
for (const [index, { name, arms, scale }] of STUDIES.entries()) {
  const run = await shapeStudy(join(out, `study-${index + 1}`), { shapes: shapesOf(lines, scale) }).run("full", arms);
  rows.push([name, whole(tokensOf(run.spent)), whole(tokensOf(run.alone)), times(saving(run, run))]);
}
printTable(`Scripted model. ${2 * lines.length} tasks.`, ["arms", "tokens spent", "each arm alone", "saving"], rows);
