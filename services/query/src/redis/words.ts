// Parses a command's words (its name and arguments) as Redis does.
import { RedisError } from "./errors.ts";

const INT64_MAX = 2n ** 63n - 1n;
/** Longer than any name, option or number. */
const SHORT_BYTES = 128;

/** The start of a word, to show in an error. */
export function excerpt(word: Buffer): string {
  return word.toString("utf8", 0, SHORT_BYTES);
}

/** The word in lower case, for comparison with a command's name or an option. */
export function lowerCase(word: Buffer): string {
  return word.toString("latin1", 0, SHORT_BYTES).toLowerCase();
}

export function isInt64(number: bigint): boolean {
  return number <= INT64_MAX && number >= -INT64_MAX - 1n;
}

export function integerOf(word: Buffer, message = "ERR value is not an integer or out of range"): bigint {
  const text = lowerCase(word);
  if (/^(0|-?[1-9]\d*)$/.test(text) && isInt64(BigInt(text))) return BigInt(text);
  throw new RedisError(message);
}

export function decimalOf(word: Buffer, message: string): number {
  const text = lowerCase(word);
  if (word.length <= SHORT_BYTES && /^[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?$/.test(text)) return Number(text);
  throw new RedisError(message);
}
