import { LIMITS, shardOfRedisKey } from "@sketchd/core";
import { pb } from "@sketchd/proto";
import { hashKeys } from "@sketchd/sketch";
import type { Cluster } from "../options.ts";
import { outOfMemory } from "./errors.ts";

type KeyCommand = pb.KeyCommand.$Properties & { readonly key: Uint8Array };

export const ITEMS_PER_COMMAND = LIMITS.commandDataBytes / 8;

/** One connection's commands on keys. Those that are given with no `await` between them reach each shard in one call. */
export class KeyQueue {
  readonly #cluster: Cluster;
  readonly #gathering = new Map<number, { commands: pb.KeyCommand[]; replies: Promise<pb.KeyReply[]> }>();

  constructor(cluster: Cluster) {
    this.#cluster = cluster;
  }

  run(command: KeyCommand): Promise<pb.KeyReply> {
    const shard = shardOfRedisKey(command.key, this.#cluster.layout.shards);
    let call = this.#gathering.get(shard);
    if (!call) {
      const commands: pb.KeyCommand[] = [];
      const replies = Promise.resolve().then(() => {
        this.#gathering.delete(shard);
        return this.#cluster.shards.execute(shard, commands);
      });
      this.#gathering.set(shard, (call = { commands, replies }));
    }
    const index = call.commands.push(new pb.KeyCommand(command)) - 1;
    return call.replies.then((replies) => {
      if (replies[index]!.outOfMemory) throw outOfMemory();
      return replies[index]!;
    });
  }

  /** Runs it on the items' hashes: once, or as often as it takes to fit them. */
  runOnItems(command: KeyCommand, items: readonly Buffer[]): Promise<pb.KeyReply[]> {
    const replies: Promise<pb.KeyReply>[] = [];
    for (let at = 0; at === 0 || at < items.length; at += ITEMS_PER_COMMAND) {
      replies.push(this.run({ ...command, data: hashesOf(items.slice(at, at + ITEMS_PER_COMMAND)) }));
    }
    return Promise.all(replies);
  }
}

function hashesOf(items: readonly Buffer[]): Uint8Array {
  return new Uint8Array(hashKeys(items).buffer);
}
