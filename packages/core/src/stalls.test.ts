import { jest } from "@jest/globals";
import { Stalls } from "./stalls.ts";

beforeEach(() => jest.useFakeTimers());
afterEach(() => jest.useRealTimers());

function stallsAfter(seconds: number, log: (stalls: Stalls, second: number) => void) {
  const stalls = new Stalls({ debug() {}, info() {}, warn() {}, error() {} });
  for (let second = 0; second < seconds; second++) {
    jest.advanceTimersByTime(1000);
    log(stalls, second);
  }
  return stalls;
}
const failing = (stalls, shard) =>
  stalls.warn({ source: "clicks", reason: `shard ${shard} has no leader`, stalled: true }, "cannot publish");

test("a lasting stall is listed once, whatever numbers its lines have, until its lines stop", () => {
  const stalls = stallsAfter(5, failing);
  expect(stalls.list()).toEqual(["source clicks: cannot publish: shard 0 has no leader"]);
  jest.advanceTimersByTime(14_000);
  expect(stalls.list()).toHaveLength(1);
  jest.advanceTimersByTime(2000);
  expect(stalls.list()).toEqual([]);
});

test("a brief failure, a past one and a mere warning are not listed", () => {
  expect(stallsAfter(2, failing).list()).toEqual([]);
  expect(stallsAfter(9, (stalls, second) => second < 5 && failing(stalls, 0)).list()).toEqual([]);
  expect(stallsAfter(9, (stalls) => stalls.warn({ reason: "junk" }, "rejected an event")).list()).toEqual([]);
});
