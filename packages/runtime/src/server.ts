import { type AddressInfo, isIPv4, isIPv6 } from "node:net";
import { type Logger, messageOf, SketchdError } from "@sketchd/core";
import Fastify, { type FastifyInstance } from "fastify";
import { collectDefaultMetrics, type Registry } from "prom-client";
import { sendError, sendProblem } from "./problems.ts";

const PROBES = new Set(["/healthz", "/readyz", "/metrics"]);
const CLOSE_GRACE_MS = 2000;
const REQUEST_TIMEOUT_MS = 120_000;
/** prom-client's default of 10 ms keeps an idle process awake. */
const EVENT_LOOP_SAMPLE_MS = 500;

export function isLoopback(host: string): boolean {
  return ["localhost", "::1"].includes(host.toLowerCase()) || (isIPv4(host) && host.startsWith("127."));
}

/** The HTTP server that every role has: probes, metrics and problem documents. Roles add their own routes. */
export function createServer(
  log: Logger,
  registry: Registry,
  isReady: () => Promise<boolean>,
): FastifyInstance {
  const server = Fastify({
    requestTimeout: REQUEST_TIMEOUT_MS,
    return503OnClosing: false,
    frameworkErrors: (error, _request, reply) => void sendError(reply, error, log),
  });
  server.setErrorHandler((error, _request, reply) => sendError(reply, error, log));
  server.setNotFoundHandler((request, reply) =>
    sendProblem(reply, 404, "not_found", `there is no ${request.method} ${request.url.split("?")[0]}`),
  );

  // A web page can point its own name at 127.0.0.1, and would then read answers through its visitor's browser.
  server.addHook("onRequest", (request, reply, done) => {
    if (isLoopback(request.hostname.replace(/^\[(.*)\]$/, "$1")) || PROBES.has(request.url)) done();
    else sendProblem(reply, 403, "forbidden", "the Host header must be localhost or a loopback address");
  });

  collectDefaultMetrics({ register: registry, eventLoopMonitoringPrecision: EVENT_LOOP_SAMPLE_MS });
  server.get("/metrics", async (_request, reply) =>
    reply.type(registry.contentType).send(await registry.metrics()),
  );
  server.get("/healthz", () => ({ status: "ok" }));
  server.get("/readyz", async () => {
    if (await isReady()) return { status: "ok" };
    throw new SketchdError("unavailable", "shards are still being assigned or restored");
  });
  return server;
}

/** Resolves with the server's URL. Port 0 takes any free one. */
export async function listen(server: FastifyInstance, host: string, port: number): Promise<string> {
  await server.ready();
  await server.listen({ host, port }).catch((cause: NodeJS.ErrnoException) => {
    const why = cause.code === "EADDRINUSE" ? "it is in use; choose another with --port" : messageOf(cause);
    throw new SketchdError("bad_config", `cannot listen on ${host} port ${port}: ${why}`, { cause });
  });
  return `http://${isIPv6(host) ? `[${host}]` : host}:${(server.server.address() as AddressInfo).port}`;
}

/** Gives requests under way a moment to finish. Left alone, their connections would then stay open for the next. */
export async function closeServer(server: FastifyInstance): Promise<void> {
  const closingIdle = setInterval(() => server.server.closeIdleConnections(), 50);
  const closingAll = setTimeout(() => server.server.closeAllConnections(), CLOSE_GRACE_MS);
  await server.close().finally(() => {
    clearInterval(closingIdle);
    clearTimeout(closingAll);
  });
}
