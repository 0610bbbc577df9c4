// An external merge sort that unions the states of equal keys (Knuth, "The Art of Computer Programming", 5.4).
import { mergeSorted } from "@sketchd/async";
import type { SketchType } from "@sketchd/core";
import { pb } from "@sketchd/proto";
import { PackedUnions } from "../../state/paged/packed-unions.ts";
import { pagesOf } from "../../state/pages.ts";
import { encoded, type Operand, unionOf } from "../../state/unions.ts";
import { GROUPS_PER_PAUSE, type Pause } from "../group-unions.ts";
import type { RowFile } from "./row-file.ts";
import type { RowFiles } from "./row-files.ts";
import { type Entry, SortedEntries } from "./sorted-entries.ts";

/** A run's keys are sorted in one turn of the event loop. */
const RUN_KEYS_MAX = 32_768;
/** Larger pages take fewer system calls, but a merge holds one of each run. */
const RUN_PAGE_BYTES = { min: 8192, max: 65_536 };
/** This many runs of one level are merged into one run of the next, which bounds the open files and their pages. */
const FAN_IN = 48;
/** A page takes at most this many times its size, with the list of its rows that is decoded. */
const DECODED_FACTOR = 4;
/** Small unions take about this many times their memory while they are sorted. */
const SORTING_FACTOR = 2;

export class UnionSorter {
  #unions: PackedUnions;
  /** The runs by level. */
  readonly #levels: RowFile[][] = [];
  #runBytes = 0;
  #sortingBytes = 0;
  readonly #type: SketchType;
  readonly #files: RowFiles;
  readonly #bytesMax: number;
  readonly #pageBytes: number;
  readonly #pause: Pause;

  constructor(type: SketchType, files: RowFiles, bytesMax: number, pause: Pause) {
    this.#unions = new PackedUnions(type);
    this.#type = type;
    this.#files = files;
    this.#bytesMax = bytesMax;
    const share = Math.floor(bytesMax / FAN_IN / DECODED_FACTOR);
    this.#pageBytes = Math.min(Math.max(share, RUN_PAGE_BYTES.min), RUN_PAGE_BYTES.max);
    this.#pause = pause;
  }

  /** The unions in memory, their sorted copy, and the page of each run that a merge holds. */
  get byteLength(): number {
    return this.#unions.byteLength + this.#sortingBytes + this.#runBytes;
  }

  /** Whether `spill` is due. Spilling a single union would free nothing, since it must be whole in the end. */
  get isFull(): boolean {
    const { size, byteLength } = this.#unions;
    return size >= RUN_KEYS_MAX || (size > 1 && SORTING_FACTOR * byteLength > this.#bytesMax);
  }

  add(key: string, state: Operand): void {
    this.#unions.add(key, state);
  }

  /** Writes the unions in memory to disk, as a sorted run. */
  async spill(): Promise<void> {
    await this.#write(0, this.#inMemory());
    this.#unions = new PackedUnions(this.#type);
    for (const [level, runs] of this.#levels.entries()) {
      // Large states make large pages, so fewer of their runs are merged at once.
      if (runs.length < FAN_IN && (runs.length < 2 || this.#pageBytesOf(runs) <= this.#bytesMax)) break;
      await this.#write(level + 1, this.#merged(runs.map(pagesOfRun)));
      for (const run of runs.splice(0)) run.close();
    }
    this.#runBytes = this.#pageBytesOf(this.#levels.flat());
  }

  /** Yields each key once, in order. The caller must not change the states. */
  sorted(): AsyncIterable<Entry[]> {
    const runs = this.#levels.flat().map(pagesOfRun);
    return runs.length > 0 ? this.#merged([...runs, this.#inMemory()]) : this.#inMemory();
  }

  close(): void {
    for (const run of this.#levels.flat()) run.close();
  }

  #pageBytesOf(runs: readonly RowFile[]): number {
    return runs.reduce(
      (sum, { pageBytesMax }) => sum + Math.max(pageBytesMax, DECODED_FACTOR * this.#pageBytes),
      0,
    );
  }

  async *#inMemory(): AsyncGenerator<Entry[]> {
    const entries = new SortedEntries(this.#unions);
    this.#sortingBytes = entries.byteLength;
    for (const page of pagesOf(entries, GROUPS_PER_PAUSE)) {
      yield page;
      await this.#pause();
    }
    this.#sortingBytes = 0;
  }

  async *#merged(sources: AsyncIterator<Entry[]>[]): AsyncGenerator<Entry[]> {
    for await (const page of mergeSorted(sources, byKey)) {
      let entries: Entry[] = [];
      for (let start = 0, end = 1; start < page.length; start = end++) {
        const { group } = page[start]!;
        while (page[end]?.group === group) end++;
        if (end - start === 1) entries.push(page[start]!);
        else
          entries.push({
            group,
            state: unionOf(
              this.#type,
              page.slice(start, end).map(({ state }) => state),
            )!,
          });
        if (entries.length < GROUPS_PER_PAUSE && end < page.length) continue;
        yield entries;
        entries = [];
        await this.#pause();
      }
    }
  }

  async #write(level: number, pages: AsyncIterable<Entry[]>): Promise<void> {
    const run = this.#files.create(this.#pageBytes);
    (this.#levels[level] ??= []).push(run);
    for await (const page of pages) {
      for (const { group, state } of page) {
        const writing = run.add({ group, state: encoded(state) });
        if (writing) await writing;
      }
    }
    await run.finish();
  }
}

function byKey(a: Entry, b: Entry): number {
  return a.group < b.group ? -1 : a.group === b.group ? 0 : 1;
}

async function* pagesOfRun(run: RowFile): AsyncGenerator<Entry[]> {
  for (let page = 0; page < run.pageCount; page++) {
    for (const list of pb.RowLists.decode(await run.read(page)).lists)
      yield pb.RowList.decode(list).rows as Entry[];
  }
}
