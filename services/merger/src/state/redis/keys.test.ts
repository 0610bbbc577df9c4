import { decodeDelta, LIMITS, positionAt, SketchdError, unpackCommands } from "@sketchd/core";
import { pb } from "@sketchd/proto";
import { Bloom, hashKeys } from "@sketchd/sketch";
import { until } from "@sketchd/test/support";
import fc from "fast-check";
import { checkpointUntilCrash, openTable, storesPerFile } from "../../testing/tables.ts";
import { splitIntoPieces } from "../pieces.ts";
import { ShardStore } from "../shard-store.ts";
import { checkCommand } from "./commands.ts";
import { Reaper } from "./reaper.ts";
import { KeyWriter } from "./writer.ts";

const { Verb } = pb.KeyCommand;
const FAR = 4e12;
const FILTER = { capacity: 100, errorRate: 0.01, expansion: 2 };

const newStore = storesPerFile();

/** A table on real LevelDB, and a way to come back to it as after a crash. */
function newShard() {
  const disk = newStore();
  return async () => {
    const table = await openTable(disk);
    const store = await ShardStore.restore(table, 0);
    const { keyspace } = store;
    return {
      table,
      store,
      keyspace,
      write: async (commands, now = 1) =>
        keyspace.apply({ sequence: keyspace.sequence + 1, now }, await keyspace.prepare(commands)),
      async rows() {
        const keys = [];
        for await (const page of disk.range("a", "z")) keys.push(...page.map(([key]) => key));
        return keys.filter((key) => key !== "s");
      },
    };
  };
}

const command = (verb, key, rest = {}) => ({ verb, key, ...rest });
const hashed = (items) => hashKeys(items.map(String));
const add = (key, ...items) => command(Verb.HLL_ADD, key, { hashes: hashed(items) });
const expire = (key, expiresAt) => command(Verb.EXPIRE, key, { expiresAt });
const range = (from, to) => Array.from({ length: to - from }, (_, index) => from + index);
const MiB = 1024 * 1024;
const LARGE = { capacity: 1_000_000, errorRate: 0.001, expansion: 2 };
const largeFilter = (key) =>
  [0, 30_000, 60_000].map((from) =>
    command(Verb.BLOOM_ADD, key, { hashes: hashed(range(from, from + 30_000)), filter: LARGE }),
  );
const countOf = async (keyspace, key) =>
  Math.round((await keyspace.read([command(Verb.HLL_COUNT, key)]))[0].count);

test("keys equal a plain model's, whatever repeats, checkpoints and replays come between the batches", async () => {
  const KEYS = ["a", "b/\xff\0"];
  const step = fc.record({
    verb: fc.constantFrom("add", "add", "delete", "expire soon", "expire far"),
    key: fc.constantFrom(...KEYS),
    item: fc.nat(20),
  });
  const event = fc.oneof(
    { arbitrary: fc.array(step, { minLength: 1, maxLength: 3 }), weight: 4 },
    fc.nat(),
    fc.constantFrom("checkpoint", "checkpoint under way", "restart"),
  );
  await fc.assert(
    fc.asyncProperty(fc.array(event, { size: "medium" }), async (events) => {
      const open = newShard();
      let shard = await open();
      let saving;
      const [log, model] = [[], new Map()];
      const append = (batch) => (log.push(batch), shard.keyspace.apply(batch, batch.commands));
      for (const [now, each] of events.entries()) {
        if (typeof each === "number") {
          if (log.length > 0) expect(await append(log[each % log.length])).toBeUndefined();
        } else if (typeof each === "string") {
          await saving;
          if (each === "restart") {
            shard = await open();
            for (const batch of log.slice(shard.table.position.offset))
              await shard.keyspace.apply(batch, batch.commands);
          } else {
            // Its offset may be behind its keys.
            saving = shard.store.checkpoint(
              positionAt(0, Math.max(shard.table.position.offset, log.length - 1)),
            );
            if (each === "checkpoint") await saving;
          }
        } else {
          const commands = each.map(({ verb, key, item }) => {
            if (model.get(key)?.expiresAt <= now || verb === "delete") model.delete(key);
            if (verb === "delete") return command(Verb.DELETE, key);
            if (verb === "add") {
              model
                .set(key, model.get(key) ?? { items: new Set(), expiresAt: Infinity })
                .get(key)
                .items.add(item);
              return add(key, item);
            }
            const expiresAt = verb === "expire soon" ? now + 3 : FAR;
            if (model.has(key)) model.get(key).expiresAt = expiresAt;
            return expire(key, expiresAt);
          });
          await append({ sequence: shard.keyspace.sequence + 1, now, commands });
        }
      }
      await saving;
      for (const key of KEYS) {
        const expected = model.get(key)?.expiresAt >= FAR ? model.get(key).items.size : 0;
        expect(await countOf(shard.keyspace, key)).toBe(expected);
      }
      await shard.write(
        KEYS.map((key) => command(Verb.REAP, key)),
        FAR - 1,
      );
      await shard.store.checkpoint(positionAt(0, log.length));
      const expiries = (await shard.rows()).filter((row) => row.startsWith("x/"));
      expect(expiries).toHaveLength([...model.values()].filter(({ expiresAt }) => expiresAt === FAR).length);
    }),
    { numRuns: 100 },
  );
});

