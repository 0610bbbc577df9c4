// Arrays and numbers can expand a few bytes of input enormously, so a call folds one *step*: it stops once it has done
// a bounded amount of work, even within an event. The host may then drain, or let other tasks run, before it resumes.

/** Work is measured in bytes of pending memory. A step takes a few tens of milliseconds at most. */
const STEP_WORK = 1 << 20;

export let isStepOver = false;
let work = 0;

export function beginStep(): void {
  isStepOver = false;
  work = 0;
}

export function spend(more: i32): void {
  work += more;
  if (work > STEP_WORK) isStepOver = true;
}
