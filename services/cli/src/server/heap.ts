// V8's defaults suit a heap of objects. These roles mostly move buffers, which it counts toward the same limits.
import { setFlagsFromString } from "node:v8";

/** By itself V8 lets the heap grow by anything from a tenth to four times between two full collections. */
const GROWTH_PERCENT = {
  /** The heap is small, and a tight limit would have it collected after every few fetches. */
  worker: 300,
  /** Small too, since ids and their filters lie outside it, but it grows with the shards. */
  dedupe: 100,
  /** It holds so much that a loose limit would multiply its memory. */
  merger: 75,
};

export function limitHeapGrowth(role: keyof typeof GROWTH_PERCENT): void {
  setFlagsFromString(`--heap-growing-percent=${GROWTH_PERCENT[role]}`);
}

/** Just loading the roles takes the young generation to 32 MB, unless it is held at the size that it has. */
export function letYoungGenerationGrow(mayGrow: boolean): void {
  setFlagsFromString(`--semi-space-growth-factor=${mayGrow ? 2 : 1}`);
}
