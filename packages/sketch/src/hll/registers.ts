// The dense form: Ertl, "UltraLogLog: A Practical and More Space-Efficient Alternative to HyperLogLog for
// Approximate Distinct Counting" (2023). One byte a register:
//
//    7                2   1        0
//   [  the highest rank | rank-1 | rank-2 ]     a history bit is set if a key had that rank
//
// Ranks 3, 5 and 4 arrive:   000011 00  ->  000101 01  ->  000101 11
//
// The upper six bits are HyperLogLog's register, and so Redis's. The two *history bits* record whether the next two
// lower ranks were seen. They use bits that HyperLogLog would leave idle, and reduce the error by a quarter.
import type { Hashes } from "../hash.ts";
import { rankOf, tokenOf, type Tokens } from "./tokens.ts";

export const HISTORY_BITS = 2;

/** The rank of a hash with only zeros above its index. */
export function rankMax(precision: number): number {
  return 65 - precision;
}

function withRank(register: number, rank: number): number {
  const highest = register >> HISTORY_BITS;
  const gap = rank - highest;
  if (gap > 0) {
    // The old highest rank becomes a history bit too: 0b100 stands for it.
    const history = highest === 0 || gap > HISTORY_BITS ? 0 : (0b100 | (register & 0b11)) >> gap;
    return (rank << HISTORY_BITS) | history;
  }
  return gap < -HISTORY_BITS ? register : register | ((0b100 >> -gap) & 0b11);
}

/** `withRank` as a table, by rank and register, because the processor can't predict that function's branches. */
const WITH_RANK = Uint8Array.from({ length: 64 << 8 }, (_, index) => withRank(index & 0xff, index >> 8));

function addToken(registers: Uint8Array, precision: number, token: number): void {
  const index = token & ((1 << precision) - 1);
  registers[index] = WITH_RANK[(rankOf(token, precision) << 8) | registers[index]!]!;
}

export function addHashesFrom(start: number, hashes: Hashes, registers: Uint8Array, precision: number): void {
  for (let i = start; i < hashes.length; i += 2) {
    addToken(registers, precision, tokenOf(hashes[i]! | 0, hashes[i + 1]! | 0));
  }
}

export function addTokens(registers: Uint8Array, precision: number, tokens: Tokens, count: number): void {
  for (let i = 0; i < count; i++) addToken(registers, precision, tokens[i]!);
}

export function raisesAny(hashes: Hashes, registers: Uint8Array, precision: number): boolean {
  for (let i = 0; i < hashes.length; i += 2) {
    const token = tokenOf(hashes[i]! | 0, hashes[i + 1]! | 0);
    if (rankOf(token, precision) > registers[token & ((1 << precision) - 1)]! >> HISTORY_BITS) return true;
  }
  return false;
}

/** Returns, for each register that has a rank, the smallest hash that gives it that rank. */
export function hashesOfRanks(ranks: Uint8Array, precision: number): Hashes {
  const words: number[] = [];
  for (let index = 0; index < ranks.length; index++) {
    if (ranks[index] === 0) continue;
    const bit = precision + ranks[index]! - 1;
    words.push(bit < 32 ? index | (1 << bit) : index, bit >= 32 && bit < 64 ? 1 << (bit - 32) : 0);
  }
  return Uint32Array.from(words);
}
