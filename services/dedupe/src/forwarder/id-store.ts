import type { Change, LazyList, Rows } from "@sketchd/core";
import { pb } from "@sketchd/proto";
import { Bloom, type Hashes, hashKeys } from "@sketchd/sketch";
import { idPrefix } from "./row-keys.ts";
import { SeenTimestamps } from "./seen-timestamps.ts";

/** A lookup meets a dozen filters or so, and each false "maybe" costs only a read. */
const ERROR_RATE = 0.001;
const CAPACITY_MIN = 50_000;
/** A generation spans this share of what is held, so ids outlive `within` by about as much. */
const SPAN_SHARE = 1 / 8;

/** Record time alone would let one record of today, within a replay of old ones, expire every id. */
interface Clocks {
  readonly recordTime: number;
  /** Real time, as the routed topic has stamped it, so that a shard's log always replays the same. */
  readonly appendTime: number;
}

interface Generation {
  readonly stored: pb.Generation;
  readonly filter: Bloom;
}

/**
 * The ids of one shard: whole on disk, in generations that expire in turn. Each has a Bloom filter, which can
 * only spare a read. What is a copy is decided by the rows.
 */
export class IdStore {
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
  ): Promise<IdStore> {
    const ids = new IdStore(table, withinMs);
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

  /** Those of these ids that are held. */
  async find(ids: readonly string[], hashes: Hashes): Promise<SeenTimestamps> {
    const held = new SeenTimestamps();
    for (const generation of this.#generations) {
      const maybe = new Uint8Array(ids.length);
      generation.filter.markPresent(hashes, maybe);
      const asked = new Set<string>();
      for (let at = maybe.indexOf(1); at >= 0; at = maybe.indexOf(1, at + 1)) asked.add(ids[at]!);
      await this.#read(generation, [...asked], held);
    }
    return held;
  }

  /**
   * Holds these for `within` from `heldFrom` on both clocks, and returns the rows to commit. `hashes` has those of
   * the ids, and may have those of others that are held. `held` is what `find` gave.
   */
  async add(
    firsts: SeenTimestamps,
    hashes: Hashes,
    heldFrom: Clocks,
    held: SeenTimestamps,
  ): Promise<LazyList<Change>> {
    if (firsts.size === 0) return [];
    const generation = this.#withRoomFor(heldFrom.recordTime);
    const { stored, filter } = generation;
    if (stored.ids === 0) stored.opened = heldFrom.recordTime;
    stored.newest = Math.max(stored.newest, heldFrom.recordTime);
    stored.appendedAt = Math.max(stored.appendedAt, heldFrom.appendTime);
    stored.ids += firsts.size;
    filter.addHashes(hashes);

    // A row that is written again keeps what it had.
    await this.#read(
      generation,
      held.ids().filter((id) => firsts.has(id)),
      firsts,
    );
    return firsts.toChanges(idPrefix(stored.number));
  }

  /** Lets go of the generations that are older than `within` on both clocks. */
  expire({ recordTime, appendTime }: Clocks): void {
    // Format 1 stored no append times. The present one can only be later than the true ones.
    for (const stored of this.stored) stored.appendedAt ||= appendTime;
    for (;;) {
      const { stored } = this.#generations[0]!;
      if (stored.ids === 0 || stored.newest + this.#withinMs * (1 + SPAN_SHARE) >= recordTime) return;
      if (stored.appendedAt + this.#withinMs >= appendTime) return;
      if (this.#generations.length === 1) this.#open({ number: stored.number + 1 }, 0);
      this.#generations.shift();
    }
  }

  async #read({ stored }: Generation, ids: readonly string[], into: SeenTimestamps): Promise<void> {
    if (ids.length === 0) return;
    const prefix = idPrefix(stored.number);
    for (const [index, row] of (await this.#table.get(ids.map((id) => prefix + id))).entries()) {
      if (row) into.addStored(ids[index]!, row);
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
