import {
  emptyTally,
  encodeProgress,
  type Position,
  type Progress,
  type Sketch,
  type SourceLease,
} from "@sketchd/core";
import type { Rider } from "@sketchd/fold";
import { unlessUnavailable } from "@sketchd/runtime";

interface PlacedRider extends Rider {
  readonly position: Position;
}

/** One source partition in a worker's hands: where each sketch stands in it, and whether Kafka knows. */
export class Partition {
  readonly lease: SourceLease;
  /** Also holds sketches that this worker lacks: during a rollout, other workers go on from their positions. */
  readonly #progress: Progress;
  readonly #riders: readonly PlacedRider[];
  /** True at first, so that a new sketch's start is on record and a later gap shows. */
  #uncommitted = true;

  constructor(lease: SourceLease, sketches: readonly Sketch[], progress: Progress, earliestOffset: number) {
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
      return { sketch, position, tally: position.tally };
    });
  }

  /** The distinct offsets that sketches stand at. */
  offsets(): number[] {
    return [...new Set(this.#riders.map(({ position }) => position.offset))];
  }

  ridersAt(offset: number): PlacedRider[] {
    return this.#riders.filter(({ position }) => position.offset === offset);
  }

  /** Moves the riders past what was folded for them. */
  advance(riders: readonly PlacedRider[], next: number, lost: number, now: number): void {
    for (const { position } of riders) {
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
    const [offset, metadata] = [Math.min(...this.offsets()), encodeProgress(this.#progress)];
    return () =>
      this.lease.commit(offset, metadata).catch((error: unknown) => {
        unlessUnavailable(error);
        this.#uncommitted = true;
      });
  }
}
