import type { Socket } from "node:net";
import { memory, Notifier, quotas, SLOW_SECONDS, TimeSlice, UNMETERED_BYTES } from "@sketchd/async";
import type { Logger } from "@sketchd/core";
import type { Client } from "./commands/command.ts";
import { HttpRequestError, ProtocolError, RedisError, replyFor } from "./errors.ts";
import { REDIS_LIMITS } from "./limits.ts";
import { RequestParser } from "./parser.ts";
import { Pending } from "./pending.ts";
import { encodeReply, INVALIDATE_ALL, type Protocol, type Reply } from "./replies.ts";
import { type Call, replying, Session } from "./session.ts";

/** Limits how many replies are produced before checking that the client reads them. */
const CALLS_PER_BATCH = 2048;
const BATCH_BYTES = 4 * 2 ** 20;
/** The memory of the calls that a byte of short commands is parsed into. */
const PARSED_BYTES_PER_BYTE = 32;
/** Closing a socket that has unread bytes resets it, and the client may then lose its last replies. */
const LINGER_MS = 2000;
/** A client that sends nothing for this long after a reply is not just waiting for that reply to send more. */
const PAUSE_MS = 20;

/** It keeps no arguments, which the garbage collector would have to copy while the reply is awaited. */
interface StartedCall extends Pick<Call, "writes" | "mayBeCached"> {
  readonly reply: Reply | Pending<Reply>;
  /** The protocol that held once the call had started, since a later HELLO may run before it is answered. */
  readonly protocol: Protocol;
}

/**
 * Serves one client in batches. All the calls that have arrived start together, so that they share one request to each
 * shard, and their replies are written in order. Calls that arrive meanwhile form the next batch. A
 * connection waits for memory before it reads more input, and before it starts a batch.
 */
export class Connection {
  readonly #parser = new RequestParser();
  readonly #notifier = new Notifier();
  readonly #grant = quotas.bodies.open();
  /** The memory of the input that is being parsed, and of the calls that MULTI has queued. */
  #inputBytes = 0;
  readonly #socket: Socket;
  readonly #client: Client;
  readonly #session: Session;
  readonly #log: Logger;
  /** The calls of the last request that are in no batch yet, in reverse order. */
  #unbatched: Call[] = [];
  /** Once this is set, no further request is read. */
  #isEnding = false;
  #stopsAtPause = false;

