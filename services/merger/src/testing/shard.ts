import { batchOfCell, encodeGroup, positionAt } from "@sketchd/core";
import { pb } from "@sketchd/proto";
import { hashKeys, Hll } from "@sketchd/sketch";
import { answer } from "../answer/answer.ts";
import { ShardStore } from "../state/shard-store.ts";
import { openTable } from "./tables.ts";

export const HOUR = 3_600_000;
export const DAY = 24 * HOUR;
const { signal } = new AbortController();

export const range = (from, to) => Array.from({ length: to - from }, (_, index) => from + index);
export const hllOf = (keys) => Hll.encodeHashes(14, hashKeys(keys));
export const countOf = (bytes) => (bytes ? Hll.decode(bytes).estimate().count : 0);

/** A shard on real LevelDB, with a log of its own. `restart` is coming back from a crash. */
export async function shardOn(disk) {
  const log = [];
  const apply = ({ window, page, keys }) =>
    shard.sketch.apply({ cells: [batchOfCell(window, encodeGroup([page]), hllOf(keys))] }, {});
  const shard = {
    disk,
    log,
    rowsRead: 0,
    commitsLeft: Infinity,
    async restart() {
      const table = await openTable(disk);
      const [get, scan, commit] = [table.get, table.range, table.commit].map((method) => method.bind(table));
      table.get = (keys) => ((shard.rowsRead += keys.length), get(keys));
      table.range = async function* (from, to) {
        await shard.beforeRange?.(from);
        for await (const page of scan(from, to)) yield ((shard.rowsRead += page.length), page);
      };
      table.commit = (...args) =>
        shard.commitsLeft-- > 0 ? commit(...args) : Promise.reject(new Error("crash"));
      shard.commitsLeft = Infinity;
      shard.store = await ShardStore.restore(table, 0);
      shard.sketch = shard.store.findOrAdd("id", "hll");
      log.slice(table.position.offset).forEach(apply);
    },
    add: (cells) => cells.forEach((cell) => (log.push(cell), apply(cell))),
    checkpoint: () => shard.store.checkpoint(positionAt(0, log.length)),
    rollUp: (bytesMax = Infinity, stop = signal) => shard.store.rollUp(shard.sketch, bytesMax, stop),
    /** Holds the next scan of cells up until `task` is done. */
    onNextScan(task) {
      shard.beforeRange = (from) => from.startsWith("c/") && ((shard.beforeRange = undefined), task());
    },
    async keys() {
      const keys = [];
      for await (const page of disk.range("a", "z")) keys.push(...page.map(([key]) => key));
      return keys;
    },
    ask({ from = -Infinity, to = Infinity, pages = [], ...unions } = {}) {
      shard.rowsRead = 0;
      const question = { filters: [{ values: pages }], finish: true, ...unions };
      return answer(shard.sketch, new pb.Selection({ from, to, unions: question }));
    },
  };
  await shard.restart();
  return shard;
}

/** Each page has a key of its own in each hour. */
export const hourly = (hours, pages) =>
  hours.flatMap((hour) =>
    range(0, pages).map((page) => ({ window: hour * HOUR, page: `${page}`, keys: [`${hour} ${page}`] })),
  );
