import { type Position, UNKNOWN_EPOCH } from "@sketchd/core";

/** A position within one input. */
export type InputPosition = Pick<Position, "offset" | "epoch">;

/**
 * Leader epochs only rise along a log, so records that reuse truncated offsets are past those that had them first.
 * Format 1 stored no epochs, and then the offsets decide.
 */
export function isPast(a: InputPosition, b: InputPosition): boolean {
  const byOffset = a.epoch === b.epoch || a.epoch === UNKNOWN_EPOCH || b.epoch === UNKNOWN_EPOCH;
  return byOffset ? a.offset > b.offset : a.epoch > b.epoch;
}
