// Shares the event loop among all the long loops of a process. A turn of the event loop has three slices, however many
// loops there are: one for loops that I/O has started or resumed, one for loops that have paused for the first time,
// and one for the rest. So timers and sockets are served every few milliseconds, and a short request, which pauses once
// at most, doesn't queue behind long ones.
import { setImmediate } from "node:timers/promises";

const SLICE_MS = 2;
/** The longest that `TimeSlice.postpone` can keep all loops waiting. */
const POSTPONE_MS_MAX = 20;

/** The paused loops, in the order in which they resume. */
const starting: (() => void)[] = [];
const continuing: (() => void)[] = [];
/** When the current slice ends. It is undefined while no loop needs the scheduler. */
let endsAt: number | undefined;
let isPostponed = false;

/** Lets a long loop share the event loop, so that heartbeats and other requests go on: `if (slice.isOver) await slice.next()`. */
export class TimeSlice {
  #queue = starting;

  /** Skips the slices of the next turn, for I/O that needs many turns and little time. */
  static postpone(): void {
    isPostponed = endsAt !== undefined;
  }

  constructor() {
    sliceEnd();
  }

  get isOver(): boolean {
    return performance.now() >= sliceEnd();
  }

  /** Resolves in a later turn of the event loop, or in a later slice of this one. */
  next(): Promise<void> {
    sliceEnd();
    const queue = this.#queue;
    this.#queue = continuing;
    return new Promise((resolve) => queue.push(resolve));
  }
}

function sliceEnd(): number {
  if (endsAt !== undefined) return endsAt;
  void schedule();
  return (endsAt = performance.now() + SLICE_MS);
}

async function schedule(): Promise<void> {
  let ranAt = performance.now();
  do {
    await setImmediate();
    const isSkipped = isPostponed && performance.now() - ranAt < POSTPONE_MS_MAX;
    isPostponed = false;
    if (isSkipped) continue;
    await runSlice(starting);
    await runSlice(continuing);
    ranAt = performance.now();
    endsAt = ranAt + SLICE_MS;
  } while (starting.length + continuing.length > 0);
  endsAt = undefined;
}

async function runSlice(queue: (() => void)[]): Promise<void> {
  const end = (endsAt = performance.now() + SLICE_MS);
  for (let left = queue.length; left > 0; left--) {
    queue.shift()!();
    // A tick that a microtask queues runs after all microtasks, and so after the loop has paused, ended or begun I/O.
    await new Promise((resolve) => process.nextTick(resolve));
    if (performance.now() >= end) return;
  }
}
