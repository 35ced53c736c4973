import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { chmod, mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { tokenHash, tokenOf } from "../../../proxy/access.ts";
import { createApiServer, type Service } from "../../../proxy/api.ts";
import { ProxyError } from "../../../proxy/errors.ts";

const SETTINGS = { ignore_fields: [], max_body_mb: 64, keepalive_seconds: 10 };

/** The Unix socket on which one process serves the model APIs to all of its sandboxes. */
export async function openModelSocket() {
  const services = new Map<string, Service>();
  const api = createApiServer(SETTINGS, (headers) => {
    const service = services.get(tokenHash(tokenOf(headers)));
    if (!service) throw new ProxyError(401, "invalid_api_key", "This is not the key of a running episode.");
    return service;
  });
  // The folder keeps the host's other users out. The socket is world-writable, since a task may run as any user.
  const folder = await mkdtemp(join(tmpdir(), "ablate-"));
  const path = join(folder, "models.sock");
  await once(api.server.listen(path), "listening");
  await chmod(path, 0o666);
  return {
    path,
    /** A new token, which is served by `service` until it is revoked. */
    issueToken(service: Service) {
      const token = `episode-${randomBytes(24).toString("hex")}`;
      services.set(tokenHash(token), service);
      return { token, revoke: () => void services.delete(tokenHash(token)) };
    },
    async close() {
      await api.close();
      await rm(folder, { recursive: true, force: true });
    },
  };
}

export type ModelSocket = Awaited<ReturnType<typeof openModelSocket>>;
