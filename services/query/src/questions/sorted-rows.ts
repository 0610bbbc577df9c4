// Reads a count's rows from the shards page by page, and merges them in the order of their groups and spans.
import { memory, mergeSorted, TimeSlice } from "@sketchd/async";
import { SketchdError } from "@sketchd/core";
import { pb } from "@sketchd/proto";
import type { Estimate } from "@sketchd/sketch";
import { badRequest } from "../errors.ts";
import type { Cluster } from "../options.ts";
import type { CountPlan } from "./count-plan.ts";
import type { Row } from "./rows.ts";
import { select } from "./shard-results.ts";
import { questions, ROW_OBJECT_BYTES } from "./unions.ts";

/** The shards' pages together take about this much on the wire, and several times as much decoded. */
const PAGES_BYTES = 256 * 1024;
const PAGE_BYTES = { min: 2048, max: 64 * 1024 };

/** Sees each later result before its rows are used, and may throw. `isSort` says that the shard read its cells anew. */
type OnResult = (result: pb.ShardResult, isSort: boolean) => void;

/** Call `open`, then `pages`, and `close` in any case. */
export class SortedRows {
  /** The first and the last span that has a row. Both are set by `open`, and are infinite if no span has one. */
  firstSpan = Infinity;
  lastSpan = -Infinity;
  /** By request: the page that was fetched last, and the memory of its rows. */
  readonly #pages: (pb.RowPage | undefined)[] = [];
  readonly #bytes: number[] = [];
  #isClosed = false;
  readonly #account = memory.open("questions");
  readonly #cluster: Cluster;
  readonly #plan: CountPlan;

  constructor(cluster: Cluster, plan: CountPlan) {
    this.#cluster = cluster;
    this.#plan = plan;
  }

  /** Has each shard sort its rows. The results say how fresh and how complete all the pages are. */
  async open(): Promise<pb.ShardResult[]> {
    const results = await Promise.all(this.#plan.requests.map((_, index) => this.#sort(index)));
    this.firstSpan = Math.min(...results.map(({ page }) => page?.firstSpan ?? Infinity));
    this.lastSpan = Math.max(...results.map(({ page }) => page?.lastSpan ?? -Infinity));
    return results;
  }

  /** Yields the rows that `min` keeps. With `top`, it yields those that may be among the top of their span. */
  async *pages(onResult: OnResult): AsyncGenerator<Row[]> {
    const { requests, estimate, question } = this.#plan;
    const { min = 0 } = question;
    const sources = requests.map((_, index) => this.#pagesOf(index, onResult));
    const slice = new TimeSlice();
    for await (const parts of mergeSorted(sources, byGroupAndSpan)) {
      const rows: Row[] = [];
      for (let start = 0, end = 1; start < parts.length; start = end++) {
        const { group, span } = parts[start]!;
        let counts = parts[start]!.estimate as Estimate | undefined;
        if (!counts) {
          while (parts[end]?.span === span && parts[end]!.group === group) end++;
          counts = await estimate(parts.slice(start, end).map(({ state }) => state!));
        }
        const { count, lower, upper } = counts;
        if (count >= min) rows.push({ group, span, count, lower, upper });
      }
      if (rows.length > 0) yield rows;
      if (slice.isOver) await slice.next();
    }
  }

  /** Frees the shards' files of the rows that were not read. */
  close(): void {
    this.#isClosed = true;
    this.#account.bytes = 0;
    for (const index of this.#pages.keys()) this.#release(index);
  }

  async *#pagesOf(index: number, onResult: OnResult): AsyncGenerator<pb.Row[]> {
    let last: pb.Row | undefined;
    while (!this.#isClosed) {
      const page = this.#pages[index]!;
      for (const list of pb.RowLists.decode(page.rows).lists) {
        const rows = pb.RowList.decode(list).rows as pb.Row[];
        this.#hold(index, page.rows.length + ROW_OBJECT_BYTES * rows.length);
        last = rows.at(-1);
        yield rows;
      }
      if (!page.next) return;
      const result = await this.#fetch(index, { cursor: page.next });
      // Without a page, the shard has moved or has dropped the file. Its owner then sorts the remaining rows again.
      if (result.page) onResult(result, false);
      else onResult(await this.#sort(index, last), true);
    }
    throw new SketchdError("unavailable", "the question was stopped");
  }

  #sort(index: number, last?: pb.Row): Promise<pb.ShardResult> {
    const { requests, spans, question } = this.#plan;
    const [shard, asked] = requests[index]!;
    const share = Math.floor(PAGES_BYTES / requests.length);
    const pageBytes = Math.min(Math.max(share, PAGE_BYTES.min), PAGE_BYTES.max);
    const paging = { pageBytes, after: last && { group: last.group, span: last.span } };
    const { bytesMax: resultBytesMax, refusal } = questions;
    const unions = { ...asked, spans: [...spans], paging, resultBytesMax, refusal };
    return this.#fetch(index, { unions, appliedOffset: question.appliedOffsets?.get(shard) });
  }

  async #fetch(index: number, question: Parameters<typeof select>[4]): Promise<pb.ShardResult> {
    const { requests, sketch, range } = this.#plan;
    const result = await select(this.#cluster, requests[index]![0], sketch, range, question);
    this.#pages[index] = result.page ? new pb.RowPage(result.page) : undefined;
    // Another shard may have failed meanwhile.
    if (this.#isClosed) this.#release(index);
    return result;
  }

  #hold(index: number, bytes: number): void {
    this.#account.bytes += bytes - (this.#bytes[index] ?? 0);
    this.#bytes[index] = bytes;
    if (this.#account.bytes > questions.bytesMax) throw badRequest(questions.refusal);
  }

  #release(index: number): void {
    const next = this.#pages[index]?.next;
    this.#pages[index] = undefined;
    // A shard that can't be reached drops the file by itself.
    if (next) this.#fetch(index, { cursor: { file: next.file, close: true } }).catch(() => undefined);
  }
}

function byGroupAndSpan(a: pb.Row, b: pb.Row): number {
  return a.group === b.group ? a.span - b.span : a.group < b.group ? -1 : 1;
}
