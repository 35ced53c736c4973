import { join } from "node:path";
import { expect, test } from "vitest";
import { loadGrid, resolveConfigs } from "../../experiments/index.ts";
import { UsageError } from "../../util/errors.ts";
import { scratch, writeFiles } from "../support/files.ts";
import { chatServer, study } from "../support/study.ts";

const mask = (keep = 5) => `import { z } from "zod";
  export const options = z.object({ keep: z.int().min(1).default(${keep}), loud: z.boolean().default(false) });
  export default (arm, options) => ({
    *manage(history) { return { ...history, turns: history.turns.slice(-options.keep) }; },
  });`;
const FILES = {
  "mask.ts": mask(),
  "gate.ts": `export default () => ({ *beforeFinish() {} });`,
  "old.ts": `export default (arm) => ({ *manage(history) { return { turns: history.turns.slice(-arm.options.keep) }; } });`,
};
const HEAD = "models: { m: { api: scripted } }\nbenchmarks: { b: { format: bundled } }\n";
const BOTH = "components: { mask: ./mask.ts, gate: ./gate.ts }\n";

const load = (text, files = {}, settings = []) => {
  const head = text.startsWith("models") ? HEAD.replace(/.*\n/, "") : HEAD;
  return loadGrid(join(scratch({ "g.yaml": `${head}${text}`, ...FILES, ...files }), "g.yaml"), { settings });
};
const testsOf = ({ families }) =>
  families.map(({ by, tests }) => [
    by,
    ...tests.map((each) => `${each.treatment.cell.label} v ${each.baseline.cell.label}`),
  ]);
const tiered = (call) => ({
  "own.ts": `import { tieredContext } from "harness-ablation/harness"; export default (arm) => (${call});`,
});

test("each component and each of its options is an axis and a column, and each arm is tested", async () => {
  const grid = await load(`${BOTH}sweep:
  - { mask: [off, on], gate: [off, on] }
  - { mask: on, mask.keep: [2, 5] }`);
  expect(grid.axes.slice(4)).toEqual(["mask", "mask.keep", "mask.loud", "gate"]);
  expect(resolveConfigs(grid).configs.map(({ axes }) => Object.values(axes).slice(4).join(" "))).toEqual([
    "off 5 false off",
    "off 5 false on",
    "on 5 false off",
    "on 5 false on",
    "on 2 false off",
  ]);
  expect(testsOf(grid)).toEqual([
    ["mask", "mask=on v default", "mask=on gate=on v gate=on", "mask=on mask.keep=2 v default"],
    ["mask.keep", "mask=on mask.keep=2 v mask=on"],
    ["gate", "gate=on v default", "mask=on gate=on v mask=on"],
  ]);
});

test("declaring a component changes no other arm's identity, and spellings change none", async () => {
  const ids = async (...args) => resolveConfigs(await load(...args)).configs.map(({ id }) => id);
  expect((await ids(`${BOTH}sweep: { mask: [off, on] }`))[0]).toBe((await ids(""))[0]);
  const clean = await ids(`${BOTH}defaults: { mask: on, mask.keep: 2, mask.loud: true }`);
  expect(await ids(`${BOTH}defaults: { mask: Yes, mask.keep: "2", mask.loud: on }`)).toEqual(clean);
  const set = ["defaults.mask=on", "defaults.mask.keep=2", "defaults.mask.loud=true"];
  expect(await ids(BOTH, {}, set)).toEqual(clean);
});

test("the options of a component that is off make no further arms, and exclude takes them", async () => {
  const grid = await load(`${BOTH}sweep: { mask: [off, on], mask.keep: [2, 3, 5] }\nexclude: { mask.keep: 5 }`);
  expect(grid.arms.map(({ columns }) => `${columns.mask} ${columns["mask.keep"]}`)).toEqual(["off 5", "on 2", "on 3"]);
});

