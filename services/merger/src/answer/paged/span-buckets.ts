import { pb } from "@sketchd/proto";
import type { Period } from "../../state/cells.ts";

/** Adjacent windows that lie in the same spans. */
export interface Bucket {
  readonly firstSpan: number;
  readonly lastSpan: number;
}

const RADIX = 36;

/**
 * Divides a question's time into buckets, and makes the keys by which its cells are sorted: a row's group, and then the
 * number of a bucket. No group is the start of another, so the keys sort by group and then by time.
 */
export class SpanBuckets {
  readonly period: Period;
  /** Whether a bucket may lie in several spans, as with rolling rows. */
  readonly overlap: boolean;
  readonly #spans: readonly pb.Span[];
  readonly #digits: number;
  readonly #buckets: Bucket[] = [];
  /** The spans of the last window, its suffix, and the time until which they stay the same. */
  #firstSpan = 0;
  #lastSpan = -1;
  #suffix: string | undefined;
  #nextCut = -Infinity;

  /** There must be at least one span. */
  constructor(asked: readonly pb.Span.$Properties[]) {
    const spans = (this.#spans = asked.map((span) => new pb.Span(span)));
    const cuts = spans.flatMap(({ from, to }) => [from, to]);
    this.period = { from: spans[0]!.from, to: spans.at(-1)!.to, cuts };
    this.overlap = spans.some(({ from }, index) => from < (spans[index - 1]?.to ?? -Infinity));
    this.#digits = spans.length === 1 ? 0 : cuts.length.toString(RADIX).length;
  }

  /** The end of the keys of a window's cells, or undefined if no span has it. Windows must come in order. */
  suffixOf(window: number): string | undefined {
    if (window < this.#nextCut) return this.#suffix;
    const spans = this.#spans;
    while ((spans[this.#firstSpan]?.to ?? Infinity) <= window) this.#firstSpan++;
    while ((spans[this.#lastSpan + 1]?.from ?? Infinity) <= window) this.#lastSpan++;
    const [firstSpan, lastSpan] = [this.#firstSpan, this.#lastSpan];
    this.#nextCut = Math.min(spans[firstSpan]?.to ?? Infinity, spans[lastSpan + 1]?.from ?? Infinity);
    if (firstSpan > lastSpan) return (this.#suffix = undefined);
    const index = this.#buckets.push({ firstSpan, lastSpan }) - 1;
    return (this.#suffix = this.#digits === 0 ? "" : index.toString(RADIX).padStart(this.#digits, "0"));
  }

  groupOf(key: string): string {
    return this.#digits === 0 ? key : key.slice(0, -this.#digits);
  }

  bucketOf(key: string): Bucket {
    return this.#buckets[this.#digits === 0 ? 0 : parseInt(key.slice(-this.#digits), RADIX)]!;
  }
}
