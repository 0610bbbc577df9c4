// The kernel's Avro and Protobuf readers, against what the libraries write and against the same events as JSON.
import { LIMITS } from "@sketchd/core";
import { EventPacker, inspectRecord, unpackEvents } from "@sketchd/fold";
import avro from "avsc";
import fc from "fast-check";
import protobuf from "protobufjs";
import { framed } from "../../../../test/support/registry.ts";
import { field, sourceOf } from "../../../fold/src/testing/definitions.ts";
import { batchOf } from "../../../fold/src/testing/records.ts";
import { listing, Rig } from "../../../fold/src/testing/rig.ts";
import { compileAvro } from "../avro/compile.ts";
import { parseAvro } from "../avro/schema.ts";
import { compileMessage } from "../protobuf/compile.ts";
import { parseProto } from "../protobuf/schema.ts";
import { asSeen, avroDecoder, plainDecoder } from "../testing/checked.ts";
import { Undecodable } from "../testing/decoder.ts";

const text = fc.string({ unit: fc.constantFrom("a", "b", "é", "名", "😀"), maxLength: 40, size: "max" });
const long = fc.integer({ min: -(2 ** 50), max: 2 ** 50 });
const SCALARS = [
  { avro: "string", proto: "string", values: text },
  { avro: "boolean", proto: "bool", values: fc.boolean() },
  { avro: "double", proto: "double", values: fc.integer().map((n) => n / 8) },
  { avro: "float", proto: "float", values: fc.nat(999).map((n) => n / 4) },
  ...["int32", "sint32", "sfixed32"].map((proto) => ({ avro: "int", proto, values: fc.integer() })),
  ...["uint32", "fixed32", "uint64"].map((proto) => ({ avro: "long", proto, values: fc.nat(2 ** 32 - 1) })),
  ...["int64", "sint64", "sfixed64"].map((proto) => ({ avro: "long", proto, values: long })),
];
const { message } = fc.letrec((tie) => ({
  message: fc.array(
    fc.tuple(
      fc.constantFrom("plain", "optional", "repeated", "map"),
      fc.oneof({ maxDepth: 2 }, fc.constantFrom(...SCALARS), tie("message")),
    ),
    { minLength: 1, maxLength: 5 },
  ),
}));

/** One random shape as an Avro schema, a Protobuf message, and the values that fit both. */
function typeOf(fields, name) {
  if (!Array.isArray(fields)) return fields;
  const parts = fields.map(([how, shape], at) => {
    const { avro, proto, values, definition = "" } = typeOf(shape, `${name}_${at}`);
    const [type, declared, all] = {
      plain: [avro, proto, values],
      optional: [["null", avro], `optional ${proto}`, fc.option(values)],
      repeated: [{ type: "array", items: avro }, `repeated ${proto}`, fc.array(values, { maxLength: 3 })],
      map: [
        { type: "map", values: avro },
        `map<string, ${proto}>`,
        fc.dictionary(text, values, { maxKeys: 2 }),
      ],
    }[how];
    return { name: `f${at}`, type, all, line: `${definition} ${declared} f${at} = ${1 + at ** 5};` };
  });
  return {
    avro: { type: "record", name, fields: parts.map(({ name, type }) => ({ name, type })) },
    proto: name,
    definition: `message ${name} { ${parts.map(({ line }) => line).join(" ")} }`,
    values: fc.record(Object.fromEntries(parts.map(({ name, all }) => [name, all]))),
  };
}

const protoOf = (body) => parseProto(`syntax = "proto3"; ${body}`, () => undefined)[0];
const avroOf = (schema) => parseAvro(JSON.stringify(schema), []);

