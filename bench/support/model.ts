import { fork } from "node:child_process";
import { once } from "node:events";
import type { Served } from "./model-server.ts";

export interface ModelServer {
  url: string;
  /** What it served since this was last asked. */
  served(): Promise<Served>;
}

/** Starts the loopback model, which ends with this process. With `variables`, each of its commands uses one. */
export async function startModel({ variables = false } = {}): Promise<ModelServer> {
  const child = fork(new URL("model-server.ts", import.meta.url), variables ? ["--variables"] : []);
  const [port] = await once(child, "message");
  child.unref();
  child.channel?.unref();
  const origin = `http://127.0.0.1:${port}`;
  return { url: `${origin}/v1`, served: async () => (await fetch(`${origin}/served`)).json() };
}
