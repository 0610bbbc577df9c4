import { checkOutput } from "./checker.ts";

const SENT = [
  { id: "a", key: "ann" },
  { id: "b", key: "ann" },
  { id: "a", key: "ann" },
  { id: "b", key: "ann", region: "us" },
  { id: undefined, key: null },
  { id: "a", key: "bob", partition: 1 },
].map((record, serial) => ({
  region: "eu",
  partition: 0,
  value: "{}",
  timestamp: serial,
  headers: [["serial", `${serial}`]],
  serial,
  ...record,
}));

function violationsOf(order, serials, change = {}) {
  const output = serials.map((serial) => ({ ...SENT[serial], partition: 0 }));
  Object.assign(output[0], change);
  const violations = checkOutput(SENT, output, { order, partitions: 1 });
  return [...new Set(violations.map((violation) => violation.split(" ")[0]))].join();
}

test.each([
  ["the first occurrences", "$key", [0, 1, 4, 5], ""],
  ["another region's copy, out of order", "$key", [3, 0, 4, 5], ""],
  ["events out of order, where no order is asked for", false, [1, 0, 4], ""],
  ["events out of order", "$key", [1, 0, 4, 5], "reorders"],
  ["a later copy in place of the first", false, [2, 1, 4], "reorders"],
  ["a copy", "$key", [0, 1, 3, 4, 5], "repeats"],
  ["a copy under another key", false, [0, 1, 4, 5], "repeats"],
  ["a record with no id twice", false, [0, 1, 4, 4], "repeats"],
  ["no record of an id's second key", "$key", [0, 1, 4], "drops"],
  ["no record without an id", false, [0, 1], "drops"],
])("an output with %s", (_name, order, serials, expected) => {
  expect(violationsOf(order, serials)).toBe(expected);
});

test.each([
  [{ key: null }, "changes"],
  [{ value: "{ }" }, "changes"],
  [{ timestamp: 9 }, "changes"],
  [{ headers: [...SENT[0].headers, ["via", ""]] }, "changes"],
  [{ headers: [] }, "invents,drops"],
  [{ partition: 1 }, "misplaces"],
])("an output whose first record has %j", (change, expected) => {
  expect(violationsOf(false, [0, 1, 4], change)).toBe(expected);
});
