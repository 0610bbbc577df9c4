import { LIMITS } from "@sketchd/core";

/** docs/limits.md lists them for users. */
export const REDIS_LIMITS = {
  /** Of one command, or of all between MULTI and EXEC. */
  words: 128 * 1024,
  /** Of those words together. */
  wordBytes: LIMITS.requestBytes,
  lineBytes: 64 * 1024,
  /** Past this, a client's commands wait. Generous, since redis-py sends a whole pipeline before it reads. */
  unreadReplyBytes: 32 * 1024 * 1024,
  connections: 10_000,
} as const;
