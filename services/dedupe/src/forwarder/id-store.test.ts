import fc from "fast-check";
import { migrateIds } from "../ids/format-1.ts";
import { IdList, viewOf } from "../ids/id-list.ts";
import { IdStore } from "./id-store.ts";
import { blockKey } from "./row-keys.ts";

const WITHIN = 1000;
const { signal } = new AbortController();

const { hash: realHash } = IdList.prototype;
afterEach(() => void (IdList.prototype.hash = realHash));

/** A table in a Map, which counts the rows that `get` reads. */
function tableOf(entries = []) {
  const rows = new Map<string, Uint8Array>(entries);
  const table = {
    rows,
    reads: 0,
    position: undefined,
    get: async (keys) => ((table.reads += keys.length), keys.map((key) => rows.get(key))),
    async *range(from, to) {
      const all = [...rows].filter(([key]) => from <= key && key < to).sort(([a], [b]) => (a < b ? -1 : 1));
      while (all.length > 0) yield all.splice(0, 40);
    },
    async commit(changes) {
      for (const [key, value] of changes) void (value ? rows.set(key, value.slice()) : rows.delete(key));
    },
    close: async () => {},
  };
  return table;
}

function listOf(events) {
  const ids = new IdList();
  for (const [id, timestamp] of events) ids.push(viewOf(Buffer.from(id, "latin1")), 0, id.length, timestamp);
  return ids;
}

async function storeOf(table = tableOf(), generations = []) {
  let store = await IdStore.restore(table, WITHIN, generations, signal);
  return {
    table,
    store: () => store,
    crash: async () => void (store = await IdStore.restore(table, WITHIN, store.stored, signal)),
    /** Takes [id, timestamp] events at the time `now` on both clocks, and resolves with the first occurrences. */
    async send(events, now = 1) {
      const [ids, clocks] = [listOf(events), { recordTime: now, appendTime: now }];
      const isCopy = await store.markCopies(ids);
      ids.remove(isCopy);
      await table.commit(store.add(ids, clocks));
      store.expire(clocks);
      for (const key of table.rows.keys()) if (key < store.firstKey) table.rows.delete(key);
      return events.filter((_, index) => !isCopy[index]);
    },
  };
}

const numbered = (from, to, timestamp = 1) =>
  Array.from({ length: to - from }, (_, index) => [`id-${from + index}`, timestamp]);

describe.each([
  ["its hash", undefined],
  ["a hash that is the same for all ids", 0],
  ["a hash that starts every search at the table's end", -1],
])("with %s", (_name, hash) => {
  // The ids differ in any one byte or only in length, and some are longer than a block.
  const id = fc
    .tuple(fc.constantFrom(1, 2, 4, 5, 8, 36, 700, 3000), fc.nat(8), fc.constantFrom("\0", "a", "\xff"))
    .map(([length, at, byte]) => "\0".repeat(at % length) + byte + "\0".repeat(length - 1 - (at % length)));
  const base = fc.constantFrom(0, 0, 0, 1.7e12, 2 ** 53, 2 ** 63 - 2048);
  const timestamp = fc.tuple(base, fc.nat(12), fc.nat(1)).map(([from, step, odd]) => from + 500 * step + odd);
  const step = fc.record({
    events: fc.array(fc.tuple(id, timestamp), { maxLength: 60, size: "max" }),
    pause: fc.constantFrom(0, 0, 100, 400, 1500),
    crash: fc.boolean(),
  });

  test("whatever the ids, timestamps, batches, expiry and crashes, it passes what a plain Map does", async () => {
    if (hash !== undefined) IdList.prototype.hash = () => hash;
    await fc.assert(
      fc.asyncProperty(fc.array(step, { minLength: 6 }), async (steps) => {
        const shard = await storeOf();
        const seen = new Map<string, { timestamp: number; generation: number; addedAt: number }[]>();
        let now = 1;
        for (const { events, pause, crash } of steps) {
          now += pause;
          const expected = events.filter(([id, timestamp]) => {
            const earlier = seen.get(id) ?? [];
            if (earlier.some((each) => Math.abs(each.timestamp - timestamp) <= WITHIN)) return false;
            return seen.set(id, [...earlier, { timestamp, generation: undefined, addedAt: now }]);
          });
          expect(await shard.send(events, now)).toEqual(expected);

          const numbers = shard.store().stored.map(({ number }) => number);
          for (const [id, entries] of seen) {
            for (const entry of entries) entry.generation ??= numbers.at(-1);
            const held = entries.filter(({ generation }) => generation >= numbers[0]);
            for (const { addedAt } of entries.slice(0, entries.length - held.length))
              expect(now - addedAt).toBeGreaterThan(WITHIN);
            seen.set(id, held);
          }
          expect(shard.store().count).toBe([...seen.values()].flat().length);
          if (crash) await shard.crash();
        }
      }),
      { seed: 1, numRuns: 10 },
    );
  });
});