test.each([
  "{ tier: old.ts, options: [{ keep: 2 }, { keep: 5 }] }",
  "{ tier: old.ts, options.keep: [2, 5] }",
  "{ tier: mask.ts, options.keep: [2, 5] }",
  "{ tier: T1, elide_at: [0.5, 0.7] }",
])("both arms of %s are tested against T0", async (block) => {
  const grid = await load(`sweep: [{ tier: T0 }, ${block}]\ncompare: { by: tier, baseline: T0 }`);
  const [plain, ...others] = grid.placements;
  expect(grid.families.flatMap(({ tests }) => tests)).toEqual(
    others.map((treatment) => ({ treatment, baseline: plain })),
  );
});

test("an arm that no comparison covers is tested against the nearest arm, unless compare is empty", async () => {
  const sweep = "sweep: [{ tier: [T0, T4] }, { planning: off }]\n";
  expect(testsOf(await load(`${sweep}compare: { by: tier, baseline: T0 }`))).toEqual([
    ["tier", "T4 v T0"],
    ["arm", "T4 planning=off v T4"],
  ]);
  expect((await load(`${sweep}compare: { by: tier, baseline: T0 }`)).families[1].baseline).toEqual({ arm: "T4" });
  expect((await load(`${sweep}compare: []`)).families).toEqual([]);
});

test("twins in a product are named, and not tested against each other", async () => {
  const grid = await load("sweep: { tier: [T0, T1], elide_over: [1000, 500] }");
  expect(grid.notices).toEqual([expect.stringMatching(/run alike.*T0; T0 elide_over=500/)]);
  expect(testsOf(grid).at(-1)).toEqual(["elide_over", "T1 elide_over=500 v T1"]);
});

test("tieredContext works in a user's policy that names a tier or a threshold", async () => {
  const named = await load("defaults: { tier: own.ts }", tiered(`tieredContext({ ...arm, tier: "T4" })`));
  expect(named.arms[0].components.context(named.arms[0].arm).tools).toHaveLength(1);
  const swept = await load("sweep: { tier: own.ts, elide_at: [0.5, 0.7] }", tiered("tieredContext(arm)"));
  expect([swept.arms.length, swept.notices]).toEqual([2, []]);
});

const own = (body) => ({ "own.ts": `export default () => ({ ${body} });` });
const declaring = (factory) => ({
  "own.ts": `import { z } from "zod";
    export const options = z.object({ turns: z.int().default(3) });
    export default ${factory};`,
});
const OWN_SWEPT = "components: { own: own.ts }\nsweep: { own: on, own.turns: [1, 5] }";

test.each([
  "(_, { turns }) => ({ aside: () => `${turns}` })",
  "(_, { turns: kept = 9 } = {}) => ({ aside: () => `${kept}` })",
  "(_, given) => ({ aside() { const { turns } = given; return `${turns}`; } })",
  "(_, given) => ({ aside: () => `${given?.['turns']}` })",
  "(_, given) => ({ aside: () => Object.values(given).join() })",
  "(_, given) => { const show = (all) => `${all.turns}`; return { aside: () => show(given) }; }",
  "(arm) => ({ aside: () => `${arm.options.turns}` })",
  "({ options: { turns } }) => ({ aside: () => `${turns}` })",
  "(arm, given) => { const all = structuredClone(given); return { aside: () => `${all.turns}` }; }",
  "(arm) => { const copy = structuredClone(arm); return { aside: () => `${copy.options.turns}` }; }",
  "(_, { turns }) => ({ kept: turns, aside() { const { kept } = this; return `${kept}`; } })",
  "(_, { turns }) => { const self = { kept: turns, aside: () => `${self.kept}` }; return self; }",
  "(arm, o) => new (class { constructor(private arm, private o) {} aside() { return `${this.o.turns}`; } })(arm, o)",
  "(...given) => ({ aside: () => `${given[1].turns}` })",
  "function (_, given) { return new (class { all = given; aside() { return `${this.all.turns}`; } })(); }",
])("%s reads its option, and gets the value that its row shows", async (factory) => {
  const added = await load(OWN_SWEPT, declaring(factory));
  expect(added.arms.map(({ arm, components }) => components.added.own(arm).aside())).toEqual(["1", "5"]);
  const slot = await load("sweep: [{ planning: own.ts }, { planning: own.ts, options.turns: 5 }]", declaring(factory));
  expect(slot.arms.map(({ arm, components }) => components.planning(arm).aside())).toEqual(["3", "5"]);
});

