// The largest groups of each stretch of time. They tell a top question which few groups to read.
import type { Block, SketchType } from "@sketchd/core";
import { LRUCache } from "lru-cache";
import { BLOCK_MS, blockOf, type Stretch } from "./blocks.ts";
import type { CellPart, StoredCells } from "./stored-cells.ts";

export const RANKED_MAX = 256;
/** More than this many would cost as much to rank as to read. */
const STRETCHES_MAX = 128;

/** The largest first. A group that is left out is no larger than the last. */
export type Ranking = readonly { readonly group: string; readonly size: number }[];

/** Of pages in which no group comes twice. */
export async function rank(type: SketchType, pages: AsyncIterable<readonly CellPart[]>): Promise<Ranking> {
  const ranking: Ranking[number][] = [];
  for await (const page of pages) {
    const least = ranking[RANKED_MAX - 1]?.size ?? 0;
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
  readonly #known = new LRUCache<string, Promise<Ranking>>({ max: 2 * STRETCHES_MAX });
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
      const name = Array.isArray(stretch) ? nameOf(blockOf(stretch[0]!, 0)) : nameOf(stretch);
      let ranking = this.#known.get(name);
      if (!ranking) {
        previous = ranking = previous.then(() =>
          rank(
            this.#type,
            this.#stored.read([stretch], () => true),
          ),
        );
        this.#known.set(name, ranking);
        ranking.catch(() => this.#known.delete(name));
      }
      return ranking;
    });
  }

  /** Call once a checkpoint of these windows is committed. */
  forget(windows: Iterable<number>): void {
    for (const window of windows)
      for (const level of BLOCK_MS.keys()) this.#known.delete(nameOf(blockOf(window, level)));
  }
}

function nameOf({ start, level }: Block): string {
  return `${level} ${start}`;
}
