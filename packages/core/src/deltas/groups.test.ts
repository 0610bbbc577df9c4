import fc from "fast-check";
import { encodeGroup, splitGroup } from "./groups.ts";

test("a group splits into the JSON of its values, whatever they hold", () => {
  const unit = fc.constantFrom('"', "\\", ",", "[", "]", "null", "\n", "\ud800", "é");
  const values = fc.array(fc.option(fc.string({ unit })), { maxLength: 4 });
  const property = fc.property(values, (group) => {
    expect(splitGroup(encodeGroup(group))).toEqual(group.map((value) => JSON.stringify(value)));
  });
  fc.assert(property, { seed: 18, numRuns: 500 });
});
