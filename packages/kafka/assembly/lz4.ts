// LZ4's block format (lz4_Block_format.md). A block is a series of sequences, of which the last stops after its literals:
//
//   token | more literal length | literals | distance (2 bytes) | more match length
//
// The token's high four bits count the literals. Its low four, plus 4, count the bytes to repeat from `distance` back.

import { wildCopy } from "./copy";

const MATCH_MIN: usize = 4;
const DAMAGED: usize = 0;
/** A short sequence has at most 14 literals and a match of 32 bytes, so it takes and gives at most these bytes. */
const SHORT_INPUT_BYTES: usize = 18;
const SHORT_OUTPUT_BYTES: usize = 46;

/** The address after the length that `readMoreLength` read last. */
let afterLength: usize = 0;
/** The address after the output of `copyShortSequences`. */
let afterShortSequences: usize = 0;

/**
 * Decompresses [at, end) to `to`, and returns where the result ends, or 0 if the block is damaged. Matches may reach
 * back to `first`. It may touch 16 bytes past `end` and `limit`.
 */
export function decompressBlock(at: usize, end: usize, first: usize, to: usize, limit: usize): usize {
  while (at < end) {
    at = copyShortSequences(at, end, first, to, limit);
    to = afterShortSequences;

    const token = <usize>load<u8>(at++);
    let literals = token >> 4;
    if (literals == 15) {
      literals += readMoreLength(at, end);
      at = afterLength;
    }
    if (at + literals > end || to + literals > limit) return DAMAGED;
    wildCopy(to, at, literals);
    at += literals;
    to += literals;
    if (at == end) return to;

    const distance = <usize>load<u16>(at);
    at += 2;
    let length = token & 15;
    if (length == 15) {
      length += readMoreLength(at, end);
      at = afterLength;
    }
    length += MATCH_MIN;
    if (distance == 0 || distance > to - first || to + length > limit) return DAMAGED;
    // A match may overlap its own output, which is how LZ4 encodes a repeated pattern.
    if (distance >= 16) wildCopy(to, to - distance, length);
    else for (let i: usize = 0; i < length; i++) store<u8>(to + i, load<u8>(to + i - distance));
    to += length;
  }
  return DAMAGED;
}

/**
 * A shortcut for the usual sequences, which are short and far from both ends, and so can be copied in a fixed size.
 * Returns the address of the first that isn't.
 */
function copyShortSequences(at: usize, end: usize, first: usize, to: usize, limit: usize): usize {
  const lastAt = <isize>(end - SHORT_INPUT_BYTES);
  const lastTo = limit - SHORT_OUTPUT_BYTES;
  while (<isize>at < lastAt) {
    const token = <usize>load<u8>(at);
    if (token >= 0xf0) break;
    const lastLiteral = at + (token >> 4);
    const distance = <usize>load<u16>(lastLiteral, 1);
    const matchTo = to + (token >> 4);
    const match = matchTo - distance;
    // One sign stands for three comparisons.
    if (<isize>((distance - 16) | (match - first) | (lastTo - to)) < 0) break;
    v128.store(to, v128.load(at, 1));
    v128.store(matchTo, v128.load(match));
    const length = token & 15;
    if (length <= 16 - MATCH_MIN) {
      at = lastLiteral + 3;
      to = matchTo + length + MATCH_MIN;
      continue;
    }
    const more = length == 15 ? <usize>load<u8>(lastLiteral, 3) : 0;
    if (length + more > 32 - MATCH_MIN) break;
    v128.store(matchTo, v128.load(match, 16), 16);
    at = lastLiteral + 3 + usize(length == 15);
    to = matchTo + length + more + MATCH_MIN;
  }
  afterShortSequences = to;
  return at;
}

/** Sums bytes up to the first that isn't 255. */
function readMoreLength(at: usize, end: usize): usize {
  let sum: usize = 0;
  for (; at < end && load<u8>(at) == 255; at++) sum += 255;
  afterLength = at + 1;
  return sum + load<u8>(at);
}
