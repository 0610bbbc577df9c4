import { Batcher } from "@sketchd/async";
import { LIMITS, shardOfRedisKey } from "@sketchd/core";
import { pb } from "@sketchd/proto";
import { hashKeys } from "@sketchd/sketch";
import type { Cluster } from "../options.ts";

type KeyCommand = pb.KeyCommand.$Properties & { readonly key: Uint8Array };

export const ITEMS_PER_COMMAND = LIMITS.commandDataBytes / 8;

/** Batches one connection's commands for each shard, in order. Commands given with no `await` between share a call. */
export class KeyBatcher {
  readonly #cluster: Cluster;
  readonly #byShard: Batcher<pb.KeyCommand, pb.KeyReply>[] = [];

  constructor(cluster: Cluster) {
    this.#cluster = cluster;
  }

  run(command: KeyCommand): Promise<pb.KeyReply> {
    const { layout, shards } = this.#cluster;
    const shard = shardOfRedisKey(command.key, layout.shards);
    const batcher = (this.#byShard[shard] ??= new Batcher((commands) => shards.execute(shard, commands)));
    return batcher.add(new pb.KeyCommand(command));
  }

  /** Runs the command on the items' hashes, split into several commands if they don't fit in one. */
  runOnItems(command: KeyCommand, items: readonly Buffer[]): Promise<pb.KeyReply[]> {
    const replies: Promise<pb.KeyReply>[] = [];
    for (let at = 0; at === 0 || at < items.length; at += ITEMS_PER_COMMAND) {
      const hashes = hashKeys(items.slice(at, at + ITEMS_PER_COMMAND));
      replies.push(this.run({ ...command, data: new Uint8Array(hashes.buffer) }));
    }
    return Promise.all(replies);
  }
}
