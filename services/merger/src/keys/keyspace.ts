import { isWrite, type Rows } from "@sketchd/core";
import type { pb } from "@sketchd/proto";
import { Mutex } from "async-mutex";
import { LRUCache } from "lru-cache";
import type { Unsaved } from "../cells.ts";
import { pagesOf } from "../pages.ts";
import { runCommand } from "./commands.ts";
import { type Entry, loadEntries, saveEntry } from "./stored.ts";

const ENTRY_OVERHEAD_BYTES = 320;
/** A filter over this size stays in memory: reading it back for a lookup would take too long. */
const PAGED_BYTES_MAX = 256 * 1024;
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

/** The keys that Redis clients have made in one shard. A changed key stays in memory until its checkpoint is committed. */
export class Keyspace {
  /** Of the last batch that applied. */
  turn: number;
  /** Memory that a checkpoint would free. */
  pendingBytes = 0;
  /** About how much a checkpoint would write now. */
  unsavedBytes = 0;
  /** How many checkpoints this life has committed. */
  saves = 0;
  readonly #table: Rows;
  readonly #life = `${lives++} `;
  /** Between reading a key and using it, nothing else may change it. */
  readonly #exclusive = new Mutex();
  #changed = new Map<string, Entry>();
  #saving = new Map<string, Entry>();
  readonly #large = new Map<string, Entry>();

  constructor(table: Rows, turn: number) {
    this.#table = table;
    this.turn = turn;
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

  /** Runs the commands if it is the batch's turn. They may have reads among the batch's writes. */
  apply({ turn, now }: pb.KeyBatch, commands: readonly pb.KeyCommand[]): Promise<pb.KeyReply[] | undefined> {
    return this.#exclusive.runExclusive(async () => {
      if (turn !== this.turn + 1) return undefined;
      const replies = await this.#run(commands, now);
      this.turn = turn;
      return replies;
    });
  }

  /** Runs `take` between two batches. */
  betweenBatches<Result>(take: () => Result): Promise<Result> {
    return this.#exclusive.runExclusive(take);
  }

  /** Commands are no unions, so all of it goes with the turn. Only between batches. */
  takeUnsaved(): Unsaved {
    const saving = (this.#saving = this.#changed);
    [this.#changed, this.pendingBytes, this.unsavedBytes] = [new Map<string, Entry>(), 0, 0];
    const saved = (): void => {
      this.#saving = new Map();
      for (const [key, entry] of saving) if (!this.#changed.has(key)) this.#keep(key, entry);
      this.saves++;
    };
    return { early: [], atomic: [...saving].flatMap(([key, entry]) => saveEntry(key, entry)), saved };
  }

  async #run(commands: readonly pb.KeyCommand[], now: number): Promise<pb.KeyReply[]> {
    const replies: pb.KeyReply[] = [];
    for (const page of pagesOf(commands, COMMANDS_PER_LOAD)) {
      const keys = page.map(({ key }) => Buffer.from(key).toString("latin1"));
      const entries = await this.#load(keys);
      for (const [index, command] of page.entries()) {
        const [key, entry] = [keys[index]!, entries.get(keys[index]!)!];
        if (isWrite(command)) this.#noteUnsaved(key, entry, -1);
        replies.push(runCommand(entry, command, now));
        if (isWrite(command)) this.#noteUnsaved(key, entry, 1);
      }
    }
    return replies;
  }

  async #load(keys: readonly string[]): Promise<Map<string, Entry>> {
    const entries = new Map<string, Entry>();
    const missing = new Set<string>();
    for (const key of keys) {
      const entry =
        this.#changed.get(key) ??
        this.#saving.get(key) ??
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

  /** Takes an entry's size out of the sums before a write, and puts it back after. */
  #noteUnsaved(key: string, entry: Entry, sign: 1 | -1): void {
    if (sign < 0 && !this.#changed.has(key)) return;
    const bytes = bytesOf(entry) + key.length;
    this.unsavedBytes += sign * bytes;
    if (bytes <= PAGED_BYTES_MAX) this.pendingBytes += sign * bytes;
    if (sign < 0) return;
    this.#changed.set(key, entry);
    if (bytes > PAGED_BYTES_MAX) this.#large.set(key, entry);
    else this.#large.delete(key);
    cache.delete(this.#life + key);
  }

  #keep(key: string, entry: Entry): void {
    if (bytesOf(entry) + key.length > PAGED_BYTES_MAX) this.#large.set(key, entry);
    else cache.set(this.#life + key, entry);
  }
}
