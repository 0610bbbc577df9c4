// Computes which bits of a Bloom layer a key uses. src/bloom/layer.ts shows the layout of a block.

/** 2^64 over the golden ratio. With `remix` it makes SplitMix64 (Steele, Lea and Flood, 2014). */
const STEP: u64 = 0x9e3779b97f4a7c15;

function remix(word: u64): u64 {
  word = (word ^ (word >> 30)) * 0xbf58476d1ce4e5b9;
  word = (word ^ (word >> 27)) * 0x94d049bb133111eb;
  return word ^ (word >> 31);
}

/** Writes `blocksPerKey` probes per hash: the index of a block's first 32-bit word, and a random byte per lane. */
export function findBlockProbes(
  probes: usize,
  hashes: usize,
  count: i32,
  seed: u32,
  blocks: u32,
  blocksPerKey: i32,
): void {
  const offset = remix(<u64>seed);
  for (let key = 0; key < count; key++, hashes += 8) {
    let state = load<u64>(hashes) ^ offset;
    for (let i = 0; i < blocksPerKey; i++, probes += 12) {
      state += STEP;
      store<u32>(probes, <u32>(((remix(state) >> 32) * <u64>blocks) >> 32) * 16);
      state += STEP;
      store<u64>(probes + 4, remix(state));
    }
  }
}
