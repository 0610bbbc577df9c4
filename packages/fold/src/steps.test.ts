// A call folds one bounded step, whatever the events expand into, and the steps add up to the whole.
import { emptyTally, encodeGroup, forEachCell, splitBatch } from "@sketchd/core";
import { hashKeys } from "@sketchd/sketch";
import fc from "fast-check";
import { type Bookmark, EventFolder, EventPacker, unpackEvents } from "./index.ts";
import { field, sketchOf, sourceOf } from "./testing/definitions.ts";
import { extract, parseEvent } from "./testing/oracle.ts";
import { batchOf } from "./testing/records.ts";
import { cellsOf, hexOf, LAYOUT, listing, NOW, Rig } from "./testing/rig.ts";

const MiB = 2 ** 20;
const range = (length: number) => Array.from({ length }, (_, index) => index);
const sum = (numbers) => numbers.reduce((total, each) => total + each, 0);

/** Folds the events with a drain after every step, and gives each step's deltas to `visit`. */
function foldInSteps(sketches, events: string[], { shards = 4, asLines = false, isRenewed = false }, visit) {
  const create = () => new EventFolder(sketches, sourceOf("ts"), { ...LAYOUT, shards });
  const tallies = sketches.map((sketch) => ({ sketch, tally: emptyTally() }));
  const [lines, batch] = [Buffer.from(events.join("\n")), batchOf(events.map((value) => ({ value })))];
  const most = { pendingBytes: 0, memoryBytes: 0, cellBatches: 0 };
  let [folder, steps] = [create(), 0];
  for (let at: Bookmark = { offset: 0 }; at.offset < (asLines ? lines.length : batch.next); steps++) {
    at = asLines
      ? folder.foldLines(lines, at, 1, tallies, NOW, () => {}).next
      : folder.foldBatch(batch, at, tallies, NOW, () => {});
    most.pendingBytes = Math.max(most.pendingBytes, folder.pendingBytes);
    const deltas = folder.drain(MiB);
    most.memoryBytes = Math.max(most.memoryBytes, folder.memoryBytes);
    most.cellBatches = Math.max(
      most.cellBatches,
      sum([...deltas.values()].flat().map(({ cells }) => cells.length)),
    );
    visit?.(deltas);
    if (isRenewed) folder = create();
  }
  return { ...most, steps, tallies: tallies.map(({ tally }) => tally) };
}

test("steps that end anywhere, even in another folder, give the oracle's cells and count each event once", () => {
  const shapes = fc.record({
    bys: fc.array(fc.subarray(["a", "b"]), { minLength: 1, maxLength: 4 }),
    lengths: fc.array(fc.tuple(fc.nat(3), fc.nat(40), fc.nat(40)), { minLength: 1, maxLength: 4 }),
    valueBytes: fc.constantFrom(300, 2000, 4095),
    asLines: fc.boolean(),
    isRenewed: fc.boolean(),
  });
  let mostSteps = 0;
  const property = fc.property(shapes, ({ bys, lengths, valueBytes, ...options }) => {
    const sketches = bys.map((by, index) => listing({ name: `${index}`, by: by.map((name) => field(name)) }));
    const values = (length) =>
      range(length).map((value) => `${value}`.padEnd(value === 20 ? 4098 : valueBytes, "v"));
    const events = lengths.map(([keys, a, b], n) =>
      JSON.stringify({ ts: NOW, id: range(keys).map((key) => `${n} ${key}`), a: values(a), b: values(b) }),
    );
    const brief = (group) => group.replace(/v+/g, (run) => run.length);
    const found = sketches.map(() => []);
    const { tallies, steps } = foldInSteps(sketches, events, options, (deltas) =>
      sketches.forEach((sketch, index) => {
        for (const { group, state } of cellsOf(deltas, sketch))
          found[index].push(...hexOf(state).map((hash) => brief(group) + hash));
      }),
    );
    mostSteps = Math.max(mostSteps, steps);
    sketches.forEach((sketch, index) => {
      const [tally, cells] = [emptyTally(), []];
      for (const event of events) {
        const extracted = extract(parseEvent(Buffer.from(event)), sketch);
        tally[typeof extracted === "string" ? extracted : "added"]++;
        if (typeof extracted === "string") continue;
        const hashes = hexOf(hashKeys(extracted.keys.flat()));
        for (const group of extracted.groups)
          cells.push(...hashes.map((hash) => brief(encodeGroup(group)) + hash));
      }
      expect(tallies[index]).toEqual(tally);
      expect(found[index].sort()).toEqual(cells.sort());
    });
  });
  fc.assert(property, { seed: 1, numRuns: 20 });
  expect(mostSteps).toBeGreaterThan(4);
});

