export type FaultPoint =
  | "before a checkpoint"
  | "within a checkpoint"
  | "before the mirror"
  | "within a deletion"
  | "before publishing"
  | "before committing";

/**
 * Names a moment that is too short for a signal from outside to hit. It does nothing here: the fault suite builds
 * sketchd with a version that stops the process at a chosen point, if `applies` is true.
 */
export const faultPoint: (point: FaultPoint, applies?: boolean) => void = () => {};
