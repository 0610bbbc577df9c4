import fc from "fast-check";
import kafkajs from "kafkajs";
import { lastOffsetIn, EventPacker, unpackEvents } from "./index.ts";
import { field } from "./testing/definitions.ts";
import { batchOf, type TestRecord } from "./testing/records.ts";

const SHARDS = 5;

function pack(records: TestRecord[], { key = ["id"], order = undefined, from = 0, shards = SHARDS } = {}) {
  const writer = new EventPacker(
    { key: key.map((each) => field(each)), order: order && field(order) },
    shards,
  );
  expect(writer.pack(batchOf(records, { baseTimestamp: 1000 }), 3, from)).toBeUndefined();
  const events = [...writer.drain()].flatMap(([shard, batches]) =>
    batches
      .flatMap(unpackEvents)
      .map((event) => ({ shard, id: event.id, offset: event.offset, ...event.toRecord() })),
  );
  expect(writer.drain().size).toBe(0);
  return events.sort((a, b) => a.offset - b.offset);
}

const idsOf = (values: (string | null)[], settings = {}) =>
  pack(
    values.map((value) => ({ value })),
    settings,
  ).map(({ id }) => id);

test("records pass whole, with their offsets and timestamps, from the offset asked for", () => {
  const data = fc.option(fc.uint8Array({ maxLength: 40 }), { nil: null });
  const record = fc.record({
    key: data,
    value: fc.oneof(
      data,
      fc.json().map((json) => `{"id":${json}}`),
    ),
    headers: fc.array(fc.tuple(fc.string(), data), { maxLength: 2 }),
    timestampDelta: fc.integer({ min: -1000, max: 2 ** 40 }),
  });
  fc.assert(
    fc.property(fc.array(record, { minLength: 1 }), fc.nat(3), (records, from) => {
      const events = pack(records, { from });
      expect(events.map(({ offset, timestamp }) => [offset, timestamp])).toEqual(
        records.map(({ timestampDelta }, offset) => [offset, 1000 + timestampDelta]).slice(from),
      );
      for (const { offset, body } of events) {
        const alone = batchOf([{ ...records[offset], timestampDelta: 0 }]).records;
        // Its length takes one or two bytes, and the attributes and two deltas three.
        expect(Buffer.from(body)).toEqual(alone.subarray((alone[0] < 0x80 ? 1 : 2) + 3));
      }
    }),
    { seed: 1 },
  );
});

test("one key is one id, however it is spelt, and duplicates meet in one shard", () => {
  const events = pack(
    ['{"id":42}', '{"id":"42","x":1}', '{"id":4.2e1}', '{"id":"\\u00342"}'].map((value) => ({ value })),
  );
  expect(new Set(events.map(({ id, shard }) => `${id} ${shard}`)).size).toBe(1);
  expect(idsOf(['{"id":9007199254740992}', '{"id":9007199254740993}'])).toEqual([
    "9007199254740992",
    "9007199254740993",
  ]);
});

test.each([undefined, "u"])(
  "with order %s, a multiple of the shards divides each shard, and an id names its shard",
  (order) => {
    const text = fc.option(fc.string({ unit: "grapheme" }), { nil: undefined });
    const many = new EventPacker({ key: [field("id")], order: order && field(order) }, 3 * SHARDS);
    const records = fc
      .sample(fc.record({ id: text, u: text }), { seed: 1, numRuns: 500 })
      .map((event) => ({ value: JSON.stringify(event) }));
    const [parents, children] = [pack(records, { order }), pack(records, { order, shards: 3 * SHARDS })];
    expect(children.map(({ shard }) => shard % SHARDS)).toEqual(parents.map(({ shard }) => shard));
    const withIds = children.filter(({ id }) => id !== undefined);
    expect(withIds.map(({ id }) => many.shardOf(Buffer.from(id, "latin1")))).toEqual(
      withIds.map(({ shard }) => shard),
    );
    expect(new Set(withIds.map(({ shard }) => shard)).size).toBe(3 * SHARDS);
  },
);

