// Turns an output into a count question, through the API's own parser.
import type { OutputDefinition } from "@sketchd/core";
import { readCountQuestion } from "../http/validation.ts";
import type { CountQuestion } from "../questions/count.ts";

/** The question has no `from` or `to`: whoever runs the output adds those of a step, or of the stretch `overMs`. */
export function questionOfOutput(output: Partial<OutputDefinition>): CountQuestion {
  const { where = new Map(), by = [], top, min, step, tz, rolling } = output;
  const parameters = { by: [...by], top: top?.toString(), min: min?.toString(), step, tz, rolling };
  return { ...readCountQuestion(parameters), where };
}