  constructor(socket: Socket, client: Client, log: Logger) {
    this.#socket = socket;
    this.#client = client;
    this.#session = new Session(client);
    this.#log = log;
    for (const event of ["readable", "end", "drain", "close"])
      socket.on(event, () => this.#notifier.notify());
    socket.on("timeout", () => this.#dropStalledClient());
  }

  async serve(): Promise<void> {
    const socket = this.#socket;
    const authTimeout = setTimeout(
      () => this.#client.grant ?? this.stop(),
      REDIS_LIMITS.unauthenticatedMs,
    ).unref();
    try {
      await this.#converse();
      hangUp(socket);
      this.#inputBytes = 0;
      await this.#awaitClient(() => socket.destroyed);
    } finally {
      clearTimeout(authTimeout);
      this.#grant.bytes = 0;
    }
  }

  async #converse(): Promise<void> {
    const socket = this.#socket;
    while (!this.#isEnding && !socket.destroyed) {
      const parsedBytes = socket.readableLength * PARSED_BYTES_PER_BYTE;
      if (parsedBytes > 0) {
        // The socket holds these bytes through the wait.
        this.#grant.bytes = Math.max(this.#grant.bytes, Math.min(socket.readableLength, UNMETERED_BYTES));
        await this.#hold(parsedBytes);
      }
      const chunk = socket.read() as Buffer | null;
      if (chunk) {
        this.#inputBytes += parsedBytes;
        this.#parser.push(chunk);
        const slice = new TimeSlice();
        for (let batch; (batch = this.#nextBatch()).length > 0;) {
          await this.#runBatch(batch);
          // A batch that is answered from memory never waits, so yield to the event loop for other clients.
          if (slice.isOver) await slice.next();
        }
        this.#isEnding ||= !this.#client.grant && socket.bytesRead > REDIS_LIMITS.unauthenticatedBytes;
        this.#inputBytes = this.#parser.heldBytes + this.#session.queuedBytes;
      } else if (socket.readableEnded) {
        break;
      } else {
        const mayGoOn = (): boolean => socket.readableLength > 0 || socket.readableEnded || socket.destroyed;
        const isBetweenCommands = this.#parser.heldBytes === 0 && !this.#session.isInTransaction;
        const mayStop = (): boolean => this.#stopsAtPause && isBetweenCommands;
        await this.#awaitClient(() => mayGoOn() || this.#isEnding || mayStop());
        if (mayStop() && !(await this.#notifier.until(mayGoOn, { timeoutMs: PAUSE_MS }))) break;
      }
    }
  }

  /** Waits until the input, the unread replies and `moreBytes` fit the budget. */
  #hold(moreBytes: number): Promise<void> | undefined {
    return this.#grant.resize(this.#inputBytes + this.#socket.writableLength + moreBytes);
  }

  /** Gives back the memory of replies that have been sent, unless a batch is running, which does so when it ends. */
  readonly #release = (): void => {
    if (!this.#grant.onSlow) return;
    this.#grant.bytes = this.#inputBytes + this.#socket.writableLength;
  };

  async #awaitClient(isReady: () => boolean): Promise<void> {
    this.#grant.onSlow = this.#dropSlowClient;
    this.#release();
    await this.#notifier.until(isReady);
    this.#grant.onSlow = undefined;
  }

  readonly #dropSlowClient = (): void => {
    const problem = `hardly sent or read anything for ${SLOW_SECONDS} s, while other requests waited for its memory`;
    this.#log.warn({}, `hung up on a Redis client that ${problem}`);
    this.#socket.destroy();
  };

  /** Whether the client logged in with a token that has been removed since. */
  get isRevoked(): boolean {
    return this.#client.grant !== undefined && this.#client.grant.right === undefined;
  }

  /** Stops reading requests. The calls in flight still get their replies. */
  stop(): void {
    this.#isEnding = true;
    this.#notifier.notify();
  }

  /** The protocol can't ask a client to leave, so this hangs up once all its commands are answered and no more come. */
  stopAtPause(): void {
    this.#stopsAtPause = true;
    this.#notifier.notify();
  }

  /** Takes the calls that have arrived, as far as they fit one batch. A barrier gets a batch of its own. */
  #nextBatch(): Call[] {
    const batch: Call[] = [];
    for (let bytes = 0; batch.length < CALLS_PER_BATCH && bytes < BATCH_BYTES;) {
      if (this.#unbatched.length === 0) this.#unbatched = this.#nextCalls().reverse();
      const call = this.#unbatched.at(-1);
      if (!call || (call.isBarrier && batch.length > 0)) break;
      batch.push(this.#unbatched.pop()!);
      if (call.isBarrier) break;
      bytes += call.bytes;
    }
    return batch;
  }

  /** Returns the calls of the next request, or none until one has arrived. */
  #nextCalls(): Call[] {
    if (this.#isEnding) return [];
    try {
      const request = this.#parser.next();
      if (!request && this.#parser.heldBytes > memory.shareOf("posts"))
        throw new ProtocolError(memory.describeExcess("posts", "the command"));
      const calls = request ? this.#session.callsFor(request) : [];
      this.#isEnding = this.#session.hasQuit;
      return calls;
    } catch (error) {
      this.#isEnding = true;
      if (error instanceof ProtocolError) return [replying(error)];
      if (!(error instanceof HttpRequestError)) throw error;
      this.#log.warn({}, "hung up on an HTTP request to the Redis port");
      return [];
    }
  }

  async #runBatch(batch: Call[]): Promise<void> {
    const socket = this.#socket;
    await this.#hold(batch.reduce((sum, { bytes }) => sum + bytes, 0));
    const started = batch.splice(0).map((call) => this.#start(call));
    let awaited: Promise<void> | undefined;
    for (const { reply } of started)
      if (reply instanceof Pending && reply.settled !== awaited) await (awaited = reply.settled);
    const replies = started.map((each) => this.#finish(each));
    if (socket.writable) socket.write(replies.join(""), "latin1", this.#release);
    // The replies exist already, so they are counted without a wait.
    this.#grant.bytes = this.#inputBytes + socket.writableLength;
    if (socket.writableLength > REDIS_LIMITS.unreadReplyBytes) await this.#drain();
  }

  /** Waits with a timeout, since a client that sends everything before it reads would deadlock with the server. */
  async #drain(): Promise<void> {
    const socket = this.#socket;
    // Unlike `writableLength`, the socket's timeout notices progress within one large write.
    socket.setTimeout(REDIS_LIMITS.stalledMs);
    await this.#awaitClient(() => socket.writableLength === 0 || socket.destroyed);
    socket.setTimeout(0);
  }

  #dropStalledClient(): void {
    const limit = `${REDIS_LIMITS.unreadReplyBytes} bytes`;
    this.#log.warn(
      {},
      `hung up on a Redis client with over ${limit} of unread replies; send shorter pipelines`,
    );
    this.#isEnding = true;
    this.#socket.destroy();
  }

  #start(call: Call): StartedCall {
    let reply: StartedCall["reply"];
    try {
      const outcome = call.run(this.#client, call.args);
      reply = outcome instanceof Promise ? Pending.from(outcome) : outcome;
    } catch (error) {
      reply = this.#errorReply(error, call);
    }
    return { writes: call.writes, mayBeCached: call.mayBeCached, reply, protocol: this.#client.protocol };
  }

  #finish(call: StartedCall): string {
    const { reply, protocol } = call;
    let text: string;
    try {
      text = encodeReply(reply instanceof Pending ? reply.get() : reply, protocol);
    } catch (error) {
      text = encodeReply(this.#errorReply(error, call), protocol);
    }
    // Nothing tells this process when a key changes, so a reply that may be cached is invalidated at once.
    return call.mayBeCached && this.#client.hasTracked && protocol === 3 ? text + INVALIDATE_ALL : text;
  }

  #errorReply(error: unknown, { writes }: Pick<Call, "writes">): RedisError {
    const reply = replyFor(error, writes);
    if (reply) return reply;
    this.#log.error({ err: error }, "a Redis command failed");
    return new RedisError(`${writes ? "UNCERTAIN" : "ERR"} internal error; the server's log has the cause`);
  }
}

/** Flushes what has been written and closes the socket, discarding any further input. */
export function hangUp(socket: Socket): void {
  socket.removeAllListeners("readable").on("data", () => undefined);
  socket.end(() => setTimeout(() => socket.destroy(), LINGER_MS).unref());
}
