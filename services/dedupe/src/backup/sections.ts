// A stage's part of a backup: a section for each shard, with its table's rows as of one commit, less the expired ids.
import {
  type BackupRecords,
  type DedupeGroups,
  type Entry,
  LIMITS,
  type Rows,
  SketchdError,
} from "@sketchd/core";
import type { pb } from "@sketchd/proto";
import { decodeState } from "../forwarder/deduplicator.ts";
import {
  BLOCK_KEYS,
  FORMAT_1_ID_KEYS,
  generationOf,
  INPUT_KEYS,
  isBlockKey,
  isIdKey,
  REFUSAL_KEY,
  STATE_KEY,
} from "../forwarder/row-keys.ts";

/** The state row is among the last records of every commit, except those that only delete or migrate ids. */
const TAIL_RECORDS = 100;
/** About what a row's framing adds to its key and value. */
const ROW_OVERHEAD_BYTES = 8;

/** Reads the stage's state topic, while the stage goes on. */
export async function* backUpRunningStage(
  name: string,
  shards: number,
  stage: Pick<DedupeGroups, "changelog">,
  signal: AbortSignal,
): BackupRecords {
  for (let shard = 0; shard < shards; shard++)
    yield* section(name, shard, rowsOfChangelog(stage, shard, signal));
}

/** Reads a shard's mirror in the data directory of a stopped process. */
export function backUpStageMirror(name: string, shard: number, mirror: Rows): BackupRecords {
  return section(name, shard, rowsOfMirror(mirror, `shard ${shard} of dedupe "${name}"`));
}

/** A mirror that was still being filled from Kafka may not have come to its state row. */
export async function hasStageState(mirror: Rows): Promise<boolean> {
  return (await mirror.get([STATE_KEY]))[0] !== undefined;
}

async function* rowsOfChangelog(
  stage: Pick<DedupeGroups, "changelog">,
  shard: number,
  signal: AbortSignal,
): AsyncGenerator<readonly Entry[]> {
  // Kafka may not have compacted expired ids away yet. An id that has expired by now has at any later commit too.
  let isLive = liveRowsOf(undefined);
  for await (const { changes } of stage.changelog(shard, signal, TAIL_RECORDS)) {
    const state = changes.find(([key]) => key === STATE_KEY)?.[1];
    isLive = liveRowsOf(state);
    if (state) break;
  }
  // Every commit rewrites these few rows.
  const others = new Map<string, Uint8Array>();
  for await (const { changes } of stage.changelog(shard, signal)) {
    const ids: Entry[] = [];
    for (const [key, value] of changes) {
      // Only ids get tombstones: expired ones, which a restore knows by the state row, and those that a block now has.
      if (!value) continue;
      if (!isIdKey(key)) others.set(key, Buffer.from(value));
      else if (isLive(key)) ids.push([key, value]);
    }
    yield ids;
  }
  yield [...others];
}

async function* rowsOfMirror(mirror: Rows, what: string): AsyncGenerator<readonly Entry[]> {
  const [state, refusal] = await mirror.get([STATE_KEY, REFUSAL_KEY]);
  const isLive = liveRowsOf(state);
  for (const [from, to] of [BLOCK_KEYS, FORMAT_1_ID_KEYS, INPUT_KEYS]) {
    for await (const page of mirror.range(from, to)) {
      if (!state && page.length > 0)
        throw new SketchdError(
          "unreadable",
          `the mirror of ${what} was still being built, and is incomplete`,
        );
      yield page.filter(([key]) => !isIdKey(key) || isLive(key));
    }
  }
  if (state) yield [[STATE_KEY, state]];
  if (refusal) yield [[REFUSAL_KEY, refusal]];
}

/** Tells by its key whether a row of ids is still needed, given the state row of some commit. */
function liveRowsOf(stateRow: Uint8Array | undefined): (key: string) => boolean {
  const { version, generations } = decodeState(stateRow);
  const firstGeneration = generations[0]?.number ?? 0;
  // The state row stays of format 1 until every id is in a block.
  return (key) => generationOf(key) >= firstGeneration && (version <= 1 || isBlockKey(key));
}

async function* section(
  dedupe: string,
  shard: number,
  pages: AsyncIterable<readonly Entry[]>,
): BackupRecords {
  yield { section: { dedupe, shard } };
  let rows: pb.BackupRow.$Properties[] = [];
  let bytes = 0;
  for await (const page of pages) {
    for (const [key, value] of page) {
      rows.push({ key, value });
      bytes += key.length + value.length + ROW_OVERHEAD_BYTES;
      if (bytes < LIMITS.recordBytes) continue;
      yield { rows: { rows } };
      [rows, bytes] = [[], 0];
    }
  }
  if (rows.length > 0) yield { rows: { rows } };
}
