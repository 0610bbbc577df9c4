import { recordsOf } from "@sketchd/core";
import fc from "fast-check";
import { encodeBatch } from "./encode.ts";
import { headersOf, withHeaders } from "./headers.ts";
import { AT } from "./layout.ts";

const bytes = fc.option(fc.uint8Array({ maxLength: 300, size: "max" }), { nil: undefined });
const headers = fc.dictionary(fc.string({ unit: "grapheme" }), fc.string({ maxLength: 200, size: "max" }));

function bodyOf(key, value) {
  const records = encodeBatch([{ key, value }]).subarray(AT.records);
  return recordsOf({ records, count: 1, baseOffset: 0, baseTimestamp: 0 })[0].body;
}

test("added headers follow a record's own, and a body that is cut short is refused", () => {
  fc.assert(
    fc.property(bytes, bytes, headers, headers, fc.nat(), (key, value, own, more, cut) => {
      const bare = bodyOf(key, value);
      const body = withHeaders(withHeaders(bare, own), more);
      expect(headersOf(body).names).toEqual([...Object.keys(own), ...Object.keys(more)]);
      expect(body.subarray(0, headersOf(body).countAt)).toEqual(bare.subarray(0, -1));
      expect(withHeaders(body.subarray(0, cut % body.length), more)).toBeUndefined();
    }),
    { seed: 6 },
  );
});
