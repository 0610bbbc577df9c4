import { setImmediate } from "node:timers/promises";

const SLICE_MS = 10;

/** Lets a long loop share the event loop, so that heartbeats and other requests go on: `if (slice.isOver) await slice.next()`. */
export class TimeSlice {
  #endsAt = performance.now() + SLICE_MS;

  get isOver(): boolean {
    return performance.now() >= this.#endsAt;
  }

  async next(): Promise<void> {
    await setImmediate();
    this.#endsAt = performance.now() + SLICE_MS;
  }
}
