// An offset alone names no record. A recreated topic starts its offsets from zero, and a partition that is
// truncated gives the offsets that it lost to other records, under a later leader epoch (KIP-320).
import type { pb } from "@sketchd/proto";
import { SketchdError } from "../errors.ts";
import type { RecordBatch } from "../ports/source.ts";

/** A point in a partition, between two records. */
export interface Position {
  /** Kafka's id of the topic. If it is empty, a reader takes the topic that it finds. */
  readonly topicId: string;
  readonly partition: number;
  /** The next offset to read. */
  readonly offset: number;
  /** The leader epoch of the last batch that was read. */
  readonly epoch: number;
}

export const UNKNOWN_EPOCH = -1;

/** A bare offset, as format 1 stored them and as a local log has them. Little can be verified about it. */
export function positionAt(partition: number, offset = 0): Position {
  return { topicId: "", partition, offset, epoch: UNKNOWN_EPOCH };
}

export function decodePosition({ topicId, partition, offset, epoch }: pb.Position.$Properties): Position {
  return { topicId: topicId ?? "", partition: partition ?? 0, offset: offset ?? 0, epoch: epoch ?? 0 };
}

export function positionAfter({ topicId, next, epoch }: RecordBatch, partition: number): Position {
  return { topicId, partition, offset: next, epoch };
}

/** Both positions must be in the same partition. */
export function isSamePosition(a: Position, b: Position): boolean {
  return a.offset === b.offset && a.epoch === b.epoch && a.topicId === b.topicId;
}

/** Both positions must be in the same topic and partition. A record that replaces a truncated one is after it. */
export function isAfter(a: Position, b: Position): boolean {
  return a.epoch === b.epoch ? a.offset > b.offset : a.epoch > b.epoch;
}

/** The first record that a partition still has. */
export interface Beginning {
  /** The epoch is the record's, or the leader's if the partition is empty. */
  readonly position: Position;
  /** The record's timestamp, or the present time if the partition is empty. */
  readonly timestamp: number;
}

/** Why reading cannot continue from a position, and where it can continue. */
export interface Discontinuity {
  readonly cause: "trimmed" | "truncated" | "recreated";
  readonly from: Position;
  readonly to: Position;
  /** Set if `to` is the partition's beginning. Otherwise `to` is the point of divergence, and nothing is skipped. */
  readonly beginning: Beginning | undefined;
}

export function describeDiscontinuity({ cause, from, to }: Discontinuity): string {
  const reasons = {
    trimmed: `Kafka has deleted everything before offset ${to.offset}`,
    truncated: `Kafka has truncated the partition, so reading can go on only from offset ${to.offset}`,
    recreated: "the topic was deleted and created again",
  };
  return `offset ${from.offset} of partition ${from.partition} is gone: ${reasons[cause]}`;
}

/** Thrown when reading one of sketchd's internal topics, so that no reader skips a discontinuity unnoticed. */
export class DiscontinuityError extends SketchdError {
  readonly discontinuity: Discontinuity;

  constructor(topic: string, discontinuity: Discontinuity) {
    super("unreadable", `In topic ${topic}, ${describeDiscontinuity(discontinuity)}`);
    this.discontinuity = discontinuity;
  }
}
