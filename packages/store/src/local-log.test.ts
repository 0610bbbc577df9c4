import { positionAt, SketchdError } from "@sketchd/core";
import { tempDir } from "@sketchd/test/support";
import { openDisk, openLocalLog } from "./index.ts";

// The tests for every Log are in test/ports. These cover what is specific to the local one.

const values = (...texts) => texts.map((text) => Buffer.from(text));

async function firstSlice(log, from) {
  for await (const { records } of log.read(positionAt(0, from), new AbortController().signal)) {
    return records.map(({ offset, value }) => `${offset}:${Buffer.from(value)}`);
  }
}

let directory, disk, store;
async function open() {
  disk = await openDisk(directory);
  store = disk.store("log");
}
beforeEach(() => {
  directory = tempDir();
  return open();
});
afterEach(() => disk.close());

test("concurrent appends share a write, and each learns its own end", async () => {
  let writes = 0;
  const log = await openLocalLog({ ...store, write: (changes) => (writes++, store.write(changes)) });
  const ends = await Promise.all(
    [values("a"), values("b", "c"), values("d")].map((some) => log.append(0, some)),
  );
  expect({ ends, writes }).toEqual({ ends: [1, 3, 4], writes: 1 });
});

test.each([
  ["a small write from memory", 1, 0],
  ["a large append a part at a time", 10, 0],
])("a reader that waits at the end gets %s", async (_what, count, expectedReads) => {
  let reads = 0;
  const log = await openLocalLog({ ...store, range: (from, to) => (reads++, store.range(from, to)) });
  reads = 0;
  const value = "x".repeat(512 * 1024);
  const [slice] = await Promise.all([firstSlice(log, 0), log.append(0, values(...Array(count).fill(value)))]);
  expect([slice[0] === `0:${value}`, slice.length < 10, reads]).toEqual([true, true, expectedReads]);
});

test("release deletes at once, and offsets go on after it and a restart", async () => {
  const log = await openLocalLog(store);
  await log.append(0, values(...Array.from({ length: 10_500 }, () => "old"), "kept"));
  await log.append(11, values("other"));
  await Promise.all([log.release(positionAt(0, 10_500)), log.release(positionAt(0, 3))]);
  await expect(firstSlice(log, 10_499)).rejects.toMatchObject({ code: "unreadable" });
  expect(await firstSlice(log, 10_500)).toEqual(["10500:kept"]);

  await log.release(positionAt(0, 99_999));
  const keys = [];
  for await (const page of store.range("record/0/", "record/00")) keys.push(...page);
  expect(keys).toEqual([]);

  await disk.close();
  await open();
  const reopened = await openLocalLog(store);
  expect(await reopened.ends([0, 11, 1])).toEqual([10_501, 1, 0]);
  await expect(firstSlice(reopened, 0)).rejects.toMatchObject({ code: "unreadable" });
  await reopened.append(0, values("new"));
  expect(await firstSlice(reopened, 10_501)).toEqual(["10501:new"]);
});

test("a failed append leaves no hole", async () => {
  let failing = true;
  const write = (changes) =>
    failing ? Promise.reject(new SketchdError("unavailable", "full")) : store.write(changes);
  const log = await openLocalLog({ ...store, write });
  await expect(log.append(0, values("lost"))).rejects.toMatchObject({ code: "unavailable" });
  failing = false;
  expect(await log.append(0, values("next"))).toBe(1);
  expect(await firstSlice(log, 0)).toEqual(["0:next"]);
});

test("a record missing from the disk is an error, not a skip", async () => {
  const log = await openLocalLog(store);
  await log.append(0, values("a", "b", "c"));
  await store.write([["record/0/00000000000001", undefined]]);
  await expect(firstSlice(log, 0)).rejects.toMatchObject({
    code: "unreadable",
    message: expect.stringContaining("no record at offset 1"),
  });
});

test("a large append is written in parts, and a later one waits behind it", async () => {
  const sizes = [];
  const write = async (changes) => void sizes.push(changes.reduce((sum, [, row]) => sum + row.length, 0));
  const log = await openLocalLog({ ...store, write });
  const ends = await Promise.all([
    log.append(0, Array(64).fill(Buffer.alloc(512 * 1024))),
    log.append(0, values("one more")),
  ]);
  expect(ends).toEqual([64, 65]);
  expect(Math.max(...sizes)).toBeLessThan(5 * 2 ** 20);
});
