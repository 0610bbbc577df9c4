import { OUTCOMES } from "../deltas/tally.ts";
import { LIMITS } from "../limits.ts";
import { decodeCursors, decodeRejection, encodeWorkerCommit } from "./worker.ts";

test("the positions of as many sketches as a source may have fit Kafka's metadata, and read back", () => {
  const large = 2 ** 48;
  const tally = Object.fromEntries(OUTCOMES.map((outcome, index) => [outcome, large + index]));
  const position = { topicId: "t".repeat(22), partition: 3, offset: large, epoch: 2 ** 20 };
  const progress = new Map(
    Array.from({ length: LIMITS.sketchesPerSource }, (_, index) => [
      String(index).padStart(10, "f"),
      { position, timestamp: Date.UTC(2100, 0), tally },
    ]),
  );
  const rejection = { offset: large, noticedAt: Date.UTC(2100, 0), reason: "é".repeat(3000) };
  const metadata = encodeWorkerCommit(progress, "d".repeat(10), rejection);
  expect(metadata.length).toBeLessThanOrEqual(4096);
  expect(decodeCursors(metadata, 3, "d".repeat(10))).toEqual(progress);
  expect(decodeRejection(metadata)).toEqual({ ...rejection, reason: expect.stringMatching(/^é+$/) });
});

test("a commit is void under another destination", () => {
  const cursor = { position: { topicId: "t", partition: 0, offset: 5, epoch: 0 }, tally: {} };
  const metadata = encodeWorkerCommit(new Map([["id", cursor]]), "first");
  expect(["first", "second"].map((each) => decodeCursors(metadata, 0, each).size)).toEqual([1, 0]);
});
