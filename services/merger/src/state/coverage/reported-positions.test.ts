import { pb } from "@sketchd/proto";
import fc from "fast-check";
import { ReportedPositions } from "./reported-positions.ts";

const NOW = 10_000_000;
const at = (offset, timestamp, more = {}) => ({
  topic: "clicks",
  partitions: 1,
  position: { topicId: "first", partition: 0, offset, epoch: 0, ...more },
  isBeginning: false,
  timestamp,
});
const beginning = (...args) => ({ ...at(...args), isBeginning: true });

/** Every report meets a shard that was just restored from its checkpoint. */
function gapsAfter(reports, hasFormat1 = true) {
  let stored = [];
  return reports.flatMap((report) => {
    const progress = new ReportedPositions(stored);
    const gaps = progress.apply(report, NOW, hasFormat1);
    stored = pb.SketchState.decode(
      pb.SketchState.encode({ readTopics: progress.toStored() }).finish(),
    ).readTopics;
    return gaps.map(({ cause, from, to, offsets }) => [cause, from, to, offsets]);
  });
}

const READ = [beginning(0, 100), at(50, 500_000)];

test.each([
  ["a whole topic", READ, []],
  ["a topic whose head is gone", [beginning(7, 700)], [["before_start", -Infinity, 701, 0]]],
  [
    "a second reading of what was read",
    [...READ, beginning(20, 200), at(30, 300), beginning(50, 600_000)],
    [],
  ],
  ["records deleted unread", [...READ, beginning(80, 800_000)], [["deleted", 500_000, 800_001, 30]]],
  [
    "the same, with timestamps that run backwards",
    [...READ, beginning(80, 100)],
    [["deleted", -Infinity, NOW + 1, 30]],
  ],
  [
    "a partition that was added",
    [...READ, beginning(9, 900_000, { partition: 1 })],
    [["deleted", 500_000, 900_001, 9]],
  ],
  ["a truncation", [...READ, at(45, 600_000, { epoch: 2 }), beginning(45, 700_000, { epoch: 2 })], []],
  [
    "a truncation that was then trimmed",
    [...READ, beginning(45, 600_000, { epoch: 2 })],
    [["deleted", 500_000, 600_001, 0]],
  ],
  [
    "a topic that was created again, and a late report of the old one",
    [
      ...READ,
      beginning(0, 900_000, { topicId: "second" }),
      at(60, 600_000),
      at(5, 950_000, { topicId: "second" }),
    ],
    [["recreated", 500_000, 900_001, 0]],
  ],
  [
    "a move to another topic and back",
    [...READ, { ...beginning(0, 5, { topicId: "other" }), topic: "views" }, at(60, 1)],
    [],
  ],
  [
    "a reset that skips records",
    [...READ, { ...at(900, undefined, { epoch: -1 }), isReset: true }, at(901, 1)],
    [],
  ],
  [
    "a reset that a new sketch starts from",
    [{ ...at(9, undefined, { epoch: -1 }), isReset: true }],
    [["before_start", -Infinity, NOW, 0]],
  ],
  ["a worker whose start the shard never heard of", [at(50, 500)], [["state_lost", -Infinity, NOW, 0]]],
  [
    "a commit of format 1",
    [at(50, undefined, { epoch: -1 }), beginning(20, 200), at(30, 300), beginning(50, 500)],
    [],
  ],
])("the gaps after %s", (_, reports, gaps) => {
  expect(gapsAfter(reports)).toEqual(gaps);
});

test("a commit of format 1 is a loss to a shard that holds nothing of format 1", () => {
  expect(gapsAfter([at(50, undefined, { epoch: -1 })], false)).toEqual([["state_lost", -Infinity, NOW, 0]]);
});

test("the gaps hold just the offsets that were never read, however reports repeat and commits are forgotten", () => {
  const step = fc.record({ action: fc.constantFrom("read", "trim", "forget", "repeat"), size: fc.nat(20) });
  fc.assert(
    fc.property(fc.array(step, { maxLength: 30 }), (steps) => {
      const [reports, read] = [[beginning(0, 0)], new Set()];
      let [start, offset] = [0, 0];
      for (const { action, size } of steps) {
        if (action === "trim") start += size;
        else if (action === "repeat") reports.push(reports[size % reports.length]);
        else if (action === "forget" || offset < start) reports.push(beginning((offset = start), start));
        else if (size > 0) {
          for (const end = offset + size; offset < end; offset++) read.add(offset);
          reports.push(at(offset, offset - 1));
        }
      }
      const gaps = gapsAfter(reports);
      const unread = Array.from({ length: offset }, (_, each) => each).filter((each) => !read.has(each));
      expect(unread.filter((time) => !gaps.some(([, from, to]) => from <= time && time < to))).toEqual([]);
      expect(gaps.reduce((sum, gap) => sum + gap[3], 0)).toBe(unread.length);
    }),
    { seed: 12 },
  );
});
