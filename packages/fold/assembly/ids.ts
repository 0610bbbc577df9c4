// Keys that are kept whole: plain decimals from 0 to 2^64 - 1. Numbers have become such text by now.

import { isDigit, ZERO } from "./ascii";
import { byteAt, Bytes } from "./bytes";
import { Field } from "./fields";

/** So many digits always fit. */
const SAFE_DIGITS = 19;
const EACH_BYTE: u64 = 0x0101010101010101;

const ids = new Bytes();

/** The address of the field's values as 64-bit integers, or 0 if any is not one. */
export function readIds(field: Field): usize {
  const start = ids.reset(field.count * 8);
  for (let i = 0; i < field.count; i++) {
    if (!readId(field.at(i).start, field.at(i).length, start + i * 8)) return 0;
  }
  return start;
}

function readId(at: usize, length: i32, to: usize): bool {
  // "042" is not 42, as it isn't for any other type.
  if (length == 0 || length > SAFE_DIGITS + 1 || (length > 1 && byteAt(at) == ZERO)) return false;
  const safeEnd = at + min(length, SAFE_DIGITS);
  let id: u64 = 0;
  for (; at + 8 <= safeEnd; at += 8) {
    const digits = load<u64>(at) ^ (EACH_BYTE * ZERO);
    // A byte over 9 has a high bit, or gets one.
    if ((digits | (digits + EACH_BYTE * 6)) & (EACH_BYTE * 0xf0)) return false;
    id = id * 100_000_000 + valueOfEight(digits);
  }
  for (; at < safeEnd; at++) {
    if (!isDigit(byteAt(at))) return false;
    id = id * 10 + <u64>(byteAt(at) - ZERO);
  }
  if (length > SAFE_DIGITS) {
    const last = <u64>(byteAt(at) - ZERO);
    if (!isDigit(byteAt(at)) || id > (u64.MAX_VALUE - last) / 10) return false;
    id = id * 10 + last;
  }
  store<u64>(to, id);
  return true;
}

/** Joins neighbouring digits into pairs, those into fours, and those into one. The first is the lowest byte. */
function valueOfEight(digits: u64): u64 {
  const pairs = (digits * 10 + (digits >> 8)) & 0x00ff00ff00ff00ff;
  const fours = (pairs * 100 + (pairs >> 16)) & 0x0000ffff0000ffff;
  return (fours * 10_000 + (fours >> 32)) & 0xffffffff;
}
