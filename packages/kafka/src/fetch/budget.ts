import { memory, Notifier } from "@sketchd/async";

const MiB = 1024 * 1024;
/** Reading further ahead than this would be no faster, however large the budget is. */
const READ_AHEAD_BYTES_MAX = 64 * MiB;
/** An account may hold this part of the budget even when others have used it up, so that their stall doesn't spread. */
const GUARANTEED_SHARE = 1 / 8;

/** The records that have been fetched and not yet consumed, over all clusters. */
const fetched = memory.open("fetches");

/** Wakes the fetchers whenever they may have more to do: bytes were released, or a reader wants records. */
export const fetchers = new Notifier();

/** The fetched bytes of one job, such as a source's readers. The readers of a job tend to stall together. */
export class FetchAccount {
  #bytes = 0;

  /** Prefetches get only half the budget, which leaves the rest for readers that have nothing to work on. */
  admits(isPrefetch: boolean): boolean {
    const budget = Math.min(memory.shareOf("fetches"), READ_AHEAD_BYTES_MAX);
    if (isPrefetch) return fetched.bytes < budget / 2;
    return fetched.bytes < budget || this.#bytes < budget * GUARANTEED_SHARE;
  }

  /** Returns a function that releases the bytes. It must be called once. */
  charge(bytes: number): () => void {
    this.#bytes += bytes;
    fetched.bytes += bytes;
    return () => {
      this.#bytes -= bytes;
      fetched.bytes -= bytes;
      fetchers.notify();
    };
  }
}
