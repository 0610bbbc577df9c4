import { encodeLarge, pb } from "@sketchd/proto";
import { damaged } from "../errors.ts";
import { areRegistersLegal } from "../kernel.ts";
import { readMessage } from "../message.ts";
import { REDIS_PRECISION } from "./redis-format.ts";
import { rankMax } from "./registers.ts";
import {
  areTokensLegal,
  BULK_COUNT_MIN,
  isPrecision,
  PRECISION_MAX,
  type Tokens,
  tokensMax,
} from "./tokens.ts";

const WHAT = "HLL sketch";
const TOKENS_TAG = (1 << 3) | 2;
const PRECISION_TAG = (4 << 3) | 0;

/** A sketch's state: either `count` tokens, or registers. */
export interface Contents {
  readonly precision: number;
  readonly tokens: Tokens;
  readonly count: number;
  readonly registers: Uint8Array | undefined;
  readonly imported: boolean;
}

const tokensRead = new Int32Array(tokensMax(PRECISION_MAX));
const bytesRead = new Uint8Array(tokensRead.buffer);

/**
 * Writes sketch.proto's Hll message by hand: a worker writes one for every cell of every flush, and for a few
 * tokens the generated writer costs several times as much. A test checks that both give the same bytes.
 *
 *   0a | length, as a varint | the tokens, little-endian | 20 | precision
 */
export function writeSparse(precision: number, tokens: Tokens, count: number): Uint8Array {
  if (count === 0) return Buffer.of(PRECISION_TAG, precision);
  let length = 4 * count;
  const lengthBytes = length < 1 << 7 ? 1 : length < 1 << 14 ? 2 : 3;
  const bytes = Buffer.allocUnsafe(1 + lengthBytes + length + 2);
  let at = 0;
  bytes[at++] = TOKENS_TAG;
  for (; length >= 0x80; length >>= 7) bytes[at++] = length | 0x80;
  bytes[at++] = length;
  if (count >= BULK_COUNT_MIN) {
    bytes.set(new Uint8Array(tokens.buffer, tokens.byteOffset, 4 * count), at);
    at += 4 * count;
  } else {
    for (let i = 0; i < count; i++, at += 4) {
      const token = tokens[i]!;
      bytes[at] = token;
      bytes[at + 1] = token >> 8;
      bytes[at + 2] = token >> 16;
      bytes[at + 3] = token >> 24;
    }
  }
  bytes[at] = PRECISION_TAG;
  bytes[at + 1] = precision;
  return bytes;
}

export function writeImportedSparse(precision: number, tokens: Int32Array): Uint8Array {
  return pb.Hll.encode({ tokens: [...tokens], imported: true, precision }).finish();
}

export function writeDense(precision: number, registers: Uint8Array, imported: boolean): Uint8Array {
  return encodeLarge(pb.Hll, { registers, imported, precision }, registers.length);
}

/** A fast path for exactly what `writeSparse` writes, which a merger reads for every cell. */
function readSparse(bytes: Uint8Array, start: number, messageEnd: number): Contents | undefined {
  const end = messageEnd - 2;
  if (bytes[start] !== TOKENS_TAG || bytes[end] !== PRECISION_TAG || bytes[end + 1]! >= 0x80)
    return undefined;
  let at = start + 1;
  let length = bytes[at]! & 0x7f;
  while (bytes[at++]! >= 0x80 && at < start + 4) length |= (bytes[at]! & 0x7f) << (7 * (at - start - 1));
  const count = length >> 2;
  if (bytes[at - 1]! >= 0x80 || at + length !== end || length % 4 !== 0 || count > tokensRead.length)
    return undefined;
  if (count >= BULK_COUNT_MIN) {
    bytesRead.set(bytes.subarray(at, end));
  } else {
    for (let i = 0; i < count; i++, at += 4)
      tokensRead[i] = bytes[at]! | (bytes[at + 1]! << 8) | (bytes[at + 2]! << 16) | (bytes[at + 3]! << 24);
  }
  return { precision: bytes[end + 1]!, tokens: tokensRead, count, registers: undefined, imported: false };
}

function readAny(bytes: Uint8Array): Contents {
  const { precision, tokens, registers: dense, imported } = readMessage(WHAT, pb.Hll, bytes);
  const registers = dense.length > 0 ? dense : undefined;
  return { precision, tokens: Int32Array.from(tokens), count: tokens.length, registers, imported };
}

/** Parses and validates a sketch. Its tokens are valid until the next call, and its registers are a view of `bytes`. */
export function readHll(bytes: Uint8Array, start = 0, end = bytes.length): Contents {
  const contents = readSparse(bytes, start, end) ?? readAny(bytes.subarray(start, end));
  const { precision, tokens, count, registers, imported } = contents;
  if (!isPrecision(precision)) throw damaged(WHAT, `its precision is ${precision}`);
  if (imported && (precision !== REDIS_PRECISION || (!registers && count === 0))) {
    throw damaged(WHAT, "it is marked as from Redis, but lacks Redis's ranks");
  }
  if (!registers) {
    if (count > tokensMax(precision)) throw damaged(WHAT, "it has too many tokens");
    if (!areTokensLegal(tokens, count)) throw damaged(WHAT, "a token is out of order or impossible");
  } else {
    if (count > 0) throw damaged(WHAT, "it has both tokens and registers");
    if (registers.length !== 1 << precision) throw damaged(WHAT, `it has ${registers.length} registers`);
    if (!areRegistersLegal(registers, rankMax(precision))) throw damaged(WHAT, "a register is impossible");
  }
  return contents;
}
