import { setImmediate } from "node:timers/promises";
import {
  type CellState,
  type Change,
  forEachCell,
  hasBranches,
  type Rows,
  type Run,
  type SketchType,
  type RowKeys,
  stateOfRow,
} from "@sketchd/core";
import { CellTree, differs, rowOf, unite } from "./cell-tree.ts";
import type { Cells, Unsaved } from "./cells.ts";
import { GroupUnions, type Operand } from "./group-unions.ts";
import { pagesOf } from "./pages.ts";

/** 4 MB of dense cells at the default precision. */
const CELLS_PER_PAGE = 256;
/** 8 MB of full rows. */
const CHUNKED_CELLS_PER_PAGE = 32;

type ByWindow = Map<number, GroupUnions>;

/** A part of a cell: a stored row, or what awaits a checkpoint. */
interface CellPart<State = Operand> {
  readonly window: number;
  readonly group: string;
  readonly state: State;
}

/**
 * Cells that live in the table. Memory holds only the union of what arrived since the last checkpoint, so
 * applying a delta never reads the disk. A reader gets both parts of a cell; if a checkpoint meanwhile makes
 * them overlap, their union is the same.
 */
export class PagedCells implements Cells {
  readonly residentBytes = 0;
  pendingBytes = 0;
  #pending: ByWindow = new Map();
  /** Taken by a checkpoint that is still being written. */
  #saving: ByWindow = new Map();
  /** A pending cell may be one key, and the stored cell that it changes 16 KB. The last checkpoint tells. */
  #writtenPerPendingByte = 1;
  readonly #cellsPerPage: number;
  readonly #type: SketchType;
  readonly #keys: RowKeys;
  readonly #table: Rows;
  readonly #onFirstStored: (window: number) => void;

  constructor(type: SketchType, keys: RowKeys, table: Rows, onFirstStored: (window: number) => void) {
    this.#cellsPerPage = type.chunking ? CHUNKED_CELLS_PER_PAGE : CELLS_PER_PAGE;
    this.#type = type;
    this.#keys = keys;
    this.#table = table;
    this.#onFirstStored = onFirstStored;
  }

  get unsavedBytes(): number {
    return this.pendingBytes * this.#writtenPerPendingByte;
  }

  restore(): Promise<void> {
    return Promise.resolve();
  }

  union(run: Run): void {
    const { window } = run;
    let groups = this.#pending.get(window);
    if (!groups) this.#pending.set(window, (groups = new GroupUnions(this.#type)));
    const before = groups.byteLength;
    forEachCell(run, (group, state) => groups.add(group, state));
    this.pendingBytes += groups.byteLength - before;
  }

  expire(horizon: number): void {
    for (const [window, groups] of this.#pending) {
      if (window >= horizon) continue;
      this.#pending.delete(window);
      this.pendingBytes -= groups.byteLength;
    }
  }

