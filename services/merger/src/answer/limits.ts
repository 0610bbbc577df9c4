import { Semaphore } from "@sketchd/async";
import { LIMITS, SketchdError } from "@sketchd/core";

const LARGE_SCANS_WAITING_MAX = 1024;
const largeScans = new Semaphore(2);
let largeScansWaiting = 0;

/** Refuses a question whose unions take too much memory. */
export function checkMemory(bytes: number): void {
  if (bytes <= LIMITS.rowBytesPerQuestion) return;
  const problem = `the question's unions need over ${LIMITS.rowBytesPerQuestion / 2 ** 20} MiB in one shard`;
  throw new SketchdError("bad_request", `${problem}; narrow its range or its groups`);
}

/** Refuses a question that would read too many rows. */
export function checkRowCount(rows: number): void {
  if (rows <= LIMITS.cellsPerQuestion) return;
  const problem = `the question reads over ${LIMITS.cellsPerQuestion} cells of one shard`;
  throw new SketchdError("bad_request", `${problem}; narrow its range, or name its groups with where`);
}

/** Each large scan may take `LIMITS.rowBytesPerQuestion`, so a process runs only a few at once. */
export async function asLargeScan<Result>(scan: () => Promise<Result>): Promise<Result> {
  if (largeScansWaiting >= LARGE_SCANS_WAITING_MAX)
    throw new SketchdError("unavailable", "too many large questions are waiting");
  largeScansWaiting++;
  return largeScans.runExclusive(scan).finally(() => largeScansWaiting--);
}
