import { setImmediate } from "node:timers/promises";
import fc from "fast-check";
import { memory, MemoryBudget } from "./memory.ts";
import { QuestionMemory } from "./question-memory.ts";

const MiB = 2 ** 20;

describe("a budget", () => {
  function budgetOf(uses) {
    const budget = new MemoryBudget();
    budget.configure({ limitBytes: 400, overheadBytes: 100, uses });
    return budget;
  }

  test("lends the caches what is free, takes it back, and shrinks all shares for indexes", () => {
    const budget = budgetOf(["posts", "caches"]);
    const cache = Object.assign(budget.open("caches"), { bytes: budget.spareBytes });
    budget.addCache(() => (cache.bytes += budget.spareBytes));
    expect(cache.bytes).toBe(300);
    budget.open("posts").bytes = 50;
    expect(cache.bytes).toBe(250);
    budget.open("indexes").bytes = 150;
    expect([cache.bytes, budget.shareOf("posts")]).toEqual([100, 100]);
  });

  test("makes the caches pay for each new peak of resident memory, until it has been low for a minute", () => {
    const budget = budgetOf(["posts", "caches"]);
    const cache = Object.assign(budget.open("caches"), { bytes: 250 });
    budget.addCache(() => (cache.bytes += budget.spareBytes));
    const after = (resident, now = 0) => (
      budget.noteResident(resident, now),
      cache.bytes + budget.spareBytes
    );
    expect([350, 360, 360, 355, 390, 300].map((resident) => after(resident))).toEqual([
      300, 240, 240, 240, 210, 210,
    ]);
    expect([after(1000), cache.bytes, after(300, 60_001)]).toEqual([100, 100, 300]);
  });
});

describe("questions", () => {
  const SHARE = 96 * MiB;
  memory.configure({ limitBytes: SHARE, overheadBytes: 0, uses: ["scans"] });
  const kind = { use: "scans", copies: 1, describe: (limit) => `it needs over ${limit}`, remedy: "ask less" };

  test("of any sizes all finish, and together stay within their share", async () => {
    const size = fc.oneof(fc.nat(MiB), fc.nat(10 * MiB), fc.nat(72 * MiB));
    const loads = fc.array(fc.array(size, { minLength: 1, maxLength: 4 }), { maxLength: 100, size: "max" });
    await fc.assert(
      fc.asyncProperty(fc.constantFrom(0, MiB), loads, async (startBytes, load) => {
        const questions = new QuestionMemory({ ...kind, startBytes });
        let peak = 0;
        const answers = load.map((sizes, index) =>
          questions.run(async (meter) => {
            for (const bytes of sizes) {
              meter.hold(bytes);
              peak = Math.max(peak, memory.usedBy("scans"));
              await setImmediate();
            }
            return index;
          }),
        );
        expect(await Promise.all(answers)).toEqual([...load.keys()]);
        expect(peak).toBeLessThanOrEqual(SHARE);
        expect(memory.usedBy("scans")).toBe(0);
      }),
    );
  });

  test("that are small pass large ones, and one that could never fit is refused", async () => {
    const questions = new QuestionMemory({ ...kind, startBytes: MiB });
    let finish;
    const finished = new Promise((resolve) => (finish = resolve));
    const large = Array.from({ length: 50 }, () =>
      questions.run(async (meter) => (meter.hold(50 * MiB), finished)),
    );
    expect(await questions.run(async (meter) => (meter.hold(2 * MiB), "small"))).toBe("small");
    await expect(questions.run(async (meter) => meter.hold(73 * MiB))).rejects.toThrow(
      "it needs over 72 MiB, which is all that --memory 96MB leaves for one question; ask less",
    );
    finish();
    await Promise.all(large);
  });
});
