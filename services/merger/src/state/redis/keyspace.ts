import { Mutex, TimeSlice } from "@sketchd/async";
import { type Change, isWrite, type Rows } from "@sketchd/core";
import { pb } from "@sketchd/proto";
import { CacheScope } from "../cache.ts";
import { DirtyMap, type Snapshot } from "../dirty.ts";
import { pagesOf } from "../pages.ts";
import { redisRows } from "../rows.ts";
import { type BloomValue, needsPages, runCommand } from "./commands.ts";
import { LargeFilters, type Move, outgrowsRow, startMove } from "./large-filters.ts";
import { type Entry, loadEntry, saveEntry } from "./stored.ts";

const { Verb } = pb.KeyCommand;
const ENTRY_OVERHEAD_BYTES = 320;
/** The changed keys are encoded at once and committed in one piece, so they don't get more of a large budget than this. */
const COMMIT_BYTES_MAX = 64 * 2 ** 20;
const COMMANDS_PER_LOAD = 256;
/** A row that is larger was written before its filter moved into pages. Reading it for each command would be slow. */
const CACHED_BYTES_MAX = 256 * 1024;

/** The keys that Redis clients have made in one shard. A changed key stays in memory until it is checkpointed. */
export class Keyspace {
  /** The sequence number of the last batch that was applied. */
  sequence: number;
  /** How many checkpoints have been committed since the restore. */
  checkpoints = 0;
  readonly #table: Rows;
  /** Loading a key awaits the disk, and nothing else may change the key before it is used. */
  readonly #exclusive = new Mutex();
  readonly #changes = new DirtyMap<string, Entry>();
  readonly #cache = new CacheScope<Entry>();
  readonly #largeFilters: LargeFilters;

  constructor(table: Rows, sequence: number) {
    this.#table = table;
    this.sequence = sequence;
    this.#largeFilters = new LargeFilters(table);
  }

  get dirtyBytes(): number {
    return this.#changes.bytes;
  }

  get checkpointBytes(): number {
    return this.#changes.bytes + this.#changes.rewrittenBytes;
  }

  get wantsCheckpoint(): boolean {
    return this.dirtyBytes > COMMIT_BYTES_MAX;
  }

  get residentBytes(): number {
    return this.#largeFilters.residentBytes;
  }

  /** Runs commands that don't write. */
  read(commands: readonly pb.KeyCommand[]): Promise<pb.KeyReply[]> {
    return this.#exclusive.runExclusive(() => this.#run(commands, Date.now()));
  }

  /**
   * Makes a batch's commands ready for the log, by noting in each add which of its items the filter has. That is true until
   * another batch applies.
   */
  async prepare(commands: readonly pb.KeyCommand[]): Promise<readonly pb.KeyCommand[]> {
    const adds = commands.filter(({ verb }) => verb === Verb.BLOOM_ADD);
    if (adds.length === 0) return commands;
    const lookups = adds.map(({ key, data }) => new pb.KeyCommand({ verb: Verb.BLOOM_LOOKUP, key, data }));
    const replies = (await this.read(lookups)).reverse();
    return commands.map((command) => {
      if (command.verb !== Verb.BLOOM_ADD) return command;
      const held = new Uint8Array(command.data.length / 8);
      held.set(replies.pop()!.data);
      return Object.assign(new pb.KeyCommand(command), { held });
    });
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

  /** The dirty keys that have expired. The table's index of expiry times may not have them. */
  expiredDirtyKeys(now: number): string[] {
    const keys: string[] = [];
    for (const [key, { value }] of this.#changes.dirty) if (value && value.expiresAt <= now) keys.push(key);
    return keys;
  }

  /** Commands aren't idempotent, so keys commit atomically with the last batch's sequence number. */
  snapshot(): Promise<[Snapshot, sequence: number]> {
    const moved = new Map<string, Entry>();
    const write = (entries: ReadonlyMap<string, Entry>): Snapshot => {
      const moves: Move[] = [];
      const atomic = [...entries].flatMap(([key, entry]): Change[] => {
        const filter = filterOf(entry);
        const bytes = filter?.sketch.encodeUnsorted() ?? entry.value?.sketch.encode();
        if (filter && outgrowsRow(filter)) {
          moves.push(startMove(filter, bytes!));
          moved.set(key, entry);
        }
        return saveEntry(key, entry, bytes);
      });
      const onCommitted = (): void => {
        for (const [key, entry] of entries) if (!this.#changes.dirty.has(key)) this.#keep(key, entry);
        this.checkpoints++;
      };
      return { atomic, onCommitted, afterwards: (commit) => this.#largeFilters.rearrange(moves, commit) };
    };
    return this.#exclusive.runExclusive(() => {
      const snapshot = this.#changes.snapshot(write);
      // The next checkpoint takes the moved items out of these rows.
      for (const [key, entry] of moved) this.#markDirty(key, entry);
      return [snapshot, this.sequence];
    });
  }

  close(): void {
    this.#largeFilters.close();
  }

  async #run(commands: readonly pb.KeyCommand[], now: number): Promise<pb.KeyReply[]> {
    const replies: pb.KeyReply[] = [];
    const slice = new TimeSlice();
    /** The keys that these commands have given another value, of which `held` says nothing. */
    const replaced = new Set<string>();
    for (const page of pagesOf(commands, COMMANDS_PER_LOAD)) {
      const keys = page.map(keyOf);
      const entries = await this.#load(keys);
      for (const [index, command] of page.entries()) {
        const [key, entry] = [keys[index]!, entries.get(keys[index]!)!];
        const pages = needsPages(command) ? filterOf(entry)?.pages : undefined;
        const paged = pages && (await this.#largeFilters.search(pages, command.data));
        const before = entry.value;
        replies.push(runCommand(entry, replaced.has(key) ? withNothingHeld(command) : command, now, paged));
        if (before && entry.value !== before) replaced.add(key);
        if (isWrite(command)) this.#markDirty(key, entry);
      }
      if (slice.isOver) await slice.next();
    }
    return replies;
  }

  async #load(keys: readonly string[]): Promise<Map<string, Entry>> {
    const { dirty, saving } = this.#changes;
    const entries = new Map<string, Entry>();
    const missing = new Set<string>();
    for (const key of keys) {
      const entry = dirty.get(key) ?? saving.get(key) ?? this.#cache.get(key);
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
    if (!this.#changes.dirty.has(key)) this.#cache.delete(key);
    const filter = filterOf(entry);
    this.#changes.set(
      key,
      entry,
      bytesOf(key, entry),
      filter && outgrowsRow(filter) ? filter.pages?.openLayerBytes : 0,
    );
  }

  /** Keeps an entry that equals the table's. */
  #keep(key: string, entry: Entry): void {
    const bytes = bytesOf(key, entry);
    if (bytes > CACHED_BYTES_MAX && filterOf(entry)) this.#markDirty(key, entry);
    else this.#cache.set(key, entry, bytes);
  }
}

function withNothingHeld(command: pb.KeyCommand): pb.KeyCommand {
  return Object.assign(new pb.KeyCommand(command), { held: new Uint8Array(command.held.length) });
}

function filterOf({ value }: Entry): BloomValue | undefined {
  return value?.kind === pb.KeyKind.BLOOM ? value : undefined;
}

function bytesOf(key: string, { value }: Entry): number {
  return ENTRY_OVERHEAD_BYTES + key.length + (value?.sketch.byteLength ?? 0);
}

/** Keys are binary, so each byte becomes one character. */
function keyOf({ key }: pb.KeyCommand): string {
  return Buffer.from(key).toString("latin1");
}
