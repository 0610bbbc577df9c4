import { readFileSync } from "node:fs";
import protobuf from "protobufjs";
import { decodeExactly, encodeLarge, pb, resolveWithoutMissingExtensions } from "./index.ts";

const typeOf = (fields: string, syntax = "proto3") =>
  protobuf.parse(`syntax = "${syntax}"; message M { ${fields} }`).root.resolveAll().lookupType("M");
const hex = (text: string) => Buffer.from(text.replaceAll(" ", ""), "hex");

test("the installed protobufjs is the pinned one", () => {
  const read = (path: string) => JSON.parse(readFileSync(new URL(`../../${path}`, import.meta.url), "utf8"));
  expect(read("package.json").dependencies.protobufjs).toBe(
    read("node_modules/protobufjs/package.json").version,
  );
});

test("the reader has no method that ExactReader has not been checked against", () => {
  const scalars =
    "bool double fixed32 fixed64 float int32 int64 sfixed32 sfixed64 sint32 sint64 uint32 uint64";
  const others = "bytes raw size skip skipType string stringVerify tag";
  const expected = [...scalars.split(" ").flatMap((name) => [name, `${name}s`]), ...others.split(" ")];
  expect(Object.keys(protobuf.Reader.prototype).sort()).toEqual(expected.sort());
});

test("sketchd's own 64-bit fields, and their defaults, decode to numbers", () => {
  const capacity = Number.MAX_SAFE_INTEGER;
  expect(pb.Bloom.decode(pb.Bloom.encode({ capacity }).finish()).capacity).toBe(capacity);
  expect(pb.Bloom.decode(Buffer.of()).capacity).toBe(0);
});

describe("encodeLarge", () => {
  const message = { hashes: Buffer.alloc(100_000, 7), capacity: 2 ** 40, errorRate: 0.01 };

  test.each([0, 100_000, 200_000])("writes the usual bytes, given an estimate of %i", (estimate) => {
    const usual = pb.Bloom.encode(message).finish();
    expect(Buffer.compare(encodeLarge(pb.Bloom, message, estimate), usual)).toBe(0);
  });

  test("returns the buffer that it allocated, neither grown nor copied", () => {
    expect(encodeLarge(pb.Bloom, message, 100_000).buffer.byteLength).toBe(100_064);
  });
});

describe("decodeExactly", () => {
  const [varint, fixed] = ["ffffffffffffffffff01", "ffffffffffffffff"];

  test.each([
    ["uint64", `08 ${varint} 12 0a ${varint}`, 2n ** 64n - 1n],
    ["int64", `08 ${varint} 12 0a ${varint}`, -1n],
    ["sint64", `08 ${varint} 12 0a ${varint}`, -(2n ** 63n)],
    ["fixed64", `09 ${fixed} 12 08 ${fixed}`, 2n ** 64n - 1n],
    ["sfixed64", `09 ${fixed} 12 08 ${fixed}`, -1n],
  ])("reads %s as a bigint, packed or not", (name, bytes, value) => {
    const message: any = decodeExactly(typeOf(`${name} one = 1; repeated ${name} many = 2;`), hex(bytes));
    expect([message.one, ...message.many].map((each) => each === value)).toEqual([true, true]);
  });

  test("keeps unknown fields, and fields of the wrong wire type", () => {
    const message: any = decodeExactly(typeOf("string s = 1;"), hex("0805 1006"));
    expect(message.$unknowns).toEqual([hex("0805"), hex("1006")]);
  });

  test.each(["proto2", "proto3"])("checks strings in %s", (syntax) => {
    expect(decodeExactly(typeOf("optional string s = 1;", syntax), hex("0a01ff"))).toBe(
      "a string is not UTF-8",
    );
  });

  test.each([
    ["it has too many fields", Buffer.alloc(2_000_002, hex("0801"))],
    ["it has too many fields", Buffer.concat([hex("12 c0843d"), Buffer.alloc(1_000_000)])],
    ["it nests too deeply", Buffer.alloc(1000, 9 * 8 + 3)],
    // The string would fit in the input, but not in the nested message.
    ["a length runs past its end", hex("22 02 1a02 0801")],
    ["it is no M", hex("0f")],
  ])("refuses input because %s", (reason, bytes) => {
    const type = typeOf("int32 n = 1; repeated int64 list = 2; string s = 3; M m = 4;");
    expect(decodeExactly(type, bytes)).toBe(reason);
  });
});

test("resolveWithoutMissingExtensions ignores an extension of a missing message", () => {
  const parse = () => protobuf.parse('syntax = "proto3"; extend Missing { string note = 5000; }').root;
  resolveWithoutMissingExtensions(parse());
  expect(parse().deferred).toHaveLength(1);
});
