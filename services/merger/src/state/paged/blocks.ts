// Which blocks of windows are rolled up, and the fewest reads that make up a range.
import type { Block } from "../rows.ts";
import { countBelow, type WindowRun } from "../windows.ts";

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
export type ReadSegment = Rollup | WindowRun;

export function isRun(segment: ReadSegment): segment is WindowRun {
  return segment instanceof Float64Array;
}

/** How many rollups and windows the segments have. */
export function countParts(segments: readonly ReadSegment[]): number {
  return segments.reduce((sum, segment) => sum + (isRun(segment) ? segment.length : 1), 0);
}

export function blockOf(window: number, level: number): Block {
  return { start: Math.floor(window / BLOCK_MS[level]!) * BLOCK_MS[level]!, level };
}

export function endOf({ start, level }: Block): number {
  return start + BLOCK_MS[level]!;
}

export class Blocks {
  readonly #byLevel = BLOCK_MS.map(() => new Map<number, Rollup>());
  #forgottenTo = -Infinity;

  get size(): number {
    return this.#byLevel.reduce((sum, rollups) => sum + rollups.size, 0);
  }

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
    if (horizon <= this.#forgottenTo) return;
    this.#forgottenTo = horizon;
    for (const rollups of this.#byLevel)
      for (const start of rollups.keys()) if (start < horizon) rollups.delete(start);
  }

  /** The segments that cover these windows, in order, with no rollup that spans a cut. Both lists must ascend. */
  cover(windows: WindowRun, cuts: readonly number[], levelMin: number): ReadSegment[] {
    const segments: ReadSegment[] = [];
    const singles = levelMin === 0 && this.#byLevel[0]!.size > 0 ? this.#byLevel[0] : undefined;
    let runStart = 0;
    const take = (rollup: Rollup, index: number, end: number): void => {
      if (runStart < index) segments.push(windows.subarray(runStart, index));
      segments.push(rollup);
      runStart = end;
    };
    // The windows of an hour lie in the same blocks, so they share one search.
    for (let index = 0, end; index < windows.length; index = end) {
      const longest = this.#longestFor(windows[index]!, cuts);
      end = countBelow(windows, endOf(longest ?? blockOf(windows[index]!, 1)));
      if (longest) take(longest, index, end);
      for (; !longest && singles && index < end; index++) {
        const single = singles.get(windows[index]!);
        if (single?.isComplete) take(single, index, index + 1);
      }
    }
    if (runStart < windows.length) segments.push(windows.subarray(runStart));
    return segments;
  }

  #longestFor(window: number, cuts: readonly number[]): Rollup | undefined {
    for (let level = BLOCK_MS.length - 1; level > 0; level--) {
      const rollup = this.find(blockOf(window, level));
      if (rollup?.isComplete && countBelow(cuts, rollup.start + 1) === countBelow(cuts, endOf(rollup)))
        return rollup;
    }
    return undefined;
  }
}
