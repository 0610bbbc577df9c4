// Slow and obvious reference implementations of the fast code, using BigInt.

const wrap = (value: bigint) => BigInt.asUintN(64, value);

export function murmur64(key: Uint8Array): bigint {
  const multiplier = 0xc6a4a7935bd1e995n;
  const fold = (word: bigint) => word ^ (word >> 47n);
  let hash = 0xadc83b19n ^ wrap(BigInt(key.length) * multiplier);
  for (let at = 0; at < key.length; at += 8) {
    const bytes = key.subarray(at, at + 8);
    const word = bytes.reduceRight((sum, byte) => (sum << 8n) | BigInt(byte), 0n);
    hash ^= bytes.length === 8 ? wrap(fold(wrap(word * multiplier)) * multiplier) : word;
    hash = wrap(hash * multiplier);
  }
  return fold(wrap(fold(hash) * multiplier));
}

export function toHashes(values: readonly bigint[]): Uint32Array {
  return new Uint32Array(BigUint64Array.from(values).buffer);
}

export function fromHashes(hashes: Uint32Array): bigint[] {
  return [...new BigUint64Array(hashes.slice().buffer)];
}

export function registerOf(ranks: readonly number[]): number {
  const highest = Math.max(0, ...ranks);
  return 4 * highest + 2 * Number(ranks.includes(highest - 1)) + Number(ranks.includes(highest - 2));
}

export function ranksOf(register: number): number[] {
  const highest = register >> 2;
  return [highest, register & 2 ? highest - 1 : 0, register & 1 ? highest - 2 : 0].filter((rank) => rank > 0);
}

export function registersOf(hashes: readonly bigint[], precision: number): Uint8Array {
  const ranks = new Map<number, number[]>();
  for (const hash of hashes) {
    const index = Number(BigInt.asUintN(precision, hash));
    let rank = 1;
    while (precision + rank <= 64 && ((hash >> BigInt(precision + rank - 1)) & 1n) === 0n) rank++;
    ranks.set(index, [...(ranks.get(index) ?? []), rank]);
  }
  const registers = new Uint8Array(2 ** precision);
  for (const [index, seen] of ranks) registers[index] = registerOf(seen);
  return registers;
}

/** The numbers of the bits that a hash sets in a Bloom layer. */
export function bloomBitsOf(hash: bigint, { lineage, level, blocks, blocksPerKey }): number[] {
  const remix = (word: bigint) => {
    word = wrap((word ^ (word >> 30n)) * 0xbf58476d1ce4e5b9n);
    word = wrap((word ^ (word >> 27n)) * 0x94d049bb133111ebn);
    return word ^ (word >> 31n);
  };
  const seed = BigInt.asUintN(32, murmur64(Buffer.from(`${level} ${blocks} ${blocksPerKey} ${lineage}`)));
  let state = hash ^ remix(seed);
  const next = () => remix((state = wrap(state + 0x9e3779b97f4a7c15n)));
  return Array.from({ length: blocksPerKey }).flatMap(() => {
    const block = Number(((next() >> 32n) * BigInt(blocks)) >> 32n);
    const picks = next();
    return Array.from(
      { length: 8 },
      (_, lane) => 512 * block + 64 * lane + Number((picks >> BigInt(8 * lane)) & 63n),
    );
  });
}
