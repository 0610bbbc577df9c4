import { LIMITS, shardOfKey } from "@sketchd/core";
import { pb } from "@sketchd/proto";
import type { Cluster } from "../options.ts";
import { Pending, valueOf } from "./pending.ts";
import { bytesOf, hashWords, type Word } from "./words.ts";

type KeyCommand = Omit<pb.KeyCommand.$Properties, "key"> & { readonly key: Word };

export const ITEMS_PER_COMMAND = LIMITS.commandDataBytes / 8;

/** Batches one connection's commands, in order. Commands given with no `await` between share a call to each shard. */
export class KeyBatcher {
  readonly #cluster: Cluster;
  #open: Batch | undefined;

  constructor(cluster: Cluster) {
    this.#cluster = cluster;
  }

  run(command: KeyCommand): Pending<pb.KeyReply> {
    const batch = this.#batch();
    const index = batch.add(command, []);
    return new Pending(batch.settled, () => batch.replyTo(index));
  }

  /** Runs the verb on the items' hashes, in several commands if they don't fit in one. */
  runOnItems(
    verb: pb.KeyCommand.Verb,
    key: Word,
    items: readonly Word[],
    filter?: pb.BloomInfo.$Properties,
  ): Pending<pb.KeyReply[]> {
    const batch = this.#batch();
    const indexes = [batch.add({ verb, key, filter }, items.slice(0, ITEMS_PER_COMMAND))];
    for (let at = ITEMS_PER_COMMAND; at < items.length; at += ITEMS_PER_COMMAND)
      indexes.push(batch.add({ verb, key, filter }, items.slice(at, at + ITEMS_PER_COMMAND)));
    return new Pending(batch.settled, () => indexes.map((index) => batch.replyTo(index)));
  }

  #batch(): Batch {
    if (!this.#open) queueMicrotask(() => (this.#open = undefined));
    return (this.#open ??= new Batch(this.#cluster));
  }
}

/** Gathers commands until the next microtask. It then hashes all their keys and items at once, and sends them. */
class Batch {
  readonly settled: Promise<void>;
  readonly #commands: KeyCommand[] = [];
  readonly #items: Word[] = [];
  /** For each command: where its items end, the call that has it, and its index in that call. */
  readonly #itemEnds: number[] = [];
  readonly #callIndexes: number[] = [];
  readonly #replyIndexes: number[] = [];
  #outcomes: PromiseSettledResult<pb.KeyReply[]>[] = [];

  constructor(cluster: Cluster) {
    this.settled = Promise.resolve().then(() => this.#send(cluster));
  }

  add(command: KeyCommand, items: readonly Word[]): number {
    for (const item of items) this.#items.push(item);
    this.#itemEnds.push(this.#items.length);
    return this.#commands.push(command) - 1;
  }

  replyTo(index: number): pb.KeyReply {
    return valueOf(this.#outcomes[this.#callIndexes[index]!]!)[this.#replyIndexes[index]!]!;
  }

  async #send({ layout, shards }: Cluster): Promise<void> {
    const keyHashes = hashWords(this.#commands.map(({ key }) => key));
    const itemHashes = hashWords(this.#items);
    const calls = new Map<number, { readonly index: number; readonly commands: pb.KeyCommand[] }>();
    let start = 0;
    this.#commands.forEach((command, index) => {
      const end = this.#itemEnds[index]!;
      const data =
        end > start ? new Uint8Array(itemHashes.buffer, 8 * start, 8 * (end - start)) : command.data;
      start = end;
      const shard = shardOfKey(keyHashes[2 * index]!, keyHashes[2 * index + 1]!, layout.shards);
      let call = calls.get(shard);
      if (!call) calls.set(shard, (call = { index: calls.size, commands: [] }));
      this.#callIndexes.push(call.index);
      this.#replyIndexes.push(call.commands.length);
      call.commands.push(new pb.KeyCommand({ ...command, key: bytesOf(command.key), data }));
    });
    this.#outcomes = await Promise.allSettled(
      Array.from(calls, async ([shard, { commands }]) => shards.execute(shard, commands)),
    );
  }
}
