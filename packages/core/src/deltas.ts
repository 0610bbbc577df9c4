import { pb } from "@sketchd/proto";
import { decodeVersioned, FORMAT_VERSION } from "./format.ts";
import { LIMITS } from "./limits.ts";
import type { Tally } from "./tally.ts";

export interface Cell {
  readonly window: number;
  readonly group: string;
  /** At most 300 KB, so that any cell fits a delta. */
  readonly state: Uint8Array;
}

export interface SketchDelta {
  readonly id: string;
  readonly type: string;
  readonly cells: Cell[];
  readonly tally?: Tally;
}

export interface Delta {
  readonly sketches: readonly SketchDelta[];
}

// Upper bounds on what protobuf adds.
const SKETCH_FRAMING_BYTES = 512;
const CELL_FRAMING_BYTES = 24;
const UTF8_BYTES_PER_CHAR = 3;

/** Encodes one shard's cells as deltas of at most `LIMITS.recordBytes` each. */
export function encodeDeltas(region: string, sketches: readonly SketchDelta[]): Uint8Array[] {
  const deltas: Uint8Array[] = [];
  let open: SketchDelta[] = [];
  let openBytes = 0;
  const close = (): void => {
    deltas.push(pb.Delta.encode({ version: FORMAT_VERSION, region, sketches: open }).finish());
    open = [];
    openBytes = 0;
  };
  const begin = (sketch: SketchDelta): Cell[] => {
    if (openBytes + SKETCH_FRAMING_BYTES > LIMITS.recordBytes) close();
    open.push(sketch);
    openBytes += SKETCH_FRAMING_BYTES;
    return sketch.cells;
  };

  for (const { id, type, cells, tally } of sketches) {
    let packed = begin({ id, type, tally, cells: [] });
    for (const cell of cells) {
      const cellBytes = CELL_FRAMING_BYTES + cell.group.length * UTF8_BYTES_PER_CHAR + cell.state.length;
      if (openBytes + cellBytes > LIMITS.recordBytes) {
        close();
        packed = begin({ id, type, cells: [] });
      }
      packed.push(cell);
      openBytes += cellBytes;
    }
  }
  if (open.length > 0) close();
  return deltas;
}

export function decodeDelta(bytes: Uint8Array, what: string): Delta {
  // The generated types call nested fields optional; decoding gives every one its default.
  return decodeVersioned(pb.Delta, bytes, what) as Delta;
}