describe("a large filter", () => {
  const feed = (from, to, filter = LARGE) =>
    command(Verb.BLOOM_ADD, "f", { hashes: hashed(range(from, to)), filter });
  async function read({ keyspace }, from, to) {
    const lookup = command(Verb.BLOOM_LOOKUP, "f", { hashes: hashed(range(from, to)) });
    const [{ filter }, { data }] = await keyspace.read([command(Verb.DESCRIBE, "f"), lookup]);
    return { items: filter?.items ?? 0, layers: filter?.layers, found: data.filter(Boolean).length };
  }

  test("counts the layers that its checkpoints have added", async () => {
    const shard = await newShard()();
    const layers = [];
    for (const [at, [from, to]] of [
      [0, 500],
      [500, 2000],
      [2000, 30_000],
    ].entries()) {
      await shard.write([feed(from, to, FILTER)]);
      await shard.store.checkpoint(positionAt(0, at + 1));
      layers.push((await read(shard, 0, 1)).layers);
    }
    expect(layers).toEqual([0, 1, 2]);
  });

  test("moves into pages, comes back whole, and leaves no row behind", async () => {
    const open = newShard();
    const before = await open();
    await before.write(largeFilter("f"));
    for (const offset of [1, 2]) await before.store.checkpoint(positionAt(0, offset));
    const [row] = await before.table.get(["k/f"]);
    expect(row.length).toBeLessThan(100);

    const shard = await open();
    expect(await read(shard, 0, 90_000)).toEqual({ items: 90_000, layers: 1, found: 90_000 });
    expect((await read(shard, -1000, 0)).found).toBe(0);
    const [{ data }] = await shard.write([feed(89_990, 90_010)]);
    expect([...data]).toEqual(range(0, 20).map((item) => Number(item >= 10)));
    await until(() => shard.keyspace.residentBytes > MiB, "the layer to be cached");

    await shard.write([command(Verb.DELETE, "f")]);
    await shard.store.checkpoint(positionAt(0, 3));
    expect([await shard.rows(), shard.keyspace.residentBytes]).toEqual([[], 0]);
  });

  test("keeps its items and their count, at whichever commit a crash comes and whatever is written meanwhile", async () => {
    const filter = { capacity: 100, errorRate: 1e-12, expansion: 2 };
    const step = fc.oneof(
      { arbitrary: fc.tuple(fc.nat(20_000), fc.nat(6000)), weight: 4 },
      { arbitrary: fc.record({ commits: fc.nat(4) }), weight: 3 },
      fc.constant("delete"),
    );
    await fc.assert(
      fc.asyncProperty(fc.array(step, { minLength: 4 }), async (steps) => {
        const open = newShard();
        const [log, model] = [[], new Set()];
        let [shard, saving] = [await open(), undefined];
        async function recover() {
          if ((await saving) !== "crashed") return;
          [shard, saving] = [await open(), undefined];
          for (const batch of log.slice(shard.table.position.offset))
            await shard.keyspace.apply(batch, batch.commands);
        }
        for (const each of steps) {
          if (each.commits !== undefined) {
            await recover();
            saving = checkpointUntilCrash(shard, log.length, each.commits);
            continue;
          }
          const [from, count] = each;
          if (each === "delete") model.clear();
          else for (const item of range(from, from + count)) model.add(item);
          const commands = await shard.keyspace.prepare([
            each === "delete" ? command(Verb.DELETE, "f") : feed(from, from + count, filter),
          ]);
          log.push({ sequence: log.length + 1, now: 1, commands });
          await shard.keyspace.apply(log.at(-1), commands);
        }
        expect(await read(shard, 0, 26_000)).toMatchObject({ items: model.size, found: model.size });
        await recover();
        expect(await read(shard, 0, 26_000)).toMatchObject({ items: model.size, found: model.size });
        await shard.write([command(Verb.DELETE, "f")]);
        await shard.store.checkpoint(positionAt(0, log.length));
        expect(await shard.rows()).toEqual([]);
      }),
      { seed: 1, numRuns: 25 },
    );
  });

  test("has the same count after a replay, though its pages have gained false positives since", async () => {
    const open = newShard();
    const shard = await open();
    const filter = { capacity: 20_000, errorRate: 0.2, expansion: 2 };
    await shard.write([feed(0, 20_000, filter)]);
    const commands = await shard.keyspace.prepare([feed(20_000, 30_000, filter)]);
    const saving = shard.store.checkpoint(positionAt(0, 1));
    await Promise.all([saving, shard.keyspace.apply({ sequence: 2, now: 1 }, commands)]);
    const restarted = await open();
    expect((await read(restarted, 20_000, 30_000)).found).toBeGreaterThan(100);
    await restarted.keyspace.apply({ sequence: 2, now: 1 }, commands);
    expect(await read(restarted, 0, 30_000)).toMatchObject({ items: 30_000, found: 30_000 });
  });

  test("that is deleted and made again in one batch takes its old items as new", async () => {
    const shard = await newShard()();
    await shard.write([feed(0, 3)]);
    const replies = await shard.write([feed(2, 4), command(Verb.DELETE, "f"), feed(0, 2), feed(1, 3)]);
    expect(replies.map(({ data }) => [...data])).toEqual([[0, 1], [], [1, 1], [0, 1]]);
  });

  test("that may not grow takes from a log of format 1 just the items that format 1 took", async () => {
    const shard = await newShard()();
    const filter = { capacity: 20_000, errorRate: 0.2, expansion: 0 };
    const model = new Bloom(filter);
    let taken = 0;
    for (let items = 0; items < filter.capacity || model.has(String(taken)); taken++) {
      if (model.has(String(taken))) continue;
      model.add(String(taken), "redis");
      items++;
    }
    expect(taken).toBeGreaterThan(20_100);
    const [{ data }] = await shard.keyspace.apply({ sequence: 1, now: 1 }, [feed(0, 30_000, filter)]);
    expect(data.length).toBe(taken);
    expect(await read(shard, 0, taken)).toMatchObject({ items: 20_000, found: taken });
  });

  test("of format 1 is read, moves into pages, and goes on in its own layer", async () => {
    const open = newShard();
    const whole = new Bloom(LARGE);
    whole.addHashes(hashKeys(range(0, 90_000).map(String)), "redis");
    const [state, ...pieces] = splitIntoPieces(whole.encode());
    const stored = {
      kind: pb.KeyKind.BLOOM,
      expiresAt: Infinity,
      filter: { ...LARGE, items: 90_000 },
      state,
    };
    const row = pb.StoredKey.encode({ ...stored, morePieces: pieces.length }).finish();
    const rows = [["k/f", row], ...pieces.map((piece, index) => [`l/${index}/f`, piece])];
    await (await open()).table.commit(rows, positionAt(0, 0));

    const shard = await open();
    await shard.write([feed(90_000, 95_000)]);
    for (const offset of [1, 2]) await shard.store.checkpoint(positionAt(0, offset));
    expect((await shard.rows()).filter((key) => key.startsWith("l/"))).toEqual([]);
    expect(await read(await open(), 0, 95_000)).toEqual({ items: 95_000, layers: 1, found: 95_000 });
  });
});

