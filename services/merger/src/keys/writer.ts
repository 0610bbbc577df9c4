import { randomBytes } from "node:crypto";
import { FORMAT_VERSION, hasCode, isWrite, LIMITS, messageOf, SketchdError } from "@sketchd/core";
import { pb } from "@sketchd/proto";
import { feedsFilter, type FilterBudget } from "./budget.ts";
import type { Keyspace } from "./keyspace.ts";

/** An upper bound on what protobuf adds. */
const COMMAND_FRAMING_BYTES = 96;
const BATCH_BYTES = LIMITS.recordBytes - 1024;
const WAITING_BYTES_MAX = 64 * 1024 * 1024;

/** Commands of one request that fit a batch. */
interface Ticket {
  readonly commands: readonly pb.KeyCommand[];
  readonly bytes: number;
  readonly resolve: (replies: pb.KeyReply[]) => void;
  readonly reject: (error: unknown) => void;
}

interface Flight {
  readonly id: string;
  readonly commands: readonly pb.KeyCommand[];
  replies?: pb.KeyReply[];
}

/**
 * Takes writes to one shard's keys through its log. One batch is under way at a time, and all that come
 * meanwhile share the next. Replies are made as the batch comes back, so they follow the log's order.
 */
export class KeyWriter {
  readonly #keyspace: Keyspace;
  readonly #budget: FilterBudget;
  /** Resolves once the delta is durable and has been applied. */
  readonly #append: (delta: Uint8Array) => Promise<void>;
  readonly #waiting: Ticket[] = [];
  #waitingBytes = 0;
  #isSending = false;
  #flight: Flight | undefined;

  constructor(keyspace: Keyspace, budget: FilterBudget, append: (delta: Uint8Array) => Promise<void>) {
    this.#keyspace = keyspace;
    this.#budget = budget;
    this.#append = append;
  }

  async write(commands: readonly pb.KeyCommand[]): Promise<pb.KeyReply[]> {
    if (this.#waitingBytes > WAITING_BYTES_MAX)
      throw new SketchdError("unavailable", "too many writes are waiting");
    const replies: pb.KeyReply[][] = [];
    for (const part of partsOf(commands)) {
      const replied = new Promise<pb.KeyReply[]>((resolve, reject) =>
        this.#waiting.push({ ...part, resolve, reject }),
      );
      this.#waitingBytes += part.bytes;
      if (!this.#isSending) void this.#sendAll();
      replies.push(await replied);
    }
    return replies.flat();
  }

  /** For every batch in the log, this writer's or not. */
  async apply(batch: pb.KeyBatch): Promise<void> {
    const own = this.#flight?.id === batch.id ? this.#flight : undefined;
    const replies = await this.#keyspace.apply(batch, own?.commands ?? (batch.commands as pb.KeyCommand[]));
    if (own) own.replies ??= replies;
  }

  async #sendAll(): Promise<void> {
    this.#isSending = true;
    while (this.#waiting.length > 0) {
      let bytes = 0;
      const beyond = this.#waiting.findIndex((ticket) => (bytes += ticket.bytes) > BATCH_BYTES);
      const tickets = this.#waiting.splice(0, beyond < 0 ? Infinity : beyond);
      for (const ticket of tickets) this.#waitingBytes -= ticket.bytes;
      try {
        const replies = await this.#sendWithinBudget(tickets.flatMap(({ commands }) => commands));
        let at = 0;
        for (const { commands, resolve } of tickets) resolve(replies.slice(at, (at += commands.length)));
      } catch (cause) {
        const problem = `the write may or may not have happened: ${messageOf(cause)}`;
        const error = hasCode(cause, "unavailable")
          ? new SketchdError("uncertain", problem, { cause })
          : cause;
        for (const { reject } of tickets) reject(error);
      }
    }
    this.#isSending = false;
  }

  /** In one batch, unless it might take large filters past their budget. */
  async #sendWithinBudget(commands: readonly pb.KeyCommand[]): Promise<pb.KeyReply[]> {
    if (!commands.some(feedsFilter)) return this.#send(commands);
    const replies: pb.KeyReply[] = [];
    while (replies.length < commands.length) {
      const rest = commands.slice(replies.length);
      const admission = await this.#budget.admit(await this.#keyspace.growthsOf(rest));
      try {
        const admitted = rest.filter((_, index) => admission.isRefused[index] === false);
        const made = await (admitted.some(isWrite) ? this.#send(admitted) : this.#keyspace.read(admitted));
        let at = 0;
        for (const isRefused of admission.isRefused)
          replies.push(isRefused ? new pb.KeyReply({ outOfMemory: true }) : made[at++]!);
      } finally {
        admission.release();
      }
    }
    return replies;
  }

  async #send(commands: readonly pb.KeyCommand[]): Promise<pb.KeyReply[]> {
    // Again if a straggler took the sequence: this batch then did nothing, and never will.
    for (;;) {
      const flight: Flight = (this.#flight = { id: randomBytes(8).toString("base64"), commands });
      const keys = {
        sequence: this.#keyspace.sequence + 1,
        id: flight.id,
        now: Date.now(),
        commands: commands.filter(isWrite),
      };
      await this.#append(pb.Delta.encode({ version: FORMAT_VERSION, keys }).finish());
      if (flight.replies) return flight.replies;
    }
  }
}

function* partsOf(commands: readonly pb.KeyCommand[]): Generator<Pick<Ticket, "commands" | "bytes">> {
  let part = { commands: [] as pb.KeyCommand[], bytes: 0 };
  for (const command of commands) {
    const bytes = COMMAND_FRAMING_BYTES + command.key.length + command.data.length;
    if (part.bytes + bytes > BATCH_BYTES) {
      yield part;
      part = { commands: [], bytes: 0 };
    }
    part.commands.push(command);
    part.bytes += bytes;
  }
  yield part;
}
