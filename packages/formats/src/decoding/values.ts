// The canonical JSON for values that JSON has no type for. All formats use it, so equal values give equal keys.
import { Undecodable } from "./decoder.ts";

export const NANOS_PER_MS = 1_000_000n;
export const NANOS_PER_SECOND = 1_000_000_000n;
const DAY_MS = 86_400_000;
const DATE_MS_MAX = 8.64e15;
/** Converting to decimal takes more than linear time. This limit allows 2,400 digits. */
const DECIMAL_BYTES_MAX = 1024;

export function bytesJson(bytes: Buffer): string {
  return `"${bytes.toString("base64")}"`;
}

/** A whole number keeps every digit. Otherwise 2^60 would print as, and collide with, another 64-bit integer. */
export function doubleJson(value: number): string {
  if (!Number.isFinite(value)) return `"${value}"`;
  return Number.isInteger(value) ? BigInt(value).toString() : String(value);
}

/** Uses the fewest digits that identify the float: 0.1, where widening to a double gives 0.10000000149011612. */
export function floatJson(value: number): string {
  if (!Number.isFinite(value) || Number.isInteger(value)) return doubleJson(value);
  for (let digits = 6; ; digits++) {
    const short = Number(value.toPrecision(digits));
    if (Math.fround(short) === value) return String(short);
  }
}

/** `unscaled` is a big-endian two's complement integer. The key extractor normalizes 150e-2 to 1.5. */
export function decimalJson(unscaled: Buffer, scale: number): string {
  if (unscaled.length > DECIMAL_BYTES_MAX) throw new Undecodable("a decimal has too many digits");
  return `${BigInt.asIntN(8 * unscaled.length, BigInt(`0x0${unscaled.toString("hex")}`))}e${-scale}`;
}

export function uuidText(bytes: Buffer): string {
  return bytes.toString("hex").replace(/^(.{8})(.{4})(.{4})(.{4})/, "$1-$2-$3-$4-");
}

export function uuidJson(bytes: Buffer): string {
  return `"${uuidText(bytes)}"`;
}

// Databases write "infinity" as the largest integer. That must neither reject the event nor be read as an epoch time,
// so a date or instant outside the calendar's range becomes a string of the number and its unit.

export function dateJson(epochDays: number): string {
  const ms = epochDays * DAY_MS;
  if (Math.abs(ms) > DATE_MS_MAX) return `"${epochDays}d"`;
  return `"${new Date(ms).toISOString().slice(0, -"T00:00:00.000Z".length)}"`;
}

/** Writes ISO 8601 with 3, 6 or 9 decimals: the fewest that hold the instant, whatever unit it was stored in. */
export function instantJson(epochNanos: bigint, zone: "Z" | "" = "Z"): string {
  const nanos = ((epochNanos % NANOS_PER_MS) + NANOS_PER_MS) % NANOS_PER_MS;
  const ms = Number((epochNanos - nanos) / NANOS_PER_MS);
  if (Math.abs(ms) > DATE_MS_MAX) return `"${epochNanos}ns"`;
  const finer = nanos === 0n ? "" : String(nanos).padStart(6, "0").replace(/000$/, "");
  return `"${new Date(ms).toISOString().slice(0, -1)}${finer}${zone}"`;
}
