import { SketchdError } from "@sketchd/core";
import { planKafka } from "@sketchd/kafka";
import type { Config } from "@sketchd/runtime";

/** The shell commands that create the topics and ACLs. No broker is contacted. */
export function planOf({ kafka, peers, layout, sketches, dedupes, outputs }: Config): string {
  if (!kafka)
    throw new SketchdError("bad_config", "--plan lists what Kafka needs, and there is no kafka section");
  // No worker reads a source that has no sketch.
  const sources = [...new Set(sketches.map(({ source }) => source))];
  return planKafka({ ...kafka, peers }, { region: layout.region, sources, dedupes, outputs });
}
