import { FORMAT_VERSION } from "@sketchd/core";
import { EventPacker } from "@sketchd/fold";
import { pb } from "@sketchd/proto";
import { openDisk } from "@sketchd/store";
import { tempDir, uniqueName } from "@sketchd/test/support";
import fc from "fast-check";
import { field } from "../../../../packages/fold/src/testing/definitions.ts";
import { batchOf } from "../../../../packages/fold/src/testing/records.ts";
import { Deduplicator } from "./deduplicator.ts";

const WITHIN = 1000;
const NOW = 1e9;
const writer = new EventPacker({ key: [field("id")], order: undefined }, 1);

let disk;
beforeAll(async () => void (disk = await openDisk(tempDir())));
afterAll(() => disk.close());

/** One shard, whose routed batches the test builds. Each region has one partition. */
async function shardOf(regions = ["eu"]) {
  const table = disk.store(uniqueName("shard"));
  const restore = () =>
    Deduplicator.restore(
      table,
      { withinMs: WITHIN, regions, shard: 0, shards: 1 },
      new AbortController().signal,
    );
  let deduplicator = await restore();
  let offset = 0;
  let now = NOW;
  const ends = new Map();

  /**
   * Sends one routed batch of [id, timestamp] events, and resolves with those that are forwarded. `after` is the
   * wall-clock time since the previous batch. `link` has the batch's positions; without them it is of format 1.
   */
  async function send(
    events,
    {
      region = "eu",
      time = events.at(-1)?.[1],
      idleAt = 0,
      from = undefined,
      topicId = region,
      after = 2 * WITHIN,
      partition = 0,
      partitions = 1,
      restarts = 0,
      link = {},
      source = {},
    } = {},
  ) {
    const baseOffset = from ?? ends.get(topicId) ?? 0;
    ends.set(topicId, baseOffset + events.length);
    const records = events.map(([id, timestampDelta]) => ({ value: JSON.stringify({ id }), timestampDelta }));
    writer.pack(batchOf(records, { baseOffset, baseTimestamp: 0 }), 0, 0);
    const batch = {
      input: { topicId, partition, restarts },
      watermark: { region, partitions, time, idleAt, ...source },
      ...link,
      events: writer.drain().get(0)?.[0],
    };
    const value = pb.RoutedBatch.encode({ version: FORMAT_VERSION, ...batch }).finish();
    const { output, changes } = await deduplicator.deduplicate([
      { offset: offset++, appendTime: (now += after), value },
    ]);
    await table.write(changes);
    return output.map(({ id = null, timestamp }) => [id, timestamp]);
  }
  return {
    send,
    table,
    summary: () => deduplicator.summary,
    held: () => deduplicator.ids.count,
    generations: () => deduplicator.ids.stored.length,
    crash: async () => void (deduplicator = await restore()),
  };
}

test("`within` runs from the first occurrence, and copies don't prolong it", async () => {
  const { send } = await shardOf();
  const events = [10, 600, 1010, 1011, 1500, 2012].map((timestamp) => ["a", timestamp]);
  expect(await send(events)).toEqual([
    ["a", 10],
    ["a", 1011],
    ["a", 2012],
  ]);
});

test("in time order, whatever the batches and crashes, it forwards what a plain Map does", async () => {
  const step = fc.record({
    events: fc.array(fc.tuple(fc.constantFrom(..."abcdefgh"), fc.nat(300))),
    crash: fc.boolean(),
  });
  await fc.assert(
    fc.asyncProperty(fc.array(step, { minLength: 5 }), async (steps) => {
      const shard = await shardOf();
      const firstSeenAt = new Map();
      let now = 1;
      for (const { events, crash } of steps) {
        const stamped = events.map(([id, gap]) => [id, (now += gap)]);
        const expected = stamped.filter(
          ([id, time]) => !(time <= firstSeenAt.get(id) + WITHIN) && firstSeenAt.set(id, time),
        );
        expect(await shard.send(stamped)).toEqual(expected);
        if (crash) await shard.crash();
      }
    }),
    { seed: 1, numRuns: 25 },
  );
});

