// Follows the deltas to learn which rows of an output may have changed, so that the mergers need not remember that.
import { memory, Notifier, TimeSlice, together } from "@sketchd/async";
import {
  type CellBatch,
  decodeDelta,
  decodeGroup,
  encodeGroup,
  groupPredicate,
  type LogReader,
  positionAt,
  type Sketch,
} from "@sketchd/core";
import type { CountQuestion } from "../../questions/count.ts";
import { fieldIndex, GroupSelector } from "../../questions/where.ts";

/** What V8 spends on a set's entry and a string, besides the characters. */
export const ENTRY_BYTES = 64;

/** The groups of the rows that have changed, by bucket. Undefined stands for all groups. */
export type Changed = ReadonlyMap<number, ReadonlySet<string> | undefined>;

interface ChangesOptions {
  readonly sketch: Sketch;
  readonly question: CountQuestion;
  /** Where to begin in each shard's deltas. */
  readonly offsets: readonly number[];
  /** The bucket that collects a window's changes, or undefined if they don't matter. */
  readonly bucketOf: (window: number) => number | undefined;
  /** Beyond this, the fullest bucket forgets its groups, and counts as changed in all. */
  readonly bytesMax: number;
}

export class Changes {
  /** For each shard, the offset of the next delta to read. */
  readonly #offsets: number[];
  readonly #options: ChangesOptions;
  readonly #rowGroupOf: (group: string) => string | undefined;
  readonly #notifier = new Notifier();
  readonly #account = memory.open("indexes");
  #buckets = new Map<number, { groups: Set<string> | undefined; bytes: number }>();

  constructor(options: ChangesOptions) {
    this.#options = options;
    this.#offsets = [...options.offsets];
    this.#rowGroupOf = rowGrouper(options.sketch, options.question);
  }

  /** Rejects with a `DiscontinuityError` if deltas are gone that it has not read. */
  async follow(deltas: LogReader, signal: AbortSignal): Promise<void> {
    const followers = this.#offsets.map(
      (_, shard) => (stop: AbortSignal) => this.#follow(deltas, shard, stop),
    );
    await together(signal, followers).finally(() => (this.#account.bytes = 0));
  }

  async untilRead(ends: readonly number[], signal: AbortSignal): Promise<void> {
    await this.#notifier.until(() => ends.every((end, shard) => this.#offsets[shard]! >= end), { signal });
  }

  async untilAny(timeoutMs: number, signal: AbortSignal): Promise<void> {
    await this.#notifier.until(() => this.#buckets.size > 0, { signal, timeoutMs });
  }

  /** All changes since the last call, which are those of the deltas before `offsets`. */
  take(): { changed: Changed; offsets: readonly number[] } {
    const changed = new Map(Array.from(this.#buckets, ([bucket, { groups }]) => [bucket, groups]));
    this.#buckets = new Map();
    this.#account.bytes = 0;
    return { changed, offsets: [...this.#offsets] };
  }

  async #follow(deltas: LogReader, shard: number, signal: AbortSignal): Promise<void> {
    const from = { ...positionAt(shard, this.#offsets[shard]), topicId: deltas.id };
    for await (const { records, next } of deltas.read(from, signal, { transient: true })) {
      const slice = new TimeSlice();
      for (const { offset, value } of records) {
        for (const { id, cells } of decodeDelta(value, `delta ${offset} of shard ${shard}`).sketches)
          if (id === this.#options.sketch.id) for (const batch of cells) this.#note(batch);
        this.#offsets[shard] = offset + 1;
        if (slice.isOver) await slice.next();
      }
      this.#offsets[shard] = next.offset;
      this.#notifier.notify();
    }
  }

  #note({ window, groups: lines }: CellBatch): void {
    const key = this.#options.bucketOf(window);
    if (key === undefined) return;
    const bucket = this.#buckets.get(key) ?? { groups: new Set<string>(), bytes: 0 };
    const { groups } = bucket;
    if (!groups) return;
    const before = groups.size;
    for (const line of lines.split("\n")) {
      const group = this.#rowGroupOf(line);
      if (group !== undefined) groups.add(group);
    }
    if (groups.size === before) return;
    this.#buckets.set(key, bucket);
    // One line keeps its whole batch's text in memory.
    const bytes = lines.length + (groups.size - before) * ENTRY_BYTES;
    bucket.bytes += bytes;
    this.#account.bytes += bytes;
    while (this.#account.bytes > this.#options.bytesMax) this.#forgetFullest();
  }

  #forgetFullest(): void {
    const fullest = [...this.#buckets.values()].reduce((a, b) => (b.bytes > a.bytes ? b : a));
    this.#account.bytes -= fullest.bytes;
    [fullest.groups, fullest.bytes] = [undefined, 0];
  }
}

/** Maps a cell's group to that of the question's row that counts it, if there is one. */
function rowGrouper(sketch: Sketch, { where, by }: CountQuestion): (group: string) => string | undefined {
  const matches = groupPredicate(new GroupSelector(sketch, where).filters());
  const fields = by.map((field) => fieldIndex(sketch, field));
  const isSame = fields.length === sketch.by.length && fields.every((field, index) => field === index);
  return (group) => {
    if (!matches(group)) return undefined;
    if (isSame) return group;
    const values = decodeGroup(group);
    return encodeGroup(fields.map((field) => values[field] ?? null));
  };
}
