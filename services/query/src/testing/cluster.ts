import { batchOfCell, encodeGroup, positionAt, shardOfGroup } from "@sketchd/core";
import { pb } from "@sketchd/proto";
import { hashKeys } from "@sketchd/sketch";
import { tempDir } from "@sketchd/test/support";
import { answer } from "../../../merger/src/answer/answer.ts";
import { RowFiles } from "../../../merger/src/answer/paged/row-files.ts";
import { ShardStore } from "../../../merger/src/state/shard-store.ts";
import { openTable } from "../../../merger/src/testing/tables.ts";

const overTheWire = (type, message) => type.decode(type.encode(message).finish());

/** One sketch's real stores, whose checkpoints, gaps and temporary files a test controls. */
export async function clusterOf(sketch, shardCount, newStore) {
  const directory = tempDir();
  const parts = [];
  for (let shard = 0; shard < shardCount; shard++) {
    const store = await ShardStore.restore(await openTable(newStore()), shard);
    parts.push({
      store,
      cells: store.findOrAdd(sketch.id, sketch.type.name),
      files: new RowFiles(directory),
    });
  }
  const cluster = {
    directory,
    parts,
    layout: { shards: shardCount, peers: [] },
    /** Every call to a shard. */
    calls: [],
    /** What each result says of its coverage. */
    coverage: { asOf: Date.now(), horizon: -Infinity, gaps: [] },
    shards: {
      async select(shard, selection) {
        const { cells, files } = parts[shard];
        const result = await answer(cells, overTheWire(pb.Selection, selection), files);
        cluster.calls.push({ shard, selection, result });
        return overTheWire(pb.ShardResult, { ...result, ...cluster.coverage });
      },
    },
    add(window, values, keys) {
      const group = encodeGroup(values);
      const ids = () => new Uint32Array(keys.flatMap((key) => [key, 0]));
      const hashes = sketch.type.keys === "ids" ? ids() : hashKeys(keys.map(String));
      const batch = batchOfCell(window, group, sketch.type.fold(sketch, cluster.layout, hashes));
      parts[shardOfGroup(sketch, group, shardCount)].cells.apply({ cells: [batch] }, {});
    },
    async checkpoint() {
      for (const [shard, { store, cells }] of parts.entries()) {
        await store.checkpoint(positionAt(shard, 1));
        await store.rollUp(cells, Infinity, new AbortController().signal);
      }
    },
    /** As when the shards move to another merger. */
    loseFiles() {
      for (const part of parts) {
        part.files.close();
        part.files = new RowFiles(directory);
      }
    },
  };
  return cluster;
}
