import { Mutex } from "@sketchd/async";
import { type Change, type Entry, messageOf, type RowsSnapshot, SketchdError } from "@sketchd/core";
import { Damage, recordDamage } from "./damage.ts";
import type { AcknowledgedFile } from "./leveldb/acknowledged.ts";
import { type Level, PAGE_BYTES, PAGE_ROWS } from "./leveldb/open.ts";
import { findDamagedTable, scrub } from "./leveldb/scrub.ts";
import { verifiedValue, withChecksum } from "./row-checksum.ts";

/** A batch never releases its memory, so one that has held more than this is not reused. */
const KEPT_BATCH_BYTES = 32 * 1024 * 1024;

/**
 * The private methods of classic-level's chained batch. The public ones build objects for each row, which is most of a
 * write's cost, and allow only one write. A used batch keeps its native copy of the rows until a full garbage
 * collection, and V8 doesn't count that memory, so one batch is reused for many writes. The library doesn't promise
 * that this works, which is why its version is pinned.
 */
interface Batch {
  _put(key: string, value: Uint8Array): void;
  _del(key: string): void;
  _write(options: { sync: boolean }): Promise<void>;
  _clear(): void;
  close(): Promise<void>;
}

type Snapshot = ReturnType<Level["snapshot"]>;

/** What a database needs to word its errors. */
export interface ErrorTexts {
  readonly directory: string;
  describe(damage: Damage): string;
}

/**
 * LevelDB with durable writes, verified and paged reads, and errors that a user can act on. Keys are given as a prefix
 * and the rest. Once damage is found, every call fails.
 */
export class Database {
  readonly #level: Level;
  readonly #acknowledged: AcknowledgedFile;
  readonly #texts: ErrorTexts;
  readonly #writes = new Mutex();
  readonly #closing = new AbortController();
  readonly #failure = new AbortController();
  readonly failed = this.#failure.signal;
  readonly #scrubbing: Promise<unknown>;
  #batch: Batch | undefined;
  /** Set as soon as damage is found. It resolves once the damage is recorded on disk. */
  #damaged: Promise<SketchdError> | undefined;

