import { horizonAt, listAt, ownGap, type Sketch, type SketchDelta } from "@sketchd/core";

type Update = Pick<SketchDelta, "gaps" | "latenessMs">;

/** What folding has learned about each sketch's coverage. It is sent to every shard, even one that gets no cells. */
export class PendingCoverage {
  readonly #pending = new Map<Sketch, Update>();
  /** The greatest lateness that has been noted for each sketch. */
  readonly #latenessMs = new Map<Sketch, number>();

  /** Notes that events were too old. Their gap is behind the horizon, unless `retain` is raised or `now` is wrong. */
  noteExpired(sketch: Sketch, now: number): void {
    this.#add(sketch, { gaps: [ownGap("expired", -Infinity, horizonAt(sketch, now), now)] });
  }

  noteLateness(sketch: Sketch, latenessMs: number): void {
    if (latenessMs <= (this.#latenessMs.get(sketch) ?? 0)) return;
    this.#latenessMs.set(sketch, latenessMs);
    this.#add(sketch, { latenessMs });
  }

  drainTo(deltas: Map<number, SketchDelta[]>, shards: number): void {
    for (const [{ id, type }, update] of this.#pending) {
      for (let shard = 0; shard < shards; shard++)
        listAt(deltas, shard).push({ id, type: type.name, cells: [], ...update });
    }
    this.#pending.clear();
  }

  #add(sketch: Sketch, update: Update): void {
    this.#pending.set(sketch, { ...this.#pending.get(sketch), ...update });
  }
}
