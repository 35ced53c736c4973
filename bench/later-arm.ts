import { comparePairs } from "../analysis/compare/comparison.ts";
import { percent, whole } from "../analysis/compare/format.ts";
import { pairUp } from "../analysis/compare/pairs.ts";
import { folderWith, printTable, times } from "./support/measure.ts";
import { addedAndAlone } from "./support/savings.ts";
import { shapeArguments, shapesOf } from "./support/shapes.ts";

// What an arm costs that is added to a finished run, with lengths and observations doubled. The model is scripted.
// Usage: tsx bench/later-arm.ts SIZES [--every N] [--out DIR]

const { lines, out = folderWith() } = shapeArguments();
const shapes = shapesOf(lines, 2);
const { added, alone } = await addedAndAlone(out, shapes);
const { arms, wins, losses, pairs } = comparePairs(pairUp(added.rows, alone.rows), { costs: false });
printTable(
  `Scripted model. T1 at 64k on ${shapes.size} tasks.`,
  ["run", "tokens spent", "saving", "resolved"],
  [
    ["alone", whole(alone.tokens), "", percent(arms.baseline.success)],
    ["added to T0 at 128k", whole(added.tokens), times(alone.tokens / added.tokens), percent(arms.treatment.success)],
  ],
);
console.log(`\nThe verdicts differ on ${wins + losses} of ${pairs} tasks.`);
