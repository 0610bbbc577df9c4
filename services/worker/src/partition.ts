import { ignoreUnavailable } from "@sketchd/async";
import {
  addTally,
  type Beginning,
  type Cursor,
  type Cursors,
  type Discontinuity,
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
  type Tally,
  UNKNOWN_EPOCH,
} from "@sketchd/core";
import type { SketchTally } from "@sketchd/fold";
import { membersOf } from "@sketchd/formats";

/** How often positions are reported to the shards, which use the last report to find a gap if Kafka loses the commits. */
const REPORT_INTERVAL_MS = 10_000;

/** One sketch's progress through one partition. Each sketch has its own, so that a new sketch can backfill. */
export interface SketchCursor extends SketchTally {
  /** What the offset commit stores: the position, the last timestamp and the total tally. */
  readonly state: Cursor;
  /** The outcomes of the batch that is being folded. `advance` moves them into the total. */
  tally: Tally;
  /** Whether the cursor has advanced since it was last reported to the shards. */
  hasMoved: boolean;
}

/** What a worker reads from Kafka when it is assigned a partition. */
interface Assignment {
  readonly states: Cursors;
  /** Set if an operator has reset the offset. Every sketch then starts there. */
  readonly resetTo: number | undefined;
  readonly rejection: Rejection | undefined;
  readonly beginning: Beginning;
  /** The topic's partition count. */
  readonly partitions: number;
}

interface ReportOptions {
  readonly beginning?: Beginning;
  readonly isReset?: boolean;
  readonly gaps?: Gap[];
}

/** An assigned source partition: each sketch's cursor in it, and what has yet to be committed and reported. */
export class Partition {
  readonly lease: SourceLease;
  /** Includes sketches that this worker's configuration lacks: during a rollout, other workers resume them. */
  readonly #states: Cursors;
  readonly #cursors: readonly SketchCursor[];
  readonly #partitions: number;
  readonly #reports: SketchDelta[] = [];
  #reportedAt = performance.now();
  /** Starts as true, so that a new sketch's starting position gets committed. */
  #uncommitted = true;
  /** The id of the source topic as last seen. It changes if the topic is recreated. */
  #topicId: string;
  #furthestOffset: number;
  /** The latest rejected record, which commits carry for status to show. */
  rejection: Rejection | undefined;

  constructor(lease: SourceLease, sketches: readonly Sketch[], assignment: Assignment) {
    const { states, resetTo, rejection, beginning, partitions } = assignment;
    this.lease = lease;
    this.#states = states;
    this.#partitions = partitions;
    this.#topicId = beginning.position.topicId;
    for (const state of states.values())
      state.position = { ...state.position, topicId: state.position.topicId || this.#topicId };

    // A reset to the first record skips nothing, so it must not hide what Kafka has deleted unread.
    const isSkipping = resetTo !== undefined && resetTo > beginning.position.offset;
    const reset = isSkipping ? { ...beginning.position, offset: resetTo, epoch: UNKNOWN_EPOCH } : undefined;
    this.#cursors = sketches.map((sketch) => {
      const stored = states.get(sketch.id);
      const state = stored ?? {
        position: reset ?? beginning.position,
        timestamp: undefined,
        tally: emptyTally(),
      };
      states.set(sketch.id, state);
      const cursor = { sketch, state, tally: emptyTally(), hasMoved: false };
      if (stored) this.#report(cursor, { gaps: takeGapsOfFormat1(sketch, state) });
      else this.#report(cursor, reset ? { isReset: true } : { beginning });
      return cursor;
    });
    // A sketch that parses no JSON may have passed records that the others have yet to reject.
    const parsing = this.#cursors.filter(({ sketch }) => membersOf(sketch.source, [sketch]).length > 0);
    this.#furthestOffset = Math.max(
      ...(parsing.length > 0 ? parsing : this.#cursors).map(({ state }) => state.position.offset),
    );
    // A rejection that only an earlier configuration caused would be misleading.
    if (this.#cursors.some(({ state }) => state.tally.rejected > 0)) this.rejection = rejection;
  }

  /** Rejections before this offset have been reported. A sketch that backfills would only find them again. */
  get furthestOffset(): number {
    return this.#furthestOffset;
  }

