import { LIMITS } from "@sketchd/core";

/** docs/reference/limits.md lists them for users. */
export const REDIS_LIMITS = {
  /** The most words (a name and its arguments) in one command. */
  words: 128 * 1024,
  /** The most bytes in all the words of one command. */
  wordBytes: LIMITS.requestBytes,
  /** The overhead that is counted for each word that is held, for the objects that hold it. */
  heldWordBytes: 128,
  lineBytes: 64 * 1024,
  /** A client's commands wait while more is unread. Generous, as redis-py sends a whole pipeline before it reads. */
  unreadReplyBytes: 32 * 1024 * 1024,
  /** A client that is over that limit and reads nothing for this long is considered deadlocked. */
  stalledMs: 5000,
  /** How much a client may send before it authenticates, when tokens are required. */
  unauthenticatedBytes: 64 * 1024,
  /** How long a client may stay connected before it authenticates. */
  unauthenticatedMs: 30_000,
  connections: 10_000,
} as const;
