// A mirror is a Store with a position, and one invariant: applying the state topic from that position on gives
// the table. Rows and position are written together, so a restore can stop anywhere and go on later.
import { Semaphore } from "@sketchd/async";
import {
  type Change,
  decodePosition,
  decodeVersioned,
  FORMAT_VERSION,
  positionAt,
  SketchdError,
  type Store,
} from "@sketchd/core";
import { pb } from "@sketchd/proto";
import type { Client } from "../client/client.ts";
import { END, offsetAt, START } from "../client/offsets.ts";
import { findDiscontinuity } from "../positions.ts";
import { requireSameTopic } from "../topic-ids.ts";
import { settingsOf } from "../topics.ts";
import { readHistory, type TablePositions } from "./history.ts";

/** It sorts before every row, so a `clear` that a crash cuts short has removed it first. */
const POSITION_KEY = "!position";

/** Small rows take ten times their bytes as objects, so only this many fetches of a process are unpacked at once. */
const restoreSteps = new Semaphore(2);

export interface StateTopic {
  readonly name: string;
  readonly id: string;
}

export interface MirrorPosition extends TablePositions {
  /** When the mirror was last empty or up to date. */
  readonly syncedAt: number;
}

/** A partition of the state topic at one moment. */
interface Extent {
  readonly topicId: string;
  readonly partition: number;
  /** The high watermark. The last stable offset may lag it, and stopping there could miss a commit. */
  readonly end: number;
  readonly measuredAt: number;
  /** The mirror's position, if the mirror can go on from it. */
  readonly resumeFrom: MirrorPosition | undefined;
}

/** Refuses a mirror that holds what Kafka no longer does, since it may be the last copy. */
export async function measure(
  client: Client,
  topic: StateTopic,
  partition: number,
  mirror: Store,
): Promise<Extent> {
  const measuredAt = Date.now();
  requireSameTopic(topic.name, topic.id, (await client.describe()).id);
  const stored = await requireMirrorOf(topic, partition, mirror);
  const extent = { topicId: topic.id, partition, measuredAt, end: await offsetAt(client, partition, END) };

  if (stored) {
    const discontinuity = await findDiscontinuity(client, stored.state);
    if (discontinuity?.cause === "truncated")
      throw lastCopy(partition, `checkpoints that topic ${topic.name} has lost`, "Restore that topic");
    // Half is left for the restore itself, and for clocks that differ.
    const ageMaxMs = Number((await settingsOf(client))["delete.retention.ms"]) / 2;
    if (!discontinuity && Math.abs(measuredAt - stored.syncedAt) < ageMaxMs)
      return { ...extent, resumeFrom: stored };
  }

  // Compaction leaves the start alone, so only a cleanup policy of "delete" can have moved it.
  const start = await offsetAt(client, partition, START);
  if (start > 0) {
    const problem = `Kafka has deleted the checkpoints before offset ${start} in partition ${partition} of topic ${topic.name}`;
    throw new SketchdError(
      "unreadable",
      `${problem}; see "An internal topic is lost" in docs/guides/operations.md`,
    );
  }
  if (stored) {
    const reason = "which is so old that it may have missed deletions";
    client.cluster.log.info({ shard: partition }, `Rebuilding the mirror of shard ${partition}, ${reason}`);
  }
  return { ...extent, resumeFrom: undefined };
}

/** The mirror's position, unless it has restored nothing. Refuses the mirror of another topic. */
export async function requireMirrorOf(
  topic: StateTopic,
  partition: number,
  mirror: Store,
): Promise<MirrorPosition | undefined> {
  const [row] = await mirror.get([POSITION_KEY]);
  const position = row && decodeMirrorPosition(row);
  if (!position || position.state.offset === 0) return undefined;
  if (position.state.topicId === topic.id) return position;
  const contents = `the state of another Kafka, another kafka.prefix or an earlier topic ${topic.name}`;
  throw lastCopy(partition, contents, "Correct kafka.brokers and kafka.prefix");
}

function lastCopy(shard: number, contents: string, fix: string): SketchdError {
  const problem = `For shard ${shard}, the data directory holds ${contents}, and may be the last copy`;
  return new SketchdError(
    "unreadable",
    `${problem}. ${fix}, or go on without it by giving another --data-dir`,
  );
}

export function writeMirror(
  mirror: Store,
  changes: Iterable<Change>,
  position: MirrorPosition,
): Promise<void> {
  return mirror.write(withPosition(changes, position));
}

function* withPosition(changes: Iterable<Change>, position: MirrorPosition): Generator<Change> {
  yield* changes;
  yield [POSITION_KEY, pb.MirrorPosition.encode({ ...position, version: FORMAT_VERSION }).finish()];
}

/** Brings the mirror up to the end of `extent`, a fetch at a time. It gives up when `client` closes. */
export async function restore(client: Client, extent: Extent, mirror: Store): Promise<MirrorPosition> {
  const { topicId, partition, end, measuredAt, resumeFrom } = extent;
  // Also with no position: there may be rows that an earlier `clear` didn't reach.
  if (!resumeFrom) await mirror.clear();
  const input = positionAt(partition);
  let position = resumeFrom ?? { state: { ...input, topicId }, input, syncedAt: measuredAt };
  if (position.state.offset < end) {
    for await (const slice of readHistory(client, position, restoreSteps)) {
      position = { ...position, state: slice.next, input: slice.position };
      await writeMirror(mirror, slice.changes, position);
      if (slice.next.offset >= end) break;
    }
  }
  position = { ...position, syncedAt: measuredAt };
  await writeMirror(mirror, [], position);
  return position;
}

function decodeMirrorPosition(row: Uint8Array): MirrorPosition {
  const stored = decodeVersioned(pb.MirrorPosition, row, "A mirror in the data directory");
  const { state, input, topicId, partition, next, tableOffset, syncedAt } = stored;
  return {
    state: state ? decodePosition(state) : { ...positionAt(partition, next), topicId },
    input: input ? decodePosition(input) : positionAt(partition, tableOffset),
    syncedAt,
  };
}
