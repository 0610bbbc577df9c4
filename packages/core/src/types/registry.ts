import { SketchdError } from "../errors.ts";
import { bitmap } from "./bitmap/type.ts";
import { bloom } from "./bloom/type.ts";
import { hll } from "./hll/type.ts";
import type { SketchType } from "./sketch-type.ts";

export const SKETCH_TYPES: readonly SketchType[] = [hll, bloom, bitmap];

/** Finds a type by the name that deltas and rows carry. */
export function sketchType(name: string): SketchType {
  const type = SKETCH_TYPES.find((each) => each.name === name);
  if (type) return type;
  throw new SketchdError("unreadable", `this release has no sketch type "${name}"; upgrade sketchd`);
}
