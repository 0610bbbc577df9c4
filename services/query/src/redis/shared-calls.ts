import { Batcher } from "@sketchd/async";
import {
  flatten,
  isWrite,
  type KeyCommand,
  type KeyReply,
  LIMITS,
  packedBytesOf,
  type Shards,
} from "@sketchd/core";

export type Execute = Shards["execute"];

/** A shared call of writes fits one record of the log. One of reads is bounded by its replies, which may be large. */
const CALL_LIMITS = {
  writes: {
    sizeMax: LIMITS.recordBytes / 2,
    sizeOf: (commands: readonly KeyCommand[]): number =>
      commands.reduce((sum, each) => sum + packedBytesOf(each), 0),
  },
  reads: { sizeMax: 512, sizeOf: ({ length }: readonly KeyCommand[]): number => length },
};

/**
 * Lets all clients' commands in one turn of the event loop share a call to each shard. Those of a client that only reads
 * go apart from the writes, so they wait for no commit.
 */
export function sharingCalls(shards: Shards): Execute {
  const batchers: Record<keyof typeof CALL_LIMITS, Batcher<readonly KeyCommand[], KeyReply[]>[]> = {
    writes: [],
    reads: [],
  };
  async function flush(shard: number, lists: readonly (readonly KeyCommand[])[]): Promise<KeyReply[][]> {
    const replies = await shards.execute(shard, flatten(lists));
    let end = 0;
    return lists.map(({ length }) => replies.slice(end, (end += length)));
  }
  return (shard, commands) => {
    const kind = commands.some(isWrite) ? "writes" : "reads";
    batchers[kind][shard] ??= new Batcher((lists) => flush(shard, lists), {
      ...CALL_LIMITS[kind],
      isConcurrent: true,
    });
    return batchers[kind][shard].add(commands);
  };
}
