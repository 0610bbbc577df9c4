import { jest } from "@jest/globals";
import { SketchdError } from "@sketchd/core";
import { Gauges } from "./gauges.ts";

const never = new AbortController().signal;
const whole = (count) => ({ rows: [{ values: [], count }], asOf: 1500 });
const samplesIn = (text) => text.split("\n").filter((line) => /^\w/.test(line));

function gaugesOf(readers) {
  const log = { warn: jest.fn(), error: jest.fn() };
  const outputs = Object.keys(readers).map((name) => ({ name, by: [], metrics: name !== "toTopic" }));
  return { gauges: new Gauges(outputs, ({ name }) => readers[name](), log), log };
}

test("an output that fails or is slow is left out, and the others are not", async () => {
  const { gauges, log } = gaugesOf({
    down: () => Promise.reject(new SketchdError("unavailable", "shard 3 has no owner")),
    bug: () => Promise.reject(new TypeError("oops")),
    slow: () => new Promise(() => {}),
    well: async () => whole(7),
    toTopic: async () => whole(1),
  });
  expect(samplesIn(await gauges.scrape(AbortSignal.timeout(1)))).toEqual([
    'sketchd_distinct{output="well"} 7',
    'sketchd_output_complete{output="down"} 0',
    'sketchd_output_complete{output="bug"} 0',
    'sketchd_output_complete{output="slow"} 0',
    'sketchd_output_complete{output="well"} 1',
    'sketchd_output_as_of_timestamp_seconds{output="well"} 1.5',
  ]);
  expect(log.warn).toHaveBeenCalledWith(
    { output: "down", reason: "shard 3 has no owner" },
    expect.anything(),
  );
  expect(log.error.mock.calls).toEqual([[{ output: "bug", err: expect.any(TypeError) }, expect.anything()]]);
});

test("scrapes share a count that is in flight, also one that was given up, but no finished one", async () => {
  const finishes = [];
  const { gauges } = gaugesOf({ o: () => new Promise((resolve) => finishes.push(resolve)) });
  await gauges.scrape(AbortSignal.abort());
  const scrapes = [gauges.scrape(never), gauges.scrape(never)];
  expect(finishes).toHaveLength(1);
  finishes[0](whole(1));
  for (const text of await Promise.all(scrapes)) expect(text).toContain('sketchd_distinct{output="o"} 1\n');
  const next = gauges.scrape(never);
  finishes[1](whole(2));
  expect(await next).toContain('sketchd_distinct{output="o"} 2\n');
});
