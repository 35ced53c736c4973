import { expect, test } from "vitest";
import { agreementOf } from "../../analysis/labels/agreement.ts";
import { analyzeTrajectory } from "../../analysis/trajectories/analyze.ts";
import { labelProfile, summarizeMeasures, summarizeRecall } from "../../analysis/trajectories/summaries.ts";
import { call, diff, heredoc, trajectory } from "./support.ts";

const repair = (turns, rest?, resolved = false) =>
  analyzeTrajectory(trajectory(turns, rest), { kind: "repair", resolved });
const EDIT = "sed -i s/a/b/ lib/a.py";

test("the termination stage follows the labels", () => {
  const stages = [["ls"], ["ls", "pytest"], [EDIT]].map((turns) => repair(turns).termination);
  expect(stages).toEqual(["only_looked", "no_edit", "unresolved"]);
  expect(repair(["ls"], {}, true).termination).toBe("resolved");
  expect(repair([EDIT], {}, null).termination).toBeNull();
});

test("the failure stage is the earliest that the reference patch shows", () => {
  const stage = (patch) => repair([EDIT], { referencePatch: diff("lib/a.py", 50), grade: { patch } }).failure;
  expect(stage("")).toBe("file_localization");
  expect(stage(diff("lib/b.py", 50))).toBe("file_localization");
  expect(stage(diff("lib/a.py", 60))).toBe("line_localization");
  expect(stage(diff("lib/a.py", 52))).toBe("patch_or_verification");
  expect(stage(undefined)).toBeNull();
  expect(repair([EDIT], { grade: { patch: "" } }).failure).toBeNull();
});

test("measures count edits of repository files, and leave out those that failed", () => {
  const edit = (lines, failed) =>
    call("edit_file", { path: "/testbed/lib/a.py", old_text: "a", new_text: "b\n".repeat(lines) }, { failed });
  const episode = repair([heredoc("repro.py", "x\n".repeat(40)), EDIT, edit(7, false), edit(30, true)]);
  const row = { peak_context: 8000, stop: "overflow", elisions: 2, summaries: null, recalls: 0 };
  expect(summarizeMeasures([{ ...episode, row }], 32_000)).toMatchObject({
    medianTurns: 4,
    meanRepatches: 1,
    medianLargestEdit: 7,
    wholeWriteShare: 1 / 3,
    shellShare: 0.5,
    peakContextShare: 0.25,
    overflowRate: 1,
    inputTokensPerCall: null,
    summariesPerTask: null,
  });
});

test("a profile adds up to the share of episodes still running", () => {
  const profile = labelProfile([repair(["ls", EDIT]), repair(["ls"])]).filter(({ share }) => share > 0);
  expect(profile).toEqual([
    { turn: 1, label: "Localize", share: 1 },
    { turn: 2, label: "Fix", share: 0.5 },
  ]);
});

test("a recall is traced to what it brought back, and rates are over episodes that had the tool", () => {
  const request = () => ({ tools: [{ name: "recall_event" }] });
  const first = { request, calls: [call("ls"), call("read_file", { path: "a" }, { text: "alpha" })] };
  const elision = { kind: "elision", events: [1, 2] };
  const recall = {
    calls: [call("recall_event", { id: 2 }, { text: "alpha" })],
    notes: [elision, { kind: "recall", event: 2, turn: 0, elided: true }],
  };
  const episodes = [[first, "ls", recall], [first, { calls: [], notes: [elision] }], [first], ["ls"]].map((turns) =>
    repair(turns),
  );
  expect(summarizeRecall(episodes)).toMatchObject({
    episodes: 3,
    callsPerTask: 1 / 3,
    neverShare: 2 / 3,
    rateWhenAble: 0.5,
    medianAge: 2,
    byTool: { read_file: 1 },
  });
});

test("two recalls of one turn's calls are each traced to their own", () => {
  const first = [call("ls", undefined, { text: "a" }), call("read_file", { path: "a" }, { text: "alpha" })];
  const both = {
    calls: [call("recall_event", { id: 3 }, { text: "alpha" }), call("recall_event", { id: 2 }, { text: "a" })],
    notes: [3, 2].map((event) => ({ kind: "recall", event, turn: 1, elided: true })),
  };
  expect(repair(["pwd", first, both]).recall.events.map(({ source }) => source)).toMatchObject([
    { tool: "read_file", age: 1, characters: 5 },
    { tool: "bash", age: 1, characters: 1 },
  ]);
});

test("kappa discounts the agreement of chance", () => {
  const cells = { "yes yes": 20, "yes no": 5, "no yes": 10, "no no": 15 };
  const pairs = Object.entries(cells).flatMap(([cell, count]) => Array(count).fill(cell.split(" ")));
  expect(agreementOf(pairs)).toEqual({ units: 50, agreement: 0.7, kappa: expect.closeTo(0.4, 12) });
  expect(agreementOf([["a", "a"]]).kappa).toBeNull();
});

test("a patch has the size and the label that the same change has with an edit tool", () => {
  const apply = (patch) => call("apply_patch", { patch }, { label: "Fix" });
  const created = "--- /dev/null\n+++ b/repro.py\n@@ -0,0 +1,3 @@\n+a()\n+b()\n+c()\n";
  const turns = [apply(created), apply("*** Add File: debug.py\n+a()"), apply(diff("lib/a.py", 5))];
  expect(repair(turns)).toMatchObject({
    labels: ["Reproduce", "Reproduce", "Fix"],
    activity: { edits: 1, wholeWrites: 2, largestEdit: 1 },
  });
});

test("two calls of an edit tool in one turn are each given their own file", () => {
  const calls = ["lib/a.py", "lib/b.py"].map((path) => call("put", { path }, { label: "Fix" }));
  const { activity } = repair([{ calls, diff: () => diff("lib/a.py", 1) + diff("lib/b.py", 1) }]);
  expect(activity).toMatchObject({ edits: 2, repatches: 0, largestEdit: 1 });
});

test("a persistent shell's folder lasts, unless a subshell set it or the cd failed", () => {
  const shell = (command, text = "") => call(command, undefined, { keepsFolder: true, text });
  const turns = [
    shell("cd lib"),
    shell("(cd /tmp && ls); (cd docs; ls); echo $(cd /tmp; pwd); bash -c 'cd /tmp'"),
    shell("cd nowhere", "bash: line 1: cd: nowhere: No such file or directory"),
    shell(heredoc("a.py", "x = 1")),
  ];
  expect(repair(turns).activity.editedFiles).toEqual(["lib/a.py"]);
  expect(repair(["cd lib", heredoc("a.py", "x = 1")]).activity.editedFiles).toEqual([]);
});
