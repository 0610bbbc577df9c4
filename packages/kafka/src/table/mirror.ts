// A mirror is a table's local copy: a Store with a position. Its invariant is that applying the state topic from that
// position gives the table. Rows and position are written atomically, so a restore can stop anywhere and resume.
import { Semaphore } from "@sketchd/async";
import {
  type Change,
  type Entry,
  decodePosition,
  decodeVersioned,
  FORMAT_VERSION,
  positionAt,
  type Rows,
  type RowsSnapshot,
  SketchdError,
  type SnapshotStore,
  type Store,
} from "@sketchd/core";
import { pb } from "@sketchd/proto";
import type { Client } from "../client/client.ts";
import { END, offsetAt, START } from "../client/offsets.ts";
import { findDiscontinuity } from "../positions.ts";
import { requireSameTopic } from "../topic-ids.ts";
import { settingsOf } from "../topic-settings.ts";
import { readChangelog, type TablePositions } from "./changelog.ts";

/** This key sorts before every row, so a `clear` that a crash interrupts has already removed it. */
const POSITION_KEY = "!position";

/** Row keys begin with a letter, and the position's key sorts before them. */
const FIRST_ROW_KEY = "A";

/** Small rows take ten times their size as objects, so a process decodes only this many fetches at once. */
const restorePermits = new Semaphore(2);

export interface StateTopic {
  readonly name: string;
  readonly id: string;
}

export interface MirrorPosition extends TablePositions {
  /** When the mirror was last empty or up to date. */
  readonly syncedAt: number;
  /** The offset in the state topic after the last row that was applied. */
  readonly revision: number;
  /** Whether the rows may be those of no single commit. Only more of the state topic makes them a table. */
  readonly isPartial: boolean;
}

/** The part of a state topic's partition that a restore must read. */
interface RestorePlan {
  readonly topicId: string;
  readonly partition: number;
  /** The high watermark. The last stable offset may lag it, and stopping there could miss a commit. */
  readonly end: number;
  readonly plannedAt: number;
  /** The mirror's position, or undefined if the mirror must be rebuilt. */
  readonly resumeFrom: MirrorPosition | undefined;
}

/** An older mirror may have missed tombstones. Half of their retention is left for the restore and clock skew. */
export async function mirrorAgeMaxMs(client: Client): Promise<number> {
  return Number((await settingsOf(client))["delete.retention.ms"]) / 2;
}

/** Like `range`, without the mirror's own row. */
export function tableRange(mirror: Rows, from: string, to: string): AsyncIterable<readonly Entry[]> {
  return mirror.range(from < FIRST_ROW_KEY ? FIRST_ROW_KEY : from, to);
}

export function snapshotOfTable(mirror: SnapshotStore): RowsSnapshot {
  const rows = mirror.snapshot();
  return { ...rows, range: (from, to) => tableRange(rows, from, to) };
}

/** Refuses a mirror that holds data which Kafka has lost, since it may be the last copy. */
export async function planRestore(
  client: Client,
  topic: StateTopic,
  partition: number,
  mirror: Store,
): Promise<RestorePlan> {
  const plannedAt = Date.now();
  requireSameTopic(topic.name, topic.id, (await client.describe()).id);
  const stored = await requireMirrorOf(topic, partition, mirror);
  const plan = { topicId: topic.id, partition, plannedAt, end: await offsetAt(client, partition, END) };

  if (stored) {
    const discontinuity = await findDiscontinuity(client, stored.state);
    if (discontinuity?.cause === "truncated")
      throw lastCopyError(partition, `checkpoints that topic ${topic.name} has lost`, "Restore that topic");
    const ageMaxMs = await mirrorAgeMaxMs(client);
    if (!discontinuity && Math.abs(plannedAt - stored.syncedAt) < ageMaxMs)
      return { ...plan, resumeFrom: stored };
  }

  // Compaction doesn't move the log start offset, so only a cleanup policy of "delete" can have moved it.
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
  return { ...plan, resumeFrom: undefined };
}

