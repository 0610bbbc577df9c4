// What an output of steps stores in its commit, so that another process can go on from it.
import { createHash } from "node:crypto";
import { FORMAT_VERSION, fromMetadata, type Gap, hasCode, toMetadata } from "@sketchd/core";
import { pb } from "@sketchd/proto";
import type { Range } from "../../questions/time/range.ts";
import type { Session } from "./session.ts";

/** Kafka's default `offset.metadata.max.bytes`. */
const METADATA_CHARS_MAX = 4096;
const GAP_DIGESTS_MAX = 16;
const FINGERPRINT_CHARS = 16;

export const NO_RANGE: Range = { from: Infinity, to: -Infinity };

interface GapDigest extends Range {
  readonly hash: number;
}

/** proto/commits.proto describes the fields. */
export interface Progress {
  readonly fingerprint: string;
  offsets: readonly number[];
  sentUntil: number;
  peersUntil: number;
  lastDeletion: number;
  gaps: readonly GapDigest[];
  unsettled: Range;
}

export function startOfProgress(fingerprint: string, offsets: readonly number[]): Progress {
  const nothing = { sentUntil: -Infinity, peersUntil: -Infinity, lastDeletion: 0 };
  return { fingerprint, offsets, ...nothing, gaps: [], unsettled: NO_RANGE };
}

export function fingerprintOf({ definition, sketch, cluster, topicIds }: Session): string {
  const { where, by, top, min, step, tz, rolling } = definition;
  const question = [[...where].sort(), by, top, min, step, tz, rolling];
  const text = JSON.stringify([question, sketch.id, cluster.layout.peers.toSorted(), topicIds]);
  return createHash("sha256").update(text).digest("base64url").slice(0, FINGERPRINT_CHARS);
}

/** With hundreds of shards, the offsets are rounded down until they fit. The next owner then repeats more records. */
export function encodeProgress({ offsets: exact, gaps, unsettled, ...rest }: Progress): string {
  const fields = {
    version: FORMAT_VERSION,
    ...rest,
    unsettledFrom: unsettled.from,
    unsettledTo: unsettled.to,
  };
  for (let offsetUnit = 1; ; offsetUnit *= 2) {
    const offsets = exact.map((offset) => Math.floor(offset / offsetUnit));
    const metadata = toMetadata(
      pb.OutputCommit.encode({ ...fields, gaps: [...gaps], offsets, offsetUnit }).finish(),
    );
    if (metadata.length <= METADATA_CHARS_MAX) return metadata;
  }
}

/** Metadata that can't be read counts as no commit, since sending everything again is always safe. */
export function decodeProgress(metadata: string | undefined): Progress | undefined {
  if (metadata === undefined) return undefined;
  try {
    const commit = fromMetadata(pb.OutputCommit, metadata, "an output's commit");
    const { fingerprint, sentUntil, peersUntil, lastDeletion } = commit;
    return {
      ...{ fingerprint, sentUntil, peersUntil, lastDeletion },
      offsets: commit.offsets.map((offset) => offset * commit.offsetUnit),
      gaps: (commit.gaps as GapDigest[]).map(({ from, to, hash }) => ({ from, to, hash })),
      unsettled: { from: commit.unsettledFrom, to: commit.unsettledTo },
    };
  } catch (error) {
    if (hasCode(error, "unreadable")) return undefined;
    throw error;
  }
}

/** Stores the sketch's present gaps, and widens `unsettled` over those that have changed. Returns whether any has. */
export function noteGaps(progress: Progress, gaps: readonly Gap[]): boolean {
  const [before, after] = [progress.gaps, digestsOf(gaps)];
  const missingIn = (others: readonly GapDigest[]) => (gap: GapDigest) =>
    !others.some(({ hash }) => hash === gap.hash);
  const changed = [...before.filter(missingIn(after)), ...after.filter(missingIn(before))];
  progress.gaps = after;
  progress.unsettled = hullOf([progress.unsettled, ...changed]);
  return changed.length > 0;
}

function digestsOf(gaps: readonly Gap[]): GapDigest[] {
  const size = Math.ceil(gaps.length / GAP_DIGESTS_MAX);
  return Array.from({ length: size && Math.ceil(gaps.length / size) }, (_, index) => {
    const some = gaps.slice(index * size, (index + 1) * size);
    const text = some.map(({ from, to }) => `${from} ${to}`).join();
    return { ...hullOf(some), hash: createHash("sha256").update(text).digest().readUInt32LE() };
  });
}

function hullOf(ranges: readonly Range[]): Range {
  return { from: Math.min(...ranges.map(({ from }) => from)), to: Math.max(...ranges.map(({ to }) => to)) };
}