test("an id far behind its first is no copy, and neither hides the other", async () => {
  const shard = await shardOf(["eu", "us"]);
  await shard.send([["a", 50_000]]);
  expect(await shard.send([["a", 1]], { region: "us" })).toEqual([["a", 1]]);
  await shard.crash();
  expect(
    await shard.send(
      [
        ["a", 2],
        ["a", 49_500],
        ["a", 50_500],
      ],
      { region: "us" },
    ),
  ).toEqual([]);
});

test("a router's repeats are dropped with no id, and after the ids have expired", async () => {
  const shard = await shardOf();
  const events = [
    ["a", 1],
    [null, 1],
    [null, 1],
  ];
  expect(await shard.send(events)).toEqual(events);
  await shard.send([], { time: 5000 });
  await shard.crash();
  expect(shard.held()).toBe(0);
  expect(await shard.send([...events, [null, 2]], { from: 0 })).toEqual([[null, 2]]);
});

test("the same offsets of a topic that was recreated are new events", async () => {
  const { send } = await shardOf();
  await send([["a", 1]]);
  expect(
    await send(
      [
        ["b", 2],
        ["a", 2],
      ],
      { topicId: "recreated" },
    ),
  ).toEqual([["b", 2]]);
});

test("ids wait for a region that is silent or slow, but not for one that is idle", async () => {
  const shard = await shardOf(["eu", "us"]);
  await shard.send([
    ["a", 1],
    ["b", 1],
  ]);
  await shard.send([], { time: 50_000 });
  expect(await shard.send([["a", 2]], { region: "us" })).toEqual([]);
  await shard.crash();
  expect(await shard.send([["b", 900]], { region: "us" })).toEqual([]);
  expect(shard.held()).toBe(2);
  await shard.send([], { region: "us", idleAt: NOW });
  expect(shard.held()).toBe(0);
});

test("a region that was idle, and then is cut off, blocks expiry too", async () => {
  const { send } = await shardOf(["eu", "us"]);
  await send([["a", 1]]);
  await send([], { region: "us", idleAt: NOW });
  await send([], { time: 5000 });
  expect(await send([["a", 2]], { region: "us" })).toEqual([]);
});

test("a pause in a replay of old events expires nothing", async () => {
  const { send } = await shardOf();
  await send([["a", 1]]);
  await send([], { idleAt: NOW });
  expect(await send([["a", 1]])).toEqual([]);
});

test("an id is held for `within` of real time, however far record time has moved", async () => {
  const shard = await shardOf();
  await shard.send([["a", 1]]);
  await shard.send([["today", NOW]], { after: 1 });
  await shard.crash();
  await shard.send([], { time: NOW, after: WITHIN - 1 });
  expect(await shard.send([["a", 2]], { after: 1 })).toEqual([]);
  expect(shard.held()).toBe(1);
});

test("ids of format 1 are held for `within` of real time from the upgrade", async () => {
  const shard = await shardOf();
  await shard.send([["a", 1]]);
  const state = pb.DedupeState.decode((await shard.table.get(["s"]))[0]);
  const generations = state.generations.map((each) => ({ ...each, appendedAt: undefined }));
  await shard.table.write([["s", pb.DedupeState.encode({ ...state, version: 1, generations }).finish()]]);
  await shard.crash();
  await shard.send([], { time: NOW });
  expect(shard.held()).toBe(1);
  await shard.send([], { time: NOW });
  expect(shard.held()).toBe(0);
});

test("a late event is held as long as any other", async () => {
  const { send } = await shardOf();
  await send([], { time: 50_000 });
  await send([["late", 1]], { time: 50_100 });
  await send([], { time: 50_900 });
  expect(await send([["late", 1]], { time: 50_900 })).toEqual([]);
});

