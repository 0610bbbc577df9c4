import { Mutex } from "@sketchd/async";
import { isWrite, type Rows } from "@sketchd/core";
import type { pb } from "@sketchd/proto";
import { CacheScope } from "../cache.ts";
import { DirtyMap, type Snapshot } from "../dirty.ts";
import { pagesOf } from "../pages.ts";
import { redisRows } from "../rows.ts";
import { feedsFilter, GrowthEstimate, PAGED_BYTES_MAX } from "./budget.ts";
import { runCommand } from "./commands.ts";
import { type Entry, loadEntry, saveEntry, saveLargeBytes } from "./stored.ts";

const ENTRY_OVERHEAD_BYTES = 320;
const COMMANDS_PER_LOAD = 256;

/** The keys that Redis clients have made in one shard. A changed key stays in memory until it is checkpointed. */
export class Keyspace {
  /** The sequence number of the last batch that was applied. */
  sequence: number;
  /** How many checkpoints have been committed since the restore. */
  checkpoints = 0;
  /** The memory of all large filters, including those that have not been read from the table yet. */
  largeBytes: number;
  #savedLargeBytes: number;
  readonly #table: Rows;
  /** Loading a key awaits the disk, and nothing else may change the key before it is used. */
  readonly #exclusive = new Mutex();
  readonly #changes = new DirtyMap<string, Entry>();
  readonly #cache = new CacheScope<Entry>();
  readonly #large = new Map<string, Entry>();

  constructor(table: Rows, sequence: number, largeBytes: number) {
    this.#table = table;
    this.sequence = sequence;
    this.largeBytes = this.#savedLargeBytes = largeBytes;
  }

  get dirtyBytes(): number {
    return this.#changes.freeableBytes;
  }

  get checkpointBytes(): number {
    return this.#changes.bytes;
  }

  get residentBytes(): number {
    return [...this.#large].reduce((sum, [key, entry]) => sum + bytesOf(key, entry), 0);
  }

  /** Runs commands that don't write. */
  read(commands: readonly pb.KeyCommand[]): Promise<pb.KeyReply[]> {
    return this.#exclusive.runExclusive(() => this.#run(commands, Date.now()));
  }

  /** Runs the commands if the batch is the next in sequence. They are its writes, perhaps with reads among them. */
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

  /** For each command, the most that it may add to `largeBytes`. */
  growthsOf(commands: readonly pb.KeyCommand[]): Promise<number[]> {
    return this.#exclusive.runExclusive(async () => {
      const estimates = new Map<string, GrowthEstimate>();
      for (const page of pagesOf(new Set(commands.filter(feedsFilter).map(keyOf)), COMMANDS_PER_LOAD))
        for (const [key, { value }] of await this.#load(page)) estimates.set(key, new GrowthEstimate(value));
      return commands.map((each) => (feedsFilter(each) ? estimates.get(keyOf(each))!.growthBy(each) : 0));
    });
  }

  /** The dirty keys that have expired. The table's index of expiry times may not have them. */
  expiredDirtyKeys(now: number): string[] {
    const keys: string[] = [];
    for (const [key, { value }] of this.#changes.dirty) if (value && value.expiresAt <= now) keys.push(key);
    return keys;
  }

  /** Commands aren't idempotent, so keys commit atomically with the last batch's sequence number. */
  snapshot(): Promise<[Snapshot, sequence: number]> {
    const write = (entries: ReadonlyMap<string, Entry>): Snapshot => {
      const atomic = [...entries].flatMap(([key, entry]) => saveEntry(key, entry));
      if (this.largeBytes !== this.#savedLargeBytes) atomic.push(saveLargeBytes(this.largeBytes));
      this.#savedLargeBytes = this.largeBytes;
      const onCommitted = (): void => {
        for (const [key, entry] of entries) if (!this.#changes.dirty.has(key)) this.#keep(key, entry);
        this.checkpoints++;
      };
      return { atomic, onCommitted };
    };
    return this.#exclusive.runExclusive(() => [this.#changes.snapshot(write), this.sequence]);
  }

  async #run(commands: readonly pb.KeyCommand[], now: number): Promise<pb.KeyReply[]> {
    const replies: pb.KeyReply[] = [];
    for (const page of pagesOf(commands, COMMANDS_PER_LOAD)) {
      const keys = page.map(keyOf);
      const entries = await this.#load(keys);
      for (const [index, command] of page.entries()) {
        const [key, entry] = [keys[index]!, entries.get(keys[index]!)!];
        replies.push(runCommand(entry, command, now));
        if (isWrite(command)) this.#markDirty(key, entry);
      }
    }
    return replies;
  }

  async #load(keys: readonly string[]): Promise<Map<string, Entry>> {
    const { dirty, saving } = this.#changes;
    const entries = new Map<string, Entry>();
    const missing = new Set<string>();
    for (const key of keys) {
      const entry = dirty.get(key) ?? saving.get(key) ?? this.#large.get(key) ?? this.#cache.get(key);
      if (entry) entries.set(key, entry);
      else missing.add(key);
    }
    if (missing.size === 0) return entries;
    const rows = await this.#table.get([...missing].map(redisRows.key));
    for (const [index, key] of [...missing].entries()) {
      entries.set(key, await loadEntry(this.#table, key, rows[index]));
      this.#keep(key, entries.get(key)!);
    }
    return entries;
  }

  #markDirty(key: string, entry: Entry): void {
    const bytes = bytesOf(key, entry);
    const isLarge = bytes > PAGED_BYTES_MAX;
    if (!this.#changes.dirty.has(key)) this.#cache.delete(key);
    this.#changes.set(key, entry, bytes, isLarge);
    this.largeBytes -= entry.largeBytes;
    entry.largeBytes = isLarge ? bytes : 0;
    this.largeBytes += entry.largeBytes;
    if (isLarge) this.#large.set(key, entry);
    else this.#large.delete(key);
  }

  /** Keeps an entry that equals the table's. */
  #keep(key: string, entry: Entry): void {
    const bytes = bytesOf(key, entry);
    if (bytes > PAGED_BYTES_MAX) this.#large.set(key, entry);
    else this.#cache.set(key, entry, bytes);
  }
}

function bytesOf(key: string, { value }: Entry): number {
  return ENTRY_OVERHEAD_BYTES + key.length + (value?.sketch.byteLength ?? 0);
}

/** Keys are binary, so each byte becomes one character. */
function keyOf({ key }: pb.KeyCommand): string {
  return Buffer.from(key).toString("latin1");
}
