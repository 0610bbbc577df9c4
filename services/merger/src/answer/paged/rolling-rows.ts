import type { SketchType } from "@sketchd/core";
import type { Operand } from "../../state/unions.ts";
import type { Pause } from "../group-unions.ts";
import { SlidingUnion } from "../sliding-union.ts";
import type { Bucket } from "./span-buckets.ts";

type OnRow = (group: string, span: number, union: Operand) => Promise<void>;

/** The sliding union holds one group at a time, and so needs no name for it. */
const CURRENT = "";

/** Turns buckets, in the order of their groups and times, into the rows of spans that overlap. */
export class RollingRows {
  #group: string | undefined;
  /** The spans that the group's buckets so far lie in, less those whose rows are out. */
  #nextSpan = 0;
  #lastSpan = -1;
  /** Each bucket is queued under the last span that it lies in. */
  readonly #sliding: SlidingUnion;
  readonly #onRow: OnRow;
  readonly #pause: Pause;

  constructor(type: SketchType, onRow: OnRow, pause: Pause) {
    this.#sliding = new SlidingUnion(type, pause);
    this.#onRow = onRow;
    this.#pause = pause;
  }

  get byteLength(): number {
    return this.#sliding.byteLength;
  }

  async add(group: string, { firstSpan, lastSpan }: Bucket, state: Operand): Promise<void> {
    await this.#closeBefore(group === this.#group ? firstSpan : Infinity);
    [this.#group, this.#nextSpan, this.#lastSpan] = [group, firstSpan, lastSpan];
    (await this.#sliding.bucket(lastSpan)).add(CURRENT, state);
  }

  finish(): Promise<void> {
    return this.#closeBefore(Infinity);
  }

  async #closeBefore(span: number): Promise<void> {
    while (this.#nextSpan < span && this.#nextSpan <= this.#lastSpan) {
      const { states } = await this.#sliding.union();
      await this.#onRow(this.#group!, this.#nextSpan, states.get(CURRENT)!);
      await this.#sliding.dropBefore(++this.#nextSpan);
      await this.#pause();
    }
  }
}
