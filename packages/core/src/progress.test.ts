import { LIMITS } from "./limits.ts";
import { decodeProgress, decodeRejection, encodeProgress } from "./progress.ts";
import { OUTCOMES } from "./tally.ts";

test("the positions of as many sketches as a source may have fit Kafka's metadata, and read back", () => {
  const large = 2 ** 48;
  const tally = Object.fromEntries(OUTCOMES.map((outcome, index) => [outcome, large + index]));
  const progress = new Map(
    Array.from({ length: LIMITS.sketchesPerSource }, (_, index) => [
      String(index).padStart(10, "f"),
      { offset: large, tally, lost: large, lostAt: Date.UTC(2100, 0) },
    ]),
  );
  const rejection = { offset: large, noticedAt: Date.UTC(2100, 0), reason: "é".repeat(3000) };
  const metadata = encodeProgress(progress, rejection);
  expect(metadata.length).toBeLessThanOrEqual(4096);
  expect(decodeProgress(metadata)).toEqual(progress);
  expect(decodeRejection(metadata)).toEqual({ ...rejection, reason: expect.stringMatching(/^é+$/) });
});
