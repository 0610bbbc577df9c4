import { Mutex } from "@sketchd/async";
import { isWrite, type Rows } from "@sketchd/core";
import type { pb } from "@sketchd/proto";
import { LRUCache } from "lru-cache";
import type { Unsaved } from "../cells/cells.ts";
import { pagesOf } from "../cells/pages.ts";
import { feedsFilter, Forecast, PAGED_BYTES_MAX } from "./budget.ts";
import { runCommand } from "./commands.ts";
import { type Entry, loadEntries, saveEntry, saveLargeBytes } from "./stored.ts";

const ENTRY_OVERHEAD_BYTES = 320;
const COMMANDS_PER_LOAD = 256;

/** Keys as the table has them. One cache serves all of a process's shards, and each life of one has its own part. */
const cache = new LRUCache<string, Entry>({
  maxSize: 64 * 1024 * 1024,
  sizeCalculation: (entry, name) => bytesOf(entry) + 2 * name.length,
});
let lives = 0;

function bytesOf({ value }: Entry): number {
  return ENTRY_OVERHEAD_BYTES + (value?.sketch.byteLength ?? 0);
}

function nameOf({ key }: pb.KeyCommand): string {
  return Buffer.from(key).toString("latin1");
}

function pagedBytes(bytes: number): number {
  return bytes > PAGED_BYTES_MAX ? 0 : bytes;
}

interface Changed {
  readonly entry: Entry;
  /** What it adds to `unsavedBytes`. */
  readonly bytes: number;
}

/** The keys that Redis clients have made in one shard. A changed key stays in memory until its checkpoint is committed. */
export class Keyspace {
  /** Of the last batch that applied. */
  sequence: number;
  /** Memory that a checkpoint would free. */
  pendingBytes = 0;
  /** About how much a checkpoint would write now. */
  unsavedBytes = 0;
  /** How many checkpoints this life has committed. */
  saves = 0;
  /** Of all its large filters, also those that this life has yet to read from the table. */
  largeBytes: number;
  #savedLargeBytes: number;
  readonly #table: Rows;
  readonly #life = `${lives++} `;
  /** Between reading a key and using it, nothing else may change it. */
  readonly #exclusive = new Mutex();
  #changed = new Map<string, Changed>();
  #saving = new Map<string, Changed>();
  readonly #large = new Map<string, Entry>();

  constructor(table: Rows, sequence: number, largeBytes: number) {
    this.#table = table;
    this.sequence = sequence;
    this.largeBytes = this.#savedLargeBytes = largeBytes;
  }

  get residentBytes(): number {
    let bytes = 0;
    for (const entry of this.#large.values()) bytes += bytesOf(entry);
    return bytes;
  }

  /** For commands that don't write. */
  read(commands: readonly pb.KeyCommand[]): Promise<pb.KeyReply[]> {
    return this.#exclusive.runExclusive(() => this.#run(commands, Date.now()));
  }

  /** Runs the commands if it is the batch's sequence. They may have reads among the batch's writes. */
  apply(
    { sequence, now }: pb.KeyBatch,
    commands: readonly pb.KeyCommand[],
  ): Promise<pb.KeyReply[] | undefined> {
    return this.#exclusive.runExclusive(async () => {
      if (sequence !== this.sequence + 1) return undefined;
      const replies = await this.#run(commands, now);
      this.sequence = sequence;
      return replies;
    });
  }

  /** For each command, how much it may add to `largeBytes`. */
  growthsOf(commands: readonly pb.KeyCommand[]): Promise<number[]> {
    return this.#exclusive.runExclusive(async () => {
      const forecasts = new Map<string, Forecast>();
      const keys = commands.map((command) => (feedsFilter(command) ? nameOf(command) : undefined));
      for (const page of pagesOf(
        [...new Set(keys)].filter((key) => key !== undefined),
        COMMANDS_PER_LOAD,
      )) {
        for (const [key, { value }] of await this.#load(page)) forecasts.set(key, new Forecast(value));
      }
      return keys.map((key, index) =>
        key === undefined ? 0 : forecasts.get(key)!.growthBy(commands[index]!),
      );
    });
  }

  /** The expired keys that the table does not know as they are. */
  expiredUnsaved(now: number): string[] {
    const keys: string[] = [];
    for (const [key, { entry }] of this.#changed)
      if (entry.value && entry.value.expiresAt <= now) keys.push(key);
    return keys;
  }

  /** Runs `take` between two batches. */
  betweenBatches<Result>(take: () => Result): Promise<Result> {
    return this.#exclusive.runExclusive(take);
  }

  /** Commands are no unions, so all of it goes with the sequence. Only between batches. */
  takeUnsaved(): Unsaved {
    const saving = (this.#saving = this.#changed);
    [this.#changed, this.pendingBytes, this.unsavedBytes] = [new Map<string, Changed>(), 0, 0];
    const saved = (): void => {
      this.#saving = new Map();
      for (const [key, { entry }] of saving) if (!this.#changed.has(key)) this.#keep(key, entry);
      this.saves++;
    };
    const atomic = [...saving].flatMap(([key, { entry }]) => saveEntry(key, entry));
    if (this.largeBytes !== this.#savedLargeBytes) atomic.push(saveLargeBytes(this.largeBytes));
    this.#savedLargeBytes = this.largeBytes;
    return { early: [], atomic, saved };
  }

  async #run(commands: readonly pb.KeyCommand[], now: number): Promise<pb.KeyReply[]> {
    const replies: pb.KeyReply[] = [];
    for (const page of pagesOf(commands, COMMANDS_PER_LOAD)) {
      const keys = page.map(nameOf);
      const entries = await this.#load(keys);
      for (const [index, command] of page.entries()) {
        const [key, entry] = [keys[index]!, entries.get(keys[index]!)!];
        replies.push(runCommand(entry, command, now));
        if (isWrite(command)) this.#noteChanged(key, entry);
      }
    }
    return replies;
  }

  async #load(keys: readonly string[]): Promise<Map<string, Entry>> {
    const entries = new Map<string, Entry>();
    const missing = new Set<string>();
    for (const key of keys) {
      const entry =
        (this.#changed.get(key) ?? this.#saving.get(key))?.entry ??
        this.#large.get(key) ??
        cache.get(this.#life + key);
      if (entry) entries.set(key, entry);
      else missing.add(key);
    }
    if (missing.size === 0) return entries;
    const loaded = await loadEntries(this.#table, [...missing]);
    for (const [index, key] of [...missing].entries()) {
      entries.set(key, loaded[index]!);
      this.#keep(key, loaded[index]!);
    }
    return entries;
  }

  #noteChanged(key: string, entry: Entry): void {
    // Not its size just before this write: a count may have made it smaller since it was last added up.
    const before = this.#changed.get(key)?.bytes ?? 0;
    const bytes = bytesOf(entry) + key.length;
    this.#changed.set(key, { entry, bytes });
    this.unsavedBytes += bytes - before;
    this.pendingBytes += pagedBytes(bytes) - pagedBytes(before);
    const largeBytes = bytes - pagedBytes(bytes);
    this.largeBytes += largeBytes - entry.largeBytes;
    entry.largeBytes = largeBytes;
    if (largeBytes > 0) this.#large.set(key, entry);
    else this.#large.delete(key);
    if (before === 0) cache.delete(this.#life + key);
  }

  #keep(key: string, entry: Entry): void {
    if (bytesOf(entry) + key.length > PAGED_BYTES_MAX) this.#large.set(key, entry);
    else cache.set(this.#life + key, entry);
  }
}
