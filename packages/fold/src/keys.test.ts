import { LIMITS } from "@sketchd/core";
import { hashKeys } from "@sketchd/sketch";
import { lookupHashes } from "./index.ts";
import { field } from "./testing/definitions.ts";
import { batchOf } from "./testing/records.ts";
import { hexOf, listing, Rig } from "./testing/rig.ts";

const withIds = (...ids: string[]) => new Rig(listing()).lines(...ids.map((id) => `{"id":${id}}`));
const hashesOf = (...keys: (string | Uint8Array)[]) => hexOf(hashKeys(keys));
const range = (length: number) => Array.from({ length }, (_, i) => i);

describe("keys", () => {
  test("64-bit ids stay apart", () => {
    const ids = ["9007199254740992", "9007199254740993"];
    expect(withIds(...ids).hashes()).toEqual(hashesOf(...ids));
  });

  test("a whole number is its digits, however it is spelt", () => {
    const rig = withIds("42", "42.0", "4.2e1", '"42"', '"042"', "true", "4.2", "{}");
    expect(rig.hashes()).toEqual(hashesOf("42", "042", "true"));
    expect(rig.outcomes).toEqual({ added: 6, badKey: 2 });
  });

  test("null is no key, and the empty string is one", () => {
    const rig = withIds('"a"', "null", '""', '"a"').lines("{}");
    expect(rig.hashes()).toEqual(hashesOf("a", ""));
    expect(rig.outcomes).toEqual({ added: 3, missingKey: 2 });
  });

  test("an array gives all its keys, or none", () => {
    const rig = withIds('["a",null,7]', "[]", "[null]", '["b",{}]', '["c",["d"]]');
    expect(rig.hashes()).toEqual(hashesOf("a", "7"));
    expect(rig.outcomes).toEqual({ added: 1, missingKey: 2, badKey: 2 });
  });

  test("a field's paths see through an envelope", () => {
    const change = '{"op":"u","before":null,"after":{"id":7}}';
    const rig = new Rig(listing({ key: [field("payload.after.id", "after.id")] }));
    expect(rig.lines(`{"payload":${change}}`, change).hashes()).toEqual(hashesOf("7"));
    expect(rig.outcomes).toEqual({ added: 2 });
  });

  test("a repeated parent replaces all that the first held", () => {
    const rig = new Rig(listing({ key: [field("a.b.id")] }));
    rig.lines('{"a":{"b":{"id":1}},"a":{}}', '{"a":{"b":{"id":2}},"\\u0061":{"b":{"id":3,"id":4}}}');
    expect(rig.hashes()).toEqual(hashesOf("4"));
  });

  test("no other split equals a composite", () => {
    const sketch = listing({ key: [field("a"), field("b")] });
    const splits = [
      ["ab", "c"],
      ["a", "bc"],
      ["abc", ""],
      ["", "abc"],
      ["c", "ab"],
    ];
    const hashes = new Rig(sketch).lines(...splits.map(([a, b]) => JSON.stringify({ a, b }))).hashes();
    expect(hashes).toHaveLength(splits.length);
    expect(hashes).toEqual(hexOf(lookupHashes(sketch, [], splits)));
  });

  test("a lookup with a key of the wrong shape is refused", () => {
    const composite = listing({ key: [field("a"), field("b")] });
    expect(() => lookupHashes(composite, [], ["ab"])).toThrow("an array of 2 values (a, b)");
    expect(() => lookupHashes(listing(), [], [["a", "b"]])).toThrow("a single value");
  });

  test("ids in headers and in bodies are the same keys", () => {
    const sketch = listing({ key: [field("$headers.ce_source", "source"), field("$headers.ce_id", "id")] });
    const batch = batchOf([
      {
        value: "{}",
        headers: [
          ["ce_id", "0"],
          ["ce_source", "/a"],
          ["other", "x"],
          ["ce_id", "1"],
        ],
      },
      { value: '{"source":"/a","id":1}', headers: [["ce_id", null]] },
      { value: '{"source":"/b","id":1}' },
    ]);
    const keys = [
      ["/a", "1"],
      ["/b", "1"],
    ];
    expect(new Rig(sketch).batch(batch).hashes()).toEqual(hexOf(lookupHashes(sketch, [], keys)));
  });

  test("Schema Registry framing on JSON is passed over", () => {
    const rig = new Rig(listing()).batch(
      batchOf([{ value: '\0\0\0\0\x07{"id":"a"}' }, { value: '{"id":"a"}' }]),
    );
    expect(rig.outcomes).toEqual({ added: 2 });
    expect(rig.hashes()).toEqual(hashesOf("a"));
  });

  test("a record's key and value are any bytes, and need no JSON", () => {
    const binary = Uint8Array.of(0xff, 0, 0x22);
    const rig = new Rig(listing({ key: [field("$key", "$value")] }));
    rig.batch(batchOf([{ value: "{" }, { key: binary, value: "x" }])).lines("a line\r");
    expect(rig.hashes()).toEqual(hashesOf("{", binary, "a line"));
  });
});

