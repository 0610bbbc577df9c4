import { Mutex, TimeSlice } from "@sketchd/async";
import { type Change, isWrite, type KeyCommand, type KeyReply, listAt, type Rows } from "@sketchd/core";
import { pb } from "@sketchd/proto";
import { CacheScope } from "../cache.ts";
import { DirtyMap, type Snapshot } from "../dirty.ts";
import { pagesOf } from "../pages.ts";
import { redisRows } from "../rows.ts";
import {
  type BloomValue,
  type FilterPages,
  needsPages,
  NO_HASHES,
  type PagedPart,
  runCommand,
} from "./commands.ts";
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
  read(commands: readonly KeyCommand[]): Promise<KeyReply[]> {
    return this.#exclusive.runExclusive(() => this.#run(commands, Date.now()));
  }

  /**
   * Makes a batch's commands ready for the log, by noting in each add which of its items the filter has. That is true until
   * another batch applies.
   */
  async prepare(commands: readonly KeyCommand[]): Promise<readonly KeyCommand[]> {
    const adds = commands.filter(({ verb }) => verb === Verb.BLOOM_ADD);
    if (adds.length === 0) return commands;
    const replies = await this.read(
      adds.map(({ key, hashes }) => ({ verb: Verb.BLOOM_LOOKUP, key, hashes })),
    );
    let next = 0;
    return commands.map((command) => {
      if (command.verb !== Verb.BLOOM_ADD) return command;
      const { data } = replies[next++]!;
      // The lookup gives nothing if the key is an HLL.
      return withHeld(command, data.length > 0 ? data : undefined);
    });
  }

  /** Runs the commands if the batch is the next in sequence. They are its writes, perhaps with reads among them. */
  apply({ sequence, now }: pb.KeyBatch, commands: readonly KeyCommand[]): Promise<KeyReply[] | undefined> {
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
        entry.dirtyBytes = 0;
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

  async #run(commands: readonly KeyCommand[], now: number): Promise<KeyReply[]> {
    const replies: KeyReply[] = [];
    const slice = new TimeSlice();
    /** The keys that these commands have given another value, of which `held` says nothing. */
    const replaced = new Set<string>();
    for (const page of pagesOf(commands, COMMANDS_PER_LOAD)) {
      const entries = await this.#load(page);
      const paged = await this.#searchPages(page, entries);
      page.forEach((command, index) => {
        const entry = entries[index]!;
        const before = entry.value;
        const isReplaced = replaced.size > 0 && replaced.has(command.key);
        const asRun = isReplaced && command.held ? withHeld(command) : command;
        // A filter that has replaced another has no pages yet.
        replies.push(runCommand(entry, asRun, now, isReplaced ? undefined : paged[index]));
        if (before && entry.value !== before) replaced.add(command.key);
        if (isWrite(command)) this.#markDirty(command.key, entry);
      });
      if (slice.isOver) await slice.next();
    }
    return replies;
  }

  /** Gives each command's entry. Commands on one key get the same one. */
  async #load(commands: readonly KeyCommand[]): Promise<Entry[]> {
    const { dirty, saving } = this.#changes;
    const entries = commands.map(({ key }) => dirty.get(key) ?? saving.get(key) ?? this.#cache.get(key));
    if (!entries.includes(undefined)) return entries as Entry[];
    const missing = [...new Set(commands.filter((_, index) => !entries[index]).map(({ key }) => key))];
    const rows = await this.#table.get(missing.map(redisRows.key));
    const loaded = new Map<string, Entry>();
    for (const [index, key] of missing.entries()) {
      loaded.set(key, await loadEntry(this.#table, key, rows[index]));
      this.#keep(key, loaded.get(key)!);
    }
    return commands.map(({ key }, index) => entries[index] ?? loaded.get(key)!);
  }

  /** Searches each large filter once for all the commands that need it. Only a checkpoint changes what its pages hold. */
  async #searchPages(
    commands: readonly KeyCommand[],
    entries: readonly Entry[],
  ): Promise<(PagedPart | undefined)[]> {
    const indexesByFilter = new Map<FilterPages, number[]>();
    commands.forEach((command, index) => {
      const pages = needsPages(command) && filterOf(entries[index]!)?.pages;
      if (pages) listAt(indexesByFilter, pages).push(index);
    });
    const parts = new Array<PagedPart | undefined>(commands.length);
    for (const [pages, indexes] of indexesByFilter) {
      const found = await this.#largeFilters.search(
        pages,
        indexes.map((index) => commands[index]!.hashes ?? NO_HASHES),
      );
      indexes.forEach((index, at) => (parts[index] = found[at]));
    }
    return parts;
  }

  #markDirty(key: string, entry: Entry): void {
    const bytes = bytesOf(key, entry);
    const filter = filterOf(entry);
    // Few adds change an HLL's size.
    if (bytes === entry.dirtyBytes && !filter) return;
    if (entry.dirtyBytes === 0) this.#cache.delete(key);
    const name = entry.dirtyBytes === 0 ? detached(key) : key;
    entry.dirtyBytes = bytes;
    this.#changes.set(name, entry, bytes, filter && outgrowsRow(filter) ? filter.pages?.openLayerBytes : 0);
  }

  /** Keeps an entry that equals the table's. */
  #keep(key: string, entry: Entry): void {
    const bytes = bytesOf(key, entry);
    if (bytes > CACHED_BYTES_MAX && filterOf(entry)) this.#markDirty(key, entry);
    else this.#cache.set(detached(key), entry, bytes);
  }
}

/** By default, the filter holds none of the add's items. */
function withHeld(
  { verb, key, hashes = NO_HASHES, filter }: KeyCommand,
  held: Uint8Array = new Uint8Array(hashes.length / 2),
): KeyCommand {
  return { verb, key, hashes, filter, held };
}

/** A key may be a slice of all that its client sent, which it would keep in memory. */
function detached(key: string): string {
  return Buffer.from(key, "latin1").toString("latin1");
}

function filterOf({ value }: Entry): BloomValue | undefined {
  return value?.kind === pb.KeyKind.BLOOM ? value : undefined;
}

function bytesOf(key: string, { value }: Entry): number {
  return ENTRY_OVERHEAD_BYTES + key.length + (value?.sketch.byteLength ?? 0);
}