test("a file that declares no options is given the arm's", async () => {
  const files = { "own.ts": "export default (_, { keep }) => ({ name: 'own', system: String(keep) });" };
  const { arms } = await load("sweep: { planning: own.ts, options.keep: [2, 5] }", files);
  expect(arms.map(({ arm, components }) => components.planning(arm).system)).toEqual(["2", "5"]);
});

const TWO_MODELS = `models: { a: { api: scripted }, b: { api: scripted } }\n${BOTH}sweep: { mask: [off, on] }\n`;

test("a config with no other arm on its model is named", async () => {
  const { notices } = await load(`${TWO_MODELS}exclude: { model: b, mask: off }`);
  expect(notices).toContainEqual(expect.stringMatching(/in no test.*: mask=on with b on b\.$/));
});

test("a component's absence is the baseline, and a repeated comparison is made once", async () => {
  const sweep = "sweep: [{ mask: off }, { mask: on, mask.keep: [2, 5] }]";
  const compare = "compare: [{ by: mask.keep, baseline: 5 }, { by: mask.keep, baseline: 5 }]";
  expect(testsOf(await load(`${BOTH}${sweep}\n${compare}`))).toEqual([
    ["mask.keep", "mask=on mask.keep=2 v mask=on"],
    ["mask", "mask=on mask.keep=2 v default", "mask=on v default"],
  ]);
});

const KEEPING_THREE = "({ *manage(history) { return { turns: history.turns.slice(-3) }; } })";
const tool = (fields) => ({
  "own.ts": `import { z } from "zod";
    export default () => ({ tools: [{ name: "t", description: "", schema: z.object({}), *run() {}, ${fields} }] });`,
});
const OWN_ON = "components: { own: own.ts }\ndefaults: { own: on }";

