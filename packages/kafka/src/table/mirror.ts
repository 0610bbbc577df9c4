// A mirror is a Store with a position, and one invariant: applying the state topic from that position on gives
// the table. Rows and position are written together, so a restore can stop anywhere and go on later.
import { type Change, decodeVersioned, FORMAT_VERSION, type Store } from "@sketchd/core";
import { pb } from "@sketchd/proto";
import { Semaphore } from "async-mutex";
import type { Client } from "../client/client.ts";
import { END, offsetAt, START } from "../client/offsets.ts";
import { settingsOf } from "../topics.ts";
import { readHistory } from "./history.ts";

/** It sorts before every row, so a `clear` that a crash cuts short has removed it first. */
const POSITION_KEY = "!position";

/** Small rows take ten times their bytes as objects, so only this many fetches of a process are unpacked at once. */
const restoreSteps = new Semaphore(2);

export type Position = Readonly<
  Pick<pb.MirrorPosition, "topicId" | "partition" | "next" | "tableOffset" | "syncedAt">
>;

/** A partition of the state topic at one moment. */
interface Extent {
  readonly topicId: string;
  readonly partition: number;
  readonly start: number;
  /** The high watermark. The last stable offset may lag it, and stopping there could miss a commit. */
  readonly end: number;
  readonly tombstonesKeptMs: number;
  readonly measuredAt: number;
}

export async function measure(client: Client, partition: number): Promise<Extent> {
  return {
    measuredAt: Date.now(),
    topicId: (await client.describe()).id,
    partition,
    start: await offsetAt(client, partition, START),
    end: await offsetAt(client, partition, END),
    tombstonesKeptMs: Number((await settingsOf(client))["delete.retention.ms"]),
  };
}

export function writeMirror(mirror: Store, changes: Iterable<Change>, position: Position): Promise<void> {
  return mirror.write(withPosition(changes, position));
}

function* withPosition(changes: Iterable<Change>, position: Position): Generator<Change> {
  yield* changes;
  yield [POSITION_KEY, pb.MirrorPosition.encode({ ...position, version: FORMAT_VERSION }).finish()];
}

/** Brings the mirror up to the end of `extent`, a fetch at a time. It gives up when `client` closes. */
export async function restore(client: Client, extent: Extent, mirror: Store): Promise<Position> {
  let position = await resume(client, extent, mirror);
  if (position.next < extent.end) {
    for await (const { changes, next, offset } of readHistory(client, position, restoreSteps)) {
      position = { ...position, next, tableOffset: offset };
      await writeMirror(mirror, changes, position);
      if (next >= extent.end) break;
    }
  }
  position = { ...position, syncedAt: extent.measuredAt };
  await writeMirror(mirror, [], position);
  return position;
}

/** The mirror's position if it can be trusted, or else that of a mirror just wiped. */
async function resume(client: Client, extent: Extent, mirror: Store): Promise<Position> {
  const { topicId, partition, start, measuredAt } = extent;
  const [stored] = await mirror.get([POSITION_KEY]);
  if (stored) {
    const position = decodePosition(stored);
    const flaw = position ? flawOf(position, extent) : "is unreadable";
    if (position && !flaw) return position;
    client.cluster.log.info(
      { shard: partition },
      `Rebuilding the mirror of shard ${partition}, which ${flaw}`,
    );
  }
  // Also with no position: there may be rows that an earlier `clear` didn't reach.
  await mirror.clear();
  return { topicId, partition, next: start, tableOffset: 0, syncedAt: measuredAt };
}

function decodePosition(stored: Uint8Array): Position | undefined {
  try {
    const { topicId, partition, next, tableOffset, syncedAt } = decodeVersioned(
      pb.MirrorPosition,
      stored,
      "",
    );
    return { topicId, partition, next, tableOffset, syncedAt };
  } catch {
    return undefined;
  }
}

function flawOf(position: Position, extent: Extent): string | undefined {
  if (position.topicId !== extent.topicId || position.partition !== extent.partition) {
    return "belongs to another topic";
  }
  if (position.next > extent.end) return "is ahead of its topic";
  if (position.next < extent.start) return "is behind the start of its topic";
  // Half is left for the restore itself, and for clocks that differ.
  if (Math.abs(extent.measuredAt - position.syncedAt) >= extent.tombstonesKeptMs / 2) {
    return "is so old that it may have missed deletions";
  }
  return undefined;
}
