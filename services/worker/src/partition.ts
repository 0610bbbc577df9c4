import {
  addTally,
  emptyTally,
  encodeProgress,
  type Position,
  type Progress,
  type Rejection,
  type Sketch,
  type SourceLease,
} from "@sketchd/core";
import { membersOf, type Rider } from "@sketchd/fold";
import { unlessUnavailable } from "@sketchd/runtime";

interface PlacedRider extends Rider {
  readonly position: Position;
}

/** One source partition in a worker's hands: where each sketch stands in it, and whether Kafka knows. */
export class Partition {
  readonly lease: SourceLease;
  /** Also holds sketches that this worker lacks: during a rollout, other workers go on from their positions. */
  readonly #progress: Progress;
  readonly #riders: readonly Omit<PlacedRider, "tally">[];
  /** True at first, so that a new sketch's start is on record and a later gap shows. */
  #uncommitted = true;
  #front: number;
  #rejection: Rejection | undefined;

  constructor(
    lease: SourceLease,
    sketches: readonly Sketch[],
    progress: Progress,
    rejection: Rejection | undefined,
    earliestOffset: number,
  ) {
    this.lease = lease;
    this.#progress = progress;
    this.#riders = sketches.map((sketch) => {
      const position = progress.get(sketch.id) ?? {
        offset: earliestOffset,
        tally: emptyTally(),
        lost: 0,
        lostAt: 0,
      };
      progress.set(sketch.id, position);
      return { sketch, position };
    });
    // A sketch that reads no JSON may have passed records that the others reject.
    const parsing = this.#riders.filter(({ sketch }) => membersOf(sketch.source, [sketch]).length > 0);
    this.#front = Math.max(
      ...(parsing.length > 0 ? parsing : this.#riders).map(({ position }) => position.offset),
    );
    // One that only an earlier configuration made would mislead.
    if (this.#riders.some(({ position }) => position.tally.rejected > 0)) this.#rejection = rejection;
  }

  /** What was rejected before this offset has been reported, and a sketch that backfills finds only the same. */
  get front(): number {
    return this.#front;
  }

  noteRejection(rejection: Rejection): void {
    this.#rejection = rejection;
  }

  /** The distinct offsets that sketches stand at. */
  offsets(): number[] {
    return [...new Set(this.#riders.map(({ position }) => position.offset))];
  }

  /** With empty tallies, which `advance` adds to their positions'. */
  ridersAt(offset: number): PlacedRider[] {
    return this.#riders
      .filter(({ position }) => position.offset === offset)
      .map(({ sketch, position }) => ({ sketch, position, tally: emptyTally() }));
  }

  /** Moves the riders past what was folded for them. */
  advance(riders: readonly PlacedRider[], next: number, lost: number, now: number): void {
    for (const { position, tally } of riders) {
      // A step back means that the topic was made anew.
      if (next < position.offset || next > this.#front) this.#front = next;
      addTally(position.tally, tally);
      position.offset = next;
      position.lost += lost;
      if (lost > 0) position.lostAt = now;
    }
    this.#uncommitted = true;
  }

  /** Notes the positions as they are now, and returns what commits them later. A failed commit is made good by the next. */
  prepareCommit(): (() => Promise<void>) | undefined {
    if (!this.#uncommitted) return undefined;
    this.#uncommitted = false;
    const [offset, metadata] = [Math.min(...this.offsets()), encodeProgress(this.#progress, this.#rejection)];
    return () =>
      this.lease.commit(offset, metadata).catch((error: unknown) => {
        unlessUnavailable(error);
        this.#uncommitted = true;
      });
  }
}
