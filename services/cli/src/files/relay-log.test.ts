import { positionAt } from "@sketchd/core";
import { relayLog } from "./relay-log.ts";

const { signal } = new AbortController();
const readerOf = (log, partition, offset = 0) =>
  log.read(positionAt(partition, offset), signal)[Symbol.asyncIterator]();
const contentOf = ({ value: { records, next } }) => [
  records.map(({ offset, value }) => `${offset} ${value}`),
  next.offset,
];

test("hands each partition's records to its reader, whether it waits or comes later", async () => {
  const log = relayLog();
  expect(await log.append(1, [Buffer.from("a"), Buffer.from("b")])).toBe(2);
  await log.append(0, [Buffer.from("other")]);
  const reader = readerOf(log, 1);
  expect(contentOf(await reader.next())).toEqual([["0 a", "1 b"], 2]);
  const waiting = reader.next();
  await log.append(1, [Buffer.from("c")]);
  expect(contentOf(await waiting)).toEqual([["2 c"], 3]);
  expect(await log.ends([0, 1, 2])).toEqual([1, 3, 0]);
});

test("refuses a replay, which would leave the counts low", async () => {
  const log = relayLog();
  await log.append(0, [Buffer.from("a")]);
  await readerOf(log, 0).next();
  await expect(readerOf(log, 0).next()).rejects.toMatchObject({ code: "unreadable" });
});