describe("a step stays small", () => {
  const many = (type, changes) =>
    range(32).map((index) => sketchOf(type, { name: `${index}`, ...changes(index) }));
  const event = (fields) => JSON.stringify({ ts: NOW, ...fields });

  test("within an event that has the most keys for each of 32 sketches", () => {
    const sketches = many("hll", () => ({ key: [field("a"), field("b")] }));
    const folded = foldInSteps(sketches, [event({ a: range(400), b: range(250) })], {});
    expect(folded.pendingBytes).toBeLessThan(3 * MiB);
    expect(folded.tallies.map(({ added }) => added)).toEqual(sketches.map(() => 1));
  });

  test("within an event that has the most groups", () => {
    const sketch = sketchOf("hll", { by: [field("a"), field("b")] });
    const groups = new Set();
    const folded = foldInSteps([sketch], [event({ id: 1, a: range(400), b: range(250) })], {}, (deltas) => {
      for (const batch of [...deltas.values()].flat().flatMap(({ cells }) => cells))
        forEachCell(batch, (group) => groups.add(group));
    });
    expect([groups.size, folded.pendingBytes < 2 * MiB, folded.memoryBytes < 8 * MiB]).toEqual([
      100_000,
      true,
      true,
    ]);
  });

  test("when each key has its own window and shard", () => {
    const events = range(40).map((n) => event({ ts: NOW - 1000 * n, id: range(1000) }));
    const folded = foldInSteps([sketchOf("bloom", { windowMs: 1000 })], events, { shards: 1024 });
    expect(folded.cellBatches).toBeLessThan(6000);
  });

  test("when the numbers of 32 fields are each 4 MB written out", () => {
    const numbers = `[${Array(70).fill("1e60000")}]`;
    const line = `{"ts":${NOW},${range(32).map((index) => `"f${index}":${numbers}`)}}`;
    const folded = foldInSteps(
      many("hll", (index) => ({ key: [field(`f${index}`)] })),
      [line, line],
      {},
    );
    // All fields together would take 128 MB. The bound includes the blocks that the buffers have outgrown.
    expect([folded.steps, folded.memoryBytes < 20 * MiB]).toEqual([2, true]);
  });

  test("among many rejected events", () => {
    expect(foldInSteps([sketchOf("hll")], Array(10_000).fill("!"), {}).steps).toBeGreaterThan(3);
  });
});

test("only events in which a sketch reads several arrays count as products", () => {
  const rig = new Rig(listing({ by: [field("a"), field("b")] }));
  const events = [
    { id: range(9) },
    { id: 1, a: range(9) },
    { id: range(2), a: [1, null], b: range(5) },
    { a: range(9), b: range(9) },
  ];
  const lines = Buffer.from(events.map((event) => JSON.stringify(event)).join("\n"));
  expect(rig.folder.countProducts(lines, 0, rig.tallies, NOW)).toEqual({
    products: 20,
    offset: lines.length,
  });
  expect([rig.outcomes, rig.folder.pendingBytes]).toEqual([{}, 0]);
});

test("a large batch is read in slices as it is whole, also around damaged offsets", () => {
  const deltas = fc.array(fc.constantFrom(1, 1, 1, 3, -5), { minLength: 8, maxLength: 16 });
  const property = fc.property(deltas, fc.nat(8), (steps, from) => {
    let offset = 0;
    const records = steps.map((step, id) => ({
      value: JSON.stringify({ id, pad: "x".repeat(400_000) }),
      offsetDelta: step < 0 ? (offset++, step) : (offset += step) - 1,
    }));
    const batch = batchOf(records, { next: offset });
    const [whole, sliced] = [new Rig(listing()).batch(batch, from), new Rig(listing())];
    let position = from;
    for (const slice of splitBatch(batch, from)) {
      sliced.batch(slice, position);
      position = slice.next;
    }
    expect([sliced.outcomes, sliced.rejects, sliced.hashes()]).toEqual([
      whole.outcomes,
      whole.rejects,
      whole.hashes(),
    ]);
  });
  fc.assert(property, { seed: 1, numRuns: 12 });
  const sound = batchOf(range(9).map(() => ({ value: "x".repeat(400_000) })));
  expect(Array.from(splitBatch(sound, 3), ({ count, next }) => [count, next])).toEqual([
    [3, 6],
    [3, 9],
  ]);
});

test("dedupe's packer goes on as before once large records have made it replace its kernel", () => {
  const packer = new EventPacker({ key: [field("id")], order: undefined }, 1);
  for (const padBytes of [12 * MiB, 0]) {
    packer.pack(
      batchOf(["a", "b"].map((id) => ({ value: JSON.stringify({ id, pad: "x".repeat(padBytes) }) }))),
      0,
      0,
    );
    expect(
      packer
        .drain()
        .get(0)
        .flatMap(unpackEvents)
        .map(({ id }) => id),
    ).toEqual(["a", "b"]);
  }
});
