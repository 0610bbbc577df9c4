import { getHeapStatistics, setFlagsFromString } from "node:v8";

const GARBAGE_BYTES = 300 * 1024 * 1024;
const GROWTH_PERCENT = { least: 50, most: 300 };
const REVIEW_INTERVAL_MS = 1000;

/**
 * On a large host V8 lets the heap reach four times what is live before it collects, which would undo every memory
 * budget. One lower factor would make a small heap collect all the time, so the factor follows the heap's size.
 */
export function limitGarbage(): void {
  let current: number | undefined;
  setInterval(() => {
    const wanted = 50 * Math.round((2 * GARBAGE_BYTES) / getHeapStatistics().used_heap_size);
    const percent = Math.min(Math.max(wanted, GROWTH_PERCENT.least), GROWTH_PERCENT.most);
    if (percent !== current) setFlagsFromString(`--heap-growing-percent=${(current = percent)}`);
  }, REVIEW_INTERVAL_MS).unref();
}
