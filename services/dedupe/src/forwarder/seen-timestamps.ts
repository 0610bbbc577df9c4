import type { Change, LazyList } from "@sketchd/core";
import { mapLazily } from "./lazy-list.ts";

const TIME_BYTES = 8;
/** The most timestamps kept for one id in one generation. Forgetting older ones can only let a copy pass. */
const TIMESTAMPS_MAX = 1024;

/**
 * The timestamps with which ids were forwarded, in the encoding of their rows. An id has several if it came again after
 * more than `within`.
 */
export class SeenTimestamps {
  readonly #rows = new Map<string, Uint8Array>();
  /** In a busy stream, consecutive events have the same timestamp, so their ids can share one buffer. */
  #latest = { timestamp: NaN, row: Buffer.alloc(0) };

  get size(): number {
    return this.#rows.size;
  }

  ids(): string[] {
    return [...this.#rows.keys()];
  }

  has(id: string): boolean {
    return this.#rows.has(id);
  }

  /** Looks both before and after `timestamp`, since in a backlog one partition may be days ahead of another. */
  hasNear(id: string, timestamp: number, withinMs: number): boolean {
    const row = this.#rows.get(id);
    if (!row) return false;
    const view = new DataView(row.buffer, row.byteOffset, row.length);
    for (let at = 0; at < row.length; at += TIME_BYTES) {
      if (Math.abs(timestamp - view.getFloat64(at, true)) <= withinMs) return true;
    }
    return false;
  }

  add(id: string, timestamp: number): void {
    if (timestamp !== this.#latest.timestamp) {
      this.#latest = { timestamp, row: Buffer.allocUnsafe(TIME_BYTES) };
      this.#latest.row.writeDoubleLE(timestamp);
    }
    const earlier = this.#rows.get(id);
    this.#rows.set(id, earlier ? trimmed(Buffer.concat([earlier, this.#latest.row])) : this.#latest.row);
  }

  addStored(id: string, row: Uint8Array): void {
    const later = this.#rows.get(id);
    this.#rows.set(id, later ? Buffer.concat([row, later]) : row);
  }

  toChanges(prefix: string): LazyList<Change> {
    const rows = [...this.#rows.values()];
    return mapLazily(this.ids(), (id, index) => [prefix + id, trimmed(rows[index]!)]);
  }
}

function trimmed(row: Uint8Array): Uint8Array {
  const bytesMax = TIMESTAMPS_MAX * TIME_BYTES;
  return row.length > bytesMax ? row.subarray(-bytesMax) : row;
}