  takeUnsaved(): Unsaved {
    const early = this.#unionWithStored(this.#pending, this.pendingBytes);
    [this.#saving, this.#pending, this.pendingBytes] = [this.#pending, new Map<number, GroupUnions>(), 0];
    return { early, atomic: [], saved: () => (this.#saving = new Map()) };
  }

  /**
   * The cells of these windows, in their order: of the given groups, or else of those that `wanted` accepts.
   * With `keys`, it leaves out the chunks that can hold none of them.
   */
  scan(
    windows: readonly number[],
    wanted: readonly string[] | ((group: string) => boolean),
    keys?: Uint32Array,
  ): AsyncIterable<CellPart[]> {
    // Held from the start: a checkpoint may move a cell to the table after the scan has passed its row.
    const memory = [this.#pending, this.#saving];
    const pages =
      typeof wanted === "function"
        ? this.#readAll(windows, wanted, memory)
        : this.#readEach(windows, wanted, memory);
    return this.#type.chunking ? this.#withChunks(pages, keys) : pages;
  }

  async *#withChunks(pages: AsyncIterable<CellPart[]>, keys?: Uint32Array): AsyncGenerator<CellPart[]> {
    for await (const page of pages) {
      let parts: CellPart[] = [];
      for (const part of page) {
        const { window, group, state: row } = part;
        if (!ArrayBuffer.isView(row) || !hasBranches(row)) {
          parts.push(part);
          continue;
        }
        const own = stateOfRow(row);
        yield own ? [...parts, { window, group, state: own }] : parts;
        parts = [];
        for await (const states of this.#treeOf(window, group).below("", keys))
          yield states.map((state) => ({ window, group, state }));
      }
      yield parts;
    }
  }

  #treeOf(window: number, group: string): CellTree {
    return new CellTree(this.#type, this.#table, (path) =>
      path ? this.#keys.chunk(window, group, path) : this.#keys.cell(window, group),
    );
  }

  async *#readEach(
    windows: readonly number[],
    groups: readonly string[],
    memory: ByWindow[],
  ): AsyncGenerator<CellPart[]> {
    for (const places of pagesOf(crossed(windows, groups), this.#cellsPerPage)) {
      const stored = await this.#table.get(places.map(({ window, group }) => this.#keys.cell(window, group)));
      yield places.flatMap(({ window, group }, index) => {
        const states = [stored[index], ...memory.map((each) => each.get(window)?.states.get(group))];
        return states.flatMap((state) => (state ? { window, group, state } : []));
      });
    }
  }

  /** One range for all windows: LevelDB's binding frees an iterator's pages only at some later garbage collection. */
  async *#readAll(
    windows: readonly number[],
    wanted: (group: string) => boolean,
    memory: ByWindow[],
  ): AsyncGenerator<CellPart[]> {
    if (windows.length === 0) return;
    const unread = windows.toReversed();
    for await (const page of this.#table.range(
      ...this.#keys.between("cell", windows[0]!, windows.at(-1)! + 1),
    )) {
      let parts: CellPart[] = [];
      for (const [key, state] of page) {
        const [window, group] = [this.#keys.windowOf(key), this.#keys.groupOf(key)];
        while (unread.at(-1)! < window) {
          yield parts;
          parts = [];
          yield* readMemory(unread.pop()!, wanted, memory);
        }
        if (wanted(group)) parts.push({ window, group, state });
      }
      yield parts;
    }
    for (const window of unread.reverse()) yield* readMemory(window, wanted, memory);
  }

  async *#unionWithStored(cells: ByWindow, pendingBytes: number): AsyncGenerator<Change[]> {
    let writtenBytes = 0;
    for await (const changes of this.#changesFor(cells)) {
      for (const [, row] of changes) writtenBytes += row!.length;
      yield changes;
    }
    if (pendingBytes > 0) this.#writtenPerPendingByte = writtenBytes / pendingBytes;
  }

  async *#changesFor(cells: ByWindow): AsyncGenerator<Change[]> {
    for (const page of pagesOf(partsOf(cells), this.#cellsPerPage)) {
      const keys = page.map(({ window, group }) => this.#keys.cell(window, group));
      const stored = await this.#table.get(keys);
      const changes: Change[] = [];
      for (const [index, { window, group, state }] of page.entries()) {
        const before = stored[index];
        if (!before) this.#onFirstStored(window);
        // Nearly every cell fits its row, and a tree for each would slow a checkpoint of millions.
        const after = rowOf(this.#type, before, unite(this.#type, before, state));
        if (!after) yield* this.#treeOf(window, group).add("", before, state);
        else if (differs(before, after)) changes.push([keys[index]!, after]);
      }
      yield changes;
    }
  }
}

async function* readMemory(
  window: number,
  wanted: (group: string) => boolean,
  memory: ByWindow[],
): AsyncGenerator<CellPart[]> {
  for (const each of memory) {
    for (const page of pagesOf(each.get(window)?.states ?? [], CELLS_PER_PAGE)) {
      yield page.filter(([group]) => wanted(group)).map(([group, state]) => ({ window, group, state }));
      // Nothing here waits for I/O, and heartbeats must get their turn.
      await setImmediate();
    }
  }
}

function* crossed(windows: readonly number[], groups: readonly string[]): Generator<Omit<CellPart, "state">> {
  for (const window of windows) for (const group of groups) yield { window, group };
}

function* partsOf(cells: ByWindow): Generator<CellPart<CellState>> {
  for (const [window, { states }] of cells)
    for (const [group, state] of states) yield { window, group, state };
}
