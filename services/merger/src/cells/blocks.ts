// Which stretches of time are rolled up, and the fewest of them that make up a range.
import type { Block } from "@sketchd/core";
import { countBelow } from "./windows.ts";

const HOUR_MS = 3_600_000;
const DAY_MS = 24 * HOUR_MS;

/**
 * A block holds the windows that start in it, and aligns to the epoch. One of level 0 is a single window.
 * Stored rows depend on these.
 */
export const BLOCK_MS = [1, HOUR_MS, 6 * HOUR_MS, DAY_MS, 4 * DAY_MS, 16 * DAY_MS] as const;

export interface Rollup extends Block {
  /** About how many rows it has. */
  groups: number;
  /** Until it is, checkpoints add to it but no question reads it. */
  isWhole: boolean;
}

/** What is read in one go: a rollup, or adjacent windows that have none to stand for them. */
export type Stretch = Rollup | number[];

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

  /** Stretches that hold these windows, in order. No rollup reaches across one of the `cuts`. Both lists ascend. */
  cover(windows: readonly number[], cuts: readonly number[], levelMin: number): Stretch[] {
    const stretches: Stretch[] = [];
    for (let index = 0; index < windows.length;) {
      const window = windows[index]!;
      const rollup = this.#longestFor(window, cuts, levelMin);
      const last = stretches.at(-1);
      if (!rollup && Array.isArray(last)) last.push(window);
      else stretches.push(rollup ?? [window]);
      index = rollup ? countBelow(windows, endOf(rollup)) : index + 1;
    }
    return stretches;
  }

  #longestFor(window: number, cuts: readonly number[], levelMin: number): Rollup | undefined {
    for (let level = BLOCK_MS.length - 1; level >= levelMin; level--) {
      const rollup = this.find(blockOf(window, level));
      if (rollup?.isWhole && countBelow(cuts, rollup.start + 1) === countBelow(cuts, endOf(rollup)))
        return rollup;
    }
    return undefined;
  }
}
