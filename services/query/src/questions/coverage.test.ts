import { GAP_CAUSES, horizonAt } from "@sketchd/core";
import fc from "fast-check";
import { DAY, HOUR, sketchOf } from "../testing/sketches.ts";
import { coverageOf } from "./coverage.ts";
import { parseStep, spansOf } from "./time/steps.ts";

const NOW = 100 * DAY;
const sketch = sketchOf({ window: "1h", retain: "30d" });
const HORIZON = horizonAt(sketch, NOW);
const day = (number) => number * DAY;
const gapOf = (from, to, cause = "deleted", region = "") => ({
  from,
  to,
  cause,
  region,
  offsets: 0,
  noticedAt: 0,
});
const coverageFor = (scope, gaps = [], shards = {}, of = sketch) =>
  coverageOf(of, scope, {
    horizon: horizonAt(of, NOW),
    gaps,
    hasAllPeerWatermarks: true,
    now: NOW,
    ...shards,
  });
const outcome = ({ error, complete }) => (error ? "refused" : complete ? "complete" : "incomplete");
const listed = ({ gaps }) => gaps.map(({ from, to, cause }) => [from, to, cause]);
const rolling = (size, zone = "UTC") => ({ step: parseStep("1d"), zone, rolling: { unit: "ms", size } });

const head = gapOf(-Infinity, day(90), "before_start");
const hole = gapOf(day(80) + 10, day(81) - 10);
const dropped = gapOf(-Infinity, day(90) - 10, "expired");

test.each([
  ["complete", "no range and no gap", {}, []],
  ["complete", "a range between gaps", { from: day(81), to: day(82) }, [hole, gapOf(day(82), day(83))]],
  ["complete", "an empty range within a gap", { from: day(75), to: day(75) }, [head]],
  ["complete", "an empty range that has expired", { from: 0, to: 0 }, []],
  ["complete", "a gap behind the horizon", {}, [gapOf(day(1), HORIZON)]],
  ["refused", "a range whose window touches a gap", { from: day(81) - 5 }, [hole]],
  ["refused", "a range before the sketch began", { from: day(89) }, [head]],
  ["refused", "no from, over deleted events", {}, [head, hole]],
  ["refused", "no from, over a peer's retention", {}, [gapOf(-Infinity, day(90), "peer_retention", "us")]],
  ["refused", "a range older than retain", { from: day(1), to: HORIZON }, []],
  ["refused", "a to older than retain", { to: day(1) }, []],
  ["refused", "a range within an earlier retain's gap", { from: day(75), to: day(80) }, [dropped]],
  ["refused", "rolling rows that look back to a gap", { from: day(85), series: rolling(day(7)) }, [hole]],
  ["incomplete", "no from, before the sketch began", {}, [head]],
  ["incomplete", "no from, before a peer began", {}, [{ ...head, region: "us" }]],
  ["incomplete", "no from, over an earlier retain's gap", {}, [dropped]],
  ["incomplete", "a from older than retain", { from: day(1) }, []],
  ["incomplete", "rolling rows that look back past retain", { from: day(72), series: rolling(day(7)) }, []],
])("%s: %s", (expected, _, scope, gaps) => {
  expect(outcome(coverageFor(scope, gaps))).toBe(expected);
});

test("a from shrinks to the horizon or past an earlier retain's gap, and the cut part is listed", () => {
  for (const [gaps, shards, floor] of [
    [[], {}, HORIZON],
    [[], { horizon: day(95) }, day(95)],
    [[dropped, hole], {}, day(90)],
  ]) {
    const coverage = coverageFor({ from: day(1) + 5 }, gaps, shards);
    expect([outcome(coverage), coverage.range.from]).toEqual(["incomplete", floor]);
    expect(listed(coverage)).toEqual([[day(1), floor, "expired"]]);
  }
});

test("with no from, all that is held is read, and a horizon later than retain's is a gap", () => {
  const coverage = coverageFor({}, [dropped], { horizon: day(85) });
  expect([outcome(coverage), coverage.range.from]).toEqual(["incomplete", day(85)]);
  expect(listed(coverage)).toEqual([[-Infinity, dropped.to, "expired"]]);
  expect(listed(coverageFor({}, [], { horizon: day(85) }))).toEqual([[-Infinity, day(85), "expired"]]);
});

