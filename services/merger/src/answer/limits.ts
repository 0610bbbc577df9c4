import { QuestionMemory } from "@sketchd/async";
import { LIMITS, SketchdError } from "@sketchd/core";

/** The memory of the unions that a merger makes for questions. */
export const scans = new QuestionMemory({
  use: "scans",
  // A page of rows.
  startBytes: 2 ** 20,
  copies: 1,
  describe: (limit) => `the question's unions need over ${limit} in one shard`,
  remedy: "narrow its range or its groups",
});

/** Refuses a question that would read too many rows. */
export function checkRowCount(rows: number): void {
  if (rows <= LIMITS.cellsPerQuestion) return;
  const problem = `the question reads over ${LIMITS.cellsPerQuestion} cells of one shard`;
  throw new SketchdError("bad_request", `${problem}; narrow its range, or name its groups with where`);
}
