// Yields a count's rows in pages, however many there are.
import { TimeSlice } from "@sketchd/async";
import { LIMITS, NO_GROUP, type Sketch, SketchdError } from "@sketchd/core";
import type { pb } from "@sketchd/proto";
import type { Covered, Freshness } from "../answers.ts";
import type { Cluster } from "../options.ts";
import type { CountQuestion } from "./count.ts";
import { type CountPlan, planCount, type RowStep, stepsOf } from "./count-plan.ts";
import { fetchCounts } from "./fetch-counts.ts";
import { describeGap, gapsIn, showGap, touches } from "./gaps.ts";
import { padSpan, rankRows, type Row, ZERO } from "./rows.ts";
import { type CheckedResults, fetchRetained, freshnessOf } from "./shard-results.ts";
import { SortedRows } from "./sorted-rows.ts";
import { describeRange } from "./time/range.ts";
import { withinMemory } from "./unions.ts";

const PADDED_PAGE_ROWS = 4096;

/** All fields but `rows` are the same on every page. */
export interface RowPage extends Covered, Freshness {
  /** A row's `group` is `encodeGroup` of its values in the order of `by`, and its `span` is an index into `steps`. */
  readonly rows: readonly Row[];
  /** Empty for a question with no `step`. */
  readonly steps: readonly RowStep[];
}

/** Throws if a later result lacks events that the first results had. */
type Verify = (result: pb.ShardResult, isSort: boolean) => void;

interface Opened {
  readonly plan: CountPlan;
  readonly results: readonly pb.ShardResult[];
  readonly pages: (verify: Verify) => AsyncIterable<Row[]>;
}

/**
 * Yields the rows that `count` would answer with, but no total. With neither `by` nor steps, the total is the one row.
 * Rows come by group and then by step; with `top`, by step and then by rank.
 *
 * There is at least one page, which may have no rows. It throws `incomplete` rather than yield a page that is less
 * complete than the first one says.
 */
export async function* countRows(
  cluster: Cluster,
  sketch: Sketch,
  question: CountQuestion,
  signal: AbortSignal,
): AsyncGenerator<RowPage, void> {
  let sorted: SortedRows | undefined;
  try {
    const opened = await fetchRetained(cluster, sketch, question, async (floor): Promise<Opened> => {
      sorted?.close();
      const plan = await planCount(cluster, sketch, question, floor, true);
      if (question.top !== undefined) return openRanked(cluster, plan, question.top);
      const rows = (sorted = new SortedRows(cluster, plan));
      const results = [...plan.probes, ...(await rows.open())];
      return { plan, results, pages: (verify) => padGroups(plan, rows, rows.pages(verify)) };
    });
    const about = {
      ...describeRange(question, opened.coverage.range),
      ...freshnessOf(cluster.layout, opened),
      steps: stepsOf(opened.plan, opened),
    };
    const slice = new TimeSlice();
    let isEmpty = true;
    for await (const rows of opened.pages(verifierOf(sketch, opened))) {
      if (signal.aborted) throw new SketchdError("unavailable", "the question was stopped");
      isEmpty = false;
      yield { ...about, rows };
      if (slice.isOver) await slice.next();
    }
    if (isEmpty) yield { ...about, rows: [] };
  } finally {
    sorted?.close();
  }
}

function verifierOf({ name }: Sketch, { coverage, allGaps, plan, results }: CheckedResults & Opened): Verify {
  const read = { from: Math.max(coverage.reach, coverage.floor), to: coverage.range.to };
  const firstHorizon = Math.max(plan.spans[0]?.from ?? Infinity, ...results.map(({ horizon }) => horizon));
  return (result, isSort) => {
    // Rows that a shard has already sorted are safe from expiry.
    if (isSort && result.horizon > firstHorizon) {
      const problem = `windows of sketch "${name}" expired while its rows were read`;
      throw new SketchdError("incomplete", `${problem}; ask again, from a later time`);
    }
    for (const gap of gapsIn([result])) {
      const [from, to] = [Math.max(gap.from, read.from), Math.min(gap.to, read.to)];
      if (!touches(gap, read) || allGaps.some((known) => known.from <= from && known.to >= to)) continue;
      const problem = `while its rows were read, sketch "${name}" was found to lack ${describeGap(showGap(gap))}`;
      throw new SketchdError("incomplete", problem);
    }
  };
}

