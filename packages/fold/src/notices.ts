import { horizonAt, listAt, ownGap, type Sketch, type SketchDelta } from "@sketchd/core";

type Notice = Pick<SketchDelta, "gaps" | "latenessMs">;

/** What folding has shown about each sketch's coverage. Every shard must learn it, whether it gets cells or not. */
export class Notices {
  readonly #pending = new Map<Sketch, Notice>();
  /** The greatest that has been noted. */
  readonly #latenessMs = new Map<Sketch, number>();

  /** Events were dropped as too old. Their gap lies behind the horizon, unless `retain` is raised or `now` is wrong. */
  noteExpired(sketch: Sketch, now: number): void {
    this.#add(sketch, { gaps: [ownGap("expired", -Infinity, horizonAt(sketch, now), now)] });
  }

  noteLateness(sketch: Sketch, latenessMs: number): void {
    if (latenessMs <= (this.#latenessMs.get(sketch) ?? 0)) return;
    this.#latenessMs.set(sketch, latenessMs);
    this.#add(sketch, { latenessMs });
  }

  moveTo(deltas: Map<number, SketchDelta[]>, shards: number): void {
    for (const [{ id, type }, notice] of this.#pending) {
      for (let shard = 0; shard < shards; shard++)
        listAt(deltas, shard).push({ id, type: type.name, cells: [], ...notice });
    }
    this.#pending.clear();
  }

  #add(sketch: Sketch, notice: Notice): void {
    this.#pending.set(sketch, { ...this.#pending.get(sketch), ...notice });
  }
}
