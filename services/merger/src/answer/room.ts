import { LIMITS, SketchdError } from "@sketchd/core";

/** Refuses a question whose unions have come to so many bytes. */
export function requireRoom(bytes: number): void {
  if (bytes <= LIMITS.rowBytesPerQuestion) return;
  const problem = `the question's unions need over ${LIMITS.rowBytesPerQuestion / 2 ** 20} MiB in one shard`;
  throw new SketchdError("bad_request", `${problem}; narrow its range or its groups`);
}
