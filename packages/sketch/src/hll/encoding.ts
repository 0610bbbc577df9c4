import { pb } from "@sketchd/proto";
import { damaged } from "../errors.ts";
import { areRegistersLegal } from "../kernel.ts";
import { readMessage } from "../message.ts";
import { REDIS_PRECISION } from "./redis-format.ts";
import { rankMax } from "./registers.ts";
import { areTokensLegal, isPrecision, tokensMax } from "./tokens.ts";

const WHAT = "HLL sketch";
const TOKENS_TAG = (1 << 3) | 2;
const PRECISION_TAG = (4 << 3) | 0;

/**
 * The message of sketch.proto, written by hand: a worker writes one for every cell of every flush, and for a
 * few tokens the generated writer costs several times as much. A test holds the two to the same bytes.
 *
 *   0a | length, as a varint | the tokens, little-endian | 20 | precision
 */
export function writeSparse(precision: number, tokens: ArrayLike<number>, count: number): Uint8Array {
  if (count === 0) return Buffer.of(PRECISION_TAG, precision);
  let length = 4 * count;
  const lengthBytes = length < 1 << 7 ? 1 : length < 1 << 14 ? 2 : 3;
  const bytes = Buffer.allocUnsafe(1 + lengthBytes + length + 2);
  let at = 0;
  bytes[at++] = TOKENS_TAG;
  for (; length >= 0x80; length >>= 7) bytes[at++] = length | 0x80;
  bytes[at++] = length;
  for (let i = 0; i < count; i++, at += 4) {
    const token = tokens[i]!;
    bytes[at] = token;
    bytes[at + 1] = token >> 8;
    bytes[at + 2] = token >> 16;
    bytes[at + 3] = token >> 24;
  }
  bytes[at] = PRECISION_TAG;
  bytes[at + 1] = precision;
  return bytes;
}

export function writeDense(precision: number, registers: Uint8Array, imported: boolean): Uint8Array {
  return pb.Hll.encode({ registers, imported, precision }).finish();
}

/** A message that some set of keys could have made. Its registers are a view of `bytes`. */
export function readHll(bytes: Uint8Array): pb.Hll {
  const message = readMessage(WHAT, pb.Hll, bytes);
  const { precision, tokens, registers, imported } = message;
  if (!isPrecision(precision)) throw damaged(WHAT, `its precision is ${precision}`);
  if (imported && (precision !== REDIS_PRECISION || registers.length === 0)) {
    throw damaged(WHAT, "it is marked as from Redis, but lacks Redis's registers");
  }
  if (registers.length === 0) {
    if (tokens.length > tokensMax(precision)) throw damaged(WHAT, "it has too many tokens");
    if (!areTokensLegal(tokens)) throw damaged(WHAT, "a token is out of order or impossible");
  } else {
    if (tokens.length > 0) throw damaged(WHAT, "it has both tokens and registers");
    if (registers.length !== 1 << precision) throw damaged(WHAT, `it has ${registers.length} registers`);
    if (!areRegistersLegal(registers, rankMax(precision))) throw damaged(WHAT, "a register is impossible");
  }
  return message;
}
