// Tunes V8's garbage collector. Its defaults suit a heap of objects, but these roles mostly move buffers, which V8
// counts toward the same limits.
import { PerformanceObserver } from "node:perf_hooks";
import { getHeapSpaceStatistics, getHeapStatistics, setFlagsFromString } from "node:v8";

/**
 * How much the heap may grow between two full collections. With less than `min`, a large heap would be collected all the
 * time. `max` is the most that V8 itself would choose. Buffers count as growth, so at 50% a busy worker collects its
 * small heap several times a second.
 */
const GROWTH_PERCENT = { min: 15, max: 300 };

/**
 * Has V8 collect the heap before it has grown by `garbageBytes`. V8 reads `--max-old-space-size` only as it starts, and
 * a process that reaches that limit is ended. But it reads the growth after every full collection, to time the next.
 */
export function limitHeapGrowth(garbageBytes: number): void {
  let current: number | undefined;
  const adjust = (): void => {
    const affordable = Math.round((100 * garbageBytes) / getHeapStatistics().used_heap_size);
    const percent = Math.min(Math.max(affordable, GROWTH_PERCENT.min), GROWTH_PERCENT.max);
    if (percent !== current) setFlagsFromString(`--heap-growing-percent=${(current = percent)}`);
  };
  adjust();
  afterEachCollection(adjust);
}

/** Unlike a timer, this runs often in a process that allocates, and leaves an idle one asleep. */
export function afterEachCollection(listener: () => void): void {
  new PerformanceObserver(listener).observe({ type: "gc" });
}

/**
 * Keeps the young generation, which has two semi-spaces, from growing past `bytes`. Loading the roles alone would grow
 * it to 32 MB. V8 reads `--max-semi-space-size` only as it starts, but the growth factor whenever it grows them.
 */
export function limitYoungGeneration(bytes: number): void {
  let current: number | undefined;
  const adjust = (): void => {
    const { space_size: size } = getHeapSpaceStatistics().find(
      ({ space_name }) => space_name === "new_space",
    )!;
    const factor = 2 * size <= bytes ? 2 : 1;
    if (factor !== current) setFlagsFromString(`--semi-space-growth-factor=${(current = factor)}`);
  };
  // No listener runs while modules load, so growth starts only with the first that does.
  setFlagsFromString("--semi-space-growth-factor=1");
  afterEachCollection(adjust);
}
