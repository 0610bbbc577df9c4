import { QuestionMemory } from "@sketchd/async";
import { LIMITS, SketchdError, TOO_MANY_ROWS_FIX } from "@sketchd/core";

/** A scan of more rows takes so long that other questions should not wait for it. */
export const SMALL_SCAN_ROWS_MAX = 100_000;

/** The memory of the unions that a merger makes for questions. */
export const scans = new QuestionMemory({
  use: "scans",
  // A page of rows.
  startBytes: 2 ** 20,
  copies: 1,
  describe: (limit) => `the question's unions need over ${limit} in one shard`,
  remedy: "narrow its range or its groups",
});

export function tooManyRows(): SketchdError {
  return new SketchdError(
    "bad_request",
    `the answer has over ${LIMITS.rowsPerAnswer} rows; ${TOO_MANY_ROWS_FIX}`,
  );
}

/** Refuses a question that would read too many rows. */
export function checkRowCount(rows: number): void {
  if (rows <= LIMITS.cellsPerQuestion) return;
  const problem = `the question reads over ${LIMITS.cellsPerQuestion} cells of one shard`;
  throw new SketchdError("bad_request", `${problem}; narrow its range, or name its groups with where`);
}
