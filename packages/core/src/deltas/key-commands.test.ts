import { pb } from "@sketchd/proto";
import fc from "fast-check";
import { packCommands, packedBytesOf, takesState, unpackCommands } from "./key-commands.ts";

const { Verb } = pb.KeyCommand;
const FILTER = { capacity: 100, errorRate: 0.01, expansion: 2 };

const command = fc
  .record({
    verb: fc.nat(Verb.REAP),
    key: fc.string({ unit: fc.nat(255).map((code) => String.fromCharCode(code)) }),
    bytes: fc.uint8Array({ minLength: 1, maxLength: 4 }),
    filter: fc.constantFrom(undefined, FILTER, { ...FILTER, expansion: 0 }),
    conditions: fc.constantFrom(undefined, [0], [3, 4]),
    expiresAt: fc.constantFrom(undefined, 0, 5, Infinity),
  })
  .map(({ bytes, ...rest }) => ({
    ...rest,
    ...(takesState(rest.verb) ? { state: bytes } : { hashes: Uint32Array.of(...bytes, ...bytes) }),
    ...(rest.verb === Verb.BLOOM_ADD && { held: bytes.map((byte) => byte & 1) }),
  }));

const plain = ({ verb, key, hashes = [], state = [], filter, conditions = [], expiresAt, held }) => ({
  verb,
  key,
  lists: [hashes, state, conditions, held].map((list) => list && [...list]),
  filter: filter ? [filter.capacity, filter.errorRate, filter.expansion] : undefined,
  expiresAt: expiresAt ?? undefined,
});

const sent = (request) => unpackCommands(pb.KeyRequest.decode(pb.KeyRequest.encode(request).finish()));

test("commands come out of their columns as they went in", () => {
  fc.assert(
    fc.property(fc.array(command, { maxLength: 30, size: "max" }), (commands) => {
      expect(sent({ columns: packCommands(commands) }).map(plain)).toEqual(commands.map(plain));
    }),
    { seed: 1 },
  );
});

test("a merger gives a command the size that its sender did, so a call that fitted one record still does", () => {
  const add = { verb: Verb.HLL_ADD, key: "k", hashes: Uint32Array.of(1, 2) };
  const commands = [add, { verb: Verb.EXPIRE, key: "k", conditions: [], expiresAt: 0 }];
  expect(commands.map(packedBytesOf)).toEqual([19, 107]);
  expect(sent({ columns: packCommands(commands) }).map(packedBytesOf)).toEqual([19, 107]);
});

test("format 1's commands are read", () => {
  const [key, data] = [Uint8Array.of(255), Uint8Array.of(1, 0, 0, 0, 2, 0, 0, 0)];
  const commands = [Verb.BLOOM_ADD, Verb.HLL_SET].map((verb) => ({ verb, key, data }));
  expect(sent({ commands }).map(plain)).toEqual([
    plain({ verb: Verb.BLOOM_ADD, key: "\xff", hashes: [1, 2] }),
    plain({ verb: Verb.HLL_SET, key: "\xff", state: data }),
  ]);
  expect(() => sent({ commands: [{ verb: Verb.HLL_ADD, key, data: data.subarray(1) }] })).toThrow(
    "cut short",
  );
});

test.each(["verbs", "keys", "keyLengths", "hashes", "hashCounts", "optionIndexes", "options", "held"])(
  "columns whose %s are cut short are refused",
  (name) => {
    const add = { verb: Verb.BLOOM_ADD, key: "k", hashes: Uint32Array.of(1, 2), held: Uint8Array.of(1) };
    const columns = packCommands([add, { ...add, filter: FILTER }]);
    expect(() => sent({ columns: { ...columns, [name]: columns[name].slice(0, -1) } })).toThrow();
  },
);
