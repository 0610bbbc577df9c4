// Shares one use of the memory budget among questions, whose size is known only as they are answered.
//
// The share is split into two lanes, so that small questions never queue behind large ones. A question starts in the
// small lane, and grows there while it finds room. One that outgrows the lane needs a permit for the most that a
// question may take. No question waits while it holds memory, which could deadlock: if it can't grow at once, it
// frees what it has, waits for more, and starts again.
import { LIMITS, SketchdError } from "@sketchd/core";
import { memory, type MemoryUse } from "./memory.ts";

const MiB = 2 ** 20;
const SMALL_LANE = { share: 1 / 4, bytesMax: 96 * MiB };
/** A small question may fill this part of its lane. */
const SMALL_QUESTION_SHARE = 1 / 3;
/** A question that starts again reserves at least this much, so that an ordinary one does so only once. */
const RESTART_BYTES_MIN = MiB;
/** Large questions are bound by the one thread, so more of them at once would finish no sooner. */
const LARGE_AT_ONCE_MAX = 2;

/** One attempt at a question. Its methods throw to end the attempt, and the caller must let that pass. */
export interface Meter {
  /** Reports all that the question holds now. */
  hold(bytes: number): void;
  /** Moves a question that will take long out of the small lane. */
  markLarge(): void;
}

interface QuestionKind {
  readonly use: MemoryUse;
  /** What a question reserves before it starts. */
  readonly startBytes: number;
  /** How many copies a question makes of what it reports. */
  readonly copies: number;
  /** Says that a question exceeds `limit`. */
  describe(limit: string): string;
  /** What the caller of a refused question can do. */
  readonly remedy: string;
}

/** The claim of a question that needs a permit of the large lane. */
const LARGE = Infinity;

class MustRestart extends Error {}

export class QuestionMemory {
  readonly #kind: QuestionKind;
  readonly #small = new Lane(() => this.#smallLaneBytes);
  readonly #large = new Lane(() =>
    Math.min(Math.floor(this.#largeLaneBytes / (this.bytesMax * this.#kind.copies)), LARGE_AT_ONCE_MAX),
  );

  constructor(kind: QuestionKind) {
    this.#kind = kind;
  }

  /** The most that one question may report. */
  get bytesMax(): number {
    return Math.min(LIMITS.rowBytesPerQuestion, Math.floor(this.#largeLaneBytes / this.#kind.copies));
  }

  /** Why a question that exceeds `bytesMax` is refused. */
  get refusal(): string {
    const { bytesMax } = this;
    const problem = this.#kind.describe(`${Math.floor(bytesMax / MiB)} MiB`);
    const budget = `, which is all that --memory ${Math.floor(memory.limitBytes / MiB)}MB leaves for one question`;
    return `${problem}${bytesMax < LIMITS.rowBytesPerQuestion ? budget : ""}; ${this.#kind.remedy}`;
  }

  /** `answer` may be called several times, so it must have no effects. */
  async run<Result>(answer: (meter: Meter) => Promise<Result>): Promise<Result> {
    const { use, startBytes, copies } = this.#kind;
    const account = memory.open(use);
    for (let claim = startBytes; ;) {
      let [lane, taken] = claim === LARGE ? [this.#large, 1] : [this.#small, claim];
      let isOver = false;
      if (taken > 0 && !lane.tryTake(taken)) await lane.take(taken);

      const markLarge = (): void => {
        if (isOver) throw new MustRestart();
        if (lane === this.#large) return;
        if (!this.#large.tryTake(1)) restartWith(LARGE);
        lane.give(taken);
        [lane, taken] = [this.#large, 1];
      };
      const restartWith = (bytes: number): never => {
        [claim, isOver] = [bytes, true];
        throw new MustRestart();
      };
      const hold = (reported: number): void => {
        // The parts of an attempt that has ended may still arrive.
        if (isOver) throw new MustRestart();
        if (reported > this.bytesMax) throw new SketchdError("bad_request", this.refusal);
        const bytes = reported * copies;
        const smallBytesMax = Math.floor(this.#smallLaneBytes * SMALL_QUESTION_SHARE);
        if (bytes > smallBytesMax) markLarge();
        if (lane === this.#small && bytes > taken) {
          if (!lane.tryGrow(bytes - taken))
            restartWith(Math.min(Math.max(2 * bytes, RESTART_BYTES_MIN), smallBytesMax));
          taken = bytes;
        }
        account.bytes = bytes;
      };

      try {
        return await answer({ hold, markLarge });
      } catch (error) {
        if (!(error instanceof MustRestart)) throw error;
      } finally {
        isOver = true;
        account.bytes = 0;
        lane.give(taken);
      }
    }
  }

  get #smallLaneBytes(): number {
    return Math.min(Math.floor(memory.shareOf(this.#kind.use) * SMALL_LANE.share), SMALL_LANE.bytesMax);
  }

  get #largeLaneBytes(): number {
    return memory.shareOf(this.#kind.use) - this.#smallLaneBytes;
  }
}

/** A first-come, first-served semaphore whose capacity may change. */
class Lane {
  readonly #capacity: () => number;
  readonly #waiting = new Set<{ amount: number; resolve: () => void }>();
  #taken = 0;

  constructor(capacity: () => number) {
    this.#capacity = capacity;
  }

  tryTake(amount: number): boolean {
    return this.#waiting.size === 0 && this.tryGrow(amount);
  }

  /** A holder goes before those that wait, since it will soon free all that it has. */
  tryGrow(amount: number): boolean {
    if (this.#taken > 0 && this.#taken + amount > this.#capacity()) return false;
    this.#taken += amount;
    return true;
  }

  /** Call once `tryTake` has failed. */
  take(amount: number): Promise<void> {
    return new Promise((resolve) => this.#waiting.add({ amount, resolve }));
  }

  give(amount: number): void {
    this.#taken -= amount;
    for (const waiter of this.#waiting) {
      if (!this.tryGrow(waiter.amount)) return;
      this.#waiting.delete(waiter);
      waiter.resolve();
    }
  }
}
