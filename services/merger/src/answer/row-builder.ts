import { LIMITS, type SketchType } from "@sketchd/core";
import { pb } from "@sketchd/proto";
import { pagesOf } from "../state/pages.ts";
import type { Operand } from "../state/unions.ts";
import { GROUPS_PER_PAUSE, type GroupUnions, type Pause } from "./group-unions.ts";
import { tooManyRows } from "./limits.ts";
import { SlidingUnion } from "./sliding-union.ts";

const ROW_OVERHEAD_BYTES = 128;

interface CountedRow {
  readonly group: string;
  readonly span: number;
  readonly estimate: { count: number; lower: number; upper: number };
}

/** Turns cells, in window order, into rows. A span's unions are freed as soon as the scan has passed it. */
export class RowBuilder {
  readonly finished: pb.Row.$Properties[] = [];
  #finishedBytes = 0;
  readonly #spans: readonly pb.Span[];
  readonly #sliding: SlidingUnion;
  /** The first span that is not closed. */
  #open = 0;
  /** The last span that has begun. Cells between the same two span starts share a bucket. */
  #begun = -1;
  /** Where the cells of the current window go, if any open span has it. */
  #bucket: GroupUnions | undefined;
  /** The first time at which a span starts or ends, after the current window. */
  #nextCut = -Infinity;
  readonly #type: SketchType;
  readonly #question: pb.Unions;
  readonly #pause: Pause;

  constructor(type: SketchType, question: pb.Unions, pause: Pause) {
    this.#type = type;
    this.#question = question;
    this.#pause = pause;
    this.#spans = question.spans.map((span) => new pb.Span(span));
    this.#sliding = new SlidingUnion(type, pause);
  }

  /** Whether `advanceTo` must be called before the cells of this window are added. */
  isBehind(window: number): boolean {
    return window >= this.#nextCut;
  }

  async advanceTo(window: number): Promise<void> {
    this.#bucket = undefined;
    await this.closeSpansEndingBy(window);
    while ((this.#spans[this.#begun + 1]?.from ?? Infinity) <= window) this.#begun++;
    if (this.#begun >= this.#open) this.#bucket = await this.#sliding.bucket(this.#spans[this.#begun]!.from);
    const [ending, starting] = [this.#spans[this.#open], this.#spans[this.#begun + 1]];
    this.#nextCut = Math.min(ending?.to ?? Infinity, starting?.from ?? Infinity);
  }

  async closeSpansEndingBy(time: number): Promise<void> {
    while (this.#open < this.#spans.length && this.#spans[this.#open]!.to <= time) {
      await (this.#question.finish ? this.#finishRows(this.#open) : this.#encodeRows(this.#open));
      await this.#sliding.dropBefore(this.#spans[++this.#open]?.from ?? Infinity);
    }
  }

  add(group: string, state: Operand): void {
    this.#bucket?.add(group, state);
  }

  /** The current span has at least this many groups. */
  get groupCount(): number {
    return this.#bucket?.states.size ?? 0;
  }

  get byteLength(): number {
    return this.#finishedBytes + this.#sliding.byteLength;
  }

  async #encodeRows(span: number): Promise<void> {
    for (const page of pagesOf((await this.#sliding.union()).states, GROUPS_PER_PAUSE)) {
      for (const [group, union] of page) {
        const state = union.encode();
        this.finished.push({ group, span, state });
        this.#finishedBytes += ROW_OVERHEAD_BYTES + group.length + state.length;
      }
      await this.#pause();
    }
  }

  async #finishRows(span: number): Promise<void> {
    const { top, min } = this.#question;
    const rows: CountedRow[] = [];
    for (const page of pagesOf((await this.#sliding.union()).states, GROUPS_PER_PAUSE)) {
      for (const [group, union] of page) {
        const estimate = this.#type.estimate!(union);
        if (estimate.count >= min) rows.push({ group, span, estimate });
      }
      if (top > 0) rows.sort(largestFirst).splice(top);
      if (this.finished.length + rows.length > LIMITS.rowsPerAnswer) throw tooManyRows();
      await this.#pause();
    }
    this.finished.push(...rows);
  }
}

function largestFirst(a: CountedRow, b: CountedRow): number {
  return b.estimate.count - a.estimate.count || (a.group < b.group ? -1 : 1);
}
