// Where keys fall in a Bloom layer. src/bloom/layer.ts draws a block.

/** 2^64 over the golden ratio. With `remix` it makes SplitMix64 (Steele, Lea and Flood, 2014). */
const STEP: u64 = 0x9e3779b97f4a7c15;

function remix(word: u64): u64 {
  word = (word ^ (word >> 30)) * 0xbf58476d1ce4e5b9;
  word = (word ^ (word >> 27)) * 0x94d049bb133111eb;
  return word ^ (word >> 31);
}

/** For each hash in turn, writes `blocksPerKey` spots: a block's first 32-bit word, and a random byte for each lane. */
export function findSpots(
  spots: usize,
  hashes: usize,
  count: i32,
  seed: u32,
  blocks: u32,
  blocksPerKey: i32,
): void {
  const offset = remix(<u64>seed);
  for (let key = 0; key < count; key++, hashes += 8) {
    let state = load<u64>(hashes) ^ offset;
    for (let i = 0; i < blocksPerKey; i++, spots += 12) {
      state += STEP;
      store<u32>(spots, <u32>(((remix(state) >> 32) * <u64>blocks) >> 32) * 16);
      state += STEP;
      store<u64>(spots + 4, remix(state));
    }
  }
}
