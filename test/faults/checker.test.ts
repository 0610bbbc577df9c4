import { writeRedis } from "../../packages/sketch/src/hll/redis-format.ts";
import { Checker, ranksOf } from "./checker.ts";
import { eventMaker, startOf } from "./events.ts";
import { seeded } from "./random.ts";

const make = eventMaker(seeded(1));
const [early, late, posted, inFlight, unsent] = (["topic", "topic", "post", "post", "post"] as const).map(
  make,
);
const moment = { asOf: 10, askedAt: 20 };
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

test("an asOf in the future is a violation", () => {
  const future = { ...moment, asOf: Date.now() + 60_000 };
  expect(verdictOf((checker) => checker.judgeCount("", all, { count: 4 }, future))).toMatch(
    /not in the past/,
  );
});