test("a peer with no watermark yet leaves an answer incomplete", () => {
  expect(outcome(coverageFor({}, [], { hasAllPeerWatermarks: false }))).toBe("incomplete");
});

test("every gap touches a sketch with no window, and no from is proposed", () => {
  expect(outcome(coverageFor({}, [head], {}, sketchOf()))).toBe("incomplete");
  expect(coverageFor({}, [hole], {}, sketchOf()).error.message).toContain("; ask with partial=true");
});

test("an error names the gap, its cause, its region and what to do", () => {
  const { error } = coverageFor({ from: day(75) }, [gapOf(day(76), day(77)), { ...hole, region: "us" }]);
  expect(error).toMatchObject({
    code: "incomplete",
    message:
      'sketch "visitors" lacks events of region us from 1970-03-22T00:00:00.010Z to 1970-03-22T23:59:59.990Z ' +
      `(deleted: ${GAP_CAUSES.deleted}), and has 1 more gap in that range; ` +
      "ask with from=1970-03-23T00:00:00.000Z, or with partial=true for what there is; " +
      "once the events are sent again or written off, use DELETE /v1/sketches/visitors/gaps",
  });
});

describe("for any range and gaps", () => {
  const time = fc.integer({ min: 60 * 48, max: 100 * 48 }).map((halves) => (halves * HOUR) / 2);
  const range = fc.tuple(time, time).map((ends) => ends.sort((a, b) => a - b));
  const gap = fc
    .tuple(
      time,
      fc.integer({ min: 1, max: day(3) }),
      fc.constantFrom(...Object.keys(GAP_CAUSES)),
      fc.boolean(),
    )
    .map(([to, length, cause, isPeers]) =>
      gapOf(
        ["before_start", "expired"].includes(cause) ? -Infinity : to - length,
        to,
        cause,
        isPeers ? "us" : "",
      ),
    );
  const series = fc
    .tuple(fc.constantFrom(HOUR, day(1), day(7)), fc.constantFrom("UTC", "America/New_York"))
    .map(([ms, zone]) => rolling(ms, zone));
  const scope = fc
    .tuple(range, fc.boolean(), fc.boolean(), fc.option(series, { nil: undefined, freq: 2 }))
    .map(([[from, to], hasFrom, hasTo, series]) => ({
      ...(hasFrom && { from }),
      ...(hasTo && { to }),
      series,
    }));
  const horizon = fc.constantFrom(HORIZON, HORIZON, day(75));
  const check = (holds) =>
    fc.assert(fc.property(scope, fc.array(gap, { maxLength: 3 }), horizon, holds), {
      seed: 12,
      numRuns: 400,
    });

  /** The slow reference implementation: the start of each window that the total or a row covers. */
  function windowsAsked({ from, to = NOW + DAY, series }) {
    if (from === to) return [];
    let first = from === undefined ? HORIZON : Math.floor(from / HOUR) * HOUR;
    if (from !== undefined && series)
      first = Math.min(first, spansOf(sketch, series, { from: first, to: NOW + DAY }, -Infinity)[0].from);
    // With no from, a to that has expired still asks for something.
    if (first >= to) return [to - HOUR];
    return Array.from({ length: Math.ceil((to - first) / HOUR) }, (_, index) => first + index * HOUR);
  }

  test("an answer is complete exactly if none of its windows is missing, and lists each missing one", () => {
    check((scope, gaps, horizon) => {
      const isIn = (some) => (start) => some.some(({ from, to }) => from < start + HOUR && to > start);
      const missing = windowsAsked(scope).filter((start) => start < horizon || isIn(gaps)(start));
      const coverage = coverageFor(scope, gaps, { horizon });
      expect(coverage.complete).toBe(missing.length === 0);
      expect(missing.every(isIn(coverage.gaps))).toBe(true);
      if (coverage.complete) expect(coverage.error).toBeUndefined();
    });
  });

  test("the from that an error suggests gets a complete answer", () => {
    check((scope, gaps, horizon) => {
      const { error } = coverageFor(scope, gaps, { horizon });
      if (!error) return;
      const from = Date.parse(/ from=(\S+),/.exec(error.message)[1]);
      const to = error.message.includes("a later range") ? undefined : scope.to;
      expect(from).toBeLessThan(to ?? Infinity);
      expect(outcome(coverageFor({ ...scope, from, to }, gaps, { horizon }))).toBe("complete");
    });
  });
});
