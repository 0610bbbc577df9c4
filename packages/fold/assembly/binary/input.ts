// The parts that Avro and Protobuf share. As in the JSON scanner, a function returns the address after what it read, or
// FAILED. Loads may reach a few bytes past `end`, but no result depends on those bytes.

import { byteAt } from "../bytes";
import { Rejection } from "../codes";
import { fail } from "../json/failure";
import { charactersLength } from "../utf8";
import { Damage } from "./codes";

/** Converting to decimal takes more than linear time. This limit allows 2,400 digits. */
export const DECIMAL_BYTES_MAX: u32 = 1024;
const HIGH_BITS: u64 = 0x8080808080808080;

export let damage = Damage.CutShort;
/** The value of the varint that was read last. */
export let varint: u64 = 0;

export function damaged(how: Damage): usize {
  damage = how;
  return fail(0, Rejection.Undecodable);
}

export function readVarint(at: usize, end: usize): usize {
  const first = byteAt(at);
  if (first >= 0x80 || at >= end) return readLongVarint(at, end);
  varint = first;
  return at + 1;
}

function readLongVarint(at: usize, end: usize): usize {
  const word = load<u64>(at);
  const stops = ~word & HIGH_BITS;
  // Keeps the bytes up to the first that has no high bit, and closes the gaps between their sevens of bits.
  let bits = word & (stops ^ (stops - 1));
  bits = (bits & 0x007f007f007f007f) | ((bits & 0x7f007f007f007f00) >> 1);
  bits = (bits & 0x00003fff00003fff) | ((bits & 0x3fff00003fff0000) >> 2);
  bits = (bits & 0x000000000fffffff) | ((bits & 0x0fffffff00000000) >> 4);
  at += <usize>(ctz(stops) >> 3) + 1;
  if (stops == 0) {
    const ninth = byteAt(at - 1);
    bits |= (<u64>(ninth & 0x7f)) << 56;
    if (ninth >= 0x80) {
      if (at < end && byteAt(at) > 1) return damaged(Damage.Over64Bits);
      bits |= (<u64>byteAt(at++)) << 63;
    }
  }
  varint = bits;
  return at > end ? damaged(Damage.CutShort) : at;
}

export function unzigzag(bits: u64): i64 {
  return (<i64>(bits >> 1)) ^ -(<i64>(bits & 1));
}

/** A string or bytes as one word, so that every scalar is one. */
export function rangeOf(start: usize, end: usize): u64 {
  return ((<u64>(end - start)) << 32) | (<u64>start);
}

/** Returns `end` if the bytes are UTF-8. */
export function checkText(at: usize, end: usize): usize {
  // Most strings are short and ASCII.
  return isShortAscii(at, end) ? end : checkLongText(at, end);
}

export function isShortAscii(at: usize, end: usize): bool {
  return at + ctz(highBitsAt(at)) >= end;
}

export function isAsciiRun(at: usize, end: usize): bool {
  for (; at + 32 < end; at += 32) if (highBitsAt(at) != 0) return false;
  return isShortAscii(at, end);
}

/** A bit for each of 32 bytes. */
function highBitsAt(at: usize): i32 {
  return i8x16.bitmask(v128.load(at)) | (i8x16.bitmask(v128.load(at, 16)) << 16);
}

function checkLongText(at: usize, end: usize): usize {
  while (at < end) {
    const high = highBitsAt(at);
    if (high == 0) {
      at += 32;
      continue;
    }
    for (at += ctz(high); at < end && byteAt(at) >= 0x80;) {
      const length = charactersLength(at, min(<i32>(end - at), 16));
      at += length;
      if (length == 0 || at > end) return damaged(Damage.BadUtf8);
    }
  }
  return end;
}
