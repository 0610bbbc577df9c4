// Which blocks of windows are rolled up, and the fewest reads that make up a range.
import type { Block } from "../rows.ts";
import { countBelow } from "../windows.ts";

const HOUR_MS = 3_600_000;
const DAY_MS = 24 * HOUR_MS;

/**
 * The length of a block, by level. A block holds the windows that start in it, and aligns to the epoch, so a block of
 * level 0 is a single window. Stored rows depend on these lengths.
 */
export const BLOCK_MS = [1, HOUR_MS, 6 * HOUR_MS, DAY_MS, 4 * DAY_MS, 16 * DAY_MS] as const;

export interface Rollup extends Block {
  /** About how many rows it has. */
  groups: number;
  /** While it is being built, checkpoints add to it but no question reads it. */
  isComplete: boolean;
}

/** What is read in one go: a rollup, or adjacent windows that no rollup covers. */
export type ReadSegment = Rollup | number[];

export function blockOf(window: number, level: number): Block {
  return { start: Math.floor(window / BLOCK_MS[level]!) * BLOCK_MS[level]!, level };
}

export function endOf({ start, level }: Block): number {
  return start + BLOCK_MS[level]!;
}

export class Blocks {
  readonly #byLevel = BLOCK_MS.map(() => new Map<number, Rollup>());

  find({ start, level }: Block): Rollup | undefined {
    return this.#byLevel[level]!.get(start);
  }

  add(rollup: Rollup): Rollup {
    this.#byLevel[rollup.level]!.set(rollup.start, rollup);
    return rollup;
  }

  /** The rollups that hold a window, the shortest first. */
  around(window: number): Rollup[] {
    return BLOCK_MS.map((_, level) => this.find(blockOf(window, level))).filter((each) => each !== undefined);
  }

  forgetBefore(horizon: number): void {
    for (const rollups of this.#byLevel)
      for (const start of rollups.keys()) if (start < horizon) rollups.delete(start);
  }

  /** The segments that cover these windows, in order, with no rollup that spans a cut. Both lists must ascend. */
  cover(windows: readonly number[], cuts: readonly number[], levelMin: number): ReadSegment[] {
    const segments: ReadSegment[] = [];
    for (let index = 0; index < windows.length;) {
      const window = windows[index]!;
      const rollup = this.#longestFor(window, cuts, levelMin);
      const last = segments.at(-1);
      if (!rollup && Array.isArray(last)) last.push(window);
      else segments.push(rollup ?? [window]);
      index = rollup ? countBelow(windows, endOf(rollup)) : index + 1;
    }
    return segments;
  }

  #longestFor(window: number, cuts: readonly number[], levelMin: number): Rollup | undefined {
    for (let level = BLOCK_MS.length - 1; level >= levelMin; level--) {
      const rollup = this.find(blockOf(window, level));
      if (rollup?.isComplete && countBelow(cuts, rollup.start + 1) === countBelow(cuts, endOf(rollup)))
        return rollup;
    }
    return undefined;
  }
}
