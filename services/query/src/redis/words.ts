// Parses a command's words (its name and arguments) as Redis does.
import { type Hashes, hashKeys } from "@sketchd/sketch";
import { RedisError } from "./errors.ts";

/** Bytes, as a latin1 string (one character per byte). Cutting and comparing strings is far faster than for buffers. */
export type Word = string;

const INT64_MAX = 2n ** 63n - 1n;
/** Longer than any name, option or number. */
const SHORT_BYTES = 128;
const NOT_ASCII = /[\x80-\xff]/;

export function bytesOf(word: Word): Buffer {
  return Buffer.from(word, "latin1");
}

/** Whether the word is its own text in UTF-8. */
export function isAscii(word: Word): boolean {
  return !NOT_ASCII.test(word);
}

export function hashWords(words: readonly Word[]): Hashes {
  return hashKeys(words.every(isAscii) ? words : words.map(bytesOf));
}

/** The start of a word, to show in an error. */
export function excerpt(word: Word): string {
  return bytesOf(word.slice(0, SHORT_BYTES)).toString();
}

/** The word in lower case, for comparison with a command's name or an option. */
export function lowerCase(word: Word): string {
  return word.slice(0, SHORT_BYTES).toLowerCase();
}

export function isInt64(number: bigint): boolean {
  return number <= INT64_MAX && number >= -INT64_MAX - 1n;
}

export function integerOf(word: Word, message = "ERR value is not an integer or out of range"): bigint {
  const text = lowerCase(word);
  if (/^(0|-?[1-9]\d*)$/.test(text) && isInt64(BigInt(text))) return BigInt(text);
  throw new RedisError(message);
}

export function decimalOf(word: Word, message: string): number {
  const text = lowerCase(word);
  if (word.length <= SHORT_BYTES && /^[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?$/.test(text)) return Number(text);
  throw new RedisError(message);
}
