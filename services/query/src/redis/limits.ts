import { LIMITS } from "@sketchd/core";

/** docs/reference/limits.md lists them for users. */
export const REDIS_LIMITS = {
  /** Of one command. */
  words: 128 * 1024,
  /** Of those words together. */
  wordBytes: LIMITS.requestBytes,
  /** Of all between MULTI and EXEC. */
  queuedBytes: 128 * 1024 * 1024,
  /** What a queued word counts for beside its own bytes: the objects that hold it. */
  queuedWordBytes: 128,
  lineBytes: 64 * 1024,
  /** Past this, a client's commands wait. Generous, since redis-py sends a whole pipeline before it reads. */
  unreadReplyBytes: 32 * 1024 * 1024,
  /** A client that is past that, and reads nothing for this long, is taken to be waiting for us. */
  stalledMs: 5000,
  /** What a client may send before it has given a token, where one is needed. */
  strangerBytes: 64 * 1024,
  /** And how long it may keep its place. */
  strangerMs: 30_000,
  connections: 10_000,
} as const;
