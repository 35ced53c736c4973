// Each parser must read a log exactly as SWE-bench 5 does, quirks included: the expected test names were made by them.

/** Each test's status word. A later line overrides an earlier one. */
export type Statuses = Map<string, string>;

type TestStatusPair = [test: string | undefined, status: string | undefined];
type Parser = (log: string) => Iterable<TestStatusPair>;

const STARTS_WITH_STATUS = /^(PASSED|FAILED|SKIPPED|ERROR|XFAIL)/;
const ENDS_WITH_STATUS = /(PASSED|FAILED|SKIPPED|ERROR|XFAIL)$/;

const words = (line: string) => line.trim().split(/\s+/);
const before = (line: string, separator: string) => line.split(separator, 1)[0] ?? "";

/** `SKIPPED [3] path: reason` counts tests and names none. */
const isSkipCount = (status?: string, name = "") => status === "SKIPPED" && /^\[\d+\]$/.test(name);

/** A name ends at its first space. */
function* pytest(log: string): Iterable<TestStatusPair> {
  for (const line of log.split("\n")) {
    if (!STARTS_WITH_STATUS.test(line)) continue;
    const [status, name] = words(line.startsWith("FAILED") ? line.replaceAll(" - ", " ") : line);
    if (!isSkipCount(status, name)) yield [name, status];
  }
}

function matplotlib(log: string): Iterable<TestStatusPair> {
  return pytest(log.replaceAll("MouseButton.LEFT", "1").replaceAll("MouseButton.RIGHT", "3"));
}

/** A parameter that is an absolute path keeps only its last part. */
function* pytestShortPaths(log: string): Iterable<TestStatusPair> {
  for (const [name, status] of pytest(log)) {
    if (name === undefined) continue;
    const [open, close] = [name.indexOf("["), name.lastIndexOf("]")];
    const parameter = name.slice(open + 1, close);
    const kept = /^\/(?!\/)[^*]*$/.test(parameter) ? parameter.slice(parameter.lastIndexOf("/")) : parameter;
    yield [open >= 0 && close > open ? `${name.slice(0, open)}[${kept}]` : name, status];
  }
}

