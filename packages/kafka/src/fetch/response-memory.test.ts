import { FetchAccount } from "./budget.ts";
import { ResponseMemory } from "./response-memory.ts";

const MiB = 1024 * 1024;

function response(...sizes: number[]) {
  const buffer = Buffer.alloc(
    sizes.reduce((a, b) => a + b),
    7,
  );
  let at = 0;
  const parts = sizes.map((size) => buffer.subarray(at, (at += size)));
  return { buffer, parts, memory: new ResponseMemory(parts) };
}

test("a stalled reader of a few bytes doesn't keep a large response alive", () => {
  const { buffer, parts, memory } = response(8, 4 * MiB);
  const [stalled, busy] = parts.map((part) => memory.hold(part, new FetchAccount()));
  busy.release(false);
  expect([buffer.length, [...stalled.bytes]]).toEqual([0, Array(8).fill(7)]);
  stalled.release(false);
});

test("a view keeps the whole response alive, and is charged for all of it", () => {
  const { buffer, parts, memory } = response(24 * MiB, 48 * MiB);
  const account = new FetchAccount();
  const [stalled, busy] = parts.map((part) => memory.hold(part, account));
  busy.release(false);
  expect([buffer.length, account.admits(false)]).toEqual([72 * MiB, false]);
  stalled.release(false);
  expect([buffer.length, account.admits(false)]).toEqual([0, true]);
});
