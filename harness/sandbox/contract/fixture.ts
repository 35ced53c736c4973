import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { createServer, type ListenOptions, type Server } from "node:net";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { sleep } from "../../../util/abort.ts";
import { PackFile } from "../checkpoints/store.ts";
import { openSandboxes } from "../provider.ts";
import type { EnvironmentSpec, RunOptions, Sandbox, SandboxProvider } from "../sandbox.ts";
import type { SandboxSettings } from "../settings.ts";

export type Checks = Record<string, (fixture: Fixture) => Promise<void>>;

const WAIT_MS = 60_000;

/** What a command prints. */
export async function sh(sandbox: Sandbox, command: string, options: Partial<RunOptions> = {}): Promise<string> {
  return `${(await sandbox.run(command, { timeoutSeconds: 100, ...options })).output}`;
}

export async function awaitNoProcess(sandbox: Sandbox): Promise<void> {
  for (const deadline = Date.now() + WAIT_MS; await sandbox.hasLiveProcess(); await sleep(0.05))
    assert.ok(Date.now() < deadline, "a process is still alive");
}

export const specOf = (spec: Partial<EnvironmentSpec> = {}): EnvironmentSpec => ({
  ...{ env: {}, network: "none", buildSeconds: 600 },
  ...spec,
});

/** Makes what the contract's checks need, and removes it when each check ends. */
export class Fixture {
  readonly settings: SandboxSettings;
  readonly isolated: boolean;
  readonly provider: SandboxProvider;
  readonly #baseDir: string;
  #cleanUps: (() => unknown)[] = [];
  #shared?: Promise<Sandbox>;

  constructor(settings: SandboxSettings, baseDir: string) {
    this.settings = settings;
    this.isolated = settings.kind !== "local";
    this.#baseDir = baseDir;
    this.provider = this.#open(settings);
  }

  atEnd(cleanUp: () => unknown): void {
    this.#cleanUps.unshift(cleanUp);
  }

  /** A second provider, with some settings changed. */
  providerWith(changes: Partial<SandboxSettings>): SandboxProvider {
    return this.#closing(this.#open({ ...this.settings, ...changes }));
  }

  /** One sandbox for all the checks that leave it usable. */
  shared(): Promise<Sandbox> {
    const spec = specOf({ env: { GREETING: "héllo 'you'" }, prelude: "READY=yes" });
    this.#shared ??= this.provider.prepare(spec).then((environment) => environment.start("shared"));
    return this.#shared;
  }

  /** A new sandbox. `save` takes a checkpoint of any sandbox of its environment, and `restore` restores one. */
  async start(spec: Partial<EnvironmentSpec> = {}, provider = this.provider) {
    const environment = await provider.prepare(specOf(spec));
    this.atEnd(() => environment.release());
    const store = this.#closing(new PackFile(await provider.temporaryPath()));
    return {
      environment,
      store,
      sandbox: this.#closing(await environment.start("home")),
      save: async (sandbox: Sandbox) => (await sandbox.checkpoint(store)).id,
      restore: async (id: string) => this.#closing(await environment.restore("home", store, id)),
    };
  }

  /** A host folder that holds `files`. */
  folder(files: Record<string, string>): string {
    const folder = mkdtempSync(join(tmpdir(), "ablate-contract-"));
    this.atEnd(() => rmSync(folder, { recursive: true, force: true }));
    for (const [path, text] of Object.entries(files)) {
      mkdirSync(dirname(join(folder, path)), { recursive: true });
      writeFileSync(join(folder, path), text);
    }
    return folder;
  }

  /** A server on the host that answers each connection with `text`. */
  async serve(address: ListenOptions, text: string): Promise<Server> {
    const server = this.#closing(createServer((socket) => socket.on("error", () => {}).end(text)));
    await once(server.listen(address), "listening");
    return server;
  }

  async endTest(): Promise<void> {
    for (const cleanUp of this.#cleanUps.splice(0)) await cleanUp();
  }

  close(): Promise<void> {
    return this.provider.close();
  }

  #open(settings: SandboxSettings): SandboxProvider {
    const baseDir = this.#baseDir;
    return openSandboxes({ settings, baseDir, runId: randomUUID(), allowLocal: false, hidden: [], onNotice() {} });
  }

  #closing<T extends { close(): unknown }>(resource: T): T {
    this.atEnd(() => resource.close());
    return resource;
  }
}
