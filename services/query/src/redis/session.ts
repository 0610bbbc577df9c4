import { memory, UNMETERED_BYTES } from "@sketchd/async";
import { LIMITS } from "@sketchd/core";
import type { Client, Command } from "./commands/command.ts";
import { COMMANDS } from "./commands/table.ts";
import { noAuth, RedisError, wrongArity } from "./errors.ts";
import { REDIS_LIMITS } from "./limits.ts";
import type { Request } from "./parser.ts";
import { arrayHeader, OK, type Reply, simple } from "./replies.ts";
import { excerpt, lowerCase, type Word } from "./words.ts";

const QUEUED = simple("QUEUED");
const SCRIPT_COMMANDS = /^(?:(?:eval|evalsha|fcall)(?:_ro)?|script|function)$/;
const SHOWN_ARGUMENTS_MAX = 3;
/** The promises and messages of a call that goes to a shard. */
const CALL_BYTES = 1024;

/** A unit of work that produces one reply. */
export interface Call {
  readonly writes: boolean;
  readonly isBarrier: boolean;
  /** Roughly the memory that the call and its reply take while it runs. */
  readonly bytes: number;
  /** Set if the client may cache the replies up to this one. */
  readonly mayBeCached?: boolean;
  readonly args: readonly Word[];
  readonly run: Command["run"];
}

interface Transaction {
  calls: Call[];
  bytes: number;
  isAborted: boolean;
}

/** Turns a connection's requests into calls, checking their arguments and permissions. It runs none of them. */
export class Session {
  hasQuit = false;
  readonly #client: Client;
  /** Set between MULTI and EXEC. */
  #transaction: Transaction | undefined;
  /** Set from CLIENT CACHING to the command that it applies to, or to the end of that command's transaction. */
  #isCaching = false;

  constructor(client: Client) {
    this.#client = client;
  }

  /** The memory of the commands that MULTI has queued. */
  get queuedBytes(): number {
    return this.#transaction?.bytes ?? 0;
  }

  get isInTransaction(): boolean {
    return this.#transaction !== undefined;
  }

  /** Returns one call, except for EXEC, which gives its array header and then the calls that were queued. */
  callsFor(request: Request): Call[] {
    const name = lowerCase(request[0]);
    const calls = this.#callsOrRefusal(name, request);
    if (name === "client") {
      this.#isCaching ||= lowerCase(request[1] ?? "") === "caching";
    } else if (this.#isCaching && !this.#transaction) {
      this.#isCaching = false;
      calls.push({ ...calls.pop()!, mayBeCached: true });
    }
    return calls;
  }

  #callsOrRefusal(name: string, request: Request): Call[] {
    try {
      return this.#dispatch(name, request);
    } catch (error) {
      if (!(error instanceof RedisError)) throw error;
      if (this.#transaction) Object.assign(this.#transaction, { calls: [], bytes: 0, isAborted: true });
      return [replying(error)];
    }
  }

  #dispatch(name: string, request: Request): Call[] {
    const args = request.slice(1);
    if (name === "quit") {
      this.hasQuit = true;
      return [replying(OK)];
    }
    const command = COMMANDS.get(name);
    if (!this.#client.grant?.right && !command?.needsNoAuth) throw noAuth();
    if (name === "multi" || name === "exec" || name === "discard") {
      if (args.length > 0) throw wrongArity(name);
      return name === "multi" ? this.#begin() : this.#finish(name);
    }
    if (!command) throw unknownCommand(request);
    if (args.length < command.arity[0] || args.length > command.arity[1]) throw wrongArity(name);
    const call = this.#authorize(command, args);
    if (!this.#transaction) return [call];
    enqueue(this.#transaction, call, request);
    return [replying(QUEUED)];
  }

  /** Returns the command's call, or throws if the client, which has authenticated, may not run it on these keys. */
  #authorize(command: Command, args: readonly Word[]): Call {
    const client = this.#client;
    const { keys = 0, writes = 0 } = command;
    if (writes > 0 && client.grant?.right !== "write")
      throw new RedisError("NOPERM this command needs the write token");
    for (let at = 0; at < keys && at < args.length; at++) {
      if (args[at]!.length > LIMITS.keyBytes)
        throw new RedisError(`ERR a key may have ${LIMITS.keyBytes} bytes`);
      const sketch = at < writes && client.sketchOf(args[at]!);
      if (sketch) {
        const { name, source } = sketch.definition;
        throw new RedisError(
          `ERR "${name}" is a configured sketch; only events of source "${source.name}" change it`,
        );
      }
    }
    const isBarrier = command.isBarrier?.(args) ?? false;
    const readBytes = command.readBytes?.(args) ?? 0;
    const bytes = memoryOf(args) + (readBytes || CALL_BYTES * Math.max(Math.min(keys, args.length), 1));
    if (bytes > UNMETERED_BYTES) requireRoom(bytes, "the command");
    return { writes: writes > 0, isBarrier, bytes, args, run: command.run };
  }

  #begin(): Call[] {
    // This error is returned rather than thrown, since in Redis it does not abort the transaction.
    if (this.#transaction) return [replying(new RedisError("ERR MULTI calls can not be nested"))];
    this.#transaction = { calls: [], bytes: 0, isAborted: false };
    return [replying(OK)];
  }

  #finish(name: "exec" | "discard"): Call[] {
    const transaction = this.#transaction;
    this.#transaction = undefined;
    if (!transaction) throw new RedisError(`ERR ${name.toUpperCase()} without MULTI`);
    if (name === "discard") return [replying(OK)];
    if (transaction.isAborted)
      throw new RedisError("EXECABORT Transaction discarded because of previous errors.");
    return [replying(arrayHeader(transaction.calls.length)), ...transaction.calls];
  }
}

export function replying(reply: Reply): Call {
  return { writes: false, isBarrier: false, bytes: REDIS_LIMITS.heldWordBytes, args: [], run: () => reply };
}

function enqueue(transaction: Transaction, call: Call, request: Request): void {
  if (transaction.isAborted) return;
  transaction.bytes += memoryOf(request);
  requireRoom(transaction.bytes, "the MULTI");
  transaction.calls.push(call);
}

function requireRoom(bytes: number, what: string): void {
  if (bytes > memory.shareOf("posts")) throw new RedisError(`ERR ${memory.describeExcess("posts", what)}`);
}

function memoryOf(words: readonly Word[]): number {
  return words.reduce((sum, word) => sum + REDIS_LIMITS.heldWordBytes + word.length, 0);
}

function unknownCommand([name, ...args]: Request): RedisError {
  // Redisson takes "ERR unknown command" to mean that the server lacks EVALSHA_RO, and sends EVALSHA again, without end.
  if (SCRIPT_COMMANDS.test(lowerCase(name)))
    return new RedisError(`ERR sketchd runs no scripts, so '${excerpt(name)}' is not supported`);
  const start = args.slice(0, SHOWN_ARGUMENTS_MAX).map((word) => `'${excerpt(word)}' `);
  return new RedisError(
    `ERR unknown command '${excerpt(name)}', with args beginning with: ${start.join("")}`,
  );
}
