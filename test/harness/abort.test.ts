import { getEventListeners } from "node:events";
import { expect, onTestFinished, test, vi } from "vitest";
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

test("many other listeners on such a signal bring no warning of a leak", () => {
  const warn = vi.spyOn(process, "emitWarning");
  onTestFinished(() => warn.mockRestore());
  const { signal } = new AbortController();
  onAbort(signal, () => {});
  for (let count = 0; count < 20; count++) signal.addEventListener("abort", () => {});
  expect(warn).not.toHaveBeenCalled();
});