  /** The distinct positions of the cursors. */
  positions(): Position[] {
    const all = this.#cursors.map(({ state }) => state.position);
    return all.filter((each, index) => all.findIndex((other) => isSamePosition(other, each)) === index);
  }

  cursorsAt(position: Position): SketchCursor[] {
    return this.#cursors.filter(({ state }) => isSamePosition(state.position, position));
  }

  /** The offset of the nearest cursor that is beyond `offset`, or Infinity. */
  cursorAfter(offset: number): number {
    let nearest = Infinity;
    for (const { state } of this.#cursors)
      if (state.position.offset > offset) nearest = Math.min(nearest, state.position.offset);
    return nearest;
  }

  /** Moves the cursors past the records that were just folded. `timestamp` is the last record's, if it is known. */
  advance(cursors: readonly SketchCursor[], next: Position, timestamp: number | undefined): void {
    for (const cursor of cursors) {
      addTally(cursor.state.tally, cursor.tally);
      cursor.tally = emptyTally();
      cursor.state.position = next;
      cursor.state.timestamp = timestamp ?? cursor.state.timestamp;
      cursor.hasMoved = true;
    }
    this.#furthestOffset = Math.max(this.#furthestOffset, next.offset);
    this.#uncommitted = true;
  }

  /** Moves the cursors across a discontinuity, and reports both of its sides, from which the shards derive the gap. */
  jump(cursors: readonly SketchCursor[], { to, beginning }: Discontinuity): void {
    for (const cursor of cursors) {
      this.#report(cursor);
      if (beginning) this.#report(cursor, { beginning });
      const from = cursor.state.position;
      // The offsets from here on are reused for other records, whose rejections must be reported.
      if (to.offset < from.offset || to.topicId !== from.topicId) this.#furthestOffset = to.offset;
      cursor.state.position = to;
    }
    this.#topicId = to.topicId;
    this.#uncommitted = true;
  }

  /** To be appended to every shard after the cells. A lease's last flush reports, however recent the last report is. */
  takeReports(): SketchDelta[] {
    if (this.lease.signal.aborted || performance.now() - this.#reportedAt > REPORT_INTERVAL_MS)
      for (const cursor of this.#cursors) if (cursor.hasMoved) this.#report(cursor);
    return this.#reports.splice(0);
  }

  /**
   * Snapshots the positions. Call the result once the cells and reports are published. If the commit fails, it is
   * logged, and the next flush retries it.
   */
  prepareCommit(destination: string): (() => Promise<void>) | undefined {
    // A cursor in a deleted topic is left out, so that its sketch starts at the beginning of the recreated one.
    const current = new Map(
      [...this.#states].filter(([, state]) => state.position.topicId === this.#topicId),
    );
    if (!this.#uncommitted || current.size === 0) return undefined;
    this.#uncommitted = false;
    const offset = Math.min(...this.positions().map((position) => position.offset));
    const metadata = encodeWorkerCommit(current, destination, this.rejection);
    return () =>
      this.lease.commit(offset, metadata).catch((error: unknown) => {
        ignoreUnavailable(error);
        this.#uncommitted = true;
      });
  }

  /** Queues a report of the cursor's position, or of the `beginning` of the partition at which the cursor starts. */
  #report(cursor: SketchCursor, { beginning, isReset, gaps }: ReportOptions = {}): void {
    const { id, type } = cursor.sketch;
    const { position, timestamp } = beginning ?? cursor.state;
    const isBeginning = beginning !== undefined;
    const report = {
      topic: this.lease.topic,
      partitions: this.#partitions,
      position,
      isBeginning,
      isReset,
      timestamp,
    };
    this.#reports.push({ id, type: type.name, cells: [], report, gaps });
    cursor.hasMoved = false;
    this.#reportedAt = performance.now();
  }
}

/** Removes and returns the gaps that a commit of format 1 implies. That format kept them in commits, not in shards. */
function takeGapsOfFormat1(sketch: Sketch, cursor: Cursor): Gap[] {
  const gaps = gapsOfFormat1(cursor);
  cursor.lost = cursor.lostAt = undefined;
  if (cursor.position.epoch !== UNKNOWN_EPOCH || cursor.tally.expired === 0) return gaps;
  const now = Date.now();
  return [...gaps, ownGap("expired", -Infinity, horizonAt(sketch, now), now)];
}
