import { setImmediate } from "node:timers/promises";
import { SketchdError } from "@sketchd/core";
import fc from "fast-check";
import { Batcher, retry, Semaphore, withPermit, withTimeout } from "./index.ts";

const backoffMs = { first: 1, longest: 1 };
const failing = (errors) => async () => (errors.length > 0 ? Promise.reject(errors.shift()) : "done");
const outage = (options?) => new SketchdError("unavailable", "out", options);

describe("retry", () => {
  test("repeats an attempt while its error says that a retry may help", async () => {
    const retried = [];
    const errors = [outage(), new SketchdError("not_found", "not yet", { canRetry: true })];
    const onRetry = ({ code }) => retried.push(code);
    expect(await retry(failing(errors), { backoffMs, onRetry })).toBe("done");
    expect(retried).toEqual(["unavailable", "not_found"]);
  });

  test.each([outage({ canRetry: false }), new SketchdError("uncertain", "maybe"), new TypeError("a bug")])(
    "throws %s at once",
    (error) => expect(retry(failing([error]), { backoffMs })).rejects.toBe(error),
  );

  test.each([{ signal: AbortSignal.abort() }, { withinMs: 0 }])(
    "makes just one attempt with %o",
    async (limit) => {
      const error = outage();
      await expect(retry(failing([]), limit)).resolves.toBe("done");
      await expect(retry(failing([error]), limit)).rejects.toBe(error);
    },
  );
});

describe("Batcher", () => {
  test("keeps the order, the size bound and each item's own result, one flush at a time", async () => {
    await fc.assert(
      fc.asyncProperty(fc.array(fc.tuple(fc.integer({ min: 1, max: 12 }), fc.boolean())), async (adds) => {
        const batches = [];
        let [flushing, flushingMax] = [0, 0];
        const flush = async (items) => {
          flushingMax = Math.max(flushingMax, ++flushing);
          batches.push([...items]);
          await setImmediate();
          flushing--;
          return items.map((item) => -item);
        };
        const batcher = new Batcher(flush, { sizeMax: 10, sizeOf: (item) => item });
        const results = [];
        for (const [item, thenWait] of adds) {
          results.push(batcher.add(item));
          if (thenWait) await setImmediate();
        }
        expect(await Promise.all(results)).toEqual(adds.map(([item]) => -item));
        expect(batches.flat()).toEqual(adds.map(([item]) => item));
        expect(batches.filter((each) => each.length > 1 && each.reduce((a, b) => a + b) > 10)).toEqual([]);
        expect(flushingMax).toBeLessThanOrEqual(1);
      }),
      { seed: 1 },
    );
  });

  test("a failed flush fails its own batch only", async () => {
    const flush = async (items) => (items.includes("bad") ? Promise.reject(outage()) : items);
    const batcher = new Batcher(flush, { sizeMax: 2 });
    const settled = await Promise.allSettled(["a", "bad", "c"].map((item) => batcher.add(item)));
    expect(settled.map(({ status }) => status)).toEqual(["rejected", "rejected", "fulfilled"]);
  });

  test("a concurrent flush does not wait for a slow one", async () => {
    const flush = (items) => (items[0] === "slow" ? new Promise(() => {}) : Promise.resolve(items));
    const batcher = new Batcher(flush, { sizeMax: 1, isConcurrent: true });
    void batcher.add("slow");
    expect(await batcher.add("quick")).toBe("quick");
  });
});

test("a wait for a permit can be given up, and then neither runs its task nor keeps the permit", async () => {
  const [semaphore, stop, ran] = [new Semaphore(1), new AbortController(), []];
  const [, release] = await semaphore.acquire();
  const waiting = withPermit(semaphore, async () => ran.push("given up"), stop.signal);
  stop.abort();
  await expect(waiting).rejects.toMatchObject({ code: "unavailable" });
  release();
  await withPermit(semaphore, async () => ran.push("next"), new AbortController().signal);
  expect(ran).toEqual(["next"]);
});

test("withTimeout passes a result on, or names who did not answer", async () => {
  expect(await withTimeout(60_000, "Kafka", Promise.resolve(1))).toBe(1);
  await expect(withTimeout(1, "Kafka", new Promise(() => {}))).rejects.toThrow("Kafka did not answer");
});
