// A cell that has outgrown one row is stored as a tree of rows, called chunks.
//
// The tree branches on the keys' leading digits, with the cell's own row at the root. The cell is the union of all.
// New keys go to the root. A row that overflows hands all its keys down to its branches, and starts again empty
// (Arge, "The Buffer Tree", 1995). So a lookup reads one path, and a checkpoint writes a key a few times a level,
// where rows that each held a range of random ids would all be rewritten every time.
//
// Keys only move down. A row is written after its branches and read before them, so a reader that races a
// checkpoint, or a crash between a checkpoint's commits, may find a key twice but never misses one.
import {
  type CellState,
  type Change,
  type Chunking,
  listAt,
  PIECE_BYTES,
  type SketchType,
} from "@sketchd/core";
import type { SketchRows } from "../cells.ts";
import { hasBranches, rowWithBranches, stateOfRow } from "../rows.ts";

/** 64-bit keys, each as its low and its high half. */
type Keys = ArrayLike<number>;

export class CellTree {
  readonly #rows: SketchRows;
  readonly #chunking: Chunking;
  /** A path has one digit for each branch taken from the root. */
  readonly #keyOf: (path: string) => string;

  constructor(rows: SketchRows, window: number, group: string) {
    this.#rows = rows;
    this.#chunking = rows.type.storage.chunking!;
    this.#keyOf = (path) => (path ? rows.keys.chunk(window, group, path) : rows.keys.cell(window, group));
  }

  /** The states below a row that has branches: all, or those that may hold any of `keys`. */
  async *below(path: string, keys?: Keys): AsyncGenerator<Uint8Array[]> {
    const branches = [...this.#route(keys, path.length)];
    const rows = await this.#rows.table.get(branches.map(([branch]) => this.#keyOf(extend(path, branch))));
    yield rows.flatMap((row) => (row && stateOfRow(row)) ?? []);
    for (const [index, [branch, share]] of branches.entries()) {
      if (hasBranches(rows[index])) yield* this.below(extend(path, branch), share);
    }
  }

  /** The changes that add `state` to the row at `path`, or below it. They must be committed in this order. */
  async *add(path: string, row: Uint8Array | undefined, state: CellState): AsyncGenerator<Change[]> {
    const union = unionWithRow(this.#rows.type, row, state);
    let after = rowOf(this.#rows.type, row, union);
    if (!after) {
      const parts = [...this.#chunking.divide(union, path.length)];
      const rows = await this.#rows.table.get(parts.map(([branch]) => this.#keyOf(extend(path, branch))));
      for (const [index, [branch, part]] of parts.entries())
        yield* this.add(extend(path, branch), rows[index], part);
      after = rowWithBranches();
    }
    if (differs(row, after)) yield [[this.#keyOf(path), after]];
  }

  #route(keys: Keys | undefined, depth: number): Iterable<[branch: number, keys: Keys | undefined]> {
    const chunking = this.#chunking;
    if (!keys) return Array.from({ length: chunking.branches }, (_, branch) => [branch, undefined]);
    const shares = new Map<number, number[]>();
    for (let i = 0; i < keys.length; i += 2)
      listAt(shares, chunking.branchOf(keys[i]!, keys[i + 1]!, depth)).push(keys[i]!, keys[i + 1]!);
    return shares;
  }
}

function extend(path: string, branch: number): string {
  return path + branch.toString(36);
}

/** The result may be `state` itself, so the caller must not change it. */
export function unionWithRow(type: SketchType, row: Uint8Array | undefined, state: CellState): CellState {
  const stored = row && stateOfRow(row);
  if (!stored) return state;
  const union = type.decode(stored);
  union.union(state);
  return union;
}

/** The row that replaces `row` to hold `state`, or undefined if the state is too large for a row. */
export function rowOf(
  type: SketchType,
  row: Uint8Array | undefined,
  state: CellState,
): Uint8Array | undefined {
  const bytes = state.encode();
  if (type.storage.chunking && bytes.length > PIECE_BYTES) return undefined;
  return hasBranches(row) ? rowWithBranches(bytes) : bytes;
}

export function differs(before: Uint8Array | undefined, after: Uint8Array): boolean {
  return !before || Buffer.compare(before, after) !== 0;
}
