import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { getRequestListener } from "@hono/node-server";
import { Hono } from "hono";
import { secureHeaders } from "hono/secure-headers";
import { codeOf, Failure, fileProblem, messageOf } from "../../util/errors.ts";
import { packagePath } from "../../util/package.ts";
import { requireToken, viewerToken } from "./access.ts";
import { episodeLink, NotFound, type QueryParameters } from "./address.ts";
import { documentOf, type Page, problemPage } from "./layout.ts";
import { cohortPage } from "./pages/cohort.ts";
import { comparisonPage } from "./pages/comparison.ts";
import { episodePage } from "./pages/episode.ts";
import { gridPage } from "./pages/grid.ts";
import { cohortsPage, episodesPage } from "./pages/lists.ts";
import { pairPage } from "./pages/pair.ts";
import { recallsPage } from "./pages/recalls.ts";
import { requestAt, requestPage } from "./pages/request.ts";
import { follow, type Snapshot } from "./snapshot.ts";
import { STYLE } from "./style.ts";

const HOST = "127.0.0.1";
const USUAL_PORT = 7878;

const POLICY = {
  defaultSrc: ["'none'"],
  scriptSrc: ["'self'"],
  styleSrc: ["'self'"],
  connectSrc: ["'self'"],
  imgSrc: ["data:"],
  formAction: ["'self'"],
  baseUri: ["'none'"],
  frameAncestors: ["'none'"],
};

const PAGES: Record<string, (snapshot: Snapshot, query: QueryParameters) => Page> = {
  "/": gridPage,
  "/compare": comparisonPage,
  "/pair": pairPage,
  "/episodes": episodesPage,
  "/episode": episodePage,
  "/request": requestPage,
  "/cohorts": cohortsPage,
  "/cohort": cohortPage,
  "/recalls": recallsPage,
};

function viewerApp(current: () => Snapshot, token: string): Hono {
  const script = readFileSync(packagePath("dist/browser/viewer.js"), "utf8");
  const root = `/${token}/`;
  const server = new Hono();
  server.use(
    // A referrer would carry the token.
    secureHeaders({ contentSecurityPolicy: POLICY, referrerPolicy: "no-referrer", strictTransportSecurity: false }),
    (c, next) => {
      c.header("Cache-Control", "no-store");
      return next();
    },
    requireToken(token),
  );
  server.get(`/${token}`, (c) => c.redirect(root));
  const app = new Hono();
  app.get("/viewer.js", (c) => c.body(script, 200, { "Content-Type": "text/javascript; charset=utf-8" }));
  app.get("/viewer.css", (c) => c.body(STYLE, 200, { "Content-Type": "text/css; charset=utf-8" }));
  app.get("/request.json", (c) => c.json(requestAt(current(), c.req.query()).request));
  app.get("/", async (c, next) => {
    const { rows } = current();
    return rows.length === 1 && rows[0] ? c.redirect(episodeLink(rows[0])) : next();
  });
  for (const [path, render] of Object.entries(PAGES)) {
    app.get(path, (c) => {
      const snapshot = current();
      if (c.req.header("Known-Version") === snapshot.version) return c.body(null, 204);
      return c.html(documentOf(render(snapshot, c.req.query()), snapshot));
    });
  }
  server.notFound((c) => c.html(problemPage("The viewer has no such page.", root), 404));
  server.onError((error, c) => {
    if (!(error instanceof Failure)) console.error(error);
    return c.html(problemPage(fileProblem(error) ?? messageOf(error), root), error instanceof NotFound ? 404 : 500);
  });
  return server.route(root, app);
}

/** Serves a run on loopback to whoever has `url`, and writes nothing. The default port is 7878, or else a free one. */
export async function startViewer(dir: string, { port }: { port?: number } = {}) {
  const token = viewerToken();
  const current = follow(dir);
  current();
  const server = createServer(getRequestListener(viewerApp(current, token).fetch, { overrideGlobalObjects: false }));
  const listen = (port: number) => once(server.listen({ host: HOST, port }), "listening");
  await listen(port ?? USUAL_PORT).catch((error: unknown) => {
    if (port === undefined && codeOf(error) === "EADDRINUSE") return listen(0);
    const cause = codeOf(error) === "EADDRINUSE" ? "is in use" : `cannot be opened (${messageOf(error)})`;
    throw new Failure(`Port ${port ?? USUAL_PORT} ${cause}. Choose another with --port.`);
  });
  return {
    url: `http://${HOST}:${(server.address() as AddressInfo).port}/${token}/`,
    async close(): Promise<void> {
      const closed = once(server.close(), "close");
      server.closeAllConnections();
      await closed;
    },
  };
}