describe("groups", () => {
  test("arrays fan out, and null is a group of its own", () => {
    const rig = new Rig(listing({ by: [field("a"), field("b")] }));
    rig.lines('{"id":1,"a":["x",null],"b":[1.50,"null"]}', '{"id":1,"a":[]}');
    expect(
      rig
        .cells()
        .map(({ group }) => group)
        .sort(),
    ).toEqual(['["x","1.5"]', '["x","null"]', '[null,"1.5"]', '[null,"null"]', "[null,null]"]);
  });

  test("bytes that are not UTF-8 name no group", () => {
    const keys = [Buffer.from("é"), Buffer.of(0xff), Buffer.of(0xc3)];
    const rig = new Rig(listing({ by: [field("$key")] }));
    // The value's length begins with a byte that could continue the last key.
    rig.batch(batchOf(keys.map((key) => ({ key, value: '{"id":1}'.padEnd(70) }))));
    expect(rig.outcomes).toEqual({ added: 1, badKey: 2 });
  });
});

describe("limits", () => {
  test("on a key", () => {
    const longest = "k".repeat(LIMITS.keyBytes);
    const rig = withIds(`"${longest}"`, `"${longest}k"`, `1e${LIMITS.keyBytes - 1}`, `1e${LIMITS.keyBytes}`);
    expect(rig.outcomes).toEqual({ added: 2, badKey: 2 });
    expect(rig.hashes()).toEqual(hashesOf(longest, "1".padEnd(LIMITS.keyBytes, "0")));
  });

  test("on a group's values together", () => {
    const half = "g".repeat(LIMITS.groupBytes / 2);
    const rig = new Rig(listing({ by: [field("a"), field("b")] }));
    rig.lines(...[half, `${half}g`].map((b) => JSON.stringify({ id: 1, a: half, b })));
    expect(rig.outcomes).toEqual({ added: 1, badKey: 1 });
  });

  test("on keys times groups", () => {
    const rig = new Rig(listing({ by: [field("a")] }));
    rig.lines(
      ...[100, 101].map((groups) =>
        JSON.stringify({ id: range(LIMITS.keysPerEvent / 100), a: range(groups) }),
      ),
    );
    expect(rig.outcomes).toEqual({ added: 1, badKey: 1 });
    expect(rig.cells().map(({ state }) => state.length / 8)).toEqual(
      Array(100).fill(LIMITS.keysPerEvent / 100),
    );
  });

  test("on what a small event may unfold into", () => {
    const product = new Rig(listing({ key: [field("a"), field("a")] })).lines(
      JSON.stringify({ a: range(65_536) }),
    );
    const groups = new Rig(listing({ by: [field("a"), field("a")] })).lines(
      `{"id":1,"a":[${Array(300).fill("1e4000")}]}`,
    );
    const digits = withIds(`[${Array(50_000).fill("1e60000")}]`);
    for (const rig of [product, groups, digits]) expect(rig.outcomes).toEqual({ badKey: 1 });
  });

  test("on an array that a filter reads", () => {
    const where = [{ field: field("a"), condition: { is: "oneOf", values: ["last"] } } as const];
    const lines = [-1, 5].map((more) =>
      JSON.stringify({ id: 1, a: [...range(LIMITS.keysPerEvent + more), "last"] }),
    );
    expect(new Rig(listing({ where })).lines(...lines).outcomes).toEqual({ added: 1, badKey: 1 });
  });

  test("on nesting", () => {
    const arrays = (depth: number) => `{"id":1,"a":${"[".repeat(depth - 1)}${"]".repeat(depth - 1)}}`;
    const rig = new Rig(listing()).lines(
      arrays(LIMITS.eventDepth),
      arrays(LIMITS.eventDepth + 1),
      '{"a":'.repeat(1e5),
    );
    expect(rig.rejects).toEqual(
      [2, 3].map((line) => [line, expect.stringContaining("deeper than 128 levels")]),
    );
  });

  test("on an event", () => {
    const sized = (bytes: number) => Buffer.concat([Buffer.alloc(bytes - 8, " "), Buffer.from('{"id":1}')]);
    const events = [LIMITS.eventBytes, LIMITS.eventBytes + 1, LIMITS.eventBytes + 1e6, 8].map(sized);
    const rig = new Rig(listing()).lines(...events).batch(
      batchOf(
        events.map((value) => ({ value })),
        { baseOffset: 11 },
      ),
    );
    expect(rig.outcomes).toEqual({ added: 4, rejected: 4 });
    expect(rig.rejects).toEqual(
      [2, 3, 12, 13].map((location) => [location, "the event is larger than 16 MiB"]),
    );
  });
});
