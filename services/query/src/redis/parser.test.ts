import fc from "fast-check";
import { HttpRequestError, ProtocolError } from "./errors.ts";
import { REDIS_LIMITS } from "./limits.ts";
import { RequestParser } from "./parser.ts";

const bytes = (text) => Buffer.from(text, "latin1");
const frame = (words) =>
  `*${words.length}\r\n${words.map((word) => `$${word.length}\r\n${word}\r\n`).join("")}`;
const hex = (character) => `\\x${character.charCodeAt(0).toString(16).padStart(2, "0")}`;
const inline = (words) => `${words.map((word) => `"${word.replace(/[^a-z]/gs, hex)}"`).join(" ")}\r\n`;

function parse(text, cuts = []) {
  const parser = new RequestParser();
  const requests = [];
  const ends = [...cuts.map((cut) => cut % (text.length + 1)).sort((a, b) => a - b), text.length];
  let error;
  try {
    for (const [index, end] of ends.entries()) {
      parser.push(bytes(text.slice(ends[index - 1] ?? 0, end)));
      for (let request; (request = parser.next());) requests.push(request);
    }
  } catch (thrown) {
    error = thrown;
  }
  return { requests, error };
}

const byte = fc.oneof(
  fc.constantFrom(..."\r\n*$-019 \"'\\a"),
  fc.nat(255).map((code) => String.fromCharCode(code)),
);
const request = fc.array(fc.string({ unit: byte }), { minLength: 1, maxLength: 5 });
const stream = fc.array(fc.tuple(request, fc.constantFrom(frame, frame, inline)), {
  minLength: 1,
  maxLength: 6,
});
const textOf = (requests) => requests.map(([words, write]) => write(words)).join("");
const cuts = fc.array(fc.nat(10_000), { maxLength: 60, size: "max" });

test("requests come out as they went in, however the bytes are split", () => {
  fc.assert(
    fc.property(stream, cuts, (requests, at) => {
      expect(parse(textOf(requests), at)).toEqual({ requests: requests.map(([words]) => words) });
    }),
    { seed: 1, numRuns: 500 },
  );
});

test("requests are the same wherever one split falls, and when each byte comes alone", () => {
  fc.assert(
    fc.property(stream, (requests) => {
      const text = textOf(requests);
      const offsets = [...Array(text.length).keys()];
      const parsed = [offsets, ...offsets.map((at) => [at])].map((at) => JSON.stringify(parse(text, at)));
      expect([...new Set(parsed)]).toEqual([JSON.stringify({ requests: requests.map(([words]) => words) })]);
    }),
    { seed: 1, numRuns: 50 },
  );
});

test("a stream that is cut short gives its whole requests, and nothing of the last", () => {
  fc.assert(
    fc.property(stream, fc.nat(), (requests, missing) => {
      const whole = requests.slice(0, -1);
      const last = textOf(requests.slice(-1));
      const text = textOf(whole) + last.slice(0, missing % last.length);
      expect(parse(text)).toEqual({ requests: whole.map(([words]) => words) });
    }),
    { seed: 1, numRuns: 500 },
  );
});

test("damaged input gives the requests before it and then a protocol error, however it is split", () => {
  const damage = fc.record({
    at: fc.nat(),
    removed: fc.nat(3),
    put: fc.string({ unit: byte, maxLength: 3 }),
  });
  let refusals = 0;
  fc.assert(
    fc.property(stream, stream, damage, cuts, (sound, rest, { at, removed, put }, splits) => {
      const tail = textOf(rest);
      const text =
        textOf(sound) + tail.slice(0, at % tail.length) + put + tail.slice((at % tail.length) + removed);
      const { requests, error } = parse(text);
      expect(requests.slice(0, sound.length)).toEqual(sound.map(([words]) => words));
      if (error) expect(error).toBeInstanceOf(ProtocolError);
      refusals += error ? 1 : 0;
      expect(parse(text, splits)).toEqual({ requests, error });
    }),
    { seed: 1, numRuns: 1000 },
  );
  expect(refusals).toBeGreaterThan(200);
});

test.each([
  ["PFADD  k\ta\n", [["PFADD", "k", "a"]]],
  ["\r\n \r\n*0\r\n*-1\r\nPING\r\n", [["PING"]]],
  [`a "b c" 'd\\'e\\n' "\\x41\\n\\"" "" f"g h"\r\n`, [["a", "b c", "d'e\\n", 'A\n"', "", "fg h"]]],
  ["caf\xc3\xa0 x\r\n", [["caf\xc3\xa0", "x"]]],
])("%j is read as Redis reads it", (text, requests) => expect(parse(text)).toEqual({ requests }));

test.each([
  ["*x\r\n", "invalid multibulk length"],
  ["*1\n", "invalid multibulk length"],
  [`*${REDIS_LIMITS.words + 1}\r\n`, "a command may have 131072 words"],
  ["*1\r\n:1\r\n", "expected '$', got ':'"],
  ["*1\r\n$-1\r\n", "invalid bulk length"],
  ["*1\r\n$01\r\n", "invalid bulk length"],
  ["*1\r\n$1\r\nab\r\n", "does not end where its length says"],
  [`*1\r\n$${"9".repeat(400)}\r\n`, "a command may have 33554432 bytes"],
  [`*2\r\n$1\r\na\r\n$${REDIS_LIMITS.wordBytes}\r\n`, "a command may have 33554432 bytes"],
  ["a".repeat(REDIS_LIMITS.lineBytes), "too big inline request"],
  [`*1\r\n$${"1".repeat(REDIS_LIMITS.lineBytes)}`, "a line may have 65536 bytes"],
  ['a "b\r\n', "unbalanced quotes"],
  ["a 'b'c\r\n", "unbalanced quotes"],
  [`a '${"\\'".repeat(30_000)}\r\n`, "unbalanced quotes"],
])("protocol error %#", (text, problem) => {
  const { requests, error } = parse(text);
  expect(requests).toEqual([]);
  expect(error.message).toContain(problem);
});

test.each(["GET /k HTTP/1.1", "POST / HTTP/1.0", "DELETE /k HTTP/1.1", "PRI * HTTP/2.0", "host: localhost"])(
  "%s is no request, and nor is what follows",
  (line) => {
    expect(parse(`${line}\r\n\r\nDEL k\r\n`)).toEqual({ requests: [], error: expect.any(HttpRequestError) });
  },
);

test("input that arrives in small chunks is not copied over and over", () => {
  const words = ["x".repeat(200_000), "y"];
  const text = bytes(frame(words));
  const parser = new RequestParser();
  const { copy } = Buffer.prototype;
  let copied = 0;
  let request;
  Buffer.prototype.copy = function (...args) {
    const count = copy.apply(this, args);
    copied += count;
    return count;
  };
  try {
    for (let at = 0; at < text.length; at++) {
      parser.push(text.subarray(at, at + 1));
      request = parser.next();
    }
  } finally {
    Buffer.prototype.copy = copy;
  }
  expect(request).toEqual(words);
  expect(copied).toBeGreaterThan(text.length / 2);
  expect(copied).toBeLessThan(4 * text.length);
});
