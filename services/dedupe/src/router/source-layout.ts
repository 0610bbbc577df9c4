import { createHash } from "node:crypto";
import type { SourceTopic } from "@sketchd/core";
import type { pb } from "@sketchd/proto";

/** What a watermark says about its source, so that a shard can tell when it has heard from every partition. */
export type SourceLayout = Pick<pb.InputWatermark, "partitions" | "sourcePartitions" | "sourceVersion">;

/** Undefined if `topic` is not among the `existing` topics. */
export function layoutOf(topic: string, existing: readonly SourceTopic[]): SourceLayout | undefined {
  const own = existing.find(({ name }) => name === topic);
  if (!own) return undefined;
  const hash = createHash("sha256").update(JSON.stringify(existing)).digest();
  const sourcePartitions = existing.reduce((sum, { partitions }) => sum + partitions, 0);
  return { partitions: own.partitions, sourcePartitions, sourceVersion: hash.readUInt32LE() };
}
