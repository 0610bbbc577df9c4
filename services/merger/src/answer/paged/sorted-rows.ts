// Answers a count of any number of rows. It sorts the cells by row and time, on disk where they don't fit in memory, and
// leaves the rows in a file that the query process reads page by page.
//
// The table's own order doesn't serve: it has windows before groups, a row's fields need not be the first of its group,
// and the cells that await a checkpoint have no order.
import { type Meter, TimeSlice } from "@sketchd/async";
import { type CellState, listAt, SketchdError, type SketchType } from "@sketchd/core";
import { pb } from "@sketchd/proto";
import type { SketchStore } from "../../state/sketch-store.ts";
import { encoded, type Operand } from "../../state/unions.ts";
import { GroupMatcher } from "../group-matcher.ts";
import { scans, SMALL_SCAN_ROWS_MAX } from "../limits.ts";
import { RollingRows } from "./rolling-rows.ts";
import type { RowFile } from "./row-file.ts";
import type { RowFiles } from "./row-files.ts";
import { SpanBuckets } from "./span-buckets.ts";
import { UnionSorter } from "./union-sorter.ts";

/** The sorter may hold this part of a question's memory in unions, and as much again in the pages that it merges. */
const SORTER_SHARE = 1 / 4;

/** Resolves with the first page. */
export function sortRows(
  sketch: SketchStore,
  question: pb.Unions,
  files: RowFiles,
): Promise<pb.RowPage.$Properties> {
  const { type } = sketch;
  if (!type.estimate) throw new SketchdError("bad_request", `a ${type.name} sketch can't count`);
  return scans.run(async (meter) => {
    const file = files.create(question.paging!.pageBytes ?? 0);
    try {
      const writer = new RowWriter(type, question, file);
      if (question.spans.length > 0) await writeRows(sketch, question, files, writer, meter);
      await file.finish();
      const { resultBytesMax, refusal } = question;
      if (resultBytesMax > 0 && file.pageBytesMax > resultBytesMax)
        throw new SketchdError("bad_request", refusal);
      return { ...(await files.keep(file)), firstSpan: writer.firstSpan, lastSpan: writer.lastSpan };
    } catch (error) {
      file.close();
      throw error;
    }
  });
}

async function writeRows(
  sketch: SketchStore,
  question: pb.Unions,
  files: RowFiles,
  writer: RowWriter,
  meter: Meter,
): Promise<void> {
  const { type, cells } = sketch;
  const [matcher, buckets] = [new GroupMatcher(question), new SpanBuckets(question.spans)];
  const scan = cells.scan(buckets.period, matcher.selectorIn(sketch, buckets.period));
  if (scan.rows + (scan.unsavedCells ?? 0) > SMALL_SCAN_ROWS_MAX) meter.markLarge();

  const slice = new TimeSlice();
  const pause = async (): Promise<void> => {
    meter.hold(sorter.byteLength + (rolling?.byteLength ?? 0));
    if (slice.isOver) await slice.next();
  };
  const sorter: UnionSorter = new UnionSorter(type, files, scans.bytesMax * SORTER_SHARE, pause);
  const rolling: RollingRows | undefined = buckets.overlap
    ? new RollingRows(type, async (...row) => writer.add(...row), pause)
    : undefined;
  const firstGroup = question.paging!.after?.group ?? "";
  try {
    for await (const page of scan.pages) {
      for (const { window, group, state } of page) {
        const [row, suffix] = [matcher.rowGroup(group), buckets.suffixOf(window)];
        if (suffix === undefined || row < firstGroup) continue;
        sorter.add(row + suffix, state);
        if (sorter.isFull) await sorter.spill();
      }
      await pause();
    }
    for await (const page of sorter.sorted()) {
      for (const { group: key, state } of page) {
        const [group, bucket] = [buckets.groupOf(key), buckets.bucketOf(key)];
        const waiting = rolling
          ? rolling.add(group, bucket, state)
          : writer.add(group, bucket.firstSpan, state);
        if (waiting) await waiting;
      }
    }
    await rolling?.finish();
  } finally {
    sorter.close();
  }
}

/** Takes unions in the order of their groups and spans, and writes those that the question keeps. */
class RowWriter {
  firstSpan: number | undefined;
  lastSpan: number | undefined;
  /** For `top`: some of the largest counts of each span, and a count that `top` earlier groups have reached. */
  readonly #largest = new Map<number, number[]>();
  readonly #reached = new Map<number, number>();
  readonly #type: SketchType;
  readonly #question: pb.Unions;
  readonly #after: pb.Row | undefined;
  readonly #file: RowFile;

  constructor(type: SketchType, question: pb.Unions, file: RowFile) {
    this.#type = type;
    this.#question = question;
    const { after } = question.paging!;
    this.#after = after ? new pb.Row(after) : undefined;
    this.#file = file;
  }

  /** Returns a promise only if the caller must wait. */
  add(group: string, span: number, state: Operand): Promise<void> | undefined {
    if (group === this.#after?.group && span <= this.#after.span) return undefined;
    const row = this.#question.finish
      ? this.#finished(group, span, state)
      : { group, span, state: encoded(state) };
    if (!row) return undefined;
    this.firstSpan = Math.min(this.firstSpan ?? span, span);
    this.lastSpan = Math.max(this.lastSpan ?? span, span);
    return this.#file.add(row);
  }

  #finished(group: string, span: number, state: Operand): pb.Row.$Properties | undefined {
    const union: CellState = ArrayBuffer.isView(state) ? this.#type.decode(state) : state;
    const estimate = this.#type.estimate!(union);
    const isKept = estimate.count >= this.#question.min && this.#mayRank(span, estimate.count);
    return isKept ? { group, span, estimate } : undefined;
  }

  /** Of equal counts, the earlier group ranks higher. */
  #mayRank(span: number, count: number): boolean {
    const { top } = this.#question;
    if (top === 0) return true;
    if (count <= (this.#reached.get(span) ?? -1)) return false;
    const largest = listAt(this.#largest, span);
    if (largest.push(count) >= 2 * top) {
      largest.sort((a, b) => b - a).splice(top);
      this.#reached.set(span, largest.at(-1)!);
    }
    return true;
  }
}
