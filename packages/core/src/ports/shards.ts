import type { pb } from "@sketchd/proto";
import type { BackupRecords } from "../backup/records.ts";
import type { KeyCommand, KeyReply } from "../deltas/key-commands.ts";

/**
 * The shards, wherever they are: a merger itself, or the client that finds each shard's owner.
 * A shard that can't answer whole right now rejects with `unavailable`.
 */
export interface Shards {
  /** `isBrief` says that the result will be small, so the call may share a request with others. */
  select(shard: number, selection: pb.Selection, isBrief?: boolean): Promise<pb.ShardResult>;
  /** Resolves once the encoded deltas are durable and visible. */
  union(shard: number, deltas: readonly Uint8Array[]): Promise<void>;
  /**
   * Runs commands on Redis clients' keys, in order, and resolves once their writes are durable and visible.
   * After `unavailable` no write has happened. After `uncertain` some may have, or may still happen.
   */
  execute(shard: number, commands: readonly KeyCommand[]): Promise<KeyReply[]>;
  status(shard: number): Promise<pb.ShardStatus>;
  /** The shard's section of a backup, which has every write that was acknowledged before the call. */
  dump(shard: number, signal: AbortSignal): BackupRecords;
}

/**
 * `Shards` between processes: POST `${SHARDS_PATH}/{shard}/{method}`, protobuf both ways.
 * `dump` answers with a backup file of one section.
 * A refusal is a problem document whose `code` is an `ErrorCode`, or `restoring`.
 */
export const SHARDS_PATH = "/internal/v1/shards";
/** The most selections in one call of `selectMany`, the batched form of `select`. */
export const SELECTIONS_MAX = 32;
export const PROTOBUF_TYPE = "application/x-protobuf";
