// Removes a deletion's rows from a shard's table. The changes may be committed in parts. After a crash the sweep runs
// again, and finds what is left by the windows' rows and their cells, so those go last.
import { TimeSlice } from "@sketchd/async";
import {
  type Change,
  decodeDeletion,
  type Deletion,
  encodeGroup,
  type Entry,
  type GroupFilter,
  groupPredicate,
  listValues,
  matchesEveryGroup,
  type Rows,
} from "@sketchd/core";
import { pb } from "@sketchd/proto";
import { TOTAL } from "./cells.ts";
import { BLOCK_MS, blockOf } from "./paged/blocks.ts";
import { cellsOfPack, encodePack, findPacks, forEachStoredCell, type PackedCell } from "./paged/packs.ts";
import { type Block, deletionRows, isPackKey, type KeyRange, packsUnder, RowKeys } from "./rows.ts";

/** Opening a range takes about as long as reading this many rows. */
const ROWS_PER_SEEK = 50;

interface StoredWindow {
  readonly window: number;
  readonly cells: number;
}

export async function* sweepDeletion(table: Rows, deletion: Deletion): AsyncGenerator<Change[]> {
  const { sketchId, from, to, filters } = deletion;
  const keys = new RowKeys(sketchId);
  const windows: StoredWindow[] = [];
  for await (const page of table.range(...keys.between("window", from, to)))
    for (const [key, row] of page)
      windows.push({ window: keys.windowOf(key), cells: pb.WindowState.decode(row).cells });

  const groups = new DeletedGroups(table, keys, filters);
  const isWhole = matchesEveryGroup(filters);
  const touched = isWhole ? windows : await groups.windowsAmong(windows);
  // A rollup that loses its marker is built again, on top of the rows of its other groups.
  for (const block of blocksAround(touched)) {
    yield [keys.block(block), keys.rollup(block, TOTAL)].map((key) => [key, undefined]);
    if (block.level > 0) yield* changesOf(groups.removalsUnder([keys.rollup(block, "")]));
  }
  if (isWhole) {
    for (const kind of ["chunk", "cell", "filter", "page", "piece", "window"] as const)
      yield* tombstones(table, keys.between(kind, from, to));
  } else {
    for (const window of touched) yield* groups.removeFrom(window);
  }
}

function* blocksAround(ascending: readonly StoredWindow[]): Generator<Block> {
  for (const level of BLOCK_MS.keys()) {
    let last: number | undefined;
    for (const { window } of ascending) {
      const block = blockOf(window, level);
      if (block.start !== last) yield block;
      last = block.start;
    }
  }
}

/** Changes that take deleted cells out of their rows, and how many cells those are. */
interface Removal {
  readonly changes: Change[];
  readonly cells: number;
}

async function* changesOf(removals: AsyncIterable<Removal>): AsyncGenerator<Change[]> {
  for await (const { changes } of removals) yield changes;
}

function countStates(cells: readonly PackedCell[]): number {
  return cells.filter(([, state]) => state.length > 0).length;
}

/** Finds the cells of the groups that a deletion names. */
class DeletedGroups {
  readonly #table: Rows;
  readonly #keys: RowKeys;
  /** How the groups' names begin, as far as the leading filters tell. */
  readonly #prefixes: readonly string[];
  /** Their whole names, if the filters give them. Only those tell which packs to read. */
  readonly #names: readonly string[] | undefined;
  readonly #isDeleted: (group: string) => boolean;
  readonly #slice = new TimeSlice();

  constructor(table: Rows, keys: RowKeys, filters: readonly GroupFilter[]) {
    this.#table = table;
    this.#keys = keys;
    this.#isDeleted = groupPredicate(filters);
    let leading = filters.length;
    while (!listValues(filters.slice(0, leading))) leading--;
    this.#prefixes = listValues(filters.slice(0, leading))!.map((values) => encodeGroup(values).slice(0, -1));
    this.#names = listValues(filters)?.map(encodeGroup);
  }

