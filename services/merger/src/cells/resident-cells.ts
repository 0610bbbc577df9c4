import {
  type CellBatch,
  type CellState,
  type Change,
  discard,
  forEachCell,
  LIMITS,
  type RowKeys,
  type Rows,
  type SketchType,
} from "@sketchd/core";
import type { Cells, Unsaved } from "./cells.ts";

interface Resident {
  readonly state: CellState;
  storedPieces: number;
}

/** One cell a window, all in memory: every lookup, and every new key, needs the whole of a Bloom filter. */
export class ResidentCells implements Cells {
  readonly pendingBytes = 0;
  readonly #byWindow = new Map<number, Resident>();
  readonly #changed = new Map<number, Resident>();
  readonly #type: SketchType;
  readonly #keys: RowKeys;
  readonly #table: Rows;
  readonly #lineage: string;

  constructor(type: SketchType, keys: RowKeys, table: Rows, lineage: string) {
    this.#type = type;
    this.#keys = keys;
    this.#table = table;
    this.#lineage = lineage;
  }

  get residentBytes(): number {
    return bytesOf(this.#byWindow);
  }

  get unsavedBytes(): number {
    return bytesOf(this.#changed);
  }

  async restore(windows: readonly number[]): Promise<void> {
    for (const window of windows) {
      const pieces: Uint8Array[] = [];
      for await (const page of this.#table.range(...this.#keys.between("piece", window, window + 1))) {
        for (const [, piece] of page) pieces.push(piece);
      }
      this.#byWindow.set(window, {
        state: this.#type.decode(Buffer.concat(pieces)),
        storedPieces: pieces.length,
      });
    }
  }

  union(run: CellBatch): void {
    forEachCell(run, (_group, state) => this.#unionCell(run.window, state));
  }

  #unionCell(window: number, state: Uint8Array): void {
    // A new cell starts as a copy and takes the union too, which settles its keys under this shard's lineage.
    const resident = this.#byWindow.get(window) ?? { state: this.#type.decode(state), storedPieces: 0 };
    resident.state.union(state, this.#lineage);
    this.#byWindow.set(window, resident);
    this.#changed.set(window, resident);
  }

  between(from: number, to: number): CellState[] {
    return [...this.#byWindow]
      .filter(([window]) => window >= from && window < to)
      .map(([, { state }]) => state);
  }

  expire(horizon: number): void {
    for (const window of this.#byWindow.keys()) {
      if (window >= horizon) continue;
      this.#byWindow.delete(window);
      this.#changed.delete(window);
    }
  }

  takeUnsaved(): Unsaved {
    const atomic = [...this.#changed].flatMap(([window, resident]) => this.#cut(window, resident));
    this.#changed.clear();
    return { early: [], atomic, saved: () => atomic.forEach(([, piece]) => piece && discard(piece)) };
  }

  #cut(window: number, resident: Resident): Change[] {
    const bytes = resident.state.encode();
    const pieces = Math.ceil(bytes.length / LIMITS.recordBytes);
    const changes = Array.from({ length: Math.max(pieces, resident.storedPieces) }, (_, index): Change => {
      const start = index * LIMITS.recordBytes;
      return [
        this.#keys.piece(window, index),
        index < pieces ? bytes.subarray(start, start + LIMITS.recordBytes) : undefined,
      ];
    });
    resident.storedPieces = pieces;
    return changes;
  }
}

function bytesOf(residents: ReadonlyMap<number, Resident>): number {
  let bytes = 0;
  for (const { state } of residents.values()) bytes += state.byteLength;
  return bytes;
}
