import fc from "fast-check";
import { hashKeys } from "./index.ts";

test("texts have the hashes of their UTF-8, however many are hashed together", () => {
  const unit = fc.constantFrom("a", ",", "\0", "é", "€", "😀", "\ud83d", "\ude00", "\uffff");
  fc.assert(
    fc.property(fc.array(fc.string({ unit, maxLength: 12 }), { maxLength: 300, size: "max" }), (texts) => {
      expect(hashKeys(texts)).toEqual(hashKeys(texts.map((text) => Buffer.from(text))));
    }),
    { seed: 1 },
  );
});

test("texts that together are longer than a string may be are hashed", () => {
  const text = "x".repeat(4.5 * 2 ** 20);
  const hash = [...hashKeys([Buffer.from(text)])];
  expect([...hashKeys(Array(128).fill(text))]).toEqual(Array(128).fill(hash).flat());
});
