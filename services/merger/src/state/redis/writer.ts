import { randomBytes } from "node:crypto";
import { Batcher } from "@sketchd/async";
import {
  FORMAT_VERSION,
  flatten,
  hasCode,
  isWrite,
  type KeyCommand,
  type KeyReply,
  LIMITS,
  messageOf,
  packCommands,
  packedBytesOf,
  SketchdError,
  unpackCommands,
} from "@sketchd/core";
import { pb } from "@sketchd/proto";
import type { Keyspace } from "./keyspace.ts";

const BATCH_BYTES = LIMITS.recordBytes - 1024;
const WAITING_BYTES_MAX = 64 * 1024 * 1024;

/** Commands of one request that fit a batch together. */
interface Submission {
  readonly commands: KeyCommand[];
  bytes: number;
}

interface InFlightBatch {
  readonly id: string;
  readonly commands: readonly KeyCommand[];
  replies?: KeyReply[];
}

/**
 * Sends writes to one shard's Redis keys through its log. One batch is in flight at a time, and the writes that
 * arrive meanwhile share the next. Replies are made when the batch is read back, so they follow the log's order.
 */
export class KeyWriter {
  readonly #keyspace: Keyspace;
  /** Resolves once the delta is durable and has been applied. */
  readonly #append: (delta: Uint8Array) => Promise<void>;
  readonly #batcher = new Batcher((submissions: readonly Submission[]) => this.#flush(submissions), {
    sizeMax: BATCH_BYTES,
    sizeOf: ({ bytes }) => bytes,
  });
  #waitingBytes = 0;
  #inFlight: InFlightBatch | undefined;

  constructor(keyspace: Keyspace, append: (delta: Uint8Array) => Promise<void>) {
    this.#keyspace = keyspace;
    this.#append = append;
  }

  async write(commands: readonly KeyCommand[]): Promise<KeyReply[]> {
    if (this.#waitingBytes > WAITING_BYTES_MAX)
      throw new SketchdError("unavailable", "too many writes are waiting");
    const replies: KeyReply[][] = [];
    for (const submission of submissionsOf(commands)) {
      this.#waitingBytes += submission.bytes;
      replies.push(await this.#batcher.add(submission));
    }
    return flatten(replies);
  }

  /** Call for every batch in the log, whoever wrote it. */
  async apply(batch: pb.KeyBatch): Promise<void> {
    const own = this.#inFlight?.id === batch.id ? this.#inFlight : undefined;
    const replies = await this.#keyspace.apply(batch, own?.commands ?? unpackCommands(batch));
    if (own) own.replies ??= replies;
  }

  async #flush(submissions: readonly Submission[]): Promise<KeyReply[][]> {
    for (const { bytes } of submissions) this.#waitingBytes -= bytes;
    try {
      const replies = await this.#send(flatten(submissions.map(({ commands }) => commands)));
      let at = 0;
      return submissions.map(({ commands }) => replies.slice(at, (at += commands.length)));
    } catch (cause) {
      if (!hasCode(cause, "unavailable")) throw cause;
      throw new SketchdError("uncertain", `the write may or may not have happened: ${messageOf(cause)}`, {
        cause,
      });
    }
  }

  async #send(submitted: readonly KeyCommand[]): Promise<KeyReply[]> {
    // An earlier owner's late batch may take the sequence number. This batch then never applies, so it is sent again.
    for (;;) {
      const sequence = this.#keyspace.sequence + 1;
      const commands = await this.#keyspace.prepare(submitted);
      const batch: InFlightBatch = (this.#inFlight = { id: randomBytes(8).toString("base64"), commands });
      const keys = {
        sequence,
        id: batch.id,
        now: Date.now(),
        columns: packCommands(commands.filter(isWrite)),
      };
      await this.#append(pb.Delta.encode({ version: FORMAT_VERSION, keys }).finish());
      if (batch.replies) return batch.replies;
    }
  }
}

function submissionsOf(commands: readonly KeyCommand[]): Submission[] {
  const submissions: Submission[] = [];
  let open: Submission | undefined;
  for (const command of commands) {
    const bytes = packedBytesOf(command);
    if (!open || open.bytes + bytes > BATCH_BYTES) submissions.push((open = { commands: [], bytes: 0 }));
    open.commands.push(command);
    open.bytes += bytes;
  }
  return submissions;
}