test("an id with an empty part is none, wherever it is read", () => {
  expect(idsOf(['{"id":""}', '{"id":[""]}', '{"id":" "}'])).toEqual([undefined, undefined, " "]);
  expect(idsOf(['{"a":"x","b":""}', '{"a":"","b":"x"}'], { key: ["a", "b"] })).toEqual([
    undefined,
    undefined,
  ]);
  for (const key of ["$key", "$value", "$headers.n"])
    expect(pack([{ key: "", value: "", headers: [["n", ""]] }], { key: [key] })[0].id).toBeUndefined();
});

test("an empty order value is a value, as an empty key is to Kafka's partitioner", () => {
  const ids = idsOf(['{"id":1,"u":""}', '{"id":1}', '{"id":1,"u":""}'], { order: "u" });
  expect(ids.map((id) => id && ids.indexOf(id))).toEqual([0, 1, 0]);
});

test("what has no single readable id has none", () => {
  const values = ["{}", '{"id":null}', '{"id":{}}', '{"id":[1,2]}', '{"id":1.5}', '{"id":"a",', "", null];
  expect(idsOf(['{"id":"a"}', ...values, `{"id":"${"x".repeat(70_000)}"}`])).toEqual([
    "a",
    ...Array(9).fill(undefined),
  ]);
});

test("ids in keys and headers need no JSON, and may be any bytes", () => {
  const records = [[0xff], [0xfe], [0xc3, 0xbf]].map((bytes) => ({
    key: Buffer.from(bytes),
    headers: [["n", "1"]],
    value: null,
  }));
  expect(new Set(pack(records, { key: ["$headers.n", "$key"] }).map(({ id }) => id)).size).toBe(3);
});

test("no two splits of a composite are one id, nor one id under two order values", () => {
  const [first, second] = idsOf(['{"a":"xy","b":"z"}', '{"a":"x","b":"yz"}'], { key: ["a", "b"] });
  expect(first).not.toBe(second);
  const ids = idsOf(['{"id":1,"u":"a"}', '{"id":1,"u":"b"}', '{"id":1}', '{"id":1,"u":"a"}'], { order: "u" });
  expect(ids.map((id) => ids.indexOf(id))).toEqual([0, 1, 2, 0]);
});

test("the output partition is the one that Kafka's own partitioner gives the order value, or else the key", () => {
  const partitionMetadata = Array.from({ length: 997 }, (_, partitionId) => ({ partitionId, leader: 0 }));
  const partitioner = kafkajs.Partitioners.DefaultPartitioner();
  fc.assert(
    fc.property(fc.string({ unit: "grapheme" }), (text) => {
      const expected = partitioner({
        topic: "t",
        partitionMetadata,
        message: { key: Buffer.from(text), value: null },
      });
      const [byField] = pack([{ key: "other", value: JSON.stringify({ id: 1, u: text }) }], { order: "u" });
      const [byKey] = pack([{ key: text, value: '{"id":1}' }]);
      expect([byField.partitionHash % 997, byKey.partitionHash % 997]).toEqual([expected, expected]);
    }),
    { seed: 1 },
  );
});

test("a shard's events stay in order across chunks", () => {
  const writer = new EventPacker({ key: [field("id")], order: field("$key") }, SHARDS);
  writer.pack(batchOf(Array(3000).fill({ key: "k", value: "x".repeat(300) })), 0, 0);
  const [batches] = writer.drain().values();
  expect(batches.length).toBeGreaterThan(2);
  expect(batches.map(lastOffsetIn)).toEqual(batches.map((each) => unpackEvents(each).at(-1).offset));
  expect(batches.flatMap(unpackEvents).map(({ offset }) => offset)).toEqual([...Array(3000).keys()]);
});