  /** The windows that have any of the groups. It seeks the groups in each window, or scans all if that is quicker. */
  async windowsAmong(windows: readonly StoredWindow[]): Promise<StoredWindow[]> {
    const [first, last] = [windows[0], windows.at(-1)];
    if (!first || !last) return [];
    const cells = windows.reduce((sum, each) => sum + each.cells, 0);
    const removals =
      ROWS_PER_SEEK * windows.length * this.#prefixes.length < cells
        ? this.removalsUnder(windows.map(({ window }) => this.#keys.cell(window, "")))
        : this.#removalsIn(this.#keys.between("cell", first.window, last.window + 1));
    const found = new Set<number>();
    for await (const { changes } of removals)
      for (const [key] of changes) found.add(this.#keys.windowOf(key));
    return windows.filter(({ window }) => found.has(window));
  }

  /** The window's row is committed with the last of its cells. */
  async *removeFrom({ window, cells }: StoredWindow): AsyncGenerator<Change[]> {
    for (const range of this.#rangesUnder(this.#keys.chunks(window)))
      yield* changesOf(this.#removalsIn(range));
    let last: Change[] = [];
    for await (const removal of this.removalsUnder([this.#keys.cell(window, "")])) {
      if (removal.changes.length === 0) continue;
      yield last;
      last = removal.changes;
      cells -= removal.cells;
    }
    // The count may be low, and after a crash here high, so only the rows can tell whether the window is empty.
    const row = (await this.#keepsCells(window))
      ? pb.WindowState.encode({ cells: Math.max(cells, 1) }).finish()
      : undefined;
    yield [...last, [this.#keys.window(window), row]];
  }

  /** A stem is the start of a window's or a rollup's keys, up to their groups. */
  async *removalsUnder(stems: readonly string[]): AsyncGenerator<Removal> {
    for (const stem of stems) {
      if (this.#names) {
        const packs = await findPacks(
          this.#table,
          this.#names.map((group) => ({ stem, group })),
        );
        yield await this.#removalFrom(new Map(packs.flatMap(({ key, row }) => (row ? [[key, row]] : []))));
      } else {
        yield* this.#removalsIn(packsUnder(stem));
      }
      for (const range of this.#rangesUnder(stem)) yield* this.#removalsIn(range);
    }
  }

  async *#removalsIn(range: KeyRange): AsyncGenerator<Removal> {
    for await (const page of this.#table.range(...range)) yield await this.#removalFrom(page);
  }

  async #removalFrom(rows: Iterable<Entry>): Promise<Removal> {
    const changes: Change[] = [];
    let cells = 0;
    for (const [key, row] of rows) {
      if (isPackKey(key)) {
        const packed = cellsOfPack(row);
        const kept = packed.filter(([group]) => !this.#isDeleted(group));
        if (kept.length < packed.length) changes.push([key, kept.length > 0 ? encodePack(kept) : undefined]);
        // A cell that has its own row is counted there.
        cells += countStates(packed) - countStates(kept);
        if (this.#slice.isOver) await this.#slice.next();
      } else if (this.#isDeleted(this.#keys.groupOf(key))) {
        changes.push([key, undefined]);
        cells++;
      }
    }
    return { changes, cells };
  }

  #rangesUnder(stem: string): KeyRange[] {
    // A value is followed by a comma or a bracket, and a group's first value begins with a quote or a letter.
    return this.#prefixes.map((prefix) => [stem + prefix, `${stem}${prefix}~`]);
  }

  async #keepsCells(window: number): Promise<boolean> {
    let keepsAny = false;
    for await (const page of this.#table.range(...this.#keys.between("cell", window, window + 1))) {
      for (const [key, row] of page) {
        forEachStoredCell(this.#keys, key, row, (group) => (keepsAny ||= !this.#isDeleted(group)));
        if (keepsAny) return true;
      }
    }
    return false;
  }
}

/** The row that says that a deletion has been swept. */
export function rowOfDeletion(deletion: Deletion): Change {
  return [deletionRows.key(deletion.number), pb.Deletion.encode(deletion).finish()];
}

/** The deletions that have been swept from the table, in the order of their numbers. */
export async function readDeletions(table: Rows): Promise<Deletion[]> {
  const deletions: Deletion[] = [];
  for await (const page of table.range(...deletionRows.all))
    for (const [, row] of page) deletions.push(decodeDeletion(pb.Deletion.decode(row)));
  return deletions;
}

export async function* tombstones(table: Rows, range: KeyRange): AsyncGenerator<Change[]> {
  for await (const page of table.range(...range)) yield page.map(([key]): Change => [key, undefined]);
}
