import { memory } from "@sketchd/async";
import { DiscontinuityError, LIMITS, ownGap, positionAt, SketchdError } from "@sketchd/core";
import {
  decodeProgress,
  encodeProgress,
  noteGaps,
  startOfProgress,
} from "../../services/query/src/outputs/topics/progress.ts";
import { until } from "../support/index.ts";
import { hour, withOutput } from "./rig.ts";

const HOURLY = { by: ["page"], step: "1h" };
const gapIn = (number: number) => ownGap("deleted", hour(number) + 1, hour(number) + 2, 0);
const committed = ({ topic }, holds) =>
  until(() => holds(decodeProgress(topic.metadata)), "a commit", 20_000);

test.concurrent("a step waits for asOf, and a total sends zeros for empty steps", () =>
  withOutput({ step: "1h" }, async (rig) => {
    await Promise.all([rig.add("/a", "xy", hour(0)), rig.add("/a", "x", hour(2))]);
    rig.coverage.asOf = hour(3) - 1;
    rig.start();
    await rig.expectNext("all 0: 2", "all 1: 0");
    await rig.logs(`has not reached the end of the step, ${new Date(hour(3)).toJSON()}`);
    await rig.add("/b", "y", hour(2));
    rig.coverage.asOf = hour(4);
    await rig.expectNext("all 2: 2", "all 3: 0");
  }),
);

test.concurrent("a cell that arrives while its step is read is sent afterwards, with only its own row", () =>
  withOutput(HOURLY, async (rig) => {
    await Promise.all([rig.add("/a", "x", hour(0)), rig.add("/b", "x", hour(0))]);
    rig.afterSelect = async ({ unions }) => {
      if (!unions) return;
      rig.afterSelect = async () => {};
      await rig.add("/b", "y", hour(0));
    };
    rig.start();
    await rig.expectNext("/a 0: 1", "/b 0: 1", "/b 0: 2");
  }),
);

test.concurrent("a late cell changes every rolling row that reads it", () =>
  withOutput({ ...HOURLY, rolling: "3h" }, async (rig) => {
    await rig.add("/a", "x", hour(0));
    rig.start();
    await rig.expectNext("/a 0: 1", "/a 1: 1", "/a 2: 1");
    await rig.add("/a", "y", hour(1));
    await rig.expectNext("/a 1: 2", "/a 2: 2", "/a 3: 1");
  }),
);

test.concurrent("a late peer makes a step incomplete until it has caught up", () =>
  withOutput(
    HOURLY,
    async (rig) => {
      await Promise.all([0, 1, 2].map((number) => rig.add("/a", "x", hour(number))));
      // The last step has only just ended here, so it still waits for the peer.
      rig.coverage = { asOf: hour(3) + 1000, peers: { us: { asOf: hour(2) - 1 } } };
      rig.start();
      await rig.expectNext("/a 0: 1", "/a 1: 1?");
      await committed(rig, ({ sentUntil }) => sentUntil === hour(2));
      await rig.stop();
      rig.coverage.peers = { us: { asOf: hour(3) } };
      rig.start();
      await rig.expectNext("/a 1: 1", "/a 2: 1");
    },
    ["us"],
  ),
);

test.concurrent("a gap makes its step incomplete, also if it is accepted while nobody runs the output", () =>
  withOutput(HOURLY, async (rig) => {
    await Promise.all([0, 1, 2].map((number) => rig.add("/a", "x", hour(number))));
    rig.start();
    await rig.expectNext("/a 0: 1", "/a 1: 1", "/a 2: 1");
    // The owner dies as soon as it has sent the record.
    const { commit } = rig.topic;
    rig.topic.commit = async (...args) => rig.topic.records.length > 3 || commit(...args);
    rig.coverage.gaps = [gapIn(1)];
    await rig.expectNext("/a 1: 1?");
    await rig.stop();
    [rig.coverage, rig.topic.commit] = [{}, commit];
    rig.start();
    await rig.expectNext("/a 1: 1");
  }),
);

