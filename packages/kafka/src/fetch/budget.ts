import { Notifier } from "@sketchd/async";

const MiB = 1024 * 1024;
/** The process's budget for records that have been fetched and not yet consumed, over all clusters. */
const BUDGET_BYTES = 64 * MiB;
/** An account may hold this much even when others have used up the budget, so that their stall doesn't spread. */
const GUARANTEED_BYTES = 8 * MiB;

let usedBytes = 0;

/** Wakes the fetchers whenever they may have more to do: bytes were released, or a reader wants records. */
export const fetchers = new Notifier();

/** The fetched bytes of one job, such as a source's readers. The readers of a job tend to stall together. */
export class FetchAccount {
  #bytes = 0;

  /** Prefetches get only half the budget, which leaves the rest for readers that have nothing to work on. */
  admits(isPrefetch: boolean): boolean {
    if (isPrefetch) return usedBytes < BUDGET_BYTES / 2;
    return usedBytes < BUDGET_BYTES || this.#bytes < GUARANTEED_BYTES;
  }

  /** Returns a function that releases the bytes. It must be called once. */
  charge(bytes: number): () => void {
    this.#bytes += bytes;
    usedBytes += bytes;
    return () => {
      this.#bytes -= bytes;
      usedBytes -= bytes;
      fetchers.notify();
    };
  }
}
