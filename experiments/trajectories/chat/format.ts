import { basename, dirname } from "node:path";
import { z } from "zod";
import { isRecord } from "../../../util/json.ts";
import type { TrajectoryFormat } from "../format.ts";
import { chatTrajectory, messageSchema } from "../messages.ts";
import { metricsOf, NO_VERDICT, validate } from "../parsed.ts";

export const chat: TrajectoryFormat = {
  title: "lists of chat messages",
  read(file, data) {
    if (!Array.isArray(data) || !isRecord(data[0]) || !("role" in data[0])) return undefined;
    const trajectory = chatTrajectory(validate(z.array(messageSchema), data, file, "list of chat messages"));
    return {
      file,
      format: "chat",
      source: dirname(file),
      task: basename(file, ".json"),
      axes: {},
      ...NO_VERDICT,
      stop: null,
      metrics: metricsOf(trajectory.turns, {}),
      trajectory,
    };
  },
};
