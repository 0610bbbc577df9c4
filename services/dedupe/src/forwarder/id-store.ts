import type { Change, LazyList, Rows } from "@sketchd/core";
import { pb } from "@sketchd/proto";
import { Bloom, type Hashes, hashKeys } from "@sketchd/sketch";
import { idPrefix } from "./row-keys.ts";
import { SeenTimestamps } from "./seen-timestamps.ts";

/** A lookup checks about a dozen filters, and each false positive costs only a read. */
const ERROR_RATE = 0.001;
const CAPACITY_MIN = 50_000;
/** A generation spans this share of the time that ids are kept, so they outlive `within` by about as much. */
const SPAN_SHARE = 1 / 8;

/** Ids expire by two clocks. By record time alone, one current record in a replay of old ones would expire them all. */
interface Clocks {
  readonly recordTime: number;
  /** Wall-clock time as the routed topic stamped it, so that replaying a shard's partition gives the same result. */
  readonly appendTime: number;
}

interface Generation {
  readonly stored: pb.Generation;
  readonly filter: Bloom;
}

/**
 * The ids that one shard has forwarded. They are stored whole, in generations that expire oldest first. Each generation
 * has a Bloom filter in memory, which only saves reads: the rows decide what is a copy.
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
    generations: readonly pb.Generation.$Properties[],
    signal: AbortSignal,
  ): Promise<IdStore> {
    const ids = new IdStore(table, withinMs);
    for (const each of generations) {
      const { stored, filter } = ids.#open(each, each.ids ?? 0);
      const prefix = idPrefix(stored.number);
      for await (const page of table.range(prefix, idPrefix(stored.number + 1))) {
        // This leaves the filter incomplete, which is harmless because the shard is stopping.
        if (signal.aborted) break;
        filter.addHashes(hashKeys(page.map(([key]) => key.slice(prefix.length))));
      }
    }
    if (generations.length === 0) ids.#open({}, 0);
    return ids;
  }

  get stored(): pb.Generation[] {
    return this.#generations.map(({ stored }) => stored);
  }

  get count(): number {
    return this.stored.reduce((sum, { ids }) => sum + ids, 0);
  }

  /** The memory of the filters. */
  get indexBytes(): number {
    return this.#generations.reduce((sum, { filter }) => sum + filter.byteLength, 0);
  }

  /** The rows before this key have expired. */
  get firstKey(): string {
    return idPrefix(this.#generations[0]!.stored.number);
  }

  /** Looks up the stored timestamps of these ids. */
  async find(ids: readonly string[], hashes: Hashes): Promise<SeenTimestamps> {
    const found = new SeenTimestamps();
    for (const generation of this.#generations) {
      const maybe = new Uint8Array(ids.length);
      generation.filter.markPresent(hashes, maybe);
      const candidates = new Set<string>();
      for (let at = maybe.indexOf(1); at >= 0; at = maybe.indexOf(1, at + 1)) candidates.add(ids[at]!);
      await this.#read(generation, [...candidates], found);
    }
    return found;
  }

  /**
   * Keeps the `added` ids for `within` from `keptFrom` on both clocks, and returns the rows to commit. `hashes` must
   * include the hashes of those ids, and may include those of stored ones. `found` is the result of `find`.
   */
  async add(
    added: SeenTimestamps,
    hashes: Hashes,
    keptFrom: Clocks,
    found: SeenTimestamps,
  ): Promise<LazyList<Change>> {
    if (added.size === 0) return [];
    const generation = this.#generationFor(keptFrom.recordTime);
    const { stored, filter } = generation;
    if (stored.ids === 0) stored.firstTime = keptFrom.recordTime;
    stored.maxTime = Math.max(stored.maxTime, keptFrom.recordTime);
    stored.appendedAt = Math.max(stored.appendedAt, keptFrom.appendTime);
    stored.ids += added.size;
    filter.addHashes(hashes);

    // A row that is overwritten must keep its earlier timestamps.
    const seenBefore = found.ids().filter((id) => added.has(id));
    await this.#read(generation, seenBefore, added);
    return added.toChanges(idPrefix(stored.number));
  }

  /** Drops the generations that are older than `within` on both clocks. The forwarder deletes their rows later. */
  expire({ recordTime, appendTime }: Clocks): void {
    // Format 1 stored no append times. The current one is safe to use, since the true ones can only be earlier.
    for (const stored of this.stored) stored.appendedAt ||= appendTime;
    for (;;) {
      const { stored } = this.#generations[0]!;
      if (stored.ids === 0 || stored.maxTime + this.#withinMs * (1 + SPAN_SHARE) >= recordTime) return;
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

  /** The generation for new ids. While a slow input blocks expiry, generations get longer, so that they stay few. */
  #generationFor(time: number): Generation {
    const last = this.#generations.at(-1)!;
    const { number, ids, firstTime } = last.stored;
    if (ids === 0) return last;
    const times = this.stored.map(({ maxTime }) => maxTime);
    const spanMs = Math.max(...times) - Math.min(...times);
    if (time - firstTime < Math.max(this.#withinMs, spanMs) * SPAN_SHARE) return last;
    return this.#open({ number: number + 1 }, ids);
  }

  #open(stored: pb.Generation.$Properties, expectedIds: number): Generation {
    const filter = new Bloom({ capacity: Math.max(expectedIds, CAPACITY_MIN), errorRate: ERROR_RATE });
    this.#generations.push({ stored: new pb.Generation(stored), filter });
    return this.#generations.at(-1)!;
  }
}
