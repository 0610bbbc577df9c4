import { SketchdError } from "@sketchd/core";
import { Watch } from "./watch.ts";

/** Lets a few tasks run at once. Unlike a semaphore's, a wait for a turn can be given up. */
export class Turns {
  readonly #watch = new Watch();
  #free: number;

  constructor(count: number) {
    this.#free = count;
  }

  /** Throws `unavailable` if `signal` aborts first. */
  async take<Result>(task: () => Promise<Result>, signal: AbortSignal): Promise<Result> {
    while (this.#free === 0) {
      await this.#watch.until(() => this.#free > 0, { signal });
      if (signal.aborted) throw new SketchdError("unavailable", "stopped while waiting for a turn");
    }
    this.#free--;
    try {
      return await task();
    } finally {
      this.#free++;
      this.#watch.changed();
    }
  }
}
