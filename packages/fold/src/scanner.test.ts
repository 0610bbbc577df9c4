import { emptyTally, encodeGroup, listAt, type Sketch } from "@sketchd/core";
import fc from "fast-check";
import { lookupHashes, numberKey, numberValue } from "./index.ts";
import { field } from "./testing/definitions.ts";
import { extract, parseEvent, parseEvents, plainDecimal } from "./testing/oracle.ts";
import { batchOf } from "./testing/records.ts";
import { cellsOf, hexOf, listing, Rig } from "./testing/rig.ts";

const SEED = 20260301;

const numbers = fc.stringMatching(/^-?(0|[1-9][0-9]{0,22})(\.[0-9]{0,3}[05]0{0,2})?([eE][+-]?[0-9]{1,2})?$/);
const pieces = fc.constantFrom(
  ...["a", "b", "BoT", " ", "é", "É", "ς", "€", "😀", "\u007f", "\ufeff", "0123456789abcde", "{", "]", ","],
  ...String.raw`\" \\ \/ \b \f \n \r \t \u0061 \u00E9 \u0000 \u20ac \ud83d \uDE00 \ud83d\ude00`.split(" "),
);
const strings = fc.array(pieces, { maxLength: 4 }).map((text) => `"${text.join("")}"`);
const names = fc.constantFrom(
  "a",
  "a",
  "b",
  "b",
  "c",
  "\\u0061",
  "é",
  "\\u00e9",
  "",
  "a_long_name_1",
  "a_long_name_2",
);
const space = fc.constantFrom("", "", "", " ", "\t", "\r\n ");
const spaced = (text: fc.Arbitrary<string>) => fc.tuple(space, text, space).map((parts) => parts.join(""));
const scalars = fc.oneof(
  strings,
  strings,
  numbers,
  fc.constantFrom("true", "false", "null", "1", "1.0", "-0"),
);

function valuesOf(depth: number): fc.Arbitrary<string> {
  if (depth === 0) return spaced(scalars);
  const arrays = fc
    .array(fc.oneof(scalars, valuesOf(depth - 1)), { maxLength: 3 })
    .map((items) => `[${items}]`);
  return spaced(fc.oneof(scalars, arrays, objectsOf(depth)));
}

function objectsOf(depth: number): fc.Arbitrary<string> {
  const members = fc.tuple(spaced(names.map((name) => `"${name}"`)), valuesOf(depth - 1));
  return fc.array(members, { maxLength: 6 }).map((all) => `{${all.map((member) => member.join(":"))}}`);
}

const tellingBytes = fc.constantFrom(
  ...Buffer.from('"\\{}[]:,.-+eE01u \0\x1f'),
  0x80,
  0xc0,
  0xe0,
  0xed,
  0xf4,
  0xff,
);
const mutations = fc.record({
  at: fc.noBias(fc.nat()),
  remove: fc.constantFrom(0, 1, 1, 2, 1000),
  insert: fc.array(fc.oneof(tellingBytes, fc.nat(255)), { maxLength: 2 }),
});
const severalEvents = fc
  .tuple(fc.array(spaced(objectsOf(1)), { maxLength: 3 }), fc.boolean())
  .map(([objects, isArray]) => (isArray ? `[${objects}]` : objects.join("")));
const events = fc
  .tuple(
    fc.oneof(objectsOf(3), objectsOf(2), valuesOf(1), severalEvents),
    fc.array(mutations, { maxLength: 2 }),
  )
  .map(([text, changes]) => {
    const bytes = [...Buffer.from(text)];
    for (const { at, remove, insert } of changes) bytes.splice(at % (bytes.length + 1), remove, ...insert);
    return Buffer.from(bytes);
  })
  // A leading zero is Schema Registry framing.
  .filter((bytes) => bytes[0] !== 0);

const a = field("a");
const b = field("b");
const any = field("a", "b", "c");
const SKETCHES: [Sketch, ...Sketch[]] = [
  listing({ name: "plain", key: [a] }),
  listing({ name: "nested", key: [field("a.b", "b.a.c", "é", "a_long_name_2")] }),
  listing({ name: "grouped", key: [any], by: [b, field("a.a", "c", "")] }),
  listing({ name: "composite", key: [a, b] }),
  ...(
    [
      { is: "oneOf", values: ["1", "a", "", "true", null] },
      { is: "not", condition: { is: "present" } },
      { is: "prefixed", text: "a" },
      { is: "containing", text: "bot" },
      {
        is: "inRange",
        bounds: [
          { comparison: "gte", number: "-0.5" },
          { comparison: "lt", number: "42" },
        ],
      },
      { is: "not", condition: { is: "inRange", bounds: [{ comparison: "gt", number: "0" }] } },
      { is: "not", condition: { is: "containing", text: "é" } },
    ] as const
  ).map((condition, i) => listing({ name: `where${i}`, key: [any], where: [{ field: b, condition }] })),
];

