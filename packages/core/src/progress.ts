import { pb } from "@sketchd/proto";
import type { Sketch } from "./definitions.ts";
import { FORMAT_VERSION, fromMetadata, toMetadata } from "./format.ts";
import type { PartitionBounds } from "./ports/source.ts";
import { addTally, emptyTally, type Tally } from "./tally.ts";

/** What Kafka's 4096 characters of metadata hold in base64. */
const METADATA_BYTES_MAX = 3072;
const REJECTION_FRAMING_BYTES = 24;
const REASON_BYTES_MAX = 400;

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

/** A partition's latest rejected record. */
export interface Rejection {
  readonly offset: number;
  readonly noticedAt: number;
  readonly reason: string;
}

/** The positions must fit, so the reason gets only the room that they leave. */
export function encodeProgress(progress: Progress, rejection?: Rejection): string {
  const positions = Array.from(progress, ([sketchId, position]) => ({ sketchId, ...position }));
  const bare = pb.Progress.encode({ version: FORMAT_VERSION, positions }).finish();
  const room = Math.min(REASON_BYTES_MAX, METADATA_BYTES_MAX - REJECTION_FRAMING_BYTES - bare.length);
  if (!rejection || room <= 0) return toMetadata(bare);
  const { read } = new TextEncoder().encodeInto(rejection.reason, new Uint8Array(room));
  const cut = { ...rejection, reason: rejection.reason.slice(0, read) };
  return toMetadata(pb.Progress.encode({ version: FORMAT_VERSION, positions, rejection: cut }).finish());
}

export function decodeRejection(metadata: string | undefined): Rejection | undefined {
  const rejection = metadata && fromMetadata(pb.Progress, metadata, "a worker's commit").rejection;
  if (!rejection) return undefined;
  return {
    offset: rejection.offset ?? 0,
    noticedAt: rejection.noticedAt ?? 0,
    reason: rejection.reason ?? "",
  };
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