/** Returns the mirror's position, or undefined if it has restored nothing. Refuses the mirror of another topic. */
export async function requireMirrorOf(
  topic: StateTopic,
  partition: number,
  mirror: Store,
): Promise<MirrorPosition | undefined> {
  const position = await readMirrorPosition(mirror);
  if (!position || position.state.offset === 0) return undefined;
  if (position.state.topicId === topic.id) return position;
  const contents = `the state of another Kafka, another kafka.prefix or an earlier topic ${topic.name}`;
  throw lastCopyError(partition, contents, "Correct kafka.brokers and kafka.prefix");
}

/** Undefined if the store is no mirror. */
export async function readMirrorPosition(mirror: Rows): Promise<MirrorPosition | undefined> {
  const [row] = await mirror.get([POSITION_KEY]);
  return row && decodeMirrorPosition(row);
}

function lastCopyError(shard: number, contents: string, fix: string): SketchdError {
  const problem = `For shard ${shard}, the data directory holds ${contents}, and may be the last copy`;
  const otherFix = "go on without it by giving another --data-dir";
  return new SketchdError("unreadable", `${problem}. ${fix}, or ${otherFix}`);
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

/** Brings the mirror up to `plan.end`. Fails when `client` closes. */
export async function restore(client: Client, plan: RestorePlan, mirror: Store): Promise<MirrorPosition> {
  for await (const { position } of applyChangelog(client, plan, mirror))
    if (position.state.offset >= plan.end) return position;
  throw new Error("the changelog has ended");
}

/**
 * Applies the changelog to the mirror, one fetch at a time, until the caller stops or `client` closes. Yields where the
 * mirror starts, and where it is after each fetch. `isCurrent` says that it holds the table as of the latest commit.
 * `beforeChange` is called before any of the table's rows changes.
 */
export async function* applyChangelog(
  client: Client,
  { topicId, partition, end, plannedAt, resumeFrom }: RestorePlan,
  mirror: Store,
  beforeChange?: () => void,
): AsyncGenerator<{ position: MirrorPosition; isCurrent: boolean }> {
  // A mirror with no position is cleared too, since an interrupted `clear` may have left rows.
  if (!resumeFrom) {
    // A new mirror's table is empty before and after.
    if (end > 0) beforeChange?.();
    await mirror.clear();
  }
  const input = positionAt(partition);
  const empty = { state: { ...input, topicId }, input, syncedAt: plannedAt, revision: 0, isPartial: false };
  let position = resumeFrom ?? empty;
  const isAtEnd = position.state.offset >= end;
  if (isAtEnd)
    await writeMirror(mirror, [], (position = { ...position, syncedAt: plannedAt, isPartial: false }));
  yield { position, isCurrent: isAtEnd };

  for await (const slice of readChangelog(client, position, restorePermits)) {
    const { next: state, revision = position.revision, isCurrent } = slice;
    const syncedAt = state.offset >= end ? plannedAt : position.syncedAt;
    const isPartial = !isCurrent && (position.isPartial || slice.changes.length > 0);
    position = { state, input: slice.position, syncedAt, revision, isPartial };
    if (slice.changes.length > 0) beforeChange?.();
    await writeMirror(mirror, slice.changes, position);
    yield { position, isCurrent };
  }
}

function decodeMirrorPosition(row: Uint8Array): MirrorPosition {
  const stored = decodeVersioned(pb.MirrorPosition, row, "A mirror in the data directory");
  const { state, input, topicId, partition, next, tableOffset, syncedAt, revision, isPartial } = stored;
  return {
    state: state ? decodePosition(state) : { ...positionAt(partition, next), topicId },
    input: input ? decodePosition(input) : positionAt(partition, tableOffset),
    syncedAt,
    revision,
    isPartial,
  };
}