test.concurrent("a gap that appears while a step is read makes it incomplete", () =>
  withOutput(HOURLY, async (rig) => {
    await rig.add("/a", "x", hour(0));
    rig.afterSelect = async () => void (rig.coverage.gaps = [gapIn(0)]);
    rig.start();
    await until(() => rig.sent().length > 0, "a record");
    expect(new Set(rig.sent())).toEqual(new Set(["/a 0: 1?"]));
  }),
);

test.concurrent(
  "a step that retain has cut is sent as incomplete if it is new, and otherwise not again",
  () =>
    withOutput({ ...HOURLY, step: "1h", rolling: "2h" }, async (rig) => {
      await Promise.all([0, 1, 2].map((number) => rig.add("/a", `${number}`, hour(number))));
      rig.coverage.asOf = hour(2);
      rig.start();
      await rig.expectNext("/a 0: 1", "/a 1: 2");
      await committed(rig, ({ sentUntil }) => sentUntil === hour(2));
      await rig.stop();
      await rig.add("/a", "late", hour(1));
      rig.coverage = { asOf: hour(4), horizon: hour(2) };
      rig.start();
      await rig.expectNext("/a 2: 1?", "/a 3: 1");
      await committed(rig, ({ sentUntil }) => sentUntil === hour(4));
      await rig.add("/a", "x", hour(2));
      await rig.expectNext("/a 3: 2");
    }),
);

test.concurrent("a row that was sent without a commit, and then deleted, is retracted", () =>
  withOutput(HOURLY, async (rig) => {
    await Promise.all([rig.add("/a", "x", hour(1)), rig.add("/b", "x", hour(1))]);
    rig.coverage.asOf = hour(1);
    rig.start();
    await committed(rig, (progress) => progress?.sentUntil === hour(1));
    const { commit } = rig.topic;
    rig.topic.commit = async () => {};
    rig.coverage.asOf = hour(2);
    await rig.expectNext("/a 1: 1", "/b 1: 1");
    await rig.stop();
    await rig.remove("/b");
    // The next owner notes the deletion before the step has finished for it.
    [rig.coverage.asOf, rig.topic.commit] = [hour(1), commit];
    rig.start();
    await committed(rig, ({ lastDeletion }) => lastDeletion > 0);
    rig.coverage.asOf = hour(2);
    await rig.expectNext("/b 1: gone", "/a 1: 1");
  }),
);

test.concurrent("a changed question that is undone before its first commit gets its rows back", () =>
  withOutput(HOURLY, async (rig) => {
    await Promise.all([rig.add("/a", "x", hour(0)), rig.add("/b", "xy", hour(0))]);
    rig.start();
    await rig.expectNext("/a 0: 1", "/b 0: 2");
    await committed(rig, (progress) => progress?.sentUntil > hour(1));
    await rig.stop();
    // The owner dies as soon as it has sent the records.
    const { commit } = rig.topic;
    rig.topic.commit = async (...args) => rig.topic.records.length > 2 || commit(...args);
    rig.start({ min: 2 });
    await rig.expectNext("/a 0: gone", "/b 0: 2");
    await rig.stop();
    rig.topic.commit = commit;
    rig.start();
    await rig.expectNext("/a 0: 1", "/b 0: 2");
  }),
);

test.concurrent.each([
  ["groups", HOURLY, { page: "/a" }, ["/a 1: gone", "/a 2: 1"], ["/a 0: gone", "/a 2: gone"]],
  ["a total", { step: "1h" }, {}, ["all 1: 0?", "all 2: 1"], ["all 0: 0?", "all 2: 0"]],
])(
  "whole rows of %s stay in the topic if a new sketch lacks their events",
  (_, output, group, first, later) =>
    withOutput(output, async (rig) => {
      // A former sketch's output has sent these.
      for (const [number, complete] of [true, false].entries()) {
        const key = JSON.stringify({ output: "out", group, start: new Date(hour(number)) });
        rig.topic.records.push({ key, value: JSON.stringify({ count: 7, complete }) });
      }
      await rig.expectNext(...rig.sent());
      await rig.add("/a", "x", hour(2));
      rig.coverage = { asOf: hour(3), gaps: [ownGap("before_start", -Infinity, hour(2), 0)] };
      rig.start();
      await rig.expectNext(...first);
      await rig.remove("/a");
      await rig.expectNext(...later);
    }),
);

