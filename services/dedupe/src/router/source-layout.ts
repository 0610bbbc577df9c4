import { createHash } from "node:crypto";
import { formatTopics, type SourceTopic, type Topics } from "@sketchd/core";
import type { pb } from "@sketchd/proto";

/** What a watermark says about its source, so that a shard can tell when it has heard from every partition. */
export type SourceLayout = Pick<
  pb.InputWatermark,
  "partitions" | "sourcePartitions" | "sourceVersion" | "subscription"
>;

/** Undefined if `topic` is not among the `existing` topics. */
export function layoutOf(
  topic: string,
  configured: Topics,
  existing: readonly SourceTopic[],
): SourceLayout | undefined {
  const own = existing.find(({ name }) => name === topic);
  if (!own) return undefined;
  return {
    partitions: own.partitions,
    sourcePartitions: existing.reduce((sum, { partitions }) => sum + partitions, 0),
    sourceVersion: hashOf(JSON.stringify(existing)),
    subscription: hashOf(formatTopics(configured)),
  };
}

function hashOf(text: string): number {
  return createHash("sha256").update(text).digest().readUInt32LE();
}
