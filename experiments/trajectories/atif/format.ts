import { isRecord } from "../../../util/json.ts";
import type { TrajectoryFormat } from "../format.ts";
import { readAtif } from "./read.ts";
import { atifDocument } from "./write.ts";

export const atif: TrajectoryFormat = {
  title: "ATIF v1",
  read: (file, data) => (isRecord(data) && "steps" in data && "agent" in data ? readAtif(file, data) : undefined),
  refusal: (file) => (/\.atif(-e)?\.jsonl$/.test(file) ? "ATIF v2 is a draft." : undefined),
  writer: { suffix: ".trajectory.json", document: atifDocument },
};
