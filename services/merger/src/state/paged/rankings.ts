// The largest groups of each window or rollup. They tell a top question which few groups to read.
import type { SketchType } from "@sketchd/core";
import { CacheScope } from "../cache.ts";
import type { CellPart } from "../cells.ts";
import type { Block } from "../rows.ts";
import { BLOCK_MS, blockOf, countParts, isRun, type ReadSegment } from "./blocks.ts";
import type { StoredCells } from "./stored-cells.ts";

export const RANKED_MAX = 256;
/** Ranking more windows and rollups than this would cost as much as reading them. */
const RANKINGS_MAX = 128;
const GROUP_OVERHEAD_BYTES = 128;

/** The largest groups, in descending order. A group that is left out is no larger than the last. */
export type Ranking = readonly { readonly group: string; readonly size: number }[];

/** No group may occur twice in `pages`. */
export async function rank(type: SketchType, pages: AsyncIterable<readonly CellPart[]>): Promise<Ranking> {
  const ranking: Ranking[number][] = [];
  for await (const page of pages) {
    const least = ranking[RANKED_MAX - 1]?.size ?? -Infinity;
    for (const { group, state } of page) {
      const size = type.estimate!(state instanceof Uint8Array ? type.decode(state) : state).upper;
      if (size > least) ranking.push({ group, size });
    }
    ranking.sort((a, b) => b.size - a.size).splice(RANKED_MAX);
  }
  return ranking;
}

/** Rankings of stored rows. Each is made when it is first needed, and cached until a checkpoint changes its rows. */
export class Rankings {
  /** It holds promises, so that concurrent questions share the work. */
  readonly #cache = new CacheScope<Promise<Ranking>>();
  readonly #unfinished = new WeakSet<Promise<Ranking>>();
  readonly #type: SketchType;
  readonly #stored: StoredCells;

  constructor(type: SketchType, stored: StoredCells) {
    this.#type = type;
    this.#stored = stored;
  }

  /** One ranking for each rollup and each window, unless those are too many. It first reports those that aren't ready. */
  of(
    segments: readonly ReadSegment[],
    beforeReading: (unready: ReadSegment[]) => void,
  ): Promise<Ranking>[] | undefined {
    if (countParts(segments) > RANKINGS_MAX) return undefined;
    const singles = segments.flatMap((each): ReadSegment[] =>
      isRun(each) ? Array.from(each, (window) => Float64Array.of(window)) : [each],
    );
    beforeReading(
      singles.filter((segment) => {
        const cached = this.#cache.get(nameOfSingle(segment));
        return !cached || this.#unfinished.has(cached);
      }),
    );
    // They are made one after another, so that only one page is in memory at a time.
    let previous: Promise<unknown> = Promise.resolve();
    return singles.map((segment) => {
      const name = nameOfSingle(segment);
      const cached = this.#cache.get(name);
      if (cached) return cached;
      const pages = this.#stored.read([segment], () => true);
      const ranking = previous.then(() => rank(this.#type, pages));
      this.#remember(name, ranking);
      return (previous = ranking);
    });
  }

  /** Call once a checkpoint of these windows is committed. */
  invalidate(windows: Iterable<number>): void {
    for (const window of windows)
      for (const level of BLOCK_MS.keys()) this.#cache.delete(nameOf(blockOf(window, level)));
  }

  /** A ranking's size is known only once it is made, and by then a checkpoint may have invalidated it. */
  #remember(name: string, making: Promise<Ranking>): void {
    this.#cache.set(name, making, 0);
    this.#unfinished.add(making);
    making.then(
      (ranking) => {
        const bytes = ranking.reduce((sum, { group }) => sum + GROUP_OVERHEAD_BYTES + group.length, 0);
        if (this.#cache.get(name) === making) this.#cache.set(name, Promise.resolve(ranking), bytes);
      },
      () => this.#cache.delete(name),
    );
  }
}

function nameOf({ start, level }: Block): string {
  return `${level} ${start}`;
}

function nameOfSingle(segment: ReadSegment): string {
  return nameOf(isRun(segment) ? blockOf(segment[0]!, 0) : segment);
}
