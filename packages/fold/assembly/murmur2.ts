import { byteAt } from "./bytes";

const SEED: u32 = 0x9747b28c;
const MULTIPLIER: u32 = 0x5bd1e995;

/** Austin Appleby's 32-bit MurmurHash2, seeded and made positive as Kafka's Java producer does to partition keys. */
export function partitionHash(start: usize, length: i32): i32 {
  let hash = SEED ^ length;
  const tail = start + (length & ~3);
  for (let at = start; at < tail; at += 4) {
    const word = load<u32>(at) * MULTIPLIER;
    hash = (hash * MULTIPLIER) ^ ((word ^ (word >> 24)) * MULTIPLIER);
  }
  for (let i = 0; i < (length & 3); i++) hash ^= byteAt(tail + i) << (8 * i);
  if (length & 3) hash *= MULTIPLIER;
  hash = (hash ^ (hash >> 13)) * MULTIPLIER;
  return (hash ^ (hash >> 15)) & 0x7fffffff;
}
