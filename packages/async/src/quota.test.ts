import { setImmediate } from "node:timers/promises";
import { jest } from "@jest/globals";
import fc from "fast-check";
import { memory, Quota, SLOW_SECONDS, UNMETERED_BYTES } from "./index.ts";

const MiB = 2 ** 20;
memory.configure({ limitBytes: 8 * MiB, overheadBytes: 0, uses: ["posts"] });

test("holders that grow in any order all finish, within the quota and one overdraft", async () => {
  const growths = fc.array(fc.array(fc.integer({ min: 1, max: 3 * MiB }), { maxLength: 6 }), {
    maxLength: 20,
  });
  const property = fc.asyncProperty(growths, fc.scheduler(), async (holders, scheduler) => {
    const quota = new Quota(1 / 2);
    const grants = holders.map(() => quota.open());
    const finished = holders.map(async (chunks, index) => {
      for (const chunk of chunks) {
        await scheduler.schedule(Promise.resolve());
        await grants[index].resize(grants[index].bytes + chunk);
        const metered = grants.map(({ bytes }) => Math.max(bytes - UNMETERED_BYTES, 0));
        expect(metered.reduce((sum, each) => sum + each) - Math.max(...metered)).toBeLessThanOrEqual(4 * MiB);
      }
      await scheduler.schedule(Promise.resolve());
      grants[index].bytes = 0;
    });
    await scheduler.waitFor(Promise.all(finished));
    expect(memory.usedBy("posts")).toBe(0);
  });
  await fc.assert(property, { seed: 1, numRuns: 60 });
});

async function filled() {
  const quota = new Quota(1 / 2);
  const [within, overdrawn] = [quota.open(), quota.open()];
  await Promise.all([within.resize(3 * MiB), overdrawn.resize(6 * MiB)]);
  return { quota, within, overdrawn };
}

test("a small request never waits, a larger one waits its turn, and one that gives up holds up nobody", async () => {
  const { quota, within, overdrawn } = await filled();
  const [large, medium, small] = [quota.open(), quota.open(), quota.open()];
  void large.resize(2 * MiB);
  const waiting = medium.resize(MiB / 2);
  expect(small.resize(UNMETERED_BYTES)).toBeUndefined();
  await setImmediate();
  expect([large.bytes, medium.bytes]).toEqual([0, 0]);
  large.bytes = 0;
  await waiting;
  expect([large.bytes, medium.bytes]).toEqual([0, MiB / 2]);
  for (const grant of [within, overdrawn, medium, small]) grant.bytes = 0;
});

test("a client is dropped only if it makes no progress while others wait", async () => {
  const { quota, within, overdrawn } = await filled();
  jest.useFakeTimers();
  const dropped = [];
  within.onSlow = () => (dropped.push("stalled"), (within.bytes = 0));
  overdrawn.onSlow = () => dropped.push("steady");
  jest.advanceTimersByTime(60_000);
  expect(dropped).toEqual([]);

  const waiting = quota.open().resize(2 * MiB);
  for (let second = 0; second <= SLOW_SECONDS; second++) {
    overdrawn.bytes += UNMETERED_BYTES / 2;
    jest.advanceTimersByTime(1000);
  }
  jest.useRealTimers();
  await waiting;
  expect(dropped).toEqual(["stalled"]);
});

test("a client that sends slowly but steadily does not keep the overdraft from those that wait", async () => {
  const quota = new Quota(1 / 2);
  const [slow, halfRead] = [quota.open(), quota.open()];
  await halfRead.resize(4 * MiB);
  await slow.resize(MiB);
  slow.onSlow = () => {};
  jest.useFakeTimers();
  const waiting = halfRead.resize(6 * MiB);
  jest.advanceTimersByTime(1000);
  jest.useRealTimers();
  await waiting;
  expect([slow.bytes, halfRead.bytes]).toEqual([MiB, 6 * MiB]);
});
