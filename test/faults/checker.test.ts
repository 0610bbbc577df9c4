import { writeRedis } from "../../packages/sketch/src/hll/redis-format.ts";
import { Checker, ranksOf } from "./checker.ts";
import { eventMaker, startOf } from "./events.ts";
import { seeded } from "./random.ts";

const make = eventMaker(seeded(1));
const [early, late, posted, inFlight, unsent] = (["topic", "topic", "post", "post", "post"] as const).map(
  (via) => make(via, true),
);
const moment = { sketch: "visitors", asOf: 10, askedAt: 20, complete: true };
const all = () => true;

function verdictOf(judge: (checker: Checker) => void): string {
  const checker = new Checker();
  checker.sending([early, late, posted, inFlight]);
  checker.acknowledged([early], 5);
  checker.acknowledged([late, posted], 15);
  judge(checker);
  return checker.violations.join();
}

test.each([
  ["only what is due", [early, posted], /^$/],
  ["all that was sent", [early, late, posted, inFlight], /^$/],
  ["no event from before asOf", [posted], /omits/],
  ["no acknowledged post", [early], /omits/],
  ["a key that nobody sent", [early, late, posted, inFlight, unsent], /invents/],
])("counts, rows and exports with %s", (_name, held, verdict) => {
  const rows = held.map(({ page, window }) => ({ group: { page }, start: startOf(window), count: 1 }));
  const value = writeRedis(ranksOf(held));
  expect(verdictOf((checker) => checker.judgeCount("", all, { count: held.length }, moment))).toMatch(
    verdict,
  );
  expect(verdictOf((checker) => checker.judgeCount("", all, { count: 3, rows }, moment))).toMatch(verdict);
  expect(verdictOf((checker) => checker.judgeExport("", all, value, moment))).toMatch(verdict);
});

test.each([
  ["only what is due", [true, false, true, false], /^$/],
  ["no event from before asOf", [false, true, true, true], /omits/],
  ["no acknowledged post", [true, true, false, true], /omits/],
  ["every key, sent or not", Array(50).fill(true), /invent/],
])("lookups with %s", (_name, present, verdict) => {
  expect(verdictOf((checker) => checker.judgeContains(checker.events, present, moment))).toMatch(verdict);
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
])("an answer that lacks a lost event and %s", (_name, fields, verdict) => {
  const judge = (checker) => {
    checker.allowGaps(["visitors"], ["deleted"]);
    checker.judgeCount("", all, { count: 1 }, { ...moment, ...fields });
  };
  expect(verdictOf(judge)).toMatch(verdict);
});

test("a gap or a 409 after the accept is a violation", () => {
  const judge = (checker) => {
    checker.allowGaps(["visitors"], ["deleted"])();
    const askedAt = Date.now() + 1;
    checker.judgeCount(
      "",
      all,
      { count: 4 },
      { ...moment, askedAt, complete: false, gaps: [gapOver(early)] },
    );
    checker.judgeRefusal("visitors", askedAt, "");
  };
  expect(verdictOf(judge)).toMatch(/no loss explains.*nothing was lost/);
});

test("an event that was truncated away may be counted or not", () => {
  const judge = (checker) => {
    checker.withdrawn([early]);
    for (const count of [1, 4]) checker.judgeCount("", all, { count }, moment);
  };
  expect(verdictOf(judge)).toBe("");
});

test("an asOf in the future is a violation", () => {
  const future = { ...moment, asOf: Date.now() + 60_000 };
  expect(verdictOf((checker) => checker.judgeCount("", all, { count: 4 }, future))).toMatch(
    /not in the past/,
  );
});