test("the scanner accepts what JSON.parse accepts, and extracts what it reads", () => {
  const rig = new Rig(...SKETCHES);
  const seen = new Map<string, number>();
  fc.assert(
    fc.property(events, (bytes) => {
      for (const entry of rig.tallies) entry.tally = emptyTally();
      const deltas = rig.batch(batchOf([{ value: bytes }])).folder.drain();
      const parsed = parseEvents(bytes);

      const expected = SKETCHES.map((sketch) => {
        const [tally, cells] = [emptyTally(), new Map<string, string[]>()];
        for (const found of parsed?.map((event) => extract(event, sketch)) ?? ["rejected"]) {
          const outcome = typeof found === "string" ? found : "added";
          tally[outcome]++;
          seen.set(outcome, (seen.get(outcome) ?? 0) + 1);
          for (const group of typeof found === "string" ? [] : found.groups)
            listAt(cells, encodeGroup(group)).push(...hexOf(lookupHashes(sketch, group, found.keys)));
        }
        const lines = Array.from(cells, ([group, hashes]) => `${group} ${[...new Set(hashes)].sort()}`);
        return { tally, cells: lines.sort() };
      });
      const actual = rig.tallies.map(({ sketch, tally }) => ({
        tally,
        cells: cellsOf(deltas, sketch)
          .map(({ group, state }) => `${group} ${hexOf(state)}`)
          .sort(),
      }));
      expect(JSON.stringify(actual)).toBe(JSON.stringify(expected));
    }),
    { seed: SEED, numRuns: 8000 },
  );
  for (const outcome of ["added", "filtered", "missingKey", "badKey", "rejected"]) {
    expect(seen.get(outcome)).toBeGreaterThan(1000);
  }
});

test("UTF-8 is validated as Node validates it, at every boundary of the encoding", () => {
  const edges = [0x22, 0x7f, 0x80, 0x8f, 0x90, 0x9f, 0xa0, 0xbf, 0xc0];
  const leads = [0x80, 0xc1, 0xc2, 0xdf, 0xe0, 0xe1, 0xed, 0xef, 0xf0, 0xf1, 0xf4, 0xf5];
  const tails = [[], [0x7f], [0x80], [0xbf, 0x80], [0x80, 0xc0], [0xc0, 0x80]];
  const lines = leads.flatMap((lead) =>
    edges.flatMap((edge) => tails.map((tail) => Buffer.from([0x22, lead, edge, ...tail, 0x22]))),
  );
  const refused = lines.flatMap((line, i) => (parseEvent(line) === undefined ? [i + 1] : []));
  expect(new Rig(listing()).lines(...lines).rejects.map(([line]) => line)).toEqual(refused);
});

test("long text in any script is validated as Node validates it, wherever a character is damaged", () => {
  const edges = [0x20, 0x7f, 0x80, 0x7ff, 0x800, 0xd7ff, 0xe000, 0xffff, 0x10000, 0x10ffff];
  const texts = fc.array(fc.constantFrom(...edges), { minLength: 8, maxLength: 30, size: "max" });
  const bytes = fc.constantFrom(
    0x22,
    0x41,
    0x80,
    0x8f,
    0x90,
    0x9f,
    0xa0,
    0xbf,
    0xc1,
    0xc2,
    0xe0,
    0xed,
    0xf0,
    0xf4,
    0xf5,
  );
  const samples = fc.sample(fc.tuple(texts, fc.noBias(fc.nat()), bytes), { seed: SEED, numRuns: 10_000 });
  const lines = samples.map(([codes, at, byte]) => {
    const text = Buffer.from(String.fromCodePoint(...codes));
    text[at % text.length] = byte;
    return Buffer.concat([Buffer.from('{"id":"'), text, Buffer.from('"}')]);
  });
  const refused = lines.flatMap((line, i) => (parseEvent(line) === undefined ? [i + 1] : []));
  expect(lines.length - refused.length).toBeGreaterThan(1000);
  expect(new Rig(listing()).lines(...lines).rejects.map(([line]) => line)).toEqual(refused);
});

test.each([
  ['{"id":"secret",}', "invalid JSON: unexpected character at byte 16"],
  ['{"id":"secret"} x', "invalid JSON: unexpected character at byte 17"],
  ['{"id":"secret', "invalid JSON: unexpected end at byte 14"],
  [Buffer.from('{"id":"\xe9"}', "latin1"), "invalid UTF-8 at byte 8"],
])("a reject names the cause and the byte: %s", (line, reason) => {
  expect(new Rig(listing()).lines(line).rejects).toEqual([[1, reason]]);
});

describe("numbers", () => {
  test("have the plain decimal that exact arithmetic gives", () => {
    fc.assert(
      fc.property(numbers, (literal) => expect(numberValue(literal)).toBe(plainDecimal(literal))),
      { seed: SEED, numRuns: 3000 },
    );
  });

  test.each([
    ["42.0", "42", "42"],
    ["4.2e1", "42", "42"],
    ["-0.0", "0", "0"],
    ["0e99999999999999999999", "0", "0"],
    ["18446744073709551617", "18446744073709551617", "18446744073709551617"],
    ["1.50", undefined, "1.5"],
    ["-25e-4", undefined, "-0.0025"],
    ["1e99999999999999999999", undefined, undefined],
    ["1e-99999999999999999999", undefined, undefined],
    ...["", "042", "+1", "1.", ".5", "1e", "0x10", "1 "].map((text) => [text, undefined, undefined]),
  ])("%j is the key %j and the value %j", (literal, key, value) => {
    expect([numberKey(literal), numberValue(literal)]).toEqual([key, value]);
  });
});
