import { encodeDeltas, encodeGroup, LIMITS, NO_GROUP, shardOfGroup, shardOfKey } from "@sketchd/core";
import { Bloom, hashKeys } from "@sketchd/sketch";
import { lookupHashes } from "./index.ts";
import { field, sketchOf } from "./testing/definitions.ts";
import { batchOf } from "./testing/records.ts";
import { cellsOf, hexOf, LAYOUT, listing, NOW, Rig } from "./testing/rig.ts";

const texts = (length: number, prefix = "") => Array.from({ length }, (_, i) => prefix + i);
const by = [field("page")];

test("a cell that is sharded by group is what its type makes of its keys, on its group's shard", () => {
  const sketch = sketchOf("hll", { by });
  const pages = texts(20, "/p");
  const rig = new Rig(sketch).lines(
    ...texts(3).flatMap((id) => pages.map((page) => JSON.stringify({ id: page + id, page }))),
  );
  const expected = pages.map((page) => ({
    shard: shardOfGroup(sketch, encodeGroup([page]), LAYOUT.shards),
    window: 0,
    group: encodeGroup([page]),
    state: sketch.type.fold(sketch, LAYOUT, hashKeys(texts(3, page))),
  }));
  expect(new Set(rig.cells())).toEqual(new Set(expected));
});

test.each([[[]], [["/a"]], [[null]]])(
  "keys that are sharded by key are found on their shard, in group %j only",
  (group) => {
    const sketch = sketchOf("bloom", { by: group.length > 0 ? by : [] });
    const ids = texts(50);
    const cells = new Rig(sketch).lines(...ids.map((id) => JSON.stringify({ id, page: group[0] }))).cells();
    const isPresent = (hash: Uint32Array) => {
      const own = cells.filter(({ shard }) => shard === shardOfKey(hash[0], hash[1], LAYOUT.shards));
      const present = new Uint8Array(1);
      for (const { state } of own) Bloom.decode(state).markPresent(hash, present);
      return present[0] === 1;
    };
    expect(cells.map((cell) => cell.group)).toEqual(Array(LAYOUT.shards).fill(NO_GROUP));
    expect(ids.filter((id) => isPresent(lookupHashes(sketch, group, [id])))).toEqual(ids);
    expect(ids.filter((id) => isPresent(lookupHashes(sketch, ["/b"], [id])))).toEqual([]);
  },
);

test("many keys of one window travel in pieces that fit a delta", () => {
  const sketch = listing({}, "key");
  const ids = ["a", "b", "c"].map((prefix) => texts(LIMITS.keysPerEvent, prefix));
  const deltas = new Rig(sketch).lines(...ids.map((id) => JSON.stringify({ id }))).folder.drain();
  const sizes = [...deltas.values()].flatMap((each) => encodeDeltas(each)).map(({ length }) => length);
  expect(Math.max(...sizes)).toBeLessThanOrEqual(LIMITS.recordBytes);
  const states = cellsOf(deltas, sketch).map(({ state }) => state);
  expect(hexOf(Buffer.concat(states)).join() === hexOf(lookupHashes(sketch, [], ids.flat())).join()).toBe(
    true,
  );
});

test("keys reach their own cells, however sketches, groups and windows interleave", () => {
  const [grouped, whole] = [
    listing({ name: "grouped", by, windowMs: 1000 }),
    listing({ name: "whole", windowMs: 1000 }),
  ];
  const rig = new Rig(grouped, whole);
  const events = texts(3000).map((id, i) => ({
    id,
    page: `/p/${(i * i) % 331}`,
    window: NOW - 1000 * ((i >> 2) % 3),
  }));
  for (const round of [events.slice(0, 1000), events.slice(1000)]) {
    const batch = batchOf(
      round.map((event) => ({ value: JSON.stringify(event), timestampDelta: event.window - NOW })),
      { baseTimestamp: NOW },
    );
    rig.batch(batch);
    const deltas = rig.folder.drain();
    for (const sketch of [grouped, whole]) {
      const found = cellsOf(deltas, sketch).flatMap(({ window, group, state }) =>
        hexOf(state).map((hash) => `${window} ${group} ${hash}`),
      );
      const expected = round.map(
        ({ id, page, window }) =>
          `${window} ${encodeGroup(sketch === grouped ? [page] : [])} ${hexOf(hashKeys([id]))}`,
      );
      expect(found.sort()).toEqual(expected.sort());
    }
  }
});

test("only the sketches of a call are given its events", () => {
  const rig = new Rig(listing({ name: "first" }), listing({ name: "second" }));
  for (const entry of [...rig.tallies, ...rig.tallies.toReversed()]) {
    rig.folder.foldLines(
      Buffer.from(`{"id":"${entry.sketch.name}"}`),
      { offset: 0 },
      1,
      [entry],
      NOW,
      rig.onReject,
    );
    if (entry.tally.added === 1 && entry === rig.tallies[1]) rig.folder.drain();
  }
  const deltas = rig.folder.drain();
  for (const { sketch, tally } of rig.tallies) {
    expect(tally.added).toBe(2);
    expect(cellsOf(deltas, sketch).map(({ state }) => hexOf(state))).toEqual([
      hexOf(hashKeys([sketch.name])),
    ]);
  }
});

test("pending bytes grow with the keys, and a drain takes everything", () => {
  const rig = new Rig(listing());
  expect(rig.folder.pendingBytes).toBe(0);
  expect(rig.lines(JSON.stringify({ id: texts(1000) })).folder.pendingBytes).toBeGreaterThan(8000);
  expect(rig.hashes()).toHaveLength(1000);
  expect(rig.folder.pendingBytes).toBe(0);
  expect(rig.folder.drain().size).toBe(0);
});

test("groups keep their own keys when there are too many to remember", () => {
  const rig = new Rig(listing({ key: by, by }));
  const lines = (pages: string[]) => pages.map((page) => JSON.stringify({ page }));
  for (const prefix of ["a", "b", "a", "c"]) {
    const pages = texts(1200, prefix.repeat(5000));
    const cells = rig.lines(...lines(pages)).cells();
    const right = cells.filter(
      ({ group, state }) => hexOf(state)[0] === hexOf(hashKeys(JSON.parse(group)))[0],
    );
    expect(right).toHaveLength(pages.length);
  }
});
