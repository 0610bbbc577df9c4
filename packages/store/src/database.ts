import { join } from "node:path";
import { messageOf, SketchdError, type Change, type Entry } from "@sketchd/core";
import { ClassicLevel } from "classic-level";
import { Mutex } from "async-mutex";

const MiB = 1024 * 1024;

const LEVEL_OPTIONS = {
  valueEncoding: "view",
  // Sketch bytes are mostly hashes.
  compression: false,
  // Serves only the tables that are not mapped, as on a 32-bit system.
  cacheSize: 64 * MiB,
  writeBufferSize: 16 * MiB,
  // LevelDB maps each open table file, and what it reads there counts as resident. This is the least that it
  // accepts: 64 tables, most of them of 2 MB. Its default would let 2 GB be mapped.
  maxOpenFiles: 74,
} as const;

const PAGE_ROWS = 4096;
const PAGE_BYTES = 1 * MiB;
/** A batch never gives memory back, so one that has held more than this is left to the collector. */
const KEPT_BATCH_BYTES = 32 * MiB;

/**
 * A chained batch, by the methods that classic-level implements for abstract-level. The public ones build objects
 * for each row, which is most of a write's cost, and allow one write only. A used batch keeps its native copy of the
 * rows until a full garbage collection, and V8 doesn't know that it is there, so one batch serves many writes.
 * The library doesn't promise that this works, which is why its version is pinned.
 */
interface Batch {
  _put(key: string, value: Uint8Array): void;
  _del(key: string): void;
  _write(options: { sync: boolean }): Promise<void>;
  _clear(): void;
  close(): Promise<void>;
}

type Level = ClassicLevel<string, Uint8Array>;

/** LevelDB with durable writes, paged reads and errors that a user can act on. Keys are given as a prefix and the rest. */
export class Database {
  readonly #level: Level;
  readonly #directory: string;
  readonly #writes = new Mutex();
  readonly #failure = new AbortController();
  readonly failed = this.#failure.signal;
  #batch: Batch | undefined;

  private constructor(level: Level, directory: string) {
    this.#level = level;
    this.#directory = directory;
  }

  static async open(directory: string): Promise<Database> {
    // In a folder of its own, since LevelDB deletes any file beside it that is named like one of its old ones.
    const level: Level = new ClassicLevel(join(directory, "leveldb"), LEVEL_OPTIONS);
    try {
      await level.open();
    } catch (error) {
      throw refusal(directory, (error as Error).cause ?? error);
    }
    return new Database(level, directory);
  }

  async get(prefix: string, keys: readonly string[]): Promise<(Uint8Array | undefined)[]> {
    try {
      return await this.#level.getMany(keys.map((key) => prefix + key));
    } catch (cause) {
      throw this.#readFailure(cause);
    }
  }

  async *range(prefix: string, from: string, to: string): AsyncIterable<readonly Entry[]> {
    const options = { gte: prefix + from, lt: prefix + to, highWaterMarkBytes: PAGE_BYTES };
    for await (const page of this.#pages(() => this.#level.iterator(options))) {
      for (const entry of page) entry[0] = entry[0].slice(prefix.length);
      yield page;
    }
  }

  write(prefix: string, changes: Iterable<Change>): Promise<void> {
    // A write that fails, as on a full disk, may leave a torn record in LevelDB's journal. LevelDB would accept
    // later writes behind it, and its recovery would then drop them. So none may follow, or overlap, a failure.
    return this.#writes.runExclusive(async () => {
      this.failed.throwIfAborted();
      try {
        await this.#writeBatch(prefix, changes);
      } catch (cause) {
        const problem = `can't write to the data directory ${this.#directory}: ${messageOf(cause)}`;
        this.#failure.abort(
          new SketchdError("unavailable", `${problem}; mend that, then restart sketchd`, { cause }),
        );
        throw this.failed.reason as SketchdError;
      }
    });
  }

  /** Deletes the keys in [from, to), in order. LevelDB's own `clear` would not sync. */
  async clear(from: string, to: string): Promise<void> {
    const options = { gte: from, lt: to, highWaterMarkBytes: PAGE_BYTES };
    for await (const keys of this.#pages(() => this.#level.keys(options))) {
      await this.write(
        "",
        keys.map((key) => [key, undefined]),
      );
    }
  }

  close(): Promise<void> {
    return this.#writes.runExclusive(() => this.#level.close());
  }

  async #writeBatch(prefix: string, changes: Iterable<Change>): Promise<void> {
    // The batch doesn't check, and would write to freed memory.
    if (this.#level.status !== "open") throw new Error("Database is not open");
    const batch = (this.#batch ??= this.#level.batch() as unknown as Batch);
    let bytes = 0;
    for (const [key, value] of changes) {
      if (value) batch._put(prefix + key, value);
      else batch._del(prefix + key);
      bytes += key.length + (value?.length ?? 0);
    }
    await batch._write({ sync: true });
    batch._clear();
    if (bytes <= KEPT_BATCH_BYTES) return;
    this.#batch = undefined;
    await batch.close();
  }

  async *#pages<Item>(
    open: () => { nextv(size: number): Promise<Item[]>; close(): Promise<void> },
  ): AsyncIterable<Item[]> {
    let iterator;
    try {
      iterator = open();
      for (let page; (page = await iterator.nextv(PAGE_ROWS)).length > 0;) yield page;
    } catch (cause) {
      throw this.#readFailure(cause);
    } finally {
      await iterator?.close();
    }
  }

  #readFailure(cause: unknown): SketchdError {
    const problem = `can't read the data directory ${this.#directory}: ${messageOf(cause)}`;
    return new SketchdError("unavailable", problem, { cause });
  }
}

function refusal(directory: string, cause: unknown): SketchdError {
  const what = `the data directory ${directory}`;
  switch ((cause as { code?: string }).code) {
    case "LEVEL_LOCKED":
      return new SketchdError(
        "bad_config",
        `${what} is in use by another process; give each its own --data-dir`,
        { cause },
      );
    case "LEVEL_CORRUPTION":
      return new SketchdError("unreadable", `${what} is damaged: ${messageOf(cause)}`, { cause });
    default:
      return new SketchdError("bad_config", `can't use ${what}: ${messageOf(cause)}`, { cause });
  }
}