describe.each([
  [
    "avsc",
    (type) => [avro.Type.forSchema(type.avro), avroDecoder(avroOf(type.avro))],
    (codec, value) => codec.toBuffer(value),
  ],
  [
    "protobufjs",
    (type) => [protoOf(type.definition), plainDecoder(protoOf(type.definition))],
    (codec, value) => Buffer.from(codec.encode(value).finish()),
  ],
])("over random schemas", (library, open, encode) => {
  test(`what ${library} writes is read back, and a mutation is read or refused as the oracle has it`, () => {
    for (const [seed, fields] of fc.sample(message, { seed: 1, numRuns: 40 }).entries()) {
      const type = typeOf(fields, "M");
      const [codec, decode] = open(type);
      const cases = fc.tuple(
        type.values,
        fc.array(fc.tuple(fc.nat(), fc.nat(255)), { minLength: 3, maxLength: 3 }),
      );
      for (const [value, mutations] of fc.sample(cases, { seed, numRuns: 2 })) {
        const bytes = encode(codec, value);
        expect(asSeen(decode(bytes))).toEqual(asSeen(JSON.stringify(value)));
        for (const [at, byte] of mutations) {
          bytes[at % bytes.length] = byte;
          try {
            decode(bytes);
          } catch (error) {
            if (!(error instanceof Undecodable)) throw error;
          }
        }
      }
    }
  });

  test("damage to any byte of a skipped collection is found", () => {
    const strings = ["repeated", "map", "optional"].map((how) => [how, SCALARS[0]]);
    const type = typeOf([["repeated", [...strings, ["plain", SCALARS[2]]]], ...strings], "M");
    const [codec, decode] = open(type);
    const item = { f0: ["a", "b".repeat(33)], f1: { k: "v" }, f2: "n", f3: 0.5 };
    const sound = encode(codec, { f0: [item], f1: [], f2: { x: "y", "": "z" }, f3: null });
    let refused = 0;
    for (const [at, byte] of sound.entries()) {
      for (const other of [byte ^ 1, byte + 2, byte ^ 0x80, undefined]) {
        try {
          decode(other === undefined ? sound.subarray(0, at) : Buffer.from(sound).fill(other, at, at + 1));
        } catch (error) {
          if (!(error instanceof Undecodable)) throw error;
          refused++;
        }
      }
    }
    expect(refused).toBeGreaterThan(sound.length);
  });
});

describe.each(["avro", "protobuf"])("%s is folded as its JSON is", (format) => {
  const string = SCALARS[0];
  const item = [
    ["plain", string],
    ["repeated", string],
    ["map", string],
    ["repeated", [["plain", string]]],
  ];
  const type = typeOf(
    [
      ["repeated", item],
      ["optional", item],
      ["map", item],
      ["repeated", SCALARS[4]],
    ],
    "M",
  );
  const [avroType, protoType] = [avro.Type.forSchema(type.avro), protoOf(type.definition)];
  const schemas =
    format === "avro" ? new Map([[1, compileAvro(avroOf(type.avro))]]) : compileMessage(protoType);
  const encode = (value) =>
    format === "avro" ? framed(1, avroType.toBuffer(value)) : protoType.encode(value).finish();
  const one = (id) => ({ f0: id, f1: [id, "x"], f2: { a: id }, f3: [{ f0: `${id}!` }] });
  const events = [
    { f0: [one("a"), one("b")], f1: one("c"), f2: { a: one("d"), f0: one("e") }, f3: [1, -2] },
    { f0: [], f1: null, f2: {}, f3: [] },
    {
      f0: [one("f")],
      f1: one("g"),
      f2: {},
      f3: Array.from({ length: LIMITS.keysPerEvent + 1 }, (_, n) => n),
    },
  ];
  const binary = batchOf(
    events.map((event) => ({ value: encode(event) })),
    { schemas },
  );
  const json = batchOf(events.map((event) => ({ value: JSON.stringify(event) })));

  test.each([
    ...["f1.f0", "f1.f1", "f1.f2.a", "f2.a.f0", "f3", "f0", "f0.f0"].map((key) => [key, undefined]),
    ...["f0", "f1", "f0.f3", "f2.a", "f3", "f0.nowhere"].map((each) => ["f0", each]),
    ["a", "f0.f2"],
    ["a.f0", "f2"],
  ])("with the key %s and each %s", (key, each) => {
    const [found, expected] = [binary, json].map((batch) => {
      const rig = new Rig(listing({ source: { ...sourceOf(), each: each?.split(".") }, key: [field(key)] }));
      return [rig.batch(batch).outcomes, rig.rejects, rig.hashes()];
    });
    expect(found).toEqual(expected);
  });

  test("and so are dedupe's ids", () => {
    const packer = new EventPacker({ key: [field("f1.f0")], order: undefined }, 1);
    packer.pack(binary, 0, 0);
    const packed = packer.drain().get(0).flatMap(unpackEvents);
    expect(packed.map(({ id }) => id)).toEqual(["c", undefined, "g"]);
  });
});

