import { RedisError } from "../errors.ts";
import { integerOf, isInt64, type Word } from "../words.ts";

/** The ways to give an expiry time, named as SET's options are. */
export const TIME_OPTIONS = {
  ex: { unitMs: 1000n, isRelative: true },
  px: { unitMs: 1n, isRelative: true },
  exat: { unitMs: 1000n, isRelative: false },
  pxat: { unitMs: 1n, isRelative: false },
} as const;

export type TimeOption = keyof typeof TIME_OPTIONS;

/** Returns the expiry time in epoch milliseconds. */
export function expiryOf(command: string, option: TimeOption, word: Word): number {
  const { unitMs, isRelative } = TIME_OPTIONS[option];
  const now = BigInt(Date.now());
  const ms = integerOf(word) * unitMs;
  const time = isRelative ? now + ms : ms;
  if (!isInt64(ms) || !isInt64(time) || (command === "set" && ms <= 0n)) {
    throw new RedisError(`ERR invalid expire time in '${command}' command`);
  }
  // A past time becomes 0, so that it has also passed for a merger whose clock is behind.
  return time <= now ? 0 : Math.min(Number(time), Number.MAX_SAFE_INTEGER);
}
