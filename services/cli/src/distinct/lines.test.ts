import fc from "fast-check";
import { LineReader } from "./lines.ts";

function read(text: string, chunkBytes: number): number[] {
  const numbers: number[] = [];
  const reader = new LineReader("in", { add: (number) => void numbers.push(number) });
  const bytes = Buffer.from(text);
  for (let at = 0; at < bytes.length; at += chunkBytes) reader.read(bytes.subarray(at, at + chunkBytes));
  reader.finish();
  return numbers;
}

const line = fc.tuple(
  fc.constantFrom("", "", " ", "00", "\n", "\ufeff"),
  fc.integer({ min: 0, max: 2 ** 32 - 1 }),
  fc.constantFrom("", "", "\r", "\t "),
);

test("however the lines are padded and cut, the numbers are the same", () => {
  fc.assert(
    fc.property(fc.array(line), fc.integer({ min: 1, max: 50 }), (lines, chunkBytes) => {
      const text = lines.map((parts) => parts.join("")).join("\n");
      expect(read(text, chunkBytes)).toEqual(lines.map(([, number]) => number));
    }),
    { seed: 1 },
  );
});

test.each(["4294967296", "-1", "1.0", "1e3", "0x10", "1 2", "1,000", "1\r2", "id", "9".repeat(5000)])(
  "bad line %# is refused with its number",
  (text) => {
    for (const chunkBytes of [1, 3, 10_000])
      expect(() => read(`1\n\n${text}\n2`, chunkBytes)).toThrow("in, line 3: ");
  },
);
