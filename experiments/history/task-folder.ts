import { mkdirSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { promisify } from "node:util";
import { gzip } from "node:zlib";
import { stringify } from "smol-toml";
import type { Candidate } from "./candidate.ts";
import { type FileChange, pathText, type Repository } from "./repository.ts";
import { ARCHIVE, COLLECT, dockerfile, SOLVE, type TestChecks, testScript, UNPACK, WORKDIR } from "./scripts.ts";

const AGENT_SECONDS = 3600;
export const SETUP_SECONDS = 1800;

/** What decides a task's files, beside its commit. */
export interface TaskSettings {
  test: string;
  image?: string;
  setup?: string;
  /** The time limit of one run of the tests. */
  timeout: number;
}

export interface Instruction {
  text: string;
  /** The model that wrote it. Without one, it is the commit's message. */
  writer?: string;
  flags: string[];
}

const compress = promisify(gzip);
const nameList = (paths: string[]) => Buffer.from(paths.map((path) => `${path}\0`).join(""), "latin1");

/** The task of one commit, as `HISTORY_FORMAT` lays it out. */
export class TaskFolder {
  readonly path: string;
  readonly #candidate: Candidate;
  readonly #settings: TaskSettings;

  constructor(path: string, candidate: Candidate, settings: TaskSettings) {
    this.path = path;
    this.#candidate = candidate;
    this.#settings = settings;
  }

  write(name: string, content: string | Buffer): void {
    const file = join(this.path, name);
    mkdirSync(dirname(file), { recursive: true });
    writeFileSync(file, content, { mode: name.endsWith(".sh") ? 0o755 : 0o644 });
  }

  async writeAll(repository: Repository): Promise<void> {
    const { parent, code, testSide, codePaths, codeDiff } = this.#candidate;
    const { image, setup } = this.#settings;
    const pack = async (tree: Promise<string>) => compress(await repository.archive(await tree));
    const writeChanges = async (folder: string, changes: FileChange[]) => {
      const deleted = changes.filter((change) => change.deleted).map(({ path }) => path);
      this.write(`${folder}/deleted.list`, nameList(deleted));
      this.write(`${folder}/changed.tar.gz`, await pack(repository.tree(changes.filter((each) => !each.deleted))));
    };
    // As an archive, the repository's own Dockerfile is not taken for the task's, and links and modes survive a copy.
    this.write(`environment/${ARCHIVE}`, await pack(repository.treeOf(parent)));
    if (image && setup) this.write("environment/Dockerfile", dockerfile(image, setup));
    await writeChanges("solution", code);
    this.write("solution/solve.sh", SOLVE);
    this.write("solution/patch.diff", codeDiff);
    await writeChanges("tests", testSide);
    this.write("tests/code.list", nameList(codePaths));
    this.writeTestScript({});
    this.writeInstruction({ text: "Not yet written.", flags: [] });
  }

  /** Whether the test command chooses its own tests. */
  get runsWholeSuite(): boolean {
    return !this.#settings.test.includes("{tests}");
  }

  /** The code files that the commit adds or changes. */
  get sources(): string[] {
    return this.#candidate.code.filter(({ deleted }) => !deleted).map(({ path }) => path);
  }

  writeTestScript(checks: TestChecks): void {
    const { testsToRun: tests, testSidePattern } = this.#candidate;
    this.write("tests/test.sh", testScript({ command: this.#settings.test, tests, testSidePattern, ...checks }));
  }

  writeInstruction({ text, writer, flags }: Instruction): void {
    const { commit, parent, testsToRun } = this.#candidate;
    const { image, setup, timeout } = this.#settings;
    const isBuilt = Boolean(image && setup);
    const config = {
      schema_version: "1.4",
      metadata: {
        kind: "repair",
        commit: commit.id,
        parent,
        committed: new Date(1000 * commit.time).toISOString(),
        tests: testsToRun.map(pathText),
        instruction_source: writer ? "model" : "commit message",
        ...(writer && { instruction_writer: writer }),
        flags,
      },
      agent: { timeout_sec: AGENT_SECONDS },
      verifier: {
        timeout_sec: timeout,
        environment_mode: "separate",
        collect: [{ command: COLLECT, timeout_sec: SETUP_SECONDS }],
      },
      environment: {
        ...(image && !isBuilt && { docker_image: image }),
        workdir: WORKDIR,
        network_mode: "no-network",
        build_timeout_sec: SETUP_SECONDS,
        // The health check is the one command that the format runs in a new sandbox, so no image need be built for it.
        ...(!isBuilt && { healthcheck: { command: UNPACK, timeout_sec: SETUP_SECONDS, retries: 1 } }),
      },
    };
    this.write("task.toml", `${stringify(config)}\n`);
    this.write("instruction.md", `${text}\n`);
  }
}
