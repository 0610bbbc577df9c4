import { type KeyCommand, type KeyReply, LIMITS, shardOfKey } from "@sketchd/core";
import type { pb } from "@sketchd/proto";
import { Pending, type Results, unwrap } from "./pending.ts";
import type { Execute } from "./shared-calls.ts";
import { hashWords, type Word } from "./words.ts";

/** Its hashes are set when its batch is sent. */
type Unhashed = { -readonly [Field in keyof KeyCommand]: KeyCommand[Field] };

export const ITEMS_PER_COMMAND = LIMITS.commandDataBytes / 8;

/** Batches one connection's commands, in order. Commands given with no `await` between share a call to each shard. */
export class KeyBatcher {
  readonly #shards: number;
  readonly #execute: Execute;
  #open: Batch | undefined;

  constructor(shards: number, execute: Execute) {
    this.#shards = shards;
    this.#execute = execute;
  }

  run(command: KeyCommand): Pending<KeyReply> {
    const batch = this.#batch();
    const start = batch.size;
    batch.add(command, [], 0);
    return new Pending(batch, start, batch.size).map(([reply]) => reply!);
  }

  /** Runs the verb on the items' hashes, in several commands if they don't fit in one. */
  runOnItems(
    verb: pb.KeyCommand.Verb,
    key: Word,
    items: readonly Word[],
    filter?: pb.BloomInfo.$Properties,
  ): Pending<KeyReply[]> {
    const batch = this.#batch();
    const start = batch.size;
    for (let at = 0; at === 0 || at < items.length; at += ITEMS_PER_COMMAND)
      batch.add({ verb, key, filter, hashes: undefined }, items, at);
    return new Pending(batch, start, batch.size);
  }

  #batch(): Batch {
    if (!this.#open) queueMicrotask(this.#close);
    return (this.#open ??= new Batch(this.#shards, this.#execute));
  }

  readonly #close = (): void => (this.#open = undefined);
}

/** Gathers commands until the next microtask. It then hashes all their keys and items at once, and sends them. */
class Batch implements Results<KeyReply[]> {
  readonly settled: Promise<void>;
  readonly #commands: Unhashed[] = [];
  readonly #items: Word[] = [];
  /** For each command: where its items end, the call that has it, and its index in that call. */
  readonly #itemEnds: number[] = [];
  readonly #callIndexes: number[] = [];
  readonly #replyIndexes: number[] = [];
  #outcomes: PromiseSettledResult<KeyReply[]>[] = [];

  constructor(shards: number, execute: Execute) {
    this.settled = Promise.resolve().then(() => this.#send(shards, execute));
  }

  get size(): number {
    return this.#commands.length;
  }

  /** Gives the command as many of the items from `start` on as it can take. */
  add(command: Unhashed, items: readonly Word[], start: number): void {
    const end = Math.min(items.length, start + ITEMS_PER_COMMAND);
    for (let at = start; at < end; at++) this.#items.push(items[at]!);
    this.#itemEnds.push(this.#items.length);
    this.#commands.push(command);
  }

  between(start: number, end: number): KeyReply[] {
    const replies = new Array<KeyReply>(end - start);
    for (let at = start; at < end; at++)
      replies[at - start] = unwrap(this.#outcomes[this.#callIndexes[at]!]!)[this.#replyIndexes[at]!]!;
    return replies;
  }

  async #send(shards: number, execute: Execute): Promise<void> {
    const keyHashes = hashWords(this.#commands.map(({ key }) => key));
    const itemHashes = hashWords(this.#items.splice(0));
    const calls = new Map<number, { readonly index: number; readonly commands: KeyCommand[] }>();
    let start = 0;
    this.#commands.forEach((command, index) => {
      const end = this.#itemEnds[index]!;
      if (end > start) command.hashes = itemHashes.subarray(2 * start, 2 * end);
      start = end;
      const shard = shardOfKey(keyHashes[2 * index]!, keyHashes[2 * index + 1]!, shards);
      let call = calls.get(shard);
      if (!call) calls.set(shard, (call = { index: calls.size, commands: [] }));
      this.#callIndexes.push(call.index);
      this.#replyIndexes.push(call.commands.length);
      call.commands.push(command);
    });
    this.#outcomes = await Promise.allSettled(
      Array.from(calls, ([shard, { commands }]) => execute(shard, commands)),
    );
  }
}
