import type { Change, Rows } from "@sketchd/core";
import { pb } from "@sketchd/proto";
import { Bloom, type Hashes, hashKeys } from "@sketchd/sketch";
import { idPrefix } from "./rows.ts";

/** A lookup meets a dozen filters or so, and each false "maybe" costs only a read. */
const ERROR_RATE = 0.001;
const CAPACITY_MIN = 50_000;
/** A generation spans this share of what is held, so ids outlive `within` by about as much. */
const SPAN_SHARE = 1 / 8;
const TIME_BYTES = 8;

/** An id's first occurrence. */
export interface First {
  readonly timestamp: number;
  /** It is held for `within` from this time. */
  readonly heldFrom: number;
}

interface Generation {
  readonly stored: pb.Generation;
  readonly filter: Bloom;
}

/**
 * The ids of one shard: whole on disk, in generations that expire in turn. Each has a Bloom filter, which can
 * only spare a read. What is a copy is decided by the rows.
 */
export class Ids {
  readonly #table: Rows;
  readonly #withinMs: number;
  /** Oldest first. The last takes new ids. */
  readonly #generations: Generation[] = [];

  private constructor(table: Rows, withinMs: number) {
    this.#table = table;
    this.#withinMs = withinMs;
  }

  static async restore(
    table: Rows,
    withinMs: number,
    stored: readonly pb.Generation.$Properties[],
    signal: AbortSignal,
  ): Promise<Ids> {
    const ids = new Ids(table, withinMs);
    for (const each of stored) {
      const {
        stored: { number },
        filter,
      } = ids.#open(each, each.ids ?? 0);
      const prefix = idPrefix(number);
      for await (const page of table.range(prefix, idPrefix(number + 1))) {
        // Leaves the filter short, which is no matter to one that stops.
        if (signal.aborted) break;
        filter.addHashes(hashKeys(page.map(([key]) => key.slice(prefix.length))));
      }
    }
    if (stored.length === 0) ids.#open({}, 0);
    return ids;
  }

  get stored(): pb.Generation[] {
    return this.#generations.map(({ stored }) => stored);
  }

  get count(): number {
    return this.stored.reduce((sum, { ids }) => sum + ids, 0);
  }

  /** The rows before this key have expired. */
  get firstKey(): string {
    return idPrefix(this.#generations[0]!.stored.number);
  }

  /** For each of these ids that is held, the timestamp of its latest first occurrence. */
  async find(ids: readonly string[], hashes: Hashes): Promise<Map<string, number>> {
    const [keys, asked]: [string[], string[]] = [[], []];
    for (const generation of this.#generations) {
      const maybe = new Uint8Array(ids.length);
      generation.filter.markPresent(hashes, maybe);
      const prefix = idPrefix(generation.stored.number);
      for (let at = maybe.indexOf(1); at >= 0; at = maybe.indexOf(1, at + 1)) {
        keys.push(prefix + ids[at]!);
        asked.push(ids[at]!);
      }
    }
    const timestamps = new Map<string, number>();
    for (const [at, row] of (await this.#table.get(keys)).entries()) {
      if (row) timestamps.set(asked[at]!, new DataView(row.buffer, row.byteOffset).getFloat64(0, true));
    }
    return timestamps;
  }

  /** Returns the rows to commit. `hashes` has those of the ids, and may have those of others that are held. */
  add(firsts: ReadonlyMap<string, First>, hashes: Hashes): Change[] {
    if (firsts.size === 0) return [];
    let newest = 0;
    for (const { heldFrom } of firsts.values()) newest = Math.max(newest, heldFrom);
    const { stored, filter } = this.#withRoomFor(newest);
    const prefix = idPrefix(stored.number);
    const timestamps = new DataView(new ArrayBuffer(firsts.size * TIME_BYTES));
    const changes: Change[] = [];
    for (const [id, { timestamp }] of firsts) {
      const at = changes.length * TIME_BYTES;
      timestamps.setFloat64(at, timestamp, true);
      changes.push([prefix + id, new Uint8Array(timestamps.buffer, at, TIME_BYTES)]);
    }
    if (stored.ids === 0) stored.opened = newest;
    stored.newest = Math.max(stored.newest, newest);
    stored.ids += firsts.size;
    filter.addHashes(hashes);
    return changes;
  }

  /** Lets go of the generations that no event at or after `clock` can have a copy in. */
  expire(clock: number): void {
    for (;;) {
      const { stored } = this.#generations[0]!;
      if (stored.ids === 0 || stored.newest + this.#withinMs * (1 + SPAN_SHARE) >= clock) return;
      if (this.#generations.length === 1) this.#open({ number: stored.number + 1 }, 0);
      this.#generations.shift();
    }
  }

  /** While a slow input holds expiry up, generations get longer, and so stay few. */
  #withRoomFor(time: number): Generation {
    const last = this.#generations.at(-1)!;
    const { number, ids, opened } = last.stored;
    if (ids === 0) return last;
    const times = this.stored.map(({ newest }) => newest);
    const heldMs = Math.max(...times) - Math.min(...times);
    if (time - opened < Math.max(this.#withinMs, heldMs) * SPAN_SHARE) return last;
    return this.#open({ number: number + 1 }, ids);
  }

  #open(stored: pb.Generation.$Properties, expectedIds: number): Generation {
    const filter = new Bloom({ capacity: Math.max(expectedIds, CAPACITY_MIN), errorRate: ERROR_RATE });
    this.#generations.push({ stored: new pb.Generation(stored), filter });
    return this.#generations.at(-1)!;
  }
}
