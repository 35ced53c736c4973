import { getEventListeners } from "node:events";
import { expect, test } from "vitest";
import { onAbort } from "../../util/abort.ts";

test("an abort calls each listener that is still wanted, in order, through one listener on the signal", () => {
  const [controller, heard] = [new AbortController(), []];
  const twice = () => heard.push("twice");
  onAbort(controller.signal, twice);
  onAbort(controller.signal, twice)();
  onAbort(controller.signal, () => {
    forgetNext();
    onAbort(controller.signal, () => heard.push("too late"));
  });
  const forgetNext = onAbort(controller.signal, () => heard.push("forgotten"));
  onAbort(controller.signal, () => heard.push("last"));
  expect(getEventListeners(controller.signal, "abort")).toHaveLength(1);
  controller.abort();
  expect(heard).toEqual(["twice", "last"]);
});
