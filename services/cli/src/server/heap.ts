// Tunes V8's garbage collector. Its defaults suit a heap of objects, but these roles mostly move buffers, which V8
// counts toward the same limits.
import { setFlagsFromString } from "node:v8";

/** How much the heap may grow between two full collections. V8's own choice varies from 10% to four times. */
const GROWTH_PERCENT = {
  /** A worker's heap is small, and a tight limit would cause a full collection after every few fetches. */
  worker: 300,
  /** Dedupe's heap is small too, since ids and their filters lie outside it, but it grows with the shards. */
  dedupe: 100,
  /** A merger's heap is so large that a loose limit would multiply its memory use. */
  merger: 75,
};

export function limitHeapGrowth(role: keyof typeof GROWTH_PERCENT): void {
  setFlagsFromString(`--heap-growing-percent=${GROWTH_PERCENT[role]}`);
}

/** Loading the roles alone grows the young generation to 32 MB, unless it is pinned at its current size. */
export function letYoungGenerationGrow(mayGrow: boolean): void {
  setFlagsFromString(`--semi-space-growth-factor=${mayGrow ? 2 : 1}`);
}