test("expired keys' rows are freed, but not those of a key that was given more time", async () => {
  const { table, keyspace, write, store, rows } = await newShard()();
  const doomed = range(0, 2500).map(String);
  await write(
    [...doomed, "spared", "later"].flatMap((key) => [add(key, 1), expire(key, key === "later" ? 900 : 100)]),
  );
  await store.checkpoint(positionAt(0, 1));
  await write([expire("spared", Infinity)]);

  const reaper = new Reaper(table, keyspace);
  async function reap(now) {
    for (let due; (due = await reaper.due(now)).length > 0;) await write(due, now);
    await store.checkpoint(positionAt(0, 2));
    return (await rows()).filter((row) => !row.startsWith("x/"));
  }
  expect(await reaper.due(99)).toEqual([]);
  expect(await reap(100)).toEqual(["k/later", "k/spared"]);
  await reap(900);
  expect(await rows()).toEqual(["k/spared"]);
});

test("a large filter that expires before any checkpoint is freed, and never stored", async () => {
  const { table, keyspace, write, store, rows } = await newShard()();
  await write([...largeFilter("f"), expire("f", 100), add("kept", 1), expire("kept", 101)]);
  expect(keyspace.dirtyBytes).toBeGreaterThan(MiB / 2);
  const reaper = new Reaper(table, keyspace);
  expect(reaper.dueInMemory(99)).toEqual([]);
  await write(reaper.dueInMemory(100), 100);
  expect(keyspace.dirtyBytes).toBeLessThan(2000);
  expect(reaper.dueInMemory(100)).toEqual([]);
  await store.checkpoint(positionAt(0, 1));
  expect((await rows()).filter((row) => !row.endsWith("/kept"))).toEqual([]);
});