  constructor(level: Level, acknowledged: AcknowledgedFile, texts: ErrorTexts) {
    this.#level = level;
    this.#acknowledged = acknowledged;
    this.#texts = texts;
    this.#scrubbing = scrub(level, this.#closing.signal).then(
      (damage) => damage && this.#markDamaged(damage),
    );
  }

  async get(
    prefix: string,
    keys: readonly string[],
    snapshot?: Snapshot,
  ): Promise<(Uint8Array | undefined)[]> {
    try {
      const fullKeys = keys.map((key) => prefix + key);
      const rows: (Uint8Array | undefined)[] = await this.#level.getMany(fullKeys, { snapshot });
      if (this.#damaged) throw await this.#damaged;
      return rows.map((row, at) => row && valueOf(fullKeys[at]!, row));
    } catch (cause) {
      throw await this.#readFailure(cause);
    }
  }

  async *range(
    prefix: string,
    from: string,
    to: string,
    snapshot?: Snapshot,
  ): AsyncIterable<readonly Entry[]> {
    const options = { gte: prefix + from, lt: prefix + to, highWaterMarkBytes: PAGE_BYTES, snapshot };
    for await (const page of this.#pages(() => this.#level.iterator(options))) {
      try {
        for (const entry of page) {
          entry[1] = valueOf(entry[0], entry[1]);
          entry[0] = entry[0].slice(prefix.length);
        }
      } catch (cause) {
        throw await this.#readFailure(cause);
      }
      yield page;
    }
  }

  snapshot(prefix: string): RowsSnapshot {
    this.#requireOpen();
    const snapshot = this.#level.snapshot();
    return {
      get: (keys) => this.get(prefix, keys, snapshot),
      range: (from, to) => this.range(prefix, from, to, snapshot),
      close: () => snapshot.close(),
    };
  }

  write(prefix: string, changes: Iterable<Change>): Promise<void> {
    // A failed write, as on a full disk, may leave a torn record in LevelDB's journal. LevelDB would accept later
    // writes behind it, and its recovery would then drop them. So writes are serialized, and stop after a failure.
    return this.#writes.runExclusive(async () => {
      await this.#damaged;
      this.failed.throwIfAborted();
      // A request can outlive the server's shutdown, which is no failure of the disk. The batch's private methods
      // don't check this, and would write to freed memory.
      this.#requireOpen();
      try {
        await this.#writeBatch(prefix, changes);
      } catch (cause) {
        if (isDamage(cause)) throw await this.#markDamaged(cause);
        const problem = `can't write to the data directory ${this.#texts.directory}: ${messageOf(cause)}`;
        this.#failure.abort(
          new SketchdError("unavailable", `${problem}; mend that, then run the command again`, { cause }),
        );
        throw this.failed.reason as SketchdError;
      }
    });
  }

  /** Deletes the keys in [from, to), in order. LevelDB's own `clear` would not sync. */
  async clear(from: string, to: string): Promise<void> {
    const options = { gte: from, lt: to, highWaterMarkBytes: PAGE_BYTES };
    for await (const keys of this.#pages(() => this.#level.keys(options))) {
      const deletes = keys.map((key): Change => [key, undefined]);
      await this.write("", deletes);
    }
  }

  close(): Promise<void> {
    this.#closing.abort();
    return this.#writes.runExclusive(async () => {
      await this.#scrubbing;
      await this.#damaged;
      await this.#level.close();
      await this.#acknowledged.close();
    });
  }

  #requireOpen(): void {
    if (this.#level.status !== "open")
      throw new SketchdError("unavailable", `the data directory ${this.#texts.directory} is not open`);
  }

  async #writeBatch(prefix: string, changes: Iterable<Change>): Promise<void> {
    const batch = (this.#batch ??= this.#level.batch() as unknown as Batch);
    let bytes = 0;
    for (const [key, value] of changes) {
      const fullKey = prefix + key;
      if (value) batch._put(fullKey, withChecksum(fullKey, value));
      else batch._del(fullKey);
      bytes += key.length + (value?.length ?? 0);
    }
    await batch._write({ sync: true });
    batch._clear();
    await this.#acknowledged.advance();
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
      for (;;) {
        const page = await iterator.nextv(PAGE_ROWS);
        if (this.#damaged) throw await this.#damaged;
        if (page.length === 0) return;
        yield page;
      }
    } catch (cause) {
      throw await this.#readFailure(cause);
    } finally {
      await iterator?.close();
    }
  }

  async #readFailure(cause: unknown): Promise<SketchdError> {
    if (this.#damaged || isDamage(cause)) return this.#markDamaged(cause);
    const problem = `can't read the data directory ${this.#texts.directory}: ${messageOf(cause)}`;
    return new SketchdError("unavailable", problem, { cause });
  }

  #markDamaged(cause: unknown): Promise<SketchdError> {
    return (this.#damaged ??= this.#recordAndFail(cause));
  }

  async #recordAndFail(cause: unknown): Promise<SketchdError> {
    const folder = this.#level.location;
    let damage = cause instanceof Damage ? cause : new Damage("", `can't be read (${messageOf(cause)})`);
    await recordDamage(folder, damage);
    // Neither a row nor LevelDB's error names the file. The search fails only if the database has been closed.
    const table = damage !== cause && (await findDamagedTable(this.#level).catch(() => undefined));
    if (table) await recordDamage(folder, (damage = table));
    const error = new SketchdError("unavailable", this.#texts.describe(damage), { cause });
    this.#failure.abort(error);
    return error;
  }
}

class BadRow extends Error {}

function valueOf(key: string, row: Uint8Array): Uint8Array {
  const value = verifiedValue(key, row);
  // The key is left out, since it may hold a user's id.
  if (!value) throw new BadRow("a row fails its checksum");
  return value;
}

function isDamage(error: unknown): boolean {
  return (
    error instanceof Damage ||
    error instanceof BadRow ||
    (error as { code?: string }).code === "LEVEL_CORRUPTION"
  );
}