test("a kernel's memory stays bounded over many large schemas, and each id keeps its own", () => {
  const schemaOf = (id) =>
    compileAvro(
      avroOf({
        type: "record",
        name: "R",
        fields: [{ name: "id", type: { type: "enum", name: "E", symbols: [`s${id}`, "n".repeat(2 ** 20)] } }],
      }),
    );
  const ids = Array.from({ length: 60 }, (_, n) => 128 * n);
  const schemas = new Map(ids.map((id) => [id, schemaOf(id)]));
  const rig = new Rig(listing());
  rig.batch(
    batchOf(
      [...ids, ...ids].map((id) => ({ value: framed(id, Buffer.of(0)) })),
      { schemas },
    ),
  );
  expect(rig.folder.memoryBytes).toBeLessThan(24 * 2 ** 20);
  expect(rig.hashes()).toEqual(new Rig(listing()).lines(...ids.map((id) => `{"id":"s${id}"}`)).hashes());
});

test("every date and instant is written as JavaScript writes it", () => {
  const decode = avroDecoder(
    avroOf({ type: "array", items: { type: "long", logicalType: "timestamp-millis" } }),
  );
  const times = fc.sample(fc.integer({ min: -7e13, max: 2.6e14 }), { seed: 1, numRuns: 5000 });
  times.push(...["0000-01-01", "1900-03-01", "2000-02-29", "9999-12-31"].map(Date.parse));
  const bytes = avro.Type.forSchema({ type: "array", items: "long" }).toBuffer(times);
  expect(JSON.parse(decode(bytes))).toEqual(times.map((time) => new Date(time).toISOString()));
});

test.each([63, 64, 130])("Protobuf requires each of %i required fields", (count) => {
  const ids = Array.from({ length: count }, (_, at) => at + 2);
  const fields = ids.map((id) => `required int32 f${id} = ${id};`).join(" ");
  const [outer, inner] = parseProto(
    `message O { repeated M m = 1; optional group G = 2 { ${fields} } } message M { optional int32 a = 1; ${fields} }`,
    () => undefined,
  );
  const message = Object.fromEntries(ids.map((id) => [`f${id}`, id]));
  const write = (lacking) =>
    ids
      .reduce(
        (writer, id) => (id === lacking ? writer : writer.uint32(id << 3).int32(id)),
        protobuf.Writer.create().uint32(8).int32(1),
      )
      .finish();
  const nested = (bytes) => protobuf.Writer.create().uint32(0x0a).bytes(bytes).finish();
  const grouped = (bytes) => Buffer.of(0x13, ...bytes, 0x14);
  expect(JSON.parse(plainDecoder(inner)(Buffer.from(write(0))))).toEqual({ a: 1, ...message });
  for (const wrap of [nested, grouped]) {
    const decode = (lacking) => plainDecoder(outer)(Buffer.from(wrap(write(lacking))));
    expect(decode(0)).toContain(`"f${count + 1}":${count + 1}`);
    for (const id of [2, 64, count + 1]) expect(() => decode(id)).toThrow("a required field is missing");
  }
});

test("inspecting a record with each shows the first of its events", () => {
  const [type] = parseProto(
    "message M { optional string id = 1; repeated E items = 2; message E { optional string who = 1; } }",
    () => undefined,
  );
  const item = { type: "record", name: "E", fields: [{ name: "who", type: "string" }] };
  const schema = {
    type: "record",
    name: "M",
    fields: [{ name: "items", type: { type: "array", items: item } }],
  };
  const value = avro.Type.forSchema(schema).toBuffer({ items: [{ who: "a" }, { who: "b" }] });
  const batches = [
    batchOf([{ value: Buffer.from("0a017812030a016112030a0162", "hex") }], { schemas: compileMessage(type) }),
    batchOf([{ value: Buffer.of(0, 0, 0, 0, 1, ...value) }], {
      schemas: new Map([[1, compileAvro(parseAvro(JSON.stringify(schema), []))]]),
    }),
  ];
  for (const batch of batches) {
    expect(inspectRecord(batch, ["items"])).toEqual({ event: { who: "a" } });
    expect(inspectRecord(batch, ["other"])).toEqual({});
  }
});

test("Protobuf merges a message that comes twice, requires required fields, and skips a closed enum's new numbers", () => {
  const [type] = parseProto(
    `message M { optional M m = 1; required int32 a = 2; repeated int32 r = 3; optional E e = 4; enum E { X = 1; } }`,
    () => undefined,
  );
  const decode = (hex) => plainDecoder(type)(Buffer.from(hex.replaceAll(" ", ""), "hex"));
  expect(decode("0a0410011802 1007 0a031a0103 2001 2009")).toBe(
    '{"m":{"a":1,"r":[2,3]},"a":7,"r":[],"e":"X"}',
  );
  expect(() => decode("0a00 1007")).toThrow("a required field is missing");
});
