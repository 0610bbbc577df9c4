import { once } from "node:events";
import { type AddressInfo, createServer, type Socket } from "node:net";
import { createServer as createTlsServer } from "node:tls";
import { messageOf, SketchdError, throttled } from "@sketchd/core";
import { DRAIN, type Security } from "@sketchd/runtime";
import type { QueryOptions } from "../options.ts";
import type { Client } from "./commands/command.ts";
import { ConfiguredSketch } from "./configured-sketch.ts";
import { Connection, hangUp } from "./connection.ts";
import { KeyBatcher } from "./key-batcher.ts";
import { REDIS_LIMITS } from "./limits.ts";
import { sharingCalls } from "./shared-calls.ts";

const HANDSHAKE_MS = 5000;
/** TCP keep-alive frees the connection of a client that has vanished. */
const KEEP_ALIVE_MS = 300_000;

type RedisOptions = Pick<QueryOptions, "layout" | "shards" | "sketches" | "version" | "log"> &
  Partial<Security>;

export interface RedisServer {
  readonly port: number;
  /** Hangs up on each client at a pause in its commands, and lets those in flight finish. See `DRAIN`. */
  close(): Promise<void>;
}

/** Serves the Redis protocol. Port 0 takes any free one. */
export async function listenRedis(options: RedisOptions, host: string, port: number): Promise<RedisServer> {
  const log = throttled(options.log);
  const connections = new Map<Socket, Connection>();
  const sketches = new Map(
    options.sketches.map((sketch) => [sketch.name, new ConfiguredSketch(options, sketch)]),
  );
  const execute = sharingCalls(options.shards);
  let lastId = 0;
  const newClient = (): Client => ({
    id: ++lastId,
    version: options.version,
    keys: new KeyBatcher(options.layout.shards, execute),
    sketchOf: (key) => sketches.get(key),
    tokens: options.tokens,
    grant: options.tokens ? undefined : { right: "write" },
    protocol: 2,
    name: null,
    hasTracked: false,
  });

  function accept(socket: Socket): void {
    // A client may vanish at any time, and "close" follows.
    socket.on("error", () => undefined);
    if (connections.size >= REDIS_LIMITS.connections) {
      socket.write("-ERR max number of clients reached\r\n");
      hangUp(socket);
      return;
    }
    const connection = new Connection(socket, newClient(), log);
    connections.set(socket, connection);
    socket.on("close", () => connections.delete(socket));
    connection.serve().catch((error: unknown) => {
      log.error({ err: error }, "a Redis connection failed");
      socket.destroy();
    });
  }

  // Allow half-open sockets, so that a client that has finished sending still gets its replies.
  const settings = {
    allowHalfOpen: true,
    noDelay: true,
    keepAlive: true,
    keepAliveInitialDelay: KEEP_ALIVE_MS,
  };
  const { tls, tokens } = options;
  const secure =
    tls &&
    createTlsServer({ ...settings, cert: tls.cert, key: tls.key, handshakeTimeout: HANDSHAKE_MS }, accept);
  tls?.onChange(() => secure!.setSecureContext({ cert: tls.cert, key: tls.key }));
  // Redis, too, hangs up on a deleted user. The client then reconnects, and can log in with a newer token.
  tokens?.onChange(() => {
    for (const connection of connections.values()) if (connection.isRevoked) connection.stop();
  });
  const server = secure ?? createServer(settings, accept);
  server.on("tlsClientError", (_error, socket: Socket) => socket.destroy());
  await once(server.listen({ host, port }), "listening").catch((cause: NodeJS.ErrnoException) => {
    const why =
      cause.code === "EADDRINUSE" ? "it is in use; choose another with --redis-port" : messageOf(cause);
    throw new SketchdError("bad_config", `cannot listen on ${host} port ${port}: ${why}`, { cause });
  });
  server.on("error", (error: Error) =>
    log.warn({ reason: error.message }, "could not accept a Redis client"),
  );

  return {
    port: (server.address() as AddressInfo).port,
    async close() {
      const closed = new Promise((resolve) => server.close(resolve));
      for (const connection of connections.values()) connection.stopAtPause();
      const stopping = setTimeout(
        () => connections.forEach((connection) => connection.stop()),
        DRAIN.acceptMs,
      );
      const overdue = setTimeout(() => connections.forEach((_, socket) => socket.destroy()), DRAIN.finishMs);
      await closed;
      clearTimeout(stopping);
      clearTimeout(overdue);
    },
  };
}
