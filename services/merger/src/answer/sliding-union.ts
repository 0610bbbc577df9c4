import type { SketchType } from "@sketchd/core";
import { GroupUnions } from "../cells/group-unions.ts";
import { requireRoom } from "./limits.ts";

interface Bucket {
  readonly start: number;
  readonly unions: GroupUnions;
}

/**
 * The union of a queue of buckets. A union can't be subtracted from, so this is a queue of two stacks: each
 * bucket is unioned a fixed number of times, however many spans it is part of.
 */
export class SlidingUnion {
  /** Oldest last. Each holds its own cells and those of all newer buckets of this stack. */
  #leaving: Bucket[] = [];
  /** Oldest first. The last is still being filled. */
  #arriving: Bucket[] = [];
  /** Of all arriving buckets but the last. */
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

  /** The newest bucket, made if it is new. Starts never fall. */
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
      // Exact sets that share little grow with every bucket.
      requireRoom(bytes);
    }
    [this.#arriving, this.#arrived] = [[], new GroupUnions(this.#type)];
  }

  /** For reading only. */
  union(): GroupUnions {
    const parts = [this.#leaving.at(-1)?.unions, this.#arrived, this.#arriving.at(-1)?.unions].filter(
      (part): part is GroupUnions => part !== undefined && part.states.size > 0,
    );
    return parts.length === 1
      ? parts[0]!
      : parts.reduce((all, part) => all.addAll(part), new GroupUnions(this.#type));
  }
}
