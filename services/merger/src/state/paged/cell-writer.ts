// Adds cells to the table, in packs (packs.ts) or in their own rows. The packs are a whole tree after each list of changes
// that it yields, so a commit may end after any list.
import { TimeSlice } from "@sketchd/async";
import type { Change } from "@sketchd/core";
import type { SketchRows } from "../cells.ts";
import { pagesOf } from "../pages.ts";
import { hasBranches, packKey, rowWithBranches } from "../rows.ts";
import { addTo, encoded, type Operand } from "../unions.ts";
import { CellTree, differs, rowOf, unionWithRow } from "./cell-tree.ts";
import { BRANCHES, branchOf, cellsOfPack, encodePack, IN_OWN_ROW, type PackedCell } from "./packs.ts";
import { rowsPerPage } from "./stored-cells.ts";

/** A lookup reads a whole pack and a late key rewrites one, so a pack is no larger than a block of LevelDB. */
const PACK_BYTES_MAX = 4096;
/** Few larger states would fit a pack together. */
const PACKED_STATE_BYTES_MAX = 256;
/** More cells than this overflow a pack, however small they are. */
const PACK_CELLS_MAX = 256;
const GROUPS_PER_SLICE_CHECK = 4096;

/** The cells to add to one window or rollup. */
export interface Addition {
  /** The start of its rows' keys. */
  readonly stem: string;
  readonly window: number;
  /** Set if it may get its first pack. Any cell that has its own row by then must be added again, whole. */
  readonly isNew: boolean;
  /** Each group once. */
  readonly groups: Iterable<string>;
  stateOf(group: string): Operand;
  /** Is told of cells that the table lacked. */
  countNew?(cells: number): void;
}

/** A row of the tree of packs, as the changes so far leave it. */
interface Node {
  readonly key: string;
  readonly depth: number;
  readonly row: Uint8Array | undefined;
}

/** Some of an addition's groups, and the pack that they belong to, if any. */
interface Share {
  readonly addition: Addition;
  readonly groups: readonly string[];
  readonly pack?: Node;
}

export class CellWriter {
  /** Shares wait here until they fill a page, so that their own rows are read together. */
  readonly #waiting: Share[] = [];
  #waitingCells = 0;
  readonly #rows: SketchRows;
  readonly #slice = new TimeSlice();

  constructor(rows: SketchRows) {
    this.#rows = rows;
  }