test.each([
  ["a steady stream", ["eu"], 1, 13, 35],
  ["a stream that a silent region holds up", ["eu", "us"], 1, 50, 251],
  ["a stream with one event from the future", ["eu"], 4e12, 13, 251],
])("%s keeps few generations", async (_name, regions, firstTimestamp, generationsMax, idsMax) => {
  const shard = await shardOf(regions);
  await shard.send([["first", firstTimestamp]], { time: 1 });
  for (let step = 1; step <= 250; step++) await shard.send([[`id${step}`, step * 40]]);
  expect(shard.generations()).toBeLessThanOrEqual(generationsMax);
  expect(shard.held()).toBeLessThanOrEqual(idsMax);
  expect(shard.held()).toBeGreaterThanOrEqual(25);
});

describe("a source of several topics", () => {
  const from = (topic, sourcePartitions, more = {}) => ({
    topicId: topic,
    source: { topic, sourcePartitions, sourceVersion: sourcePartitions },
    ...more,
  });

  test("ids wait for a topic that has not been heard from, or is slow", async () => {
    const shard = await shardOf();
    await shard.send([["a", 1]], from("web", 2));
    await shard.send([], from("web", 2, { time: 50_000 }));
    expect(await shard.send([["a", 2]], from("ios", 2))).toEqual([]);
    await shard.send([], from("ios", 2, { time: 50_000 }));
    expect(shard.held()).toBe(0);
  });

  test("a topic that goes is a probable loss, however idle it was, and then no longer holds ids", async () => {
    const shard = await shardOf();
    await shard.send([["a", 1]], from("ios", 2, { idleAt: NOW }));
    await shard.send([], from("web", 2, { time: 50_000 }));
    await shard.crash();
    await shard.send([], from("web", 1, { time: 50_000, after: 60_000 }));
    expect([shard.held(), shard.summary().totals.lossCause]).toEqual([0, "removed"]);
  });

  test("a router that has yet to see a new topic neither removes it nor lets its ids expire", async () => {
    const shard = await shardOf();
    await shard.send([], from("web", 1, { time: 1 }));
    await shard.send([["a", 1]], from("ios", 2));
    await shard.send([], from("web", 1, { time: 50_000 }));
    expect([shard.held(), shard.summary().totals.lostAt]).toEqual([1, 0]);
  });

  test("a missing head is a loss in a topic that appears later, and not in one that is configured later", async () => {
    const shard = await shardOf();
    const begin = (topic, size, subscription) => {
      const { topicId, source } = from(topic, size);
      const link = { begins: true, until: { epoch: -1, offset: 90 } };
      return shard.send([], { topicId, source: { ...source, subscription }, link });
    };
    for (const topic of ["web", "ios"]) await begin(topic, 2, 1);
    for (const topic of ["web", "configured"]) await begin(topic, 3, 2);
    expect(shard.summary().totals.lost).toBe(0);
    await begin("later", 4, 2);
    expect(shard.summary().totals.lost).toBe(90);
  });
});

