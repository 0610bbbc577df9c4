import { FlushPace } from "./flush-pace.ts";

/** Each interval is the batches that were folded in it: "b" for backlog, and "l" for a partition's latest. */
function flushesOf(intervals: string[]) {
  const pace = new FlushPace();
  return intervals.flatMap((batches, at) => {
    for (const batch of batches) pace.noteFolded({ isBacklog: batch === "b", count: 1 });
    return pace.endInterval() ? [at] : [];
  });
}

test("a backlog is flushed in every eighth interval", () => {
  expect(flushesOf(Array(20).fill("bb"))).toEqual([7, 15]);
});

test("a backlog holds back no partition that has caught up", () => {
  expect(flushesOf(["b", "blb", "l", "b"])).toEqual([1, 2]);
});

test("a backlog that stalls is flushed at once", () => {
  expect(flushesOf(["b", "b", "", ""])).toEqual([2, 3]);
});

test("an early flush is wanted only for records that no flush has taken", () => {
  const pace = new FlushPace();
  expect(pace.wantsEarlyFlush).toBe(false);
  pace.noteFolded({ isBacklog: false, count: 1 });
  expect(pace.wantsEarlyFlush).toBe(true);
  pace.noteFlushed();
  expect(pace.wantsEarlyFlush).toBe(false);
});

test("a backlog is not flushed early, however few records it has", () => {
  const pace = new FlushPace();
  pace.noteFolded({ isBacklog: true, count: 1 });
  expect(pace.wantsEarlyFlush).toBe(false);
  pace.noteFolded({ isBacklog: false, count: 1 });
  expect(pace.wantsEarlyFlush).toBe(true);
});

test("early flushes get rarer as the load grows, end under a heavy one, and come back after it", () => {
  const pace = new FlushPace();
  const pauses = [1000, 2000, 10_000, 20_000, 1000, 1000].map((perSecond) => {
    pace.endInterval();
    pace.noteFolded({ isBacklog: false, count: perSecond / 4 });
    return pace.wantsEarlyFlush && pace.earlyPauseMs;
  });
  expect(pauses).toEqual([15, 20, 100, false, false, 15]);
});