test.concurrent("a new owner knows the top rows that were sent", () =>
  withOutput({ ...HOURLY, top: 2 }, async (rig) => {
    await Promise.all([rig.add("/a", "xyz", hour(0)), rig.add("/b", "x", hour(0))]);
    rig.start();
    await rig.expectNext("/a 0: 3", "/b 0: 1");
    await committed(rig, (progress) => progress?.sentUntil > hour(1));
    await rig.stop();
    await rig.add("/c", "xy", hour(0));
    rig.start();
    await rig.expectNext("/c 0: 2", "/b 0: gone");
  }),
);

test.concurrent("after lost deltas every step is sent again, and a failed write is repeated", () =>
  withOutput(HOURLY, async (rig) => {
    await rig.add("/a", "x", hour(0));
    rig.start();
    await rig.expectNext("/a 0: 1");
    await committed(rig, (progress) => progress?.sentUntil > hour(1));
    await rig.stop();
    const [{ read }, { openWriter }] = [rig.deltas, rig.topic];
    rig.deltas.read = () => {
      rig.deltas.read = read;
      rig.topic.openWriter = async () => {
        rig.topic.openWriter = openWriter;
        return { write: () => Promise.reject(new SketchdError("unavailable", "no leader")), close() {} };
      };
      throw new DiscontinuityError("deltas", { cause: "trimmed", from: positionAt(0), to: positionAt(0, 9) });
    };
    rig.start();
    await rig.logs("no leader");
    await rig.expectNext("/a 0: 1");
  }),
);

describe("with little memory", () => {
  // An output's sets get a thirty-second of the limit. The pool stays large, since the overhead is negative.
  beforeAll(() => memory.configure({ limitBytes: 32 * 300, overheadBytes: -(2 ** 30), uses: [] }));

  test("more changes than fit send the whole step", () =>
    withOutput(HOURLY, async (rig) => {
      await rig.add("/a", "x", hour(0));
      rig.start();
      await rig.expectNext("/a 0: 1");
      await committed(rig, (progress) => progress?.sentUntil > hour(1));
      await rig.stop();
      const pages = [..."bcdefg"].map((name) => `/${name}`);
      for (const page of pages) await rig.add(page, "x", hour(0));
      rig.start();
      await rig.expectNext(...["/a", ...pages].map((page) => `${page} 0: 1`));
    }));

  test("top rows that were forgotten are read back", () =>
    withOutput({ ...HOURLY, top: 1 }, async (rig) => {
      const hours = [0, 1, 2, 3, 4];
      for (const number of hours) await rig.add("/a", "x", hour(number));
      rig.start();
      await rig.expectNext(...hours.map((number) => `/a ${number}: 1`));
      await rig.stop();
      for (const number of [0, 4]) await rig.add("/b", "xy", hour(number));
      rig.start();
      await rig.expectNext("/b 0: 2", "/a 0: gone", "/b 4: 2", "/a 4: gone");
    }));
});

test("a commit fits Kafka's metadata with the most shards and many gaps, and never moves an offset forwards", () => {
  const offsets = Array.from({ length: LIMITS.shards }, (_, shard) => 2 ** 40 + shard * 1_000_003);
  const progress = startOfProgress("0123456789abcdef", offsets);
  noteGaps(progress, [...Array(200).keys()].map(gapIn));
  const metadata = encodeProgress(progress);
  const decoded = decodeProgress(metadata)!;
  expect(metadata.length).toBeLessThanOrEqual(4096);
  expect(
    decoded.offsets.filter((offset, shard) => !(offset <= offsets[shard] && offset > 0.99 * offsets[shard])),
  ).toEqual([]);
  expect({ ...decoded, offsets }).toEqual(progress);
  expect(decodeProgress(encodeProgress({ ...progress, offsets: [7, 2 ** 40 + 1] }))!.offsets).toEqual([
    7,
    2 ** 40 + 1,
  ]);
  expect(decodeProgress("not base64 of a commit")).toBeUndefined();
});
