// Writes JSON in which no id has lost a digit.
import { badRequest } from "./errors.ts";

/** Deeper values, and so circular ones, are left to `JSON.stringify`'s own checks. */
const DEPTH_MAX = 32;

/** Beyond 2^53 a number may already be another id than the one that was meant. */
function isSafe(value: number): boolean {
  return Math.abs(value) <= Number.MAX_SAFE_INTEGER;
}

export function requireSafe(value: number): void {
  if (isSafe(value)) return;
  if (!Number.isFinite(value)) throw badRequest(`${value} can't be sent, since JSON has no such number`);
  throw badRequest(`the number ${value} may have lost digits; give it as a bigint or a string`);
}

/** Whether `JSON.stringify` alone writes the value rightly. This check takes far less time than a replacer. */
function isPlain(value: unknown, depth: number): boolean {
  if (typeof value === "number") return isSafe(value);
  if (typeof value !== "object" || value === null) return typeof value !== "bigint";
  if (depth === DEPTH_MAX) return false;
  if (Array.isArray(value)) {
    for (const each of value) if (typeof each !== "string" && !isPlain(each, depth + 1)) return false;
    return true;
  }
  if ((value as Partial<Date>).toJSON) return value instanceof Date && !Number.isNaN(value.getTime());
  for (const name in value) {
    const each = (value as Record<string, unknown>)[name];
    if (typeof each !== "string" && !isPlain(each, depth + 1)) return false;
  }
  return true;
}

/** Stands before a bigint's digits until their quotes are removed. It is random, so that no caller's text has it. */
let mark: { text: string; pattern: RegExp } | undefined;

function replacer(this: Record<string, unknown>, name: string, value: unknown): unknown {
  if (typeof value === "number") requireSafe(value);
  // An invalid date has become null by now, which as a bound would mean none.
  if (value === null && this[name] instanceof Date) throw badRequest(`"${name}" is an invalid Date`);
  return typeof value === "bigint" ? `${mark!.text}${value}` : value;
}

/** Like `JSON.stringify`, but writes a bigint as a number, and refuses a number that can't be exact. */
export function toJson(value: object): string {
  if (isPlain(value, 0)) return JSON.stringify(value);
  if (!mark) {
    const text = `${crypto.getRandomValues(new BigUint64Array(1))[0]!.toString(36)}:`;
    mark = { text, pattern: new RegExp(`"${text}(-?\\d+)"`, "g") };
  }
  return JSON.stringify(value, replacer).replace(mark.pattern, "$1");
}
