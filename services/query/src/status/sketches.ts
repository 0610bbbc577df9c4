import { canLookUp, formatDuration, type Sketch } from "@sketchd/core";
import type { SketchesAnswer } from "../answers.ts";

export function describeSketches(sketches: readonly Sketch[]): SketchesAnswer {
  return {
    sketches: sketches.map(({ name, type, source, key, by, windowMs, retainMs, settings }) => ({
      name,
      type: type.name,
      source: source.name,
      key: key.map((field) => field.name),
      by: by.map((field) => field.name),
      window: windowMs === undefined ? null : formatDuration(windowMs),
      retain: retainMs === undefined ? null : formatDuration(retainMs),
      settings,
      questions: [
        ...(type.estimate ? ["count" as const] : []),
        ...(canLookUp(type) ? ["contains" as const] : []),
      ],
      formats: [...type.formats.keys()],
    })),
  };
}
