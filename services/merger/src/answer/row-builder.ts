import { setImmediate } from "node:timers/promises";
import { LIMITS, SketchdError, type SketchType } from "@sketchd/core";
import { pb } from "@sketchd/proto";
import { pagesOf } from "../state/pages.ts";
import type { Operand } from "../state/unions.ts";
import { checkMemory } from "./limits.ts";
import { SlidingUnion } from "./sliding-union.ts";

const ROWS_PER_YIELD = 1024;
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
  readonly #type: SketchType;
  readonly #question: pb.Unions;

  constructor(type: SketchType, question: pb.Unions) {
    this.#type = type;
    this.#question = question;
    this.#spans = question.spans.map((span) => new pb.Span(span));
    this.#sliding = new SlidingUnion(type);
  }

  hasSpanEndingBy(time: number): boolean {
    return this.#open < this.#spans.length && this.#spans[this.#open]!.to <= time;
  }

  /** Call before adding the cells of a window that starts at `time`. */
  async closeSpansEndingBy(time: number): Promise<void> {
    while (this.hasSpanEndingBy(time)) {
      await (this.#question.finish ? this.#finishRows(this.#open) : this.#encodeRows(this.#open));
      this.#sliding.dropBefore(this.#spans[++this.#open]?.from ?? Infinity);
    }
  }

  add(window: number, group: string, state: Operand): void {
    while ((this.#spans[this.#begun + 1]?.from ?? Infinity) <= window) this.#begun++;
    if (this.#begun >= this.#open) this.#sliding.bucket(this.#spans[this.#begun]!.from).add(group, state);
  }

  get byteLength(): number {
    return this.#finishedBytes + this.#sliding.byteLength;
  }

  async #encodeRows(span: number): Promise<void> {
    for (const page of pagesOf(this.#sliding.union().states, ROWS_PER_YIELD)) {
      for (const [group, union] of page) {
        const state = union.encode();
        this.finished.push({ group, span, state });
        this.#finishedBytes += ROW_OVERHEAD_BYTES + group.length + state.length;
      }
      checkMemory(this.byteLength);
      await setImmediate();
    }
  }

  async #finishRows(span: number): Promise<void> {
    const { top } = this.#question;
    const { states } = this.#sliding.union();
    if (this.finished.length + Math.min(states.size, top || Infinity) > LIMITS.rowsPerAnswer) {
      const fix = "narrow it with top, where, a shorter range or a longer step";
      throw new SketchdError("bad_request", `the answer has over ${LIMITS.rowsPerAnswer} rows; ${fix}`);
    }
    const rows: CountedRow[] = [];
    for (const page of pagesOf(states, ROWS_PER_YIELD)) {
      for (const [group, union] of page) rows.push({ group, span, estimate: this.#type.estimate!(union) });
      if (top > 0) rows.sort(largestFirst).splice(top);
      await setImmediate();
    }
    this.finished.push(...rows);
  }
}

function largestFirst(a: CountedRow, b: CountedRow): number {
  return b.estimate.count - a.estimate.count || (a.group < b.group ? -1 : 1);
}
