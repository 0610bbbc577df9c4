import { pb } from "@sketchd/proto";
import type { Sketch } from "../catalog/definitions.ts";
import { addTally, emptyTally, type Tally } from "../deltas/tally.ts";
import { FORMAT_VERSION, fromMetadata, toMetadata } from "../format.ts";
import { type Position, UNKNOWN_EPOCH } from "../log/position.ts";
import { type Commit, type PartitionBounds, partitionKey, type TopicPartition } from "../ports/source.ts";

/** What Kafka's 4096 characters of metadata hold in base64. */
const METADATA_BYTES_MAX = 3072;
const REJECTION_FRAMING_BYTES = 24;
const REASON_BYTES_MAX = 400;

/** How far one sketch has read one source partition. */
export interface Cursor {
  position: Position;
  /** The timestamp of the last record read, if there was one. */
  timestamp: number | undefined;
  readonly tally: Tally;
  /** The gap that format 1 kept in commits, until a worker has published it. */
  lost?: number;
  lostAt?: number;
}

/** A partition's cursors, by sketch id. All their positions are in the same topic. */
export type Cursors = Map<string, Cursor>;

/** A partition's latest rejected record. */
export interface Rejection {
  readonly offset: number;
  readonly noticedAt: number;
  readonly reason: string;
}

/** The cursors must fit, so the reason gets only the room that they leave. */
export function encodeWorkerCommit(progress: Cursors, destination: string, rejection?: Rejection): string {
  const cursors = Array.from(progress, ([sketchId, { position, ...cursor }]) => {
    return { sketchId, offset: position.offset, epoch: position.epoch, ...cursor };
  });
  const [first] = progress.values();
  const fields = { version: FORMAT_VERSION, destination, topicId: first?.position.topicId, cursors };
  const bare = pb.WorkerCommit.encode(fields).finish();
  const room = Math.min(REASON_BYTES_MAX, METADATA_BYTES_MAX - REJECTION_FRAMING_BYTES - bare.length);
  if (!rejection || room <= 0) return toMetadata(bare);
  const { read } = new TextEncoder().encodeInto(rejection.reason, new Uint8Array(room));
  const cut = { ...rejection, reason: rejection.reason.slice(0, read) };
  return toMetadata(pb.WorkerCommit.encode({ ...fields, rejection: cut }).finish());
}

export function decodeRejection(metadata: string | undefined): Rejection | undefined {
  const rejection = metadata && fromMetadata(pb.WorkerCommit, metadata, "a worker's commit").rejection;
  if (!rejection) return undefined;
  return {
    offset: rejection.offset ?? 0,
    noticedAt: rejection.noticedAt ?? 0,
    reason: rejection.reason ?? "",
  };
}

/**
 * There are no cursors if there is no metadata, as after Kafka's own tools reset the consumer group, or if the commit's
 * records were published to a destination other than the given one.
 */
export function decodeCursors(
  metadata: string | undefined,
  partition: number,
  destination?: string,
): Cursors {
  const stored = metadata && fromMetadata(pb.WorkerCommit, metadata, "a worker's commit");
  if (!stored || isVoid(stored.destination, destination)) return new Map();
  const { topicId } = stored;
  return new Map(
    stored.cursors.map((fields) => {
      const { sketchId, offset, epoch, timestamp, tally, lost, lostAt } = new pb.Cursor(fields);
      const position = { topicId, partition, offset, epoch: epoch ?? UNKNOWN_EPOCH };
      const cursor = { position, timestamp: timestamp ?? undefined, tally: addTally(emptyTally(), tally) };
      return [sketchId, lost > 0 ? { ...cursor, lost, lostAt } : cursor];
    }),
  );
}

/** The cursors of each partition, by `partitionKey`. */
export function decodeCommitted(
  committed: ReadonlyMap<string, Commit & TopicPartition>,
  destination?: string,
): Map<string, Cursors> {
  return new Map(
    Array.from(committed, ([key, { partition, metadata }]) => [
      key,
      decodeCursors(metadata, partition, destination),
    ]),
  );
}

/** Whether a commit or a report for the destination `claimed` is invalid in `destination`. Format 1 names none. */
export function isVoid(claimed: string, destination: string | undefined): boolean {
  return claimed !== "" && destination !== undefined && claimed !== destination;
}

/** How far a sketch has read its whole source. */
export interface SourceProgress {
  /** Offsets still to fold. */
  readonly lag: number;
  /** Whether it has passed all end offsets. An emptied partition has no lag, but a worker must still report its gap. */
  readonly isCaughtUp: boolean;
  readonly tally: Tally;
}

export function sourceProgressOf(
  sketch: Sketch,
  bounds: readonly PartitionBounds[],
  committed: ReadonlyMap<string, Cursors>,
): SourceProgress {
  const progress = { lag: 0, isCaughtUp: true, tally: emptyTally() };
  for (const partition of bounds) {
    const { topicId, start, end } = partition;
    const cursor = committed.get(partitionKey(partition))?.get(sketch.id);
    const offset =
      cursor && ["", topicId].includes(cursor.position.topicId) ? cursor.position.offset : undefined;
    progress.lag += Math.max(0, end - (offset ?? start));
    progress.isCaughtUp &&= (offset ?? 0) >= end;
    addTally(progress.tally, cursor?.tally);
  }
  return progress;
}
