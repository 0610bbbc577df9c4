import type { Socket } from "node:net";
import { setImmediate } from "node:timers/promises";
import { Notifier } from "@sketchd/async";
import type { Logger } from "@sketchd/core";
import type { Client } from "./commands/command.ts";
import { HttpRequestError, ProtocolError, RedisError, replyFor } from "./errors.ts";
import { REDIS_LIMITS } from "./limits.ts";
import { RequestParser } from "./parser.ts";
import { encodeReply } from "./replies.ts";
import { type Call, replying, Session } from "./session.ts";

/** Bounds the replies that are made before it is seen whether the client reads them. */
const CALLS_PER_ROUND = 2048;
/** Closing a socket that has unread bytes resets it, and the client may then lose its last replies. */
const LINGER_MS = 2000;

/**
 * Serves one client in rounds. A round starts all the calls that have arrived, so that they share one request
 * to each shard, and then replies to them in order. What arrives meanwhile makes the next.
 */
export class Connection {
  readonly #parser = new RequestParser();
  readonly #notifier = new Notifier();
  readonly #socket: Socket;
  readonly #client: Client;
  readonly #session: Session;
  readonly #log: Logger;
  /** No further request is taken. */
  #isEnding = false;

  constructor(socket: Socket, client: Client, log: Logger) {
    this.#socket = socket;
    this.#client = client;
    this.#session = new Session(client);
    this.#log = log;
    for (const event of ["readable", "end", "drain", "close"])
      socket.on(event, () => this.#notifier.notify());
    socket.on("timeout", () => this.#giveUp());
  }

  async serve(): Promise<void> {
    const socket = this.#socket;
    const stranger = setTimeout(() => this.#client.right ?? this.stop(), REDIS_LIMITS.strangerMs).unref();
    while (!this.#isEnding && !socket.destroyed) {
      const chunk = socket.read() as Buffer | null;
      if (chunk) {
        this.#parser.push(chunk);
        for (const round of roundsOf(this.#arrivedCalls())) await this.#play(round);
        this.#isEnding ||= !this.#client.right && socket.bytesRead > REDIS_LIMITS.strangerBytes;
      } else if (socket.readableEnded) {
        break;
      } else {
        const mayGoOn = (): boolean => socket.readableLength > 0 || socket.readableEnded || socket.destroyed;
        await this.#notifier.until(() => mayGoOn() || this.#isEnding);
      }
    }
    clearTimeout(stranger);
    hangUp(socket);
  }

  /** The calls under way still get their replies. */
  stop(): void {
    this.#isEnding = true;
    this.#notifier.notify();
  }

  *#arrivedCalls(): Generator<Call> {
    try {
      while (!this.#isEnding) {
        const request = this.#parser.next();
        if (!request) return;
        yield* this.#session.callsFor(request);
        this.#isEnding ||= this.#session.hasQuit;
      }
    } catch (error) {
      this.#isEnding = true;
      if (error instanceof ProtocolError) yield replying(error);
      else if (error instanceof HttpRequestError)
        this.#log.warn({}, "hung up on an HTTP request to the Redis port");
      else throw error;
    }
  }

  async #play(round: readonly Call[]): Promise<void> {
    const socket = this.#socket;
    const replies = await Promise.all(round.map((call) => this.#start(call)));
    if (socket.writable) socket.write(replies.join(""), "latin1");
    if (socket.writableLength > REDIS_LIMITS.unreadReplyBytes) await this.#drain();
    // A round that is answered from memory waits for nothing, and would keep other clients waiting.
    if (round.length === CALLS_PER_ROUND) await setImmediate();
  }

  /** A client that sends all before it reads would wait for us as we wait for it. */
  async #drain(): Promise<void> {
    const socket = this.#socket;
    // Unlike `writableLength`, this timeout sees the progress within one large write.
    socket.setTimeout(REDIS_LIMITS.stalledMs);
    await this.#notifier.until(() => socket.writableLength === 0 || socket.destroyed);
    socket.setTimeout(0);
  }

  #giveUp(): void {
    const limit = `${REDIS_LIMITS.unreadReplyBytes} bytes`;
    this.#log.warn(
      {},
      `hung up on a Redis client with over ${limit} of unread replies; send shorter pipelines`,
    );
    this.#isEnding = true;
    this.#socket.destroy();
  }

  async #start(call: Call): Promise<string> {
    let { protocol } = this.#client;
    try {
      const reply = call.run();
      // Before the wait: HELLO replies in its new protocol, and a later one may run meanwhile.
      ({ protocol } = this.#client);
      return encodeReply(await reply, protocol);
    } catch (error) {
      return encodeReply(this.#refusal(error, call), protocol);
    }
  }

  #refusal(error: unknown, { writes }: Call): RedisError {
    const reply = replyFor(error, writes);
    if (reply) return reply;
    this.#log.error({ err: error }, "a Redis command failed");
    return new RedisError(`${writes ? "UNCERTAIN" : "ERR"} internal error; the server's log has the cause`);
  }
}

/** A barrier has a round to itself. */
function* roundsOf(calls: Iterable<Call>): Generator<Call[]> {
  let round: Call[] = [];
  for (const call of calls) {
    if (call.isBarrier && round.length > 0) yield round.splice(0);
    if (round.push(call) < CALLS_PER_ROUND && !call.isBarrier) continue;
    yield round;
    round = [];
  }
  if (round.length > 0) yield round;
}

/** Sends what has been written, and ignores whatever else comes. */
export function hangUp(socket: Socket): void {
  socket.removeAllListeners("readable").on("data", () => undefined);
  socket.end(() => setTimeout(() => socket.destroy(), LINGER_MS).unref());
}
