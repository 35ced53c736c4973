import { existsSync, readdirSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { fileURLToPath } from "node:url";
import { expect, test } from "vitest";
import { BUILT_IN_FORMATS } from "../experiments/benchmarks/registry.ts";
import { TRAJECTORY_FORMATS } from "../experiments/trajectories/registry.ts";

const root = fileURLToPath(new URL("..", import.meta.url));
const read = (file) => readFileSync(join(root, file), "utf8");
const filesIn = (folder, ending) =>
  readdirSync(join(root, folder), { recursive: true }).flatMap((name) =>
    name.endsWith(ending) ? join(folder, name) : [],
  );

const sources = ["cli", "analysis", "experiments", "proxy", "harness", "util"].flatMap((each) => filesIn(each, ".ts"));

/** An import is an edge between the two files or folders that stand side by side where its paths part. */
function importGraph() {
  const graph = new Map();
  for (const file of sources) {
    for (const [, specifier] of read(file).matchAll(/(?:from |import\()"(\.[^"]+\.ts)"/g)) {
      const paths = [file, join(dirname(file), specifier)].map((path) => path.split("/"));
      const depth = paths[0].findIndex((part, index) => part !== paths[1][index]) + 1;
      const [from, to] = paths.map((parts) => parts.slice(0, depth).join("/"));
      graph.set(from, (graph.get(from) ?? new Set()).add(to));
    }
  }
  return graph;
}

test("no files or folders import each other in a circle", () => {
  const graph = importGraph();
  const reachesItself = (start) => {
    const reached = new Set(graph.get(start));
    for (const node of reached) for (const next of graph.get(node) ?? []) reached.add(next);
    return reached.has(start);
  };
  expect([...graph.get("cli")]).toContain("analysis");
  expect([...graph.keys()].filter(reachesItself)).toEqual([]);
});

test("only a format's own folder and its registry know its name", () => {
  const naming = (family, name, pattern) =>
    sources.filter((file) => !file.startsWith(`experiments/${family}/${name}/`) && pattern.test(read(file)));
  for (const name of Object.keys(BUILT_IN_FORMATS)) {
    // A format with no folder is a variant of another, named by an everyday word. The others count in any spelling.
    const hasFolder = existsSync(join(root, "experiments/benchmarks", name));
    const pattern = new RegExp(hasFolder ? [...name].join("[-_ ]?") : `"${name}"`, "i");
    expect(naming("benchmarks", name, pattern), name).toEqual(["experiments/benchmarks/registry.ts"]);
  }
  for (const name of TRAJECTORY_FORMATS.keys()) {
    // These names are also those of agents and APIs, so only an import from the folder counts.
    const imported = new RegExp(`(from "\\.\\.?|trajectories)/${name}/(format|read|write)\\.ts"`);
    expect(naming("trajectories", name, imported), name).toEqual(["experiments/trajectories/registry.ts"]);
  }
});

test("every link and source file that the docs name exists", () => {
  const anchorsOf = (page) =>
    Array.from(read(page).matchAll(/^#+ (.*)/gm), ([, title]) =>
      title
        .toLowerCase()
        .replace(/[^\w -]/g, "")
        .replaceAll(" ", "-"),
    );
  const broken = ["README.md", "CONTRIBUTING.md", "CHANGELOG.md", ...filesIn("docs", ".md")].flatMap((page) => {
    const links = [...read(page).matchAll(/\]\((?!https?:)([^)#\s]*)(?:#([^)]*))?\)/g)].filter(([, path, anchor]) => {
      const target = path ? join(dirname(page), path) : page;
      return !existsSync(join(root, target)) || (anchor && !anchorsOf(target).includes(anchor));
    });
    const files = [
      ...read(page).matchAll(/\b((?:cli|analysis|experiments|proxy|harness|util|test|bench)\/[\w/.-]+\.ts)\b/g),
    ];
    return [...links, ...files.filter(([, file]) => !existsSync(join(root, file)))].map(([text]) => `${page}: ${text}`);
  });
  expect(broken).toEqual([]);
});