test("the memory that waits for a checkpoint is counted as it is, also where a read shrinks a key", async () => {
  const { keyspace, write } = await newShard()();
  for (let round = 0; round < 40; round++) {
    await write([add("a", ...range(0, 4200)), command(Verb.HLL_COUNT, "a")]);
    await write([command(Verb.DELETE, "a")]);
  }
  expect(keyspace.dirtyBytes).toBeGreaterThan(0);
  expect(keyspace.dirtyBytes).toBeLessThan(1000);
});

describe("the writer", () => {
  /** Each append waits until the test lands it in the log, or fails it. */
  async function newWriter() {
    const { keyspace } = await newShard()();
    const appends = [];
    const writer = new KeyWriter(keyspace, (delta) => {
      expect(delta.length).toBeLessThanOrEqual(LIMITS.recordBytes);
      const { keys } = decodeDelta(delta, "a delta");
      return new Promise((resolve, reject) =>
        appends.push({
          keys,
          land: () => writer.apply(keys).then(resolve),
          fail: () => reject(new SketchdError("unavailable", "no answer")),
        }),
      );
    });
    return { keyspace, writer, nextAppend: () => until(() => appends.shift(), "an append") };
  }

  test("lets the writes that come during a batch share the next, and keeps reads out of the log", async () => {
    const { writer, nextAppend } = await newWriter();
    const claim = () => command(Verb.BLOOM_ADD, "f", { hashes: hashed(["x"]), filter: FILTER });
    const first = writer.write([add("a", 1)]);
    const inFlight = await nextAppend();
    const racers = range(0, 5).map(() => writer.write([claim(), command(Verb.HLL_COUNT, "a")]));
    await inFlight.land();
    const second = await nextAppend();
    expect(unpackCommands(second.keys)).toHaveLength(5);
    await second.land();
    await first;
    const replies = await Promise.all(racers);
    expect(replies.map(([{ data }]) => data[0])).toEqual([1, 0, 0, 0, 0]);
    expect(replies.map(([, { count }]) => Math.round(count))).toEqual([1, 1, 1, 1, 1]);
  });

  test.each([
    ["before", 1],
    ["after", 2],
  ])("a straggling DEL that lands %s a later write never undoes it", async (when, count) => {
    const { keyspace, writer, nextAppend } = await newWriter();
    await Promise.all([writer.write([add("a", 1)]), nextAppend().then(({ land }) => land())]);
    const deleting = writer.write([command(Verb.DELETE, "a")]);
    const delayed = await nextAppend();
    delayed.fail();
    await expect(deleting).rejects.toMatchObject({ code: "uncertain" });

    const adding = writer.write([add("a", 2)]);
    if (when === "before") {
      const overtaken = await nextAppend();
      await delayed.land();
      await overtaken.land();
    }
    await (await nextAppend()).land();
    expect((await adding)[0].done).toBe(true);
    await delayed.land();
    expect(await countOf(keyspace, "a")).toBe(count);
  });

  test("splits what no record would hold, and keeps its order", async () => {
    const { writer, nextAppend } = await newWriter();
    const key = "k".repeat(LIMITS.keyBytes);
    const largest = command(Verb.HLL_ADD, key, { hashes: new Uint32Array(LIMITS.commandDataBytes / 4) });
    const writing = writer.write([largest, largest, command(Verb.DELETE, key), largest]);
    for (let batch = 0; batch < 3; batch++) await (await nextAppend()).land();
    expect((await writing).map(({ done }) => done)).toEqual([true, false, true, true]);
  });
});

test.each([
  command(99, "a"),
  command(Verb.HLL_ADD, "a", { hashes: new Uint32Array(LIMITS.commandDataBytes / 4 + 2) }),
  command(Verb.HLL_SET, "a", { state: new Uint8Array(8) }),
  command(Verb.BLOOM_RESERVE, "a"),
  command(Verb.BLOOM_ADD, "a", { filter: { ...FILTER, errorRate: 1 } }),
  expire("a", NaN),
])("a command that could not be replayed is refused (%#)", (unsound) => {
  expect(() => checkCommand(unsound)).toThrow();
});
