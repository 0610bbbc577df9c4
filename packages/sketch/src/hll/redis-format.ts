// Redis's HyperLogLog value, as GET returns it.
//
//   [ H Y L L | encoding | 3 unused | a cached count, 8 bytes; stale if the last bit is set ] [ 16,384 ranks ]
//
// Dense (encoding 0): six bits a rank, packed from the low bit of each byte upwards.
// Sparse (encoding 1): runs of equal ranks.
//
//   00nnnnnn            n + 1 zeros
//   01nnnnnn nnnnnnnn   n + 1 zeros
//   1rrrrrnn            n + 1 times the rank r + 1
//
// Rank 2 in register 1,000 alone is 43 e7, 84, 7c 16: 1,000 zeros, one 2, and 15,383 zeros.
import { damaged } from "../errors.ts";
import { rankMax } from "./registers.ts";

export const REDIS_PRECISION = 14;

const WHAT = "Redis HyperLogLog value";
const MAGIC = Buffer.from("HYLL");
const ENCODING_AT = 4;
const DENSE = 0;
const SPARSE = 1;
const HEADER_BYTES = 16;
const REGISTERS = 1 << REDIS_PRECISION;
const DENSE_BYTES = (REGISTERS * 6) / 8;
/** Redis's default for hll-sparse-max-bytes. */
const SPARSE_BYTES_MAX = 3000;
const SPARSE_RANK_MAX = 32;

export function writeRedis(ranks: Uint8Array): Uint8Array {
  const runs = packRuns(ranks);
  const body = runs ?? packDense(ranks);
  const value = new Uint8Array(HEADER_BYTES + body.length);
  value.set(MAGIC);
  value[ENCODING_AT] = runs ? SPARSE : DENSE;
  value[HEADER_BYTES - 1] = 0x80;
  value.set(body, HEADER_BYTES);
  return value;
}

/** Returns the rank in each of the value's registers. The cached count is ignored. */
export function readRedis(value: Uint8Array): Uint8Array {
  if (value.length < HEADER_BYTES || !MAGIC.equals(value.subarray(0, MAGIC.length))) {
    throw damaged(WHAT, 'it must start with a 16-byte "HYLL" header');
  }
  const encoding = value[ENCODING_AT]!;
  if (encoding === DENSE) return unpackDense(value.subarray(HEADER_BYTES));
  if (encoding === SPARSE) return unpackRuns(value.subarray(HEADER_BYTES));
  throw damaged(WHAT, `its encoding is ${encoding}, neither dense (0) nor sparse (1)`);
}

/** Returns the sparse encoding, or undefined where Redis would use the dense one. */
function packRuns(ranks: Uint8Array): number[] | undefined {
  const body: number[] = [];
  for (let at = 0, run; at < REGISTERS; at += run) {
    const rank = ranks[at]!;
    const runMax = rank === 0 ? REGISTERS : 4;
    for (run = 1; run < runMax && ranks[at + run] === rank;) run++;

    if (rank > 0) body.push(0x80 | ((rank - 1) << 2) | (run - 1));
    else if (run <= 64) body.push(run - 1);
    else body.push(0x40 | ((run - 1) >> 8), (run - 1) & 0xff);
    if (rank > SPARSE_RANK_MAX || HEADER_BYTES + body.length > SPARSE_BYTES_MAX) return undefined;
  }
  return body;
}

function unpackRuns(body: Uint8Array): Uint8Array {
  // A dry run first, so that a damaged value is refused before anything is allocated.
  forEachRun(body, () => {});
  const ranks = new Uint8Array(REGISTERS);
  forEachRun(body, (rank, start, end) => ranks.fill(rank, start, end));
  return ranks;
}

function forEachRun(body: Uint8Array, visit: (rank: number, start: number, end: number) => void): void {
  let covered = 0;
  for (let at = 0; at < body.length;) {
    const start = covered;
    const code = body[at++]!;
    if (code & 0x80) covered += (code & 0b11) + 1;
    else if (!(code & 0x40)) covered += code + 1;
    else if (at < body.length) covered += (((code & 0x3f) << 8) | body[at++]!) + 1;
    else throw damaged(WHAT, "its last run is cut short");

    if (covered > REGISTERS) throw damaged(WHAT, `its runs cover more than ${REGISTERS} registers`);
    if (code & 0x80) visit(((code >> 2) & 0x1f) + 1, start, covered);
  }
  if (covered < REGISTERS) throw damaged(WHAT, `its runs cover ${covered} registers of ${REGISTERS}`);
}

function packDense(ranks: Uint8Array): Uint8Array {
  const body = Buffer.alloc(DENSE_BYTES);
  for (let i = 0; i < REGISTERS; i += 4) {
    const four = ranks[i]! | (ranks[i + 1]! << 6) | (ranks[i + 2]! << 12) | (ranks[i + 3]! << 18);
    body.writeUIntLE(four, (i / 4) * 3, 3);
  }
  return body;
}

function unpackDense(body: Uint8Array): Uint8Array {
  if (body.length !== DENSE_BYTES) {
    throw damaged(WHAT, `its registers take ${body.length} bytes, not ${DENSE_BYTES}`);
  }
  const ranks = new Uint8Array(REGISTERS);
  for (let i = 0; i < REGISTERS; i++) {
    const at = (i * 6) >> 3;
    const rank = ((body[at]! | ((body[at + 1] ?? 0) << 8)) >> ((i * 6) & 7)) & 0x3f;
    if (rank > rankMax(REDIS_PRECISION)) throw damaged(WHAT, `no key gives register ${i} the rank ${rank}`);
    ranks[i] = rank;
  }
  return ranks;
}
