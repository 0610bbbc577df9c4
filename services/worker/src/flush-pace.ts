import type { RecordBatch } from "@sketchd/core";

export const FLUSH_INTERVAL_MS = 250;
const BACKLOG_INTERVALS = 8;
/** The least time between early flushes. Each adds a record to the deltas of every shard that it has cells for. */
const EARLY_PAUSE_MS_MIN = 15;
/** The pause grows by a millisecond for this many records in an interval, so it is 100 ms at 10,000 a second. */
const RECORDS_PER_PAUSE_MS = 25;

/**
 * Decides when a worker flushes. A flush costs the worker and the mergers much the same for each cell, however few
 * events it has. So a worker that reads nothing but backlog, whose counts are late anyway, lets intervals end without a
 * flush. One that has little to do also flushes early, within an interval, which publishes cells but commits nothing.
 */
export class FlushPace {
  #hasBacklog = false;
  #hasLatest = false;
  #intervals = 0;
  #records = 0;
  #lastIntervalRecords = 0;
  /** Whether a partition's latest records wait for a flush. A backlog of heavy records would pass for a light load. */
  #hasUnflushed = false;

  noteFolded({ isBacklog, count }: Pick<RecordBatch, "isBacklog" | "count">): void {
    if (isBacklog) this.#hasBacklog = true;
    else this.#hasLatest = this.#hasUnflushed = true;
    this.#records += count;
  }

  noteFlushed(): void {
    this.#hasUnflushed = false;
  }

  /** How long after an early flush the next may begin. */
  get earlyPauseMs(): number {
    const records = Math.max(this.#records, this.#lastIntervalRecords);
    return Math.max(EARLY_PAUSE_MS_MIN, records / RECORDS_PER_PAUSE_MS);
  }

  get wantsEarlyFlush(): boolean {
    return this.#hasUnflushed && this.earlyPauseMs <= FLUSH_INTERVAL_MS / 2;
  }

  /** Returns whether a flush is due. */
  endInterval(): boolean {
    const isDue = ++this.#intervals >= BACKLOG_INTERVALS || this.#hasLatest || !this.#hasBacklog;
    this.#hasBacklog = this.#hasLatest = false;
    [this.#lastIntervalRecords, this.#records] = [this.#records, 0];
    if (isDue) this.#intervals = 0;
    return isDue;
  }
}
