import { FlushPace } from "./flush-pace.ts";

/** Each interval is the batches that were folded in it: "b" for backlog, and "l" for a partition's latest. */
function flushesOf(intervals: string[]) {
  const pace = new FlushPace();
  return intervals.flatMap((batches, at) => {
    for (const batch of batches) pace.noteFolded({ isBacklog: batch === "b" });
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
