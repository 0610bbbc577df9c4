import type { RecordBatch } from "@sketchd/core";

export const FLUSH_INTERVAL_MS = 250;
const BACKLOG_INTERVALS = 8;

/**
 * Decides which intervals end in a flush. A flush costs the worker and the mergers much the same for each cell, however
 * few events it has. So a worker that reads nothing but backlog, whose counts are late anyway, flushes less often.
 */
export class FlushPace {
  #hasBacklog = false;
  #hasLatest = false;
  #intervals = 0;

  noteFolded({ isBacklog }: Pick<RecordBatch, "isBacklog">): void {
    if (isBacklog) this.#hasBacklog = true;
    else this.#hasLatest = true;
  }

  /** Returns whether a flush is due. */
  endInterval(): boolean {
    const isDue = ++this.#intervals >= BACKLOG_INTERVALS || this.#hasLatest || !this.#hasBacklog;
    this.#hasBacklog = this.#hasLatest = false;
    if (isDue) this.#intervals = 0;
    return isDue;
  }
}
