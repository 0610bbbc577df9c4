import { ignoreUnavailable } from "@sketchd/async";
import {
  addTally,
  type Beginning,
  type Cursor,
  type Cursors,
  emptyTally,
  encodeWorkerCommit,
  type Gap,
  gapsOfFormat1,
  horizonAt,
  isSamePosition,
  ownGap,
  type Position,
  type Rejection,
  type Sketch,
  type SketchDelta,
  type SourceLease,
  UNKNOWN_EPOCH,
} from "@sketchd/core";
import type { SketchTally } from "@sketchd/fold";
import { membersOf } from "@sketchd/formats";

/** If Kafka forgets the commits, the shards know the positions of at most this long before. */
const REPORT_INTERVAL_MS = 10_000;

interface ResumedSketch {
  readonly sketch: Sketch;
  readonly cursor: Cursor;
}

export type CursorRider = ResumedSketch & SketchTally;

/** What Kafka holds of a partition when a worker takes it. */
interface Resumption {
  readonly progress: Cursors;
  readonly rejection: Rejection | undefined;
  readonly beginning: Beginning;
  /** How many the topic has. */
  readonly partitions: number;
}

/** One flush's share of a partition. */
interface Flush {
  /** For every shard, after the cells. */
  readonly reports: readonly SketchDelta[];
  /** For when cells and reports are published. A failed commit is made good by the next. */
  readonly commit: (() => Promise<void>) | undefined;
}

/** One source partition in a worker's hands: where each sketch stands in it, and whether Kafka and the shards know. */
export class Partition {
  readonly lease: SourceLease;
  /** Also holds sketches that this worker lacks: during a rollout, other workers go on from their positions. */
  readonly #progress: Cursors;
  readonly #cursors: readonly ResumedSketch[];
  readonly #partitions: number;
  readonly #reports: SketchDelta[] = [];
  /** The sketches that have moved since their last report. */
  readonly #unreported = new Set<ResumedSketch["sketch"]>();
  #reportedAt = performance.now();
  /** True at first, so that a new sketch's start is on record. */
  #uncommitted = true;
  /** Of the topic that was found last. */
  #topicId: string;
  #front: number;
  #rejection: Rejection | undefined;

  constructor(lease: SourceLease, sketches: readonly Sketch[], resumption: Resumption) {
    const { progress, rejection, beginning, partitions } = resumption;
    this.lease = lease;
    this.#progress = progress;
    this.#partitions = partitions;
    this.#topicId = beginning.position.topicId;
    for (const cursor of progress.values())
      cursor.position = { ...cursor.position, topicId: cursor.position.topicId || this.#topicId };

    this.#cursors = sketches.map((sketch) => {
      const stored = progress.get(sketch.id);
      const cursor = stored ?? { position: beginning.position, timestamp: undefined, tally: emptyTally() };
      progress.set(sketch.id, cursor);
      if (stored) this.#report(sketch, cursor, false, takeGapsOfFormat1(sketch, cursor));
      else this.#report(sketch, beginning, true);
      return { sketch, cursor };
    });
    // A sketch that reads no JSON may have passed records that the others reject.
    const parsing = this.#cursors.filter(({ sketch }) => membersOf(sketch.source, [sketch]).length > 0);
    this.#front = Math.max(
      ...(parsing.length > 0 ? parsing : this.#cursors).map(({ cursor }) => cursor.position.offset),
    );
    // One that only an earlier configuration made would mislead.
    if (this.#cursors.some(({ cursor }) => cursor.tally.rejected > 0)) this.#rejection = rejection;
  }

  /** What was rejected before this offset has been reported, and a sketch that backfills finds only the same. */
  get front(): number {
    return this.#front;
  }

  noteRejection(rejection: Rejection): void {
    this.#rejection = rejection;
  }

  /** The distinct positions that sketches stand at. */
  positions(): Position[] {
    const all = this.#cursors.map(({ cursor }) => cursor.position);
    return all.filter(
      (position, index) => all.findIndex((other) => isSamePosition(other, position)) === index,
    );
  }

  /** With empty tallies, which `advance` adds to their cursors'. */
  ridersAt(position: Position): CursorRider[] {
    return this.#cursors
      .filter(({ cursor }) => isSamePosition(cursor.position, position))
      .map(({ sketch, cursor }) => ({ sketch, cursor, tally: emptyTally() }));
  }

  /** Moves the riders past what was folded for them. `timestamp` is that of the last record, if it is known. */
  advance(riders: readonly CursorRider[], next: Position, timestamp: number | undefined): void {
    for (const { sketch, cursor, tally } of riders) {
      addTally(cursor.tally, tally);
      cursor.position = next;
      cursor.timestamp = timestamp ?? cursor.timestamp;
      this.#unreported.add(sketch);
    }
    this.#front = Math.max(this.#front, next.offset);
    this.#uncommitted = true;
  }

  /** Moves the riders across a discontinuity. The shards work out from its two sides what is missing. */
  jump(riders: readonly ResumedSketch[], to: Position, beginning: Beginning | undefined): void {
    for (const { sketch, cursor } of riders) {
      this.#report(sketch, cursor, false);
      if (beginning) this.#report(sketch, beginning, true);
      // These offsets now name other records.
      if (to.offset < cursor.position.offset || to.topicId !== cursor.position.topicId)
        this.#front = to.offset;
      cursor.position = to;
    }
    this.#topicId = to.topicId;
    this.#uncommitted = true;
  }

  /** Notes the positions as they are now. The last flush of a lease reports them, however recent the last report. */
  prepareFlush(destination: string): Flush {
    if (this.lease.signal.aborted || performance.now() - this.#reportedAt > REPORT_INTERVAL_MS) {
      for (const { sketch, cursor } of this.#cursors)
        if (this.#unreported.has(sketch)) this.#report(sketch, cursor, false);
    }
    return { reports: this.#reports.splice(0), commit: this.#prepareCommit(destination) };
  }

  #prepareCommit(destination: string): Flush["commit"] {
    // A cursor in a topic that is gone is left out, and so starts at the beginning of the new one.
    const current = new Map(
      [...this.#progress].filter(([, { position }]) => position.topicId === this.#topicId),
    );
    if (!this.#uncommitted || current.size === 0) return undefined;
    this.#uncommitted = false;
    const offset = Math.min(...this.positions().map((position) => position.offset));
    const metadata = encodeWorkerCommit(current, destination, this.#rejection);
    return () =>
      this.lease.commit(offset, metadata).catch((error: unknown) => {
        ignoreUnavailable(error);
        this.#uncommitted = true;
      });
  }

  #report(
    sketch: Sketch,
    { position, timestamp }: Pick<Cursor, "position" | "timestamp">,
    isBeginning: boolean,
    gaps?: Gap[],
  ): void {
    const report = {
      topic: sketch.source.topic!,
      partitions: this.#partitions,
      position,
      isBeginning,
      timestamp,
    };
    this.#reports.push({ id: sketch.id, type: sketch.type.name, cells: [], report, gaps });
    this.#unreported.delete(sketch);
    this.#reportedAt = performance.now();
  }
}

/** What a commit of format 1 knows to be missing. That release published no gaps. */
function takeGapsOfFormat1(sketch: Sketch, cursor: Cursor): Gap[] {
  const gaps = gapsOfFormat1(cursor);
  cursor.lost = cursor.lostAt = undefined;
  if (cursor.position.epoch !== UNKNOWN_EPOCH || cursor.tally.expired === 0) return gaps;
  const now = Date.now();
  return [...gaps, ownGap("expired", -Infinity, horizonAt(sketch, now), now)];
}