describe("positions", () => {
  const at = (epoch, offset) => ({ epoch, offset });
  /** Sends events with no id, each stamped with its offset. Resolves with the offsets that pass. */
  async function route(shard, after, until, more = {}) {
    const from = after.offset;
    const events = Array.from({ length: until.offset - from }, (_, index) => [null, from + index]);
    return (await shard.send(events, { from, link: { after, until }, ...more })).map(([, offset]) => offset);
  }
  const begin = (shard, offset, more = {}) =>
    shard.send([], { link: { begins: true, until: at(-1, offset) }, ...more });

  test("offsets that a truncation frees are deduplicated as new, and a zombie or a replay adds nothing", async () => {
    const shard = await shardOf();
    await begin(shard, 0);
    expect(await route(shard, at(-1, 0), at(0, 4))).toEqual([0, 1, 2, 3]);
    expect(await route(shard, at(0, 2), at(1, 3))).toEqual([2]);
    await shard.crash();
    expect(await route(shard, at(0, 2), at(0, 5))).toEqual([]);
    await begin(shard, 0);
    expect(await route(shard, at(-1, 0), at(0, 2))).toEqual([]);
    expect(await route(shard, at(0, 2), at(1, 4))).toEqual([3]);
    expect(shard.summary().totals.lostAt).toBe(0);
  });

  test("whatever batches are lost or repeated, each event passes once and in order", async () => {
    const step = fc.record({ size: fc.nat(3), back: fc.nat(4), isLost: fc.boolean(), crash: fc.boolean() });
    const positionOf = (offset) => at(Math.max(0, Math.ceil(offset / 5) - 1), offset);
    await fc.assert(
      fc.asyncProperty(fc.array(step, { minLength: 8 }), async (steps) => {
        const shard = await shardOf();
        const passed = [];
        let offset = 0;
        for (const { size, back, isLost, crash } of steps) {
          const from = Math.max(0, offset - (back > 2 ? back : 0));
          offset = Math.min(from + size, 5 * (Math.floor(from / 5) + 1));
          if (!isLost) passed.push(...(await route(shard, positionOf(from), positionOf(offset))));
          if (crash) await shard.crash();
        }
        await route(shard, positionOf(offset), positionOf(offset));
        expect(passed).toEqual([...passed.keys()]);
        const asked = shard.summary().rewinds.map(({ offset }) => offset);
        expect(asked).toEqual(passed.length < offset ? [passed.length] : []);
      }),
      { seed: 1, numRuns: 25 },
    );
  });

  test.each([0, 1])(
    "a state of format 1 with %i restarts goes on, though the commit is forgotten",
    async (restarts) => {
      const shard = await shardOf();
      await shard.send([], { time: 1 });
      await shard.send(
        [
          [null, 0],
          [null, 1],
          [null, 2],
        ],
        { restarts },
      );
      await shard.crash();
      await begin(shard, 0);
      expect(await route(shard, at(-1, 0), at(0, 1))).toEqual([]);
      expect(await route(shard, at(0, 1), at(2, 4))).toEqual([3]);
      expect(await route(shard, at(2, 3), at(3, 4))).toEqual([3]);
    },
  );

  test("however offsets are reset, each event passes once, when it is first read", async () => {
    const step = fc.record({
      resetTo: fc.option(fc.nat(30), { freq: 2 }),
      size: fc.nat(8),
      crash: fc.boolean(),
    });
    await fc.assert(
      fc.asyncProperty(fc.array(step, { minLength: 8 }), async (steps) => {
        const [shard, read] = [await shardOf(), new Set()];
        let position = at(-1, 0);
        await begin(shard, 0);
        for (const { resetTo, size, crash } of steps) {
          if (resetTo !== null)
            await shard.send([], { link: { isReset: true, until: (position = at(-1, resetTo)) } });
          const offsets = Array.from({ length: size }, (_, index) => position.offset + index);
          const passed = await route(shard, position, (position = at(0, position.offset + size)));
          expect(passed).toEqual(offsets.filter((offset) => !read.has(offset) && read.add(offset)));
          if (crash) await shard.crash();
        }
        expect(shard.summary()).toMatchObject({ rewinds: [], totals: { lostAt: 0 } });
      }),
      { seed: 1, numRuns: 25 },
    );
  });

  test("a deleted head is a loss, unless the stage began after it", async () => {
    const shard = await shardOf();
    const totals = () => shard.summary().totals;
    await begin(shard, 100, { partitions: 2 });
    await begin(shard, 100, { partitions: 3, partition: 1 });
    expect(totals()).toMatchObject({ lost: 0, lostAt: 0 });
    await begin(shard, 7, { partitions: 3, partition: 2 });
    for (let repeat = 0; repeat < 2; repeat++) await begin(shard, 130);
    await shard.crash();
    expect(totals()).toMatchObject({ lost: 37, lossCause: "deleted" });
    await begin(shard, 0, { topicId: "recreated" });
    expect(totals()).toMatchObject({ lost: 37, lossCause: "recreated" });
  });
});
