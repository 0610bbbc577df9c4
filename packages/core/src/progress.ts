import { pb } from "@sketchd/proto";
import type { Sketch } from "./definitions.ts";
import { FORMAT_VERSION, fromMetadata, toMetadata } from "./format.ts";
import type { PartitionBounds } from "./ports/source.ts";
import { addTally, emptyTally, type Tally } from "./tally.ts";

/** How far one sketch has read one source partition. */
export interface Position {
  offset: number;
  readonly tally: Tally;
  /** Offsets that Kafka deleted before they were read, and when that was last noticed. */
  lost: number;
  lostAt: number;
}

/** A partition's positions, by sketch id. */
export type Progress = Map<string, Position>;

export function encodeProgress(progress: Progress): string {
  const positions = Array.from(progress, ([sketchId, position]) => ({ sketchId, ...position }));
  return toMetadata(pb.Progress.encode({ version: FORMAT_VERSION, positions }).finish());
}

/** No metadata, as after Kafka's own tools reset the group, means that nothing was read. */
export function decodeProgress(metadata: string | undefined): Progress {
  if (!metadata) return new Map();
  const { positions } = fromMetadata(pb.Progress, metadata, "a worker's commit");
  return new Map(
    positions.map(({ sketchId, offset, tally, lost, lostAt }) => [
      sketchId ?? "",
      { offset: offset ?? 0, tally: addTally(emptyTally(), tally), lost: lost ?? 0, lostAt: lostAt ?? 0 },
    ]),
  );
}

/** How far a sketch has read its whole topic. */
export interface Standing {
  /** Offsets still to fold. */
  readonly lag: number;
  readonly tally: Tally;
  readonly lost: number;
  readonly lostAt: number;
}

export function standingOf(
  sketch: Sketch,
  bounds: readonly PartitionBounds[],
  committed: ReadonlyMap<number, Progress>,
): Standing {
  const standing = { lag: 0, tally: emptyTally(), lost: 0, lostAt: 0 };
  for (const { partition, start, end } of bounds) {
    const position = committed.get(partition)?.get(sketch.id);
    standing.lag += Math.max(0, end - (position?.offset ?? start));
    standing.lost += position?.lost ?? 0;
    standing.lostAt = Math.max(standing.lostAt, position?.lostAt ?? 0);
    addTally(standing.tally, position?.tally);
  }
  return standing;
}

export function decodeCommitted(committed: ReadonlyMap<number, string>): Map<number, Progress> {
  return new Map(Array.from(committed, ([partition, metadata]) => [partition, decodeProgress(metadata)]));
}
