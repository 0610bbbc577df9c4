import type { SketchType } from "@sketchd/core";
import { GroupUnions } from "./group-unions.ts";
import { checkMemory } from "./limits.ts";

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
  readonly #type: SketchType;

  constructor(type: SketchType) {
    this.#type = type;
    this.#arrived = new GroupUnions(type);
  }

  get byteLength(): number {
    const buckets = [...this.#leaving, ...this.#arriving];
    return buckets.reduce((sum, { unions }) => sum + unions.byteLength, this.#arrived.byteLength);
  }

  /** The bucket that starts at `start`, which must not be earlier than in the previous call. */
  bucket(start: number): GroupUnions {
    const newest = this.#arriving.at(-1);
    if (newest?.start === start) return newest.unions;
    if (newest) this.#arrived.addAll(newest.unions);
    const unions = new GroupUnions(this.#type);
    this.#arriving.push({ start, unions });
    return unions;
  }

  dropBefore(start: number): void {
    while ((this.#leaving.at(-1)?.start ?? Infinity) < start) this.#leaving.pop();
    if ((this.#arriving[0]?.start ?? Infinity) >= start) return;
    this.#leaving = this.#arriving.filter((bucket) => bucket.start >= start).reverse();
    for (let index = 1, bytes = 0; index < this.#leaving.length; index++) {
      bytes += this.#leaving[index]!.unions.addAll(this.#leaving[index - 1]!.unions).byteLength;
      // Bitmaps that share few ids grow with every bucket.
      checkMemory(bytes);
    }
    [this.#arriving, this.#arrived] = [[], new GroupUnions(this.#type)];
  }

  /** The caller must not change the result. */
  union(): GroupUnions {
    const parts = [this.#leaving.at(-1)?.unions, this.#arrived, this.#arriving.at(-1)?.unions].filter(
      (part): part is GroupUnions => part !== undefined && part.states.size > 0,
    );
    return parts.length === 1
      ? parts[0]!
      : parts.reduce((all, part) => all.addAll(part), new GroupUnions(this.#type));
  }
}
