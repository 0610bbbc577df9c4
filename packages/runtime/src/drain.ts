import { sleep } from "@sketchd/async";
import type { FastifyInstance, FastifyReply, FastifyRequest } from "fastify";

/** How a stopping process lets go of its clients, on any port. The times count from the start of the stop. */
export const DRAIN = {
  /** A client that has sent nothing for this long is unlikely to send just as its connection closes. */
  quietMs: 250,
  /** New requests are taken for this long at most. */
  acceptMs: 1000,
  /** Requests in flight are cut off after this long. */
  finishMs: 6000,
} as const;

const SWEEP_MS = 50;

/**
 * Closes an HTTP server without failing requests. A request is lost if it crosses the close of its keep-alive
 * connection, so clients that are busy are asked to close their connections themselves, with `Connection: close`.
 */
export class Drain {
  hasBegun = false;
  #activeAt = -Infinity;
  readonly #server: FastifyInstance;

  constructor(server: FastifyInstance) {
    this.#server = server;
    const note = ({ routeOptions }: FastifyRequest, reply: FastifyReply, done: () => void): void => {
      if (this.hasBegun) reply.header("connection", "close");
      // Probes go on until the process has gone.
      if (routeOptions.config.access !== "public") this.#activeAt = performance.now();
      done();
    };
    // A stream skips the second hook, and a request that is already in flight has passed the first.
    server.addHook("onRequest", note);
    server.addHook("onSend", (request, reply, _payload, done) => note(request, reply, done));
  }

  async close(): Promise<void> {
    this.hasBegun = true;
    const { server } = this.#server;
    const closingAll = setTimeout(() => server.closeAllConnections(), DRAIN.finishMs);
    const deadline = performance.now() + DRAIN.acceptMs;
    while (performance.now() < Math.min(deadline, this.#activeAt + DRAIN.quietMs)) await sleep(SWEEP_MS);
    // A stream that began before the stop has promised keep-alive.
    const closingIdle = setInterval(() => server.closeIdleConnections(), SWEEP_MS);
    await this.#server.close().finally(() => {
      clearInterval(closingIdle);
      clearTimeout(closingAll);
    });
  }
}