/** Names may hold spaces, lines may hold colours, and an old pytest puts the status last. */
function* pytestWholeNames(log: string): Iterable<TestStatusPair> {
  for (const coloured of log.split("\n")) {
    // biome-ignore lint/suspicious/noControlCharactersInRegex: they are what is being removed
    const line = coloured.replace(/\[\d+m/g, "").replace(/[\x01-\x1f]/g, "");
    if (STARTS_WITH_STATUS.test(line)) {
      const [status, ...name] = words(line.startsWith("FAILED") ? before(line, " - ") : line);
      if (name.length > 0 && !isSkipCount(status, name[0])) yield [name.join(" "), status];
    } else if (ENDS_WITH_STATUS.test(line)) {
      const name = words(line);
      const status = name.pop();
      if (name.length > 0) yield [name.join(" "), status];
    }
  }
}

function* seaborn(log: string): Iterable<TestStatusPair> {
  for (const line of log.split("\n")) {
    const [first, second] = words(line);
    if (line.startsWith("FAILED")) yield [second, "FAILED"];
    else if (line.includes(" PASSED ")) yield [second === "PASSED" ? first : undefined, "PASSED"];
    else if (line.startsWith("PASSED")) yield [second, "PASSED"];
  }
}

const SYMPY_ENDINGS = new Map([
  ["ok", "PASSED"],
  ["F", "FAILED"],
  ["E", "ERROR"],
]);

function* sympy(log: string): Iterable<TestStatusPair> {
  const lines = log.split("\n");
  for (const line of lines) {
    // A failure's banner: `___ path.py:name ___`.
    const inside = line.slice(line.indexOf(" ") + 1, Math.max(0, line.lastIndexOf(" ")));
    if (inside.includes(".py:")) yield [inside, "FAILED"];
  }
  for (const line of lines.map((each) => each.trim())) {
    if (line.startsWith("test_")) yield [words(line)[0], SYMPY_ENDINGS.get(line.slice(line.lastIndexOf(" ") + 1))];
  }
}

const DJANGO_VERSION_TEST = "--version is equivalent to version";
const DJANGO_MIGRATION_NOISE = /^Applying sites\.0002_alter_domain_unique\.\.\.(?=test_no_migrations)/;

/** Tests whose `ok` was pushed to a later line by a message from Django itself. */
function* djangoInterrupted(lines: string[]): Iterable<TestStatusPair> {
  let waiting: string | undefined;
  for (const [index, line] of lines.entries()) {
    const okFollows = lines[index + 1] === "ok";
    const testBefore = (message: RegExp) => {
      const at = line.search(message);
      return at < 0 ? undefined : line.slice(0, at);
    };
    waiting ??= testBefore(/\s\.\.\.\sTesting against Django installed in /);
    if (!okFollows) continue;
    if (line.endsWith(" silenced).")) {
      yield [waiting, "PASSED"];
      waiting = undefined;
    }
    if (line.endsWith("/")) yield [testBefore(/\s\.\.\.\sInternal Server Error: \/./), "PASSED"];
    yield [testBefore(/\s\.\.\.\sSystem check identified no issues \(0 silenced\)$/), "PASSED"];
  }
}

function* django(log: string): Iterable<TestStatusPair> {
  const lines = log.split("\n");
  let latest: string | undefined;
  for (const line of lines.map((each) => each.trim())) {
    if (line.includes(DJANGO_VERSION_TEST)) yield [DJANGO_VERSION_TEST, "PASSED"];
    if (line.includes(" ... ")) latest = before(line, " ... ");
    const passed = / \.\.\. (ok| ?OK)$/.exec(line);
    if (passed) yield [line.slice(0, passed.index).replace(DJANGO_MIGRATION_NOISE, ""), "PASSED"];
    if (line.includes(" ... skipped")) yield [before(line, " ... skipped"), "SKIPPED"];
    for (const [word, status] of [
      ["FAIL", "FAILED"],
      ["ERROR", "ERROR"],
    ]) {
      if (line.endsWith(` ... ${word}`)) yield [before(line, ` ... ${word}`), status];
      if (line.startsWith(`${word}:`)) yield [words(line)[1], status];
    }
    if (line.startsWith("ok")) yield [latest, "PASSED"];
  }
  yield* djangoInterrupted(lines);
}

/** The 12 repositories of SWE-bench: the `log_parser` of their rows, and the module that each one installs. */
export const REPOSITORIES = [
  { repo: "astropy/astropy", parser: "parse_log_astropy", parse: pytestWholeNames, module: "astropy" },
  { repo: "django/django", parser: "parse_log_django", parse: django, module: "django" },
  { repo: "matplotlib/matplotlib", parser: "parse_log_matplotlib", parse: matplotlib, module: "matplotlib" },
  { repo: "mwaskom/seaborn", parser: "parse_log_seaborn", parse: seaborn, module: "seaborn" },
  { repo: "pallets/flask", parser: "parse_log_flask", parse: pytest, module: "flask" },
  { repo: "psf/requests", parser: "parse_log_requests", parse: pytestShortPaths, module: "requests" },
  { repo: "pydata/xarray", parser: "parse_log_xarray", parse: pytest, module: "xarray" },
  { repo: "pylint-dev/pylint", parser: "parse_log_pylint", parse: pytestShortPaths, module: "pylint" },
  { repo: "pytest-dev/pytest", parser: "parse_log_pytest", parse: pytest, module: "pytest" },
  { repo: "scikit-learn/scikit-learn", parser: "parse_log_scikit", parse: pytestWholeNames, module: "sklearn" },
  { repo: "sphinx-doc/sphinx", parser: "parse_log_sphinx", parse: pytestWholeNames, module: "sphinx" },
  { repo: "sympy/sympy", parser: "parse_log_sympy", parse: sympy, module: "sympy" },
];

export const PARSERS = new Map<string, Parser>([
  ...REPOSITORIES.map(({ parser, parse }) => [parser, parse] as const),
  ["parse_log_pytest_options", pytestShortPaths],
  ["parse_log_pytest_v2", pytestWholeNames],
]);

export function parseLog(parser: string, log: string): Statuses {
  const statuses: Statuses = new Map();
  for (const [test, status] of PARSERS.get(parser)?.(log) ?? []) {
    if (test !== undefined && status !== undefined) statuses.set(test, status);
  }
  return statuses;
}