  /** No two additions may have the same stem, and earlier changes to their rows must have been committed. */
  async *add(additions: Iterable<Addition>): AsyncGenerator<Change[]> {
    const { type, table } = this.#rows;
    const { isBounded } = type.storage;
    for (const page of pagesOf(additions, rowsPerPage(type))) {
      const keys = page.map(({ stem }) => packKey(stem));
      const roots = isBounded ? await table.get(keys) : [];
      for (const [index, addition] of page.entries()) {
        const root = { key: keys[index]!, depth: 0, row: roots[index] };
        if (root.row ?? (isBounded && addition.isNew)) {
          yield* this.#descend(addition, [...addition.groups], root);
        } else {
          for (const groups of pagesOf(addition.groups, rowsPerPage(type)))
            if (this.#enqueue({ addition, groups })) yield* this.#flush();
        }
      }
    }
    yield* this.#flush();
  }

  async *#descend(addition: Addition, groups: readonly string[], node: Node): AsyncGenerator<Change[]> {
    const { key, depth, row } = node;
    if (!hasBranches(row) && groups.length <= PACK_CELLS_MAX) {
      if (this.#enqueue({ addition, groups, pack: node })) yield* this.#flush();
      return;
    }
    const shares = listPerBranch<string>();
    for (const page of pagesOf(groups, GROUPS_PER_SLICE_CHECK)) {
      for (const group of page) shares[branchOf(group, depth)]!.push(group);
      if (this.#slice.isOver) await this.#slice.next();
    }
    const branches = [...shares.keys()].filter((branch) => shares[branch]!.length > 0);
    const keys = branches.map((branch) => key + branch);
    let rows: (Uint8Array | undefined)[];
    if (hasBranches(row)) {
      rows = await this.#rows.table.get(keys);
    } else {
      const split = new Map(rowsOfBranches(key, depth, cellsOfPack(row)));
      yield [...split];
      rows = keys.map((each) => split.get(each));
    }
    for (const [at, branch] of branches.entries())
      yield* this.#descend(addition, shares[branch]!, { key: keys[at]!, depth: depth + 1, row: rows[at] });
  }

  /** Returns whether a page is full. */
  #enqueue(share: Share): boolean {
    this.#waiting.push(share);
    return (this.#waitingCells += share.groups.length) >= rowsPerPage(this.#rows.type);
  }

  async *#flush(): AsyncGenerator<Change[]> {
    const changes: Change[] = [];
    const unpacked = this.#waiting
      .splice(0)
      .map((share) => (share.pack ? this.#addToPack(share, share.pack, changes) : share));
    this.#waitingCells = 0;
    yield changes;
    yield* this.#addToOwnRows(unpacked);
    if (this.#slice.isOver) await this.#slice.next();
  }

  /** Returns the groups whose cells had their own rows already. */
  #addToPack({ addition, groups }: Share, { key, depth, row }: Node, changes: Change[]): Share {
    const { type } = this.#rows;
    const cells = new Map(cellsOfPack(row));
    const [sizeBefore, unpacked] = [cells.size, [] as string[]];
    for (const group of groups) {
      const before = cells.get(group);
      if (before?.length === 0) {
        unpacked.push(group);
        continue;
      }
      const added = addition.stateOf(group);
      const state = encoded(before ? addTo(type, type.decode(before), added) : added);
      const fits = state.length <= PACKED_STATE_BYTES_MAX;
      if (!fits) changes.push([addition.stem + group, state]);
      cells.set(group, fits ? state : IN_OWN_ROW);
    }
    addition.countNew?.(cells.size - sizeBefore);
    if (unpacked.length < groups.length) {
      const rows = rowsOfPack(key, depth, [...cells]);
      if (differs(row, rows[0]![1])) changes.push(...rows);
    }
    return { addition, groups: unpacked };
  }

  async *#addToOwnRows(shares: readonly Share[]): AsyncGenerator<Change[]> {
    const { type, table } = this.#rows;
    const keys = shares.flatMap(({ addition, groups }) => groups.map((group) => addition.stem + group));
    if (keys.length === 0) return;
    const rows = await table.get(keys);
    const changes: Change[] = [];
    let index = 0;
    for (const { addition, groups } of shares) {
      for (const group of groups) {
        const [key, before, added] = [keys[index]!, rows[index++], addition.stateOf(group)];
        const state = ArrayBuffer.isView(added) ? type.decode(added) : added;
        if (!before) addition.countNew?.(1);
        // Nearly every cell fits its row, and a CellTree for each would slow a checkpoint of millions.
        const after = rowOf(type, before, unionWithRow(type, before, state));
        if (!after) yield* new CellTree(this.#rows, addition.window, group).add("", before, state);
        else if (differs(before, after)) changes.push([key, after]);
      }
    }
    yield changes;
  }
}

function listPerBranch<Item>(): Item[][] {
  return Array.from({ length: BRANCHES }, () => []);
}

/** The row at `key` that holds these cells, and then its branches if they overflow it. */
function rowsOfPack(key: string, depth: number, cells: readonly PackedCell[]): [string, Uint8Array][] {
  const bytes = cells.reduce((sum, [group, state]) => sum + group.length + state.length, 0);
  return bytes <= PACK_BYTES_MAX || cells.length === 1
    ? [[key, encodePack(cells)]]
    : rowsOfBranches(key, depth, cells);
}

function rowsOfBranches(key: string, depth: number, cells: readonly PackedCell[]): [string, Uint8Array][] {
  const shares = listPerBranch<PackedCell>();
  for (const cell of cells) shares[branchOf(cell[0], depth)]!.push(cell);
  const below = shares.flatMap((share, branch) =>
    share.length > 0 ? rowsOfPack(key + branch, depth + 1, share) : [],
  );
  return [[key, rowWithBranches()], ...below];
}