test("in an index of several segments, each copy is found, and new ids cost almost no reads", async () => {
  const shard = await storeOf();
  for (let from = 0; from < 140_000; from += 20_000) await shard.send(numbered(from, from + 20_000));
  expect(shard.table.reads).toBeLessThan(140_000 / 2000);
  expect(shard.store().indexBytes / shard.store().count).toBeLessThan(7);
  const mixed = numbered(0, 150_000).filter((_, index) => index % 7 === 0);
  expect(await shard.send(mixed)).toHaveLength(1429);
  await shard.crash();
  expect(await shard.send(mixed)).toEqual([]);
});

test("in a steady stream, the index and the rows stay bounded", async () => {
  const shard = await storeOf();
  const sizes = [];
  for (let step = 0; step < 200; step++) {
    await shard.send(numbered(100 * step, 100 * step + 100, 100 * step), 1 + 100 * step);
    sizes.push([shard.store().indexBytes, shard.table.rows.size]);
  }
  for (const which of [0, 1]) {
    const peak = (from) => Math.max(...sizes.slice(from, from + 100).map((each) => each[which]));
    expect(peak(100)).toBeLessThanOrEqual(peak(0));
  }
});

test("an id that keeps coming back is known by all its timestamps, and costs few reads", async () => {
  const shard = await storeOf();
  const events = Array.from({ length: 1500 }, (_, index) => ["a", 1 + 3 * WITHIN * index]);
  for (const event of events) await shard.send([event]);
  expect(shard.table.reads).toBeLessThan(events.length);
  expect([shard.store().count, await shard.send(events)]).toEqual([events.length, []]);
});

test("a block that is missing or cut short is an error, and lets no copy pass", async () => {
  const shard = await storeOf();
  for (const id of "abc") await shard.send([[id, 1]]);
  const [key, rows] = [blockKey(0, 1), shard.table.rows];
  rows.set(key, rows.get(key).subarray(0, -1));
  await expect(shard.crash()).rejects.toThrow("cut short");
  rows.delete(key);
  await expect(shard.send([["b", 1]])).rejects.toThrow(`lacks the block of ids ${key}`);
  await expect(shard.crash()).rejects.toThrow(`lacks the block of ids ${key}`);
});

describe("the rows of format 1", () => {
  const events = Array.from({ length: 200 }, (_, index) => [`é\0/${index}`.repeat(1 + (index % 30)), 1]);
  const again = events.filter((_, index) => index % 10 === 0).map(([id]) => [id, 9000]);
  // Generation 1 has expired, but its row has yet to be deleted.
  const generations = [2, 3].map((number) => ({ number, ids: 110 }));
  const rows = [["expired", 1], ...events].map(([id], index) => {
    const timestamps = [...events, ...again].filter(([other]) => other === id).map(([, time]) => time);
    const generation = index === 0 ? 1 : 2 + (index % 2);
    return [`i/0000000${generation}/${id}`, new Uint8Array(Float64Array.from(timestamps).buffer)];
  });

  test.each([
    ["before", false],
    ["after", true],
  ])(
    "all move into blocks, once, though the process is killed %s every other commit",
    async (_name, lands) => {
      const table = tableOf(rows);
      let commits = 0;
      const commit = async (changes) => {
        if (++commits % 2 === 1 || lands) await table.commit(changes);
        if (commits % 2 === 0) throw new Error("killed");
      };
      while (await migrateIds({ ...table, commit }, signal).catch(({ message }) => message === "killed"));
      expect(commits).toBeGreaterThan(5);

      expect([...table.rows.keys()].filter((key) => !key.startsWith("b/"))).toEqual([]);
      const moved = [...table.rows.values()].reduce((sum, block) => sum + IdList.ofBlock(block).length, 0);
      expect(moved).toBe(events.length + again.length);
      const shard = await storeOf(table, generations);
      expect(await shard.send([...events, ...again, ["expired", 1]])).toEqual([["expired", 1]]);
    },
  );
});
