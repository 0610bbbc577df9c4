import { lookup } from "node:dns/promises";
import { type AddressInfo, isIPv6 } from "node:net";
import type { Server as TlsServer } from "node:tls";
import { TimeSlice } from "@sketchd/async";
import { type Logger, messageOf, SketchdError } from "@sketchd/core";
import Fastify, { type FastifyInstance, type onRequestHookHandler } from "fastify";
import { collectDefaultMetrics, type Registry } from "prom-client";
import { refuseOtherSites, requireToken } from "./access-control.ts";
import { Drain } from "./drain.ts";
import { addMemoryMetrics } from "./memory-metrics.ts";
import { sendError, sendProblem } from "./problems.ts";
import type { Certificates } from "./secrets/certificates.ts";
import type { Tokens } from "./secrets/tokens.ts";

const REQUEST_TIMEOUT_MS = 120_000;
/** The connections that may wait to be accepted, unless the system allows fewer. Node's default is 511. */
const BACKLOG = 65_535;
/** prom-client's default of 10 ms keeps an idle process awake. */
const EVENT_LOOP_SAMPLE_MS = 500;

const PUBLIC = { config: { access: "public" } } as const;

/** Without `tokens` there is no authentication, and without `tls` the server speaks plain HTTP. */
export interface Security {
  readonly tokens: Tokens | undefined;
  readonly tls: Certificates | undefined;
}

/** The HTTP server that every role has: probes, metrics and problem documents. Roles add their own routes. */
export function createServer(
  { tokens, tls }: Security,
  log: Logger,
  registry: Registry,
  isReady: () => Promise<boolean>,
): FastifyInstance {
  const server = Fastify({
    // Fastify's types don't allow `https` to be optional.
    ...(tls && ({ https: { cert: tls.cert, key: tls.key } } as object)),
    requestTimeout: REQUEST_TIMEOUT_MS,
    return503OnClosing: false,
    // Routes with schemas bring their own compilers. These stubs keep Fastify from loading its default ones.
    schemaController: { compilersFactory: { buildValidator: noCompiler, buildSerializer: noCompiler } },
    frameworkErrors: (error, _request, reply) => void sendError(reply, error, log),
  });
  tls?.onChange(() =>
    (server.server as unknown as TlsServer).setSecureContext({ cert: tls.cert, key: tls.key }),
  );
  server.setErrorHandler((error, _request, reply) => sendError(reply, error, log));
  server.setNotFoundHandler((request, reply) =>
    sendProblem(reply, 404, "not_found", `there is no ${request.method} ${request.url.split("?")[0]}`),
  );

  server.addHook("onRequest", (_request, reply, done) => {
    reply.header("x-content-type-options", "nosniff");
    done();
  });
  server.addHook("onRequest", tokens ? requireToken(tokens) : refuseOtherSites);
  server.addHook("onRequest", admit);
  // Node accepts one connection in each turn of the event loop, so the turns must be short while more are waiting.
  server.server.on("connection", () => TimeSlice.postpone());

  const drain = new Drain(server);
  server.decorate("drain", drain);

  collectDefaultMetrics({ register: registry, eventLoopMonitoringPrecision: EVENT_LOOP_SAMPLE_MS });
  addMemoryMetrics(registry);
  server.get("/metrics", async (_request, reply) =>
    reply.type(registry.contentType).send(await registry.metrics()),
  );
  server.get("/healthz", PUBLIC, () => ({ status: "ok" }));
  server.get("/readyz", PUBLIC, async () => {
    if (drain.hasBegun) throw new SketchdError("unavailable", "this process is stopping");
    if (await isReady()) return { status: "ok" };
    throw new SketchdError("unavailable", "shards are still being assigned or restored");
  });
  return server;
}

/** Spreads a burst of requests over many turns of the event loop. Probes, which are public, don't wait for it. */
const admit: onRequestHookHandler = ({ routeOptions: { config } }, _reply, done) => {
  if (config.access === "public") return done();
  const slice = new TimeSlice();
  if (slice.isOver) void slice.next().then(() => done());
  else done();
};

function noCompiler(): never {
  throw new Error("a route has a schema, and its scope has no compiler");
}

/** Resolves with the server's URL. Port 0 takes any free one. */
export async function listen(server: FastifyInstance, host: string, port: number): Promise<string> {
  await server.ready();
  const bind = async (): Promise<string> => {
    // Fastify gives each further address of localhost a hidden server, whose certificate could not be replaced.
    const address = host === "localhost" && server.initialConfig.https ? (await lookup(host)).address : host;
    return server.listen({ host: address, port, backlog: BACKLOG });
  };
  await bind().catch((cause: NodeJS.ErrnoException) => {
    const why = cause.code === "EADDRINUSE" ? "it is in use; choose another with --port" : messageOf(cause);
    throw new SketchdError("bad_config", `cannot listen on ${host} port ${port}: ${why}`, { cause });
  });
  const scheme = server.initialConfig.https ? "https" : "http";
  return `${scheme}://${isIPv6(host) ? `[${host}]` : host}:${(server.server.address() as AddressInfo).port}`;
}

/** Takes requests until the clients have left or are quiet, and lets those in flight finish. See `DRAIN`. */
export function closeServer(server: FastifyInstance): Promise<void> {
  return server.getDecorator<Drain>("drain").close();
}
