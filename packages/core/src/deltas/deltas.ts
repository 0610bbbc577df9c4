import { encodeLarge, pb } from "@sketchd/proto";
import { discard } from "@sketchd/sketch";
import type { Retention } from "../catalog/state.ts";
import { decodeVersioned, FORMAT_VERSION } from "../format.ts";
import { LIMITS } from "../limits.ts";
import type { Position } from "../log/position.ts";
import type { SketchType } from "../types/sketch-type.ts";
import { bytesOfBatch, type CellBatch, forEachCell } from "./cell-batch.ts";
import type { Gap } from "./gaps.ts";
import type { Tally } from "./tally.ts";

/** proto/delta.proto describes the fields. */
export interface SketchDelta {
  readonly id: string;
  readonly type: string;
  readonly cells: CellBatch[];
  readonly tally?: Tally;
  readonly watermark?: RegionWatermark;
  readonly gaps?: Gap[];
  /** Makes the shard forget the gaps that it knows so far. */
  readonly acceptGaps?: boolean;
  readonly report?: ReadReport | null;
  readonly expiry?: Retention | null;
  readonly peerHorizon?: number | null;
  readonly latenessMs?: number;
  readonly absentFields?: number;
  readonly restoredCoverage?: Uint8Array;
}

export interface ReadReport {
  readonly topic: string;
  readonly partitions: number;
  readonly position: Position;
  readonly isBeginning: boolean;
  readonly isReset?: boolean;
  readonly timestamp: number | null | undefined;
}

/** Every event that was in a region's source at `asOf` has been applied, except those in its gaps. */
export interface RegionWatermark {
  readonly asOf: number;
  readonly gaps: Gap[];
  readonly topicId: string;
  readonly installation?: string;
  readonly acceptedUntil?: number;
  readonly lastDeletion?: number;
}

export interface Delta {
  readonly version: number;
  /** The region that the delta was copied from, or empty. */
  readonly peer: string;
  /** If set, the delta's reports and watermarks are valid only in this destination. */
  readonly destination: string;
  /** Deletions with higher numbers remove the delta's cells. */
  readonly lastDeletion: number;
  readonly sketches: readonly SketchDelta[];
  readonly keys: pb.KeyBatch | null;
}

/** Upper bounds on what a sketch takes besides its cell batches and gaps, and on what a gap takes. */
const SKETCH_FRAMING_BYTES = 512;
const GAP_BYTES = 128;

/** Encodes one shard's cells as deltas of at most `LIMITS.recordBytes` each. */
export function encodeDeltas(
  sketches: readonly SketchDelta[],
  envelope?: Partial<Pick<Delta, "peer" | "destination" | "lastDeletion">>,
): Uint8Array[] {
  const deltas: Uint8Array[] = [];
  let open: SketchDelta[] = [];
  let openBytes = 0;
  const close = (): void => {
    deltas.push(encodeLarge(pb.Delta, { version: FORMAT_VERSION, ...envelope, sketches: open }, openBytes));
    open = [];
    openBytes = 0;
  };
  const begin = (sketch: SketchDelta): CellBatch[] => {
    const bytes =
      SKETCH_FRAMING_BYTES + GAP_BYTES * ((sketch.gaps?.length ?? 0) + (sketch.watermark?.gaps.length ?? 0));
    if (openBytes + bytes > LIMITS.recordBytes) close();
    open.push(sketch);
    openBytes += bytes;
    return sketch.cells;
  };

  for (const sketch of sketches) {
    const { id, type, cells, watermark, absentFields } = sketch;
    let packed = begin({ ...sketch, watermark: undefined, cells: [] });
    for (const batch of cells) {
      const batchBytes = bytesOfBatch(batch);
      if (openBytes + batchBytes > LIMITS.recordBytes) {
        close();
        packed = begin({ id, type, absentFields, cells: [] });
      }
      packed.push(batch);
      openBytes += batchBytes;
    }
    // A watermark comes after the cells that it covers.
    if (watermark) begin({ id, type, watermark, cells: [] });
  }
  if (open.length > 0) close();
  return deltas;
}

/** Gives an encoded delta its `lastDeletion`, since concatenated messages decode as one. */
export function withLastDeletion(delta: Uint8Array, lastDeletion: number): Uint8Array {
  return lastDeletion === 0 ? delta : Buffer.concat([delta, pb.Delta.encode({ lastDeletion }).finish()]);
}

export function hasCells({ cells }: SketchDelta): boolean {
  return cells.length > 0;
}

/** Frees cell batches that have been encoded. */
export function discardCells(sketches: readonly SketchDelta[]): void {
  for (const { cells } of sketches) for (const { states } of cells) discard(states);
}

export function decodeDelta(bytes: Uint8Array, what: string): Delta {
  // The generated types call nested fields optional; decoding gives every one its default.
  return decodeVersioned(pb.Delta, bytes, what) as Delta;
}

/** Throws unless every cell decodes. A delta that can't be applied halts its shard, so none from outside goes unchecked. */
export function checkCells(type: SketchType, cells: readonly CellBatch[]): void {
  for (const batch of cells)
    forEachCell(batch, (_group, state) => (type.check ? type.check(state) : type.decode(state)));
}
