const SEED = 0x9747b28c;
const MULTIPLIER = 0x5bd1e995;

const { imul } = Math;

/** Austin Appleby's 32-bit MurmurHash2, seeded and made positive as Kafka's Java producer does to partition keys. */
export function partitionHash(key: Buffer): number {
  const tail = key.length & ~3;
  let hash = SEED ^ key.length;
  for (let at = 0; at < tail; at += 4) {
    const word = imul(key.readInt32LE(at), MULTIPLIER);
    hash = imul(hash, MULTIPLIER) ^ imul(word ^ (word >>> 24), MULTIPLIER);
  }
  if (tail < key.length) hash = imul(hash ^ key.readUIntLE(tail, key.length - tail), MULTIPLIER);
  hash = imul(hash ^ (hash >>> 13), MULTIPLIER);
  return (hash ^ (hash >>> 15)) & 0x7fffffff;
}