test.each([
  ["defaults: { tier: own.ts }", /defaults\.tier: .*tieredContext.*tier: "T4"/, tiered("tieredContext(arm)")],
  [
    "defaults: { tier: own.ts }",
    /tieredContext/,
    tiered("{ manage: (...args) => tieredContext(arm).manage(...args) }"),
  ],
  ["sweep: { options: [{ keep: 2 }, { keep: 5 }] }", /sweep\[0\]\.options: this axis changes nothing/],
  ["sweep: { tier: old.ts, options: [{ kep: 2 }, { kep: 5 }] }", /this axis changes nothing/],
  ["defaults: { tier: mask.ts, options.kep: 2 }", /defaults\.options\.kep: no component/],
  ["sweep: { tier: old.ts, elide_at: [0.5, 0.7] }", /elide_at: this axis changes nothing/],
  ["sweep: { tier: T0, recent: [0.3, 0.5] }", /recent: this axis changes nothing/],
  ["sweep: { actions: bash, diagnostics: [on, off] }", /diagnostics: this axis changes nothing/],
  ["sweep: { planning: off, prompts: [{}, { planning: Plan. }] }", /prompts: this axis changes nothing/],
  [`${BOTH}sweep: { mask: on, mask.loud: [on, off] }`, /mask\.loud: this axis changes nothing/],
  [`${BOTH}sweep: { mask.keep: [2, 5] }`, /mask is off in every arm of this block/],
  [
    "models: { m: { api: scripted, effort: high } }\nsweep: { effort: [low, high] }",
    /models\.m\.effort: this overrides/,
  ],
  ["defaults: { tier: T1, recall: late }", /T1 has none/],
  [`${BOTH}sweep: { maks: on }`, /g\.yaml:4: sweep\[0\]\.maks: unknown key\. Did you mean "mask"/],
  [`${BOTH}sweep: { mask: on, mask.kep: 2 }`, /Did you mean "mask\.keep"/],
  [`${BOTH}sweep: { mask: on, mask.keep: [2, 0] }`, /mask\.keep\[1\]: /],
  [`${BOTH}defaults: { mask: { keep: 2 } }`, /expected on or off.*such as mask\.keep/],
  ["components: { turns: gate.ts }", /components\.turns: .*already has this name/],
  ["components: { a: absent.ts }", /components\.a: .*no such file/],
  [OWN_ON, /no hook "beforeFinsh"\. Did you mean "beforeFinish"/, own("*beforeFinsh() {}")],
  [OWN_ON, /no field "systemPrompt"\. Did you mean "system"/, own("systemPrompt: 'Be brief.'")],
  [OWN_ON, /no field "tool"\. Did you mean "tools"/, own("tool: {}.tool")],
  [`${TWO_MODELS}exclude: [{ model: a, mask: on }, { model: b, mask: off }]`, /"default" would be in no test/],
  [OWN_ON, /no field "hooks"/, own("system: 'Be brief.', hooks: { *onStart() {} }")],
  [OWN_ON, /no hook "beforeFinsh"/, { "own.ts": "class Gate { *beforeFinsh() {} } export default () => new Gate();" }],
  [OWN_ON, /no field "systemText"/, { "own.ts": "export default () => new (class { systemText = 'Go.' })();" }],
  [OWN_ON, /aside must be a plain function/, own("*aside() {}")],
  [OWN_ON, /own\.aside must return text/, own("aside: () => ({ text: 'Hm.' })")],
  [OWN_ON, /offered must be a plain function/, tool("*offered() {}")],
  [OWN_ON, /no field "lable"\. Did you mean "label"/, tool("lable: 'Fix'")],
  [OWN_SWEPT, /own\.turns: this axis changes nothing/, declaring(`() => ${KEEPING_THREE}`)],
  [OWN_SWEPT, /own\.turns: this axis changes nothing/, declaring(`(arm, { turns }) => ${KEEPING_THREE}`)],
  [OWN_SWEPT, /own\.turns: this axis changes nothing/, declaring(`(arm, options) => ${KEEPING_THREE}`)],
  [
    "sweep: { planning: own.ts, options.keep: [2, 5] }",
    /options\.keep: no component/,
    declaring("(arm, { keep }) => ({ system: String(keep) })"),
  ],
  ["sweep: { tier: old.ts, options.turns: [2, 5] }", /options\.turns: no component/],
  ["sweep: { tier: [old.ts, ./old.ts], options.keep: 2 }", /tier: this axis changes nothing/],
  ["sweep: { preset: minimal, cost_limit: off, parallel_reads: [1, 8] }", /parallel_reads: this axis changes nothing/],
  ["sweep: { command_timeout: [700, 900] }", /command_timeout: this axis changes nothing/],
  ["defaults: { tier: own.ts, recall: on }", /would compact nothing/, tiered("tieredContext(arm)")],
  ["defaults: { tier: own.ts, summarize_at: off }", /would compact nothing/, tiered("tieredContext(arm)")],
  [OWN_ON, /onStart is async/, own("async onStart() {}")],
  ["defaults: { tier: mask.ts, options: { keep: many } }", /mask\.ts: options\.keep: expected a number/],
])("%s is refused: %s", async (text, message, files = {}) => {
  const error = await load(text, files).catch((thrown) => thrown);
  expect(error).toBeInstanceOf(UsageError);
  expect(error.message).toMatch(message);
});

test("a resume takes a further value of an option, and is refused after a new default", async () => {
  const server = await chatServer({ reply: () => ({ text: "Done." }) });
  const grid = study({ server, files: FILES, components: { mask: "mask.ts" }, sweep: { mask: ["off", "on"] } });
  await grid.run();
  grid.write({ sweep: [{ mask: ["off", "on"] }, { mask: "on", "mask.keep": 2 }] });
  expect((await grid.run()).episodes).toHaveLength(3);
  grid.write();
  writeFiles(grid.dir, { "mask.ts": mask(7) });
  await expect(grid.run()).rejects.toThrow("the source of mask.ts changed");
});

test("a component that compare does not name is tested against its absence, at each of its settings", async () => {
  const sweep = "sweep: [{ tier: [T0, T4] }, { mask: on, mask.keep: [2, 3] }]";
  expect(testsOf(await load(`${BOTH}${sweep}\ncompare: { by: tier, baseline: T0 }`))).toEqual([
    ["tier", "T4 v T0"],
    ["mask", "T4 mask=on mask.keep=2 v T4", "T4 mask=on mask.keep=3 v T4"],
  ]);
});
