// The largest groups of each stretch of time. They tell a top question which few groups to read.
import type { Block, SketchType } from "@sketchd/core";
import { LRUCache } from "lru-cache";
import { BLOCK_MS, blockOf, type Stretch } from "./blocks.ts";
import type { CellPart, StoredCells } from "./stored-cells.ts";

export const RANKED_MAX = 256;
/** More than this many would cost as much to rank as to read. */
const STRETCHES_MAX = 128;
const CACHE_BYTES = 16 * 2 ** 20;
const ENTRY_OVERHEAD_BYTES = 128;

/** The largest first. A group that is left out is no larger than the last. */
export type Ranking = readonly { readonly group: string; readonly size: number }[];

/** For all shards and sketches. Promises, so that questions that come together share the work. */
const cache = new LRUCache<string, Promise<Ranking>>({ maxSize: CACHE_BYTES });
let owners = 0;

/** Of pages in which no group comes twice. */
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

/** The rankings of stored stretches, each made when it is first asked for and kept until a checkpoint changes it. */
export class Rankings {
  readonly #owner = ++owners;
  readonly #type: SketchType;
  readonly #stored: StoredCells;

  constructor(type: SketchType, stored: StoredCells) {
    this.#type = type;
    this.#stored = stored;
  }

  /** One for each rollup and each window, unless those are too many. */
  of(stretches: readonly Stretch[]): Promise<Ranking>[] | undefined {
    const singles = stretches.flatMap((each): Stretch[] =>
      Array.isArray(each) ? each.map((one) => [one]) : [each],
    );
    if (singles.length > STRETCHES_MAX) return undefined;
    // One after another, so that one page is in memory at a time.
    let previous: Promise<unknown> = Promise.resolve();
    return singles.map((stretch) => {
      const name = this.#nameOf(Array.isArray(stretch) ? blockOf(stretch[0]!, 0) : stretch);
      let ranking = cache.get(name);
      if (!ranking) {
        previous = ranking = previous.then(() =>
          rank(
            this.#type,
            this.#stored.read([stretch], () => true),
          ),
        );
        remember(name, ranking);
      }
      return ranking;
    });
  }

  /** Call once a checkpoint of these windows is committed. */
  forget(windows: Iterable<number>): void {
    for (const window of windows)
      for (const level of BLOCK_MS.keys()) cache.delete(this.#nameOf(blockOf(window, level)));
  }

  #nameOf({ start, level }: Block): string {
    return `${this.#owner} ${level} ${start}`;
  }
}

/** Its size is known only once it is made, by when a checkpoint may have had it forgotten. */
function remember(name: string, making: Promise<Ranking>): void {
  cache.set(name, making, { size: ENTRY_OVERHEAD_BYTES });
  making.then(
    (ranking) => {
      const size = ranking.reduce((sum, { group }) => sum + ENTRY_OVERHEAD_BYTES + group.length, name.length);
      if (cache.peek(name) === making) cache.set(name, Promise.resolve(ranking), { size });
    },
    () => cache.delete(name),
  );
}
