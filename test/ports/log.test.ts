import { LIMITS, positionAt } from "@sketchd/core";
import { until } from "../support/index.ts";
import { describeEach } from "./implementations.ts";

const values = (...texts) => texts.map((text) => Buffer.from(text));
const texts = (records) => records.map(({ value }) => Buffer.from(value).toString());

async function slicesBetween(log, partition, from, end) {
  const slices = [];
  for await (const slice of log.read(positionAt(partition, from), new AbortController().signal)) {
    slices.push(slice);
    if (slice.next.offset >= end) break;
  }
  return slices;
}

async function recordsBetween(log, partition, from, end) {
  return (await slicesBetween(log, partition, from, end)).flatMap(({ records }) => records);
}

describeEach("Log", (subject) => {
  test("keeps each partition's values apart and in order, with rising offsets and the time of arrival", async () => {
    const { log } = subject.ports;
    expect(await log.ends([0, 1, 2])).toEqual([0, 0, 0]);
    const before = Date.now();
    await log.append(0, values("a", ""));
    const otherEnd = await log.append(2, values("other"));
    const end = await log.append(0, values("c"));
    const after = Date.now();

    const records = await recordsBetween(log, 0, 0, end);
    expect(texts(records)).toEqual(["a", "", "c"]);
    for (const [at, { offset, appendTime }] of records.entries()) {
      expect(offset).toBeLessThan(records[at + 1]?.offset ?? end);
      expect(appendTime).toBeGreaterThanOrEqual(before);
      expect(appendTime).toBeLessThanOrEqual(after);
    }
    expect(texts(await recordsBetween(log, 2, 0, otherEnd))).toEqual(["other"]);
    expect(await log.ends([2, 1, 0])).toEqual([otherEnd, 0, end]);
  });

  test("reads from the middle of an append", async () => {
    const { log } = subject.ports;
    const end = await log.append(0, values("a", "b", "c"));
    const [, second] = await recordsBetween(log, 0, 0, end);
    expect(texts(await recordsBetween(log, 0, second.offset, end))).toEqual(["b", "c"]);
  });

  test("gives each of many concurrent appends an offset past its own values", async () => {
    const { log } = subject.ports;
    const ends = await Promise.all(
      Array.from({ length: 50 }, (_, id) => log.append(1, values(`${id}`, `${id}`))),
    );
    const records = await recordsBetween(log, 1, 0, Math.max(...ends));
    expect(records).toHaveLength(100);
    for (const { offset, value } of records) expect(offset).toBeLessThan(ends[Number(Buffer.from(value))]);
  });

  test("carries values of the largest size, in bounded slices", async () => {
    const { log } = subject.ports;
    const large = Array.from({ length: 48 }, (_, at) => Buffer.alloc(LIMITS.recordBytes, at));
    const slices = await slicesBetween(log, 0, 0, await log.append(0, large));
    expect(slices.length).toBeGreaterThan(1);
    const records = slices.flatMap(({ records }) => records);
    expect(records.map(({ value }, at) => large[at].equals(value))).toEqual(large.map(() => true));
  });

  test("wakes readers that wait at the end, and lets them return on abort", async () => {
    const { log } = subject.ports;
    const stop = new AbortController();
    const seen = [[], []];
    const readers = seen.map(async (mine) => {
      for await (const { records } of log.read(positionAt(0, 0), stop.signal)) mine.push(...texts(records));
    });
    for (const text of ["a", "b"]) {
      await log.append(0, values(text));
      await until(() => seen.every((mine) => mine.includes(text)), `both readers to see ${text}`);
    }
    stop.abort();
    await Promise.all(readers);
    expect(seen.map((mine) => mine.join())).toEqual(["a,b", "a,b"]);
  });

  test("refuses to read from past the end", async () => {
    const { log } = subject.ports;
    const end = await log.append(0, values("a"));
    await expect(slicesBetween(log, 0, end + 1, end + 2)).rejects.toMatchObject({ code: "unreadable" });
  });

  test("keeps what was not released, and its offsets, across a restart", async () => {
    const released = await subject.ports.log.append(0, values("a", "b"));
    const end = await subject.ports.log.append(0, values("c"));
    await subject.ports.log.release(positionAt(0, released));
    await subject.restart();

    const { log } = subject.ports;
    expect(await log.ends([0])).toEqual([end]);
    expect(texts(await recordsBetween(log, 0, released, await log.append(0, values("d"))))).toEqual([
      "c",
      "d",
    ]);
  });
});
