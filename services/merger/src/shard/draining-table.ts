import { ignoreUnavailable } from "@sketchd/async";
import type { Change, Entry, LazyList, Position, Rows, RowsSnapshot, Table } from "@sketchd/core";

/**
 * An owned table that can still be read after it is closed, from a snapshot of its mirror. So the reads in flight end
 * as usual while the mirror goes to a standby or to another restore, and the next owner doesn't wait for them.
 */
export class DrainingTable implements Table {
  readonly #table: Table;
  readonly #takeSnapshot: () => RowsSnapshot;
  /** Set once it is closed. It has no snapshot if the disk is closed too. */
  #snapshot: Promise<RowsSnapshot | undefined> | undefined;

  constructor(table: Table, takeSnapshot: () => RowsSnapshot) {
    this.#table = table;
    this.#takeSnapshot = takeSnapshot;
  }

  get position(): Position {
    return this.#table.position;
  }

  get revision(): number | undefined {
    return this.#table.revision;
  }

  async get(keys: readonly string[]): Promise<(Uint8Array | undefined)[]> {
    return (this.#snapshot ? await this.#closedRows() : this.#table).get(keys);
  }

  async *range(from: string, to: string): AsyncGenerator<readonly Entry[]> {
    yield* (this.#snapshot ? await this.#closedRows() : this.#table).range(from, to);
  }

  commit(changes: LazyList<Change>, position: Position): Promise<void> {
    return this.#table.commit(changes, position);
  }

  /** The snapshot follows the last commit, since a commit that succeeds takes its cells out of memory. */
  async close(): Promise<void> {
    await (this.#snapshot ??= this.#table.close().then(this.#takeSnapshot).catch(ignoreUnavailable));
  }

  /** Call once the reads have ended. */
  async release(): Promise<void> {
    await (await this.#snapshot)?.close();
  }

  async #closedRows(): Promise<Rows> {
    return (await this.#snapshot) ?? this.#table;
  }
}
