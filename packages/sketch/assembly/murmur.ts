// MurmurHash64A (Austin Appleby), with the seed that Redis gives it for HyperLogLog.

const SEED: u64 = 0xadc83b19;
const MULTIPLIER: u64 = 0xc6a4a7935bd1e995;
const SHIFT: u64 = 47;

export function murmur64(start: usize, length: i32): u64 {
  let hash = SEED ^ (<u64>length * MULTIPLIER);
  const tail = start + <usize>(length & ~7);
  for (let at = start; at < tail; at += 8) {
    let word = load<u64>(at) * MULTIPLIER;
    word ^= word >> SHIFT;
    hash = (hash ^ (word * MULTIPLIER)) * MULTIPLIER;
  }
  const tailBits = (<u64>(length & 7)) << 3;
  // This reads a whole word and masks it, so callers must leave 7 readable bytes after the key.
  if (tailBits != 0) hash = (hash ^ (load<u64>(tail) & (((<u64>1) << tailBits) - 1))) * MULTIPLIER;
  hash = (hash ^ (hash >> SHIFT)) * MULTIPLIER;
  return hash ^ (hash >> SHIFT);
}
