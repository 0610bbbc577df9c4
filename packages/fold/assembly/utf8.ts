// Well-formed UTF-8, as table 3-7 of the Unicode Standard defines it.

import { byteAt } from "./bytes";

/**
 * Returns the length of one or more well-formed characters that start with the non-ASCII byte at `at`, or 0 if the first
 * is malformed. Only the first may reach past `count` bytes, which must be from 1 to 16.
 */
export function charactersLength(at: usize, count: i32): i32 {
  const bytes = v128.load(at);
  const within = (1 << count) - 1;
  const leads = atLeast(bytes, 0xc0) & within;
  const continuations = i8x16.bitmask(bytes) & within & ~leads;
  const expected =
    (leads << 1) | ((atLeast(bytes, 0xe0) & within) << 2) | ((atLeast(bytes, 0xf0) & within) << 3);
  if ((expected & within) != continuations || (badLeads(bytes, v128.load(at, 1)) & within) != 0)
    return sequenceLength(at);
  // A last character that is cut off is left to the next call.
  const length = expected > within ? 31 - clz(leads) : count;
  return length > 0 ? length : sequenceLength(at);
}

/** Returns a bit for each byte that begins an overlong form, a surrogate, or a code past Unicode. */
function badLeads(bytes: v128, next: v128): i32 {
  const fromA0 = atLeast(next, 0xa0);
  const from90 = atLeast(next, 0x90);
  const ofTwo = atLeast(bytes, 0xc0) & ~atLeast(bytes, 0xc2);
  const ofThree = (equalTo(bytes, 0xe0) & ~fromA0) | (equalTo(bytes, 0xed) & fromA0);
  const ofFour = (equalTo(bytes, 0xf0) & ~from90) | (equalTo(bytes, 0xf4) & from90) | atLeast(bytes, 0xf5);
  return ofTwo | ofThree | ofFour;
}

function atLeast(bytes: v128, least: i32): i32 {
  return i8x16.bitmask(i8x16.ge_u(bytes, i8x16.splat(<i8>least)));
}

function equalTo(bytes: v128, byte: i32): i32 {
  return i8x16.bitmask(i8x16.eq(bytes, i8x16.splat(<i8>byte)));
}

/** Returns the length of the character that starts with the non-ASCII byte at `at`, or 0 if it is malformed. */
function sequenceLength(at: usize): i32 {
  const lead = byteAt(at);
  const second = byteAt(at + 1);
  if (lead < 0xc2 || lead > 0xf4 || !continues(second)) return 0;
  if (lead < 0xe0) return 2;
  if (!continues(byteAt(at + 2))) return 0;
  if (lead < 0xf0) {
    const overlongOrSurrogate = (lead == 0xe0 && second < 0xa0) || (lead == 0xed && second > 0x9f);
    return overlongOrSurrogate ? 0 : 3;
  }
  const overlongOrPastUnicode = (lead == 0xf0 && second < 0x90) || (lead == 0xf4 && second > 0x8f);
  return overlongOrPastUnicode || !continues(byteAt(at + 3)) ? 0 : 4;
}

function continues(byte: i32): bool {
  return (byte & 0xc0) == 0x80;
}

export function isAscii(start: usize, length: i32): bool {
  for (let i = 0; i < length; i += 16) {
    const high = i8x16.bitmask(v128.load(start + i));
    if (high != 0) return i + ctz(high) >= length;
  }
  return true;
}

export function isUtf8(start: usize, length: i32): bool {
  const end = start + length;
  let at = start;
  while (at < end) {
    const step = byteAt(at) < 0x80 ? 1 : charactersLength(at, min(<i32>(end - at), 16));
    if (step == 0) return false;
    at += step;
  }
  return at == end;
}

/** Writes one code point, and returns the address after it. */
export function writeUtf8(to: usize, code: i32): usize {
  if (code < 0x80) {
    store<u8>(to, code);
    return to + 1;
  }
  const length = code < 0x800 ? 2 : code < 0x10000 ? 3 : 4;
  for (let i = length - 1; i > 0; i--) {
    store<u8>(to + i, 0x80 | (code & 0x3f));
    code >>= 6;
  }
  store<u8>(to, (0xf00 >> length) | code);
  return to + length;
}
