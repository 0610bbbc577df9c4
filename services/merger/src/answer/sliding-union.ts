import type { SketchType } from "@sketchd/core";
import { GroupUnions, type Pause } from "./group-unions.ts";

interface Bucket {
  readonly start: number;
  readonly unions: GroupUnions;
}

/**
 * The union of a queue of buckets. A union can't be subtracted from, so this is a queue of two stacks: each
 * bucket is unioned a fixed number of times, however many spans it is part of.
 */
export class SlidingUnion {
  /** Oldest last. Each bucket also holds the cells of all newer buckets in this stack. */
  #leaving: Bucket[] = [];
  /** Oldest first. The last bucket is still being filled. */
  #arriving: Bucket[] = [];
  /** The union of all arriving buckets but the last. */
  #arrived: GroupUnions;
  /** The unions that may be growing. */
  #growing: GroupUnions | undefined;
  /** The memory of the buckets, apart from the last arriving one and `#growing`. */
  #settledBytes = 0;
  readonly #type: SketchType;
  readonly #pause: Pause;

  constructor(type: SketchType, pause: Pause) {
    this.#type = type;
    this.#pause = pause;
    this.#arrived = new GroupUnions(type);
  }

  get byteLength(): number {
    const unsettledBytes = (this.#arriving.at(-1)?.unions.byteLength ?? 0) + (this.#growing?.byteLength ?? 0);
    return this.#settledBytes + this.#arrived.byteLength + unsettledBytes;
  }

  /** The bucket that starts at `start`, which must not be earlier than in the previous call. */
  async bucket(start: number): Promise<GroupUnions> {
    const newest = this.#arriving.at(-1);
    if (newest?.start === start) return newest.unions;
    if (newest) await this.#arrived.addAll(newest.unions, this.#pause);
    this.#settledBytes += newest?.unions.byteLength ?? 0;
    const unions = new GroupUnions(this.#type);
    this.#arriving.push({ start, unions });
    return unions;
  }

  async dropBefore(start: number): Promise<void> {
    this.#growing = undefined;
    while ((this.#leaving.at(-1)?.start ?? Infinity) < start)
      this.#settledBytes -= this.#leaving.pop()!.unions.byteLength;
    if ((this.#arriving[0]?.start ?? Infinity) >= start) return;
    this.#leaving = this.#arriving.filter((bucket) => bucket.start >= start).reverse();
    [this.#arriving, this.#arrived] = [[], new GroupUnions(this.#type)];
    this.#settledBytes = this.#leaving.reduce((sum, { unions }) => sum + unions.byteLength, 0);
    for (let index = 1; index < this.#leaving.length; index++) {
      // Bitmaps that share few ids grow with every bucket.
      const unions = (this.#growing = this.#leaving[index]!.unions);
      this.#settledBytes -= unions.byteLength;
      await unions.addAll(this.#leaving[index - 1]!.unions, this.#pause);
      this.#settledBytes += unions.byteLength;
    }
    this.#growing = undefined;
  }

  /** The caller must not change the result, which counts as memory until the next `dropBefore`. */
  async union(): Promise<GroupUnions> {
    const parts = [this.#leaving.at(-1)?.unions, this.#arrived, this.#arriving.at(-1)?.unions].filter(
      (part): part is GroupUnions => part !== undefined && part.states.size > 0,
    );
    if (parts.length === 1) return parts[0]!;
    const all = (this.#growing = new GroupUnions(this.#type));
    for (const part of parts) await all.addAll(part, this.#pause);
    return all;
  }
}