/** The spans that get rows of zeros, given those that have a count. An open end of the range stops at the data. */
function paddedSpans(
  { question, spans }: CountPlan,
  firstFilled: number,
  lastFilled: number,
): [number, number] {
  return [
    question.from === undefined ? firstFilled : 0,
    question.to === undefined ? lastFilled : spans.length - 1,
  ];
}

/** Gives each group a row for every step. */
async function* padGroups(
  plan: CountPlan,
  { firstSpan, lastSpan }: SortedRows,
  pages: AsyncIterable<Row[]>,
): AsyncGenerator<Row[], void> {
  const { by, series, min } = plan.question;
  if (min !== undefined || (by.length > 0 && !series)) return void (yield* pages);
  const [first, last] = series ? paddedSpans(plan, firstSpan, lastSpan) : [0, 0];
  let [group, span] = [by.length > 0 ? undefined : NO_GROUP, first];
  let padded: Row[] = [];
  function* zerosUpTo(end: number): Generator<Row[]> {
    for (; group !== undefined && span <= Math.min(end, last); span++) {
      if (padded.push({ group, span, ...ZERO }) >= PADDED_PAGE_ROWS) yield padded.splice(0);
    }
  }
  for await (const page of pages) {
    for (const row of page) {
      if (row.group !== group) {
        if (span <= last) yield* zerosUpTo(last);
        [group, span] = [row.group, first];
      }
      if (span < row.span) yield* zerosUpTo(row.span - 1);
      padded.push(row);
      span = Math.max(span, row.span + 1);
    }
    yield padded;
    padded = [];
  }
  yield* zerosUpTo(last);
  if (padded.length > 0) yield padded;
}

/** Ranks as many steps at a time as make one answer. */
async function openRanked(cluster: Cluster, plan: CountPlan, top: number): Promise<Opened> {
  const batchSpans = Math.max(Math.floor(LIMITS.rowsPerAnswer / top), 1);
  const rank = (start: number): Promise<{ results: readonly pb.ShardResult[]; bySpan: Row[][] }> =>
    withinMemory(cluster, async (selectUnions) => {
      const spans = plan.spans.slice(start, start + batchSpans);
      const range = { from: spans[0]?.from ?? 0, to: spans.at(-1)?.to ?? 0 };
      const { results, combine } = await fetchCounts(cluster, { ...plan, spans, range }, selectUnions, true);
      const bySpan = rankRows(await combine(), spans.length, top);
      return {
        results,
        bySpan: bySpan.map((rows) => rows.map((row) => ({ ...row, span: start + row.span }))),
      };
    });
  const firstBatch = await rank(0);

  async function* ranked(verify: Verify): AsyncGenerator<[span: number, rows: Row[]]> {
    for (let start = 0; start < plan.spans.length; start += batchSpans) {
      const { results, bySpan } = start === 0 ? firstBatch : await rank(start);
      const firstRead = plan.spans[start]!.from;
      for (const result of start === 0 ? [] : results) verify(result, result.horizon > firstRead);
      for (const [index, rows] of bySpan.entries()) yield [start + index, rows];
    }
  }

  /** Zeros are for the first groups of the whole answer, so a step that needs them costs one more pass over all steps. */
  async function survey(verify: Verify): Promise<{ groups: string[]; spans: [number, number] }> {
    let [groups, first, last] = [[] as string[], Infinity, -Infinity];
    for await (const [span, rows] of ranked(verify)) {
      if (rows.length === 0) continue;
      groups = [...new Set([...groups, ...rows.map(({ group }) => group)])].sort().slice(0, top);
      [first, last] = [Math.min(first, span), span];
    }
    return { groups, spans: paddedSpans(plan, first, last) };
  }

  async function* pages(verify: Verify): AsyncGenerator<Row[]> {
    let padding: Awaited<ReturnType<typeof survey>> | undefined;
    for await (const [span, rows] of ranked(verify)) {
      let page = rows;
      if (rows.length < top && plan.question.min === undefined) {
        const { groups, spans } = (padding ??= await survey(verify));
        if (rows.length < groups.length && span >= spans[0] && span <= spans[1])
          page = padSpan(rows, span, groups);
      }
      if (page.length > 0) yield page;
    }
  }
  return { plan, results: [...plan.probes, ...firstBatch.results], pages };
}
