import { writeRedis } from "../../packages/sketch/src/hll/redis-format.ts";
import { Checker, ranksOf } from "./checker.ts";
import { eventMaker, startOf } from "./events.ts";
import { checkRecords, differencesOf, THRESHOLD } from "./outputs.ts";
import { seeded } from "./random.ts";

const make = eventMaker(seeded(1));
const [early, late, posted, inFlight, unsent] = (["topic", "topic", "post", "post", "post"] as const).map(
  (via) => make(via, true),
);
const metadata = { sketch: "visitors", asOf: 10, askedAt: 20, complete: true };
const all = () => true;

function violationsOf(check: (checker: Checker) => void): string {
  const checker = new Checker();
  checker.sending([early, late, posted, inFlight]);
  checker.acknowledged([early], 5);
  checker.acknowledged([late, posted], 15);
  check(checker);
  return checker.violations.join();
}

test.each([
  ["only what is due", [early, posted], /^$/],
  ["all that was sent", [early, late, posted, inFlight], /^$/],
  ["no event from before asOf", [posted], /omits/],
  ["no acknowledged post", [early], /omits/],
  ["a key that nobody sent", [early, late, posted, inFlight, unsent], /invents/],
])("counts, rows and exports with %s", (_name, held, expected) => {
  const rows = held.map(({ page, window }) => ({ group: { page }, start: startOf(window), count: 1 }));
  const value = writeRedis(ranksOf(held));
  expect(violationsOf((checker) => checker.checkCount("", all, { count: held.length }, metadata))).toMatch(
    expected,
  );
  expect(violationsOf((checker) => checker.checkCount("", all, { count: 3, rows }, metadata))).toMatch(
    expected,
  );
  expect(violationsOf((checker) => checker.checkExport("", all, value, metadata))).toMatch(expected);
});

test.each([
  ["only what is due", [true, false, true, false], /^$/],
  ["no event from before asOf", [false, true, true, true], /omits/],
  ["no acknowledged post", [true, true, false, true], /omits/],
  ["every key, sent or not", Array(50).fill(true), /invent/],
])("lookups with %s", (_name, present, expected) => {
  expect(violationsOf((checker) => checker.checkContains(checker.events, present, metadata))).toMatch(
    expected,
  );
});

const gapOver = ({ time }, cause = "deleted") => ({
  from: new Date(time).toJSON(),
  to: new Date(time + 1).toJSON(),
  cause,
});

test.each([
  ["lists a gap over it", { complete: false, gaps: [gapOver(early)] }, /^$/],
  ["lists a gap with no start", { complete: false, gaps: [{ ...gapOver(early), from: null }] }, /^$/],
  ["says that it is complete", { complete: true }, /omits/],
  ["says so, and lists the gap", { complete: true, gaps: [gapOver(early)] }, /omits/],
  ["lists a gap elsewhere", { complete: false, gaps: [gapOver(late)] }, /omits/],
  ["lists no gap", { complete: false }, /lists 0 gaps.*omits/],
  ["names another cause", { complete: false, gaps: [gapOver(early, "expired")] }, /no loss explains/],
  ["is of another sketch", { sketch: "seen", complete: false, gaps: [gapOver(early)] }, /no loss explains/],
])("an answer that lacks a lost event and %s", (_name, fields, expected) => {
  const check = (checker) => {
    checker.allowGaps(["visitors"], ["deleted"]);
    checker.checkCount("", all, { count: 1 }, { ...metadata, ...fields });
  };
  expect(violationsOf(check)).toMatch(expected);
});

test("a gap or a 409 after the accept is a violation", () => {
  const check = (checker) => {
    checker.allowGaps(["visitors"], ["deleted"])();
    const askedAt = Date.now() + 1;
    checker.checkCount(
      "",
      all,
      { count: 4 },
      { ...metadata, askedAt, complete: false, gaps: [gapOver(early)] },
    );
    checker.checkRefusal("visitors", askedAt, "");
  };
  expect(violationsOf(check)).toMatch(/no loss explains.*nothing was lost/);
});

test("an event that was truncated away may be counted or not", () => {
  const check = (checker) => {
    checker.withdrawn([early]);
    for (const count of [1, 4]) checker.checkCount("", all, { count }, metadata);
  };
  expect(violationsOf(check)).toBe("");
});

test("an asOf in the future is a violation", () => {
  const future = { ...metadata, asOf: Date.now() + 60_000 };
  expect(violationsOf((checker) => checker.checkCount("", all, { count: 4 }, future))).toMatch(
    /not in the past/,
  );
});

describe("an output's topic", () => {
  const row = { output: "hours", group: { page: early.page }, start: startOf(early.window), count: 1 };
  const crossing = { output: "crowded", group: { slot: "0/0" }, count: THRESHOLD };
  const record = (of, fields = {}) => ({
    key: of.output,
    value: { ...of, complete: true, asOf: new Date(10).toJSON(), ...fields },
  });
  const rows = [row, { ...crossing, count: THRESHOLD + 9 }];

  test.each([
    ["a correction", [record(row, { count: 0 }), record(row), record(crossing)], /^$/],
    ["a stale last record", [record(row), record(row, { count: 0 }), record(crossing)], /ends at 0/],
    ["a wrong tombstone", [record(row), { key: "hours", value: null }, record(crossing)], /omits hours/],
    ["a step that stays incomplete", [record(row, { complete: false }), record(crossing)], /incomplete/],
    ["a missed crossing", [record(row)], /omits crowded/],
    ["a crossing below the threshold", [record(row), record(crossing, { count: 1 })], /ends at 1/],
    ["a deleted row", [record(row), record(crossing), record({ ...row, output: "kept" })], /invents kept/],
  ])("with %s", (_name, messages, expected) => {
    expect(differencesOf(messages, rows).join()).toMatch(expected);
  });

  test.each([
    ["that has what is due", {}, /^$/],
    ["that is complete too early", { count: 0 }, /omits/],
    ["that says it is incomplete", { count: 0, complete: false }, /^$/],
    ["that counts too many", { count: 5 }, /invents/],
  ])("with a record %s", (_name, fields, expected) => {
    expect(violationsOf((checker) => checkRecords(checker, [record(row, fields)]))).toMatch(expected);
  });
});
