import { type CellBatch, type CellState, type Change, discard, forEachCell, NO_GROUP } from "@sketchd/core";
import type { Cells, Period, Scan, SketchRows } from "../cells.ts";
import { DirtyMap, type Snapshot } from "../dirty.ts";
import { replacePieces, splitIntoPieces } from "../pieces.ts";

interface ResidentCell {
  readonly state: CellState;
  storedPieces: number;
}

/** Cells that stay whole in memory, one for each window. A checkpoint rewrites each one that has changed. */
export class ResidentCells implements Cells {
  readonly dirtyBytes = 0;
  readonly #byWindow = new Map<number, ResidentCell>();
  readonly #changes = new DirtyMap<number, ResidentCell>();
  readonly #rows: SketchRows;
  readonly #lineage: string;

  constructor(rows: SketchRows, lineage: string) {
    this.#rows = rows;
    this.#lineage = lineage;
  }

  get checkpointBytes(): number {
    return this.#changes.bytes;
  }

  get resident(): CellState[] {
    return Array.from(this.#byWindow.values(), ({ state }) => state);
  }

  async restore(): Promise<void> {
    const { type, keys, table, windows } = this.#rows;
    for (const window of windows.between(-Infinity, Infinity)) {
      const pieces: Uint8Array[] = [];
      for await (const page of table.range(...keys.between("piece", window, window + 1))) {
        for (const [, piece] of page) pieces.push(piece);
      }
      this.#byWindow.set(window, { state: type.decode(Buffer.concat(pieces)), storedPieces: pieces.length });
    }
  }

  union(batch: CellBatch): void {
    const { window } = batch;
    forEachCell(batch, (_group, state) => {
      // A new cell starts as a copy and still takes the union, which moves its keys into this shard's lineage.
      const cell = this.#byWindow.get(window) ?? { state: this.#rows.type.decode(state), storedPieces: 0 };
      cell.state.union(state, this.#lineage);
      this.#byWindow.set(window, cell);
      this.#changes.set(window, cell, cell.state.byteLength, true);
    });
  }

  expire(horizon: number): void {
    for (const window of this.#byWindow.keys()) {
      if (window >= horizon) continue;
      this.#byWindow.delete(window);
      this.#changes.delete(window);
    }
  }

  snapshot(): Snapshot {
    return this.#changes.snapshot((cells) => {
      const atomic = [...cells].flatMap(([window, cell]) => this.#encode(window, cell));
      return { atomic, onCommitted: () => atomic.forEach(([, piece]) => piece && discard(piece)) };
    });
  }

  scan({ from, to }: Period): Scan {
    const cells = [...this.#byWindow]
      .filter(([window]) => window >= from && window < to)
      .sort(([a], [b]) => a - b);
    return { rows: 0, pages: [cells.map(([window, { state }]) => ({ window, group: NO_GROUP, state }))] };
  }

  #encode(window: number, cell: ResidentCell): Change[] {
    const pieces = splitIntoPieces(cell.state.encode());
    const changes = replacePieces(pieces, cell.storedPieces, (index) => this.#rows.keys.piece(window, index));
    cell.storedPieces = pieces.length;
    return changes;
  }
}
