import { isRecord } from "../../../util/json.ts";
import type { TrajectoryFormat } from "../format.ts";
import { readMini } from "./read.ts";
import { miniDocument } from "./write.ts";

export const mini: TrajectoryFormat = {
  title: "mini-swe-agent",
  read: (file, data) => (isRecord(data) && "messages" in data && "info" in data ? readMini(file, data) : undefined),
  writer: { suffix: ".traj.json", document: miniDocument },
};
