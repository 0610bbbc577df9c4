import { Timeline } from "./timeline.ts";

test("however far behind a reader is, a sample lies within a fraction of that distance", () => {
  const timeline = new Timeline();
  const now = 6 * 3_600_000;
  for (let time = 0; time <= now; time += 250) timeline.push({ time });
  for (let behind = 250; behind < now; behind *= 1.3) {
    const found = timeline.newest(({ time }) => time <= now - behind);
    expect(now - found.time).toBeLessThan(1.5 * behind + 250);
  }
  let held = 0;
  timeline.newest(() => ++held < 0);
  expect(held).toBe(64);
});
