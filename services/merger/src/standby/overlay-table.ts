import { Notifier } from "@sketchd/async";
import {
  type Change,
  type Entry,
  type LazyList,
  type Position,
  SketchdError,
  type Store,
  type Table,
  type TableSnapshot,
} from "@sketchd/core";

/** The first byte of a row in the scratch store. A value follows it. */
const TAGS = { tombstone: 0, value: 1 } as const;

let overlays = 0;

/**
 * A standby's table: a snapshot of the mirror, under private commits that go to local disk and are thrown away. So a
 * standby can run all the owner's code that writes. Usually nothing is committed, and reads go straight to the snapshot.
 */
export class OverlayTable implements Table {
  readonly #snapshot: TableSnapshot;
  readonly #scratch: Store;
  readonly #prefix = `${overlays++}/`;
  #position: Position;
  /** The last commit. Undefined until one has begun. */
  #committing: Promise<unknown> | undefined;
  /** The shard's own table, once it has taken the snapshot's place. */
  #owned: Table | undefined;
  #closing: Promise<void> | undefined;
  /** The scans of the bare snapshot that are under way. A promotion must not cut them short. */
  #scans = 0;
  #isClosed = false;
  readonly #notifier = new Notifier();

  /** It closes the snapshot in the end. */
  constructor(snapshot: TableSnapshot, scratch: Store) {
    this.#snapshot = snapshot;
    this.#scratch = scratch;
    this.#position = snapshot.position;
  }

  get position(): Position {
    return this.#owned?.position ?? this.#position;
  }

  /** Passes all later calls to `table`, if that has the very same rows. Says whether it has. */
  redirectTo(table: Table): boolean {
    if (this.#committing || this.#closing || table.revision !== this.#snapshot.revision) return false;
    this.#owned = table;
    this.#closing = this.#notifier
      .until(() => this.#scans === 0 || this.#isClosed)
      .then(() => this.#snapshot.close());
    return true;
  }

  async get(keys: readonly string[]): Promise<(Uint8Array | undefined)[]> {
    if (this.#owned) return this.#owned.get(keys);
    if (!this.#committing) return this.#snapshot.get(keys);
    const [below, above] = await Promise.all([
      this.#snapshot.get(keys),
      this.#scratch.get(keys.map((key) => this.#prefix + key)),
    ]);
    this.#requireOpen();
    return above.map((row, index) => (row ? valueOf(row) : below[index]));
  }

  async *range(from: string, to: string): AsyncGenerator<readonly Entry[]> {
    if (this.#owned) yield* this.#owned.range(from, to);
    else if (!this.#committing) yield* this.#scan(from, to);
    else yield* overlaid(this.#snapshot.range(from, to), this.#changesIn(from, to));
  }

  async commit(changes: LazyList<Change>, position: Position): Promise<void> {
    if (this.#owned) return this.#owned.commit(changes, position);
    this.#requireOpen();
    const written = this.#scratch.write(this.#rowsOf(changes));
    this.#committing = written.catch(() => {});
    await written;
    this.#position = position;
  }

  async close(): Promise<void> {
    this.#isClosed = true;
    this.#notifier.notify();
    await Promise.all([this.#owned?.close(), (this.#closing ??= this.#discard())]);
  }

  async *#scan(from: string, to: string): AsyncGenerator<readonly Entry[]> {
    this.#scans++;
    try {
      yield* this.#snapshot.range(from, to);
    } finally {
      this.#scans--;
      this.#notifier.notify();
    }
  }

  *#rowsOf(changes: Iterable<Change>): Generator<Change> {
    for (const [key, value] of changes) {
      const row = Buffer.allocUnsafe(1 + (value?.length ?? 0));
      row[0] = value ? TAGS.value : TAGS.tombstone;
      if (value) row.set(value, 1);
      yield [this.#prefix + key, row];
    }
  }

  async *#changesIn(from: string, to: string): AsyncGenerator<readonly Change[]> {
    this.#requireOpen();
    for await (const page of this.#scratch.range(this.#prefix + from, this.#prefix + to))
      yield page.map(([key, row]) => [key.slice(this.#prefix.length), valueOf(row)]);
  }

  async #discard(): Promise<void> {
    await this.#snapshot.close();
    if (!this.#committing) return;
    await this.#committing;
    // A table's keys begin with an ASCII letter.
    for await (const page of this.#scratch.range(this.#prefix, `${this.#prefix}~`))
      await this.#scratch.write(page.map(([key]) => [key, undefined]));
  }

  #requireOpen(): void {
    if (this.#closing) throw new SketchdError("unavailable", "the standby's table is closed");
  }
}

function valueOf(row: Uint8Array): Uint8Array | undefined {
  return row[0] === TAGS.value ? row.subarray(1) : undefined;
}

/** Applies sorted changes to sorted rows. No page that it yields is empty, or holds more than a page of each. */
async function* overlaid(
  rows: AsyncIterable<readonly Entry[]>,
  changes: AsyncIterable<readonly Change[]>,
): AsyncGenerator<Entry[]> {
  const [below, above] = [new PageCursor(rows), new PageCursor(changes)];
  try {
    for (await Promise.all([below.fill(), above.fill()]); below.head ?? above.head;) {
      const page: Entry[] = [];
      while (!below.needsPage && !above.needsPage && (below.head ?? above.head)) {
        const order = !above.head ? -1 : !below.head ? 1 : compareUtf8(below.head[0], above.head[0]);
        if (order === 0) below.take();
        const row = (order < 0 ? below : above).take();
        if (row[1]) page.push(row as Entry);
      }
      if (page.length > 0) yield page;
      await Promise.all([below.fill(), above.fill()]);
    }
  } finally {
    await Promise.all([below.close(), above.close()]);
  }
}

/** Walks paged rows, and awaits only between pages. */
class PageCursor {
  readonly #pages: AsyncIterator<readonly Change[], unknown>;
  /** Undefined after the last page. */
  #page: readonly Change[] | undefined = [];
  #index = 0;

  constructor(pages: AsyncIterable<readonly Change[]>) {
    this.#pages = pages[Symbol.asyncIterator]();
  }

  get head(): Change | undefined {
    return this.#page?.[this.#index];
  }

  get needsPage(): boolean {
    return this.#index === this.#page?.length;
  }

  take(): Change {
    return this.#page![this.#index++]!;
  }

  async fill(): Promise<void> {
    while (this.needsPage) {
      const next = await this.#pages.next();
      [this.#page, this.#index] = [next.done ? undefined : next.value, 0];
    }
  }

  async close(): Promise<void> {
    await this.#pages.return?.();
  }
}

/** UTF-8 sorts by code point, whereas JavaScript puts a surrogate pair before the characters from U+E000. */
function compareUtf8(a: string, b: string): number {
  const length = Math.min(a.length, b.length);
  for (let at = 0; at < length; at++)
    if (a.charCodeAt(at) !== b.charCodeAt(at)) return a.codePointAt(at)! - b.codePointAt(at)!;
  return a.length - b.length;
}
