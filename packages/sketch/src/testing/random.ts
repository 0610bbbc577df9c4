const { imul } = Math;

/** A seeded stream of hashes: xoshiro128** (Blackman and Vigna), which is independent of the code under test. */
export function hashStream(seed: number): (count: number, into?: Uint32Array) => Uint32Array {
  const state = Int32Array.of(0x243f6a88, 0x85a308d3, 0x13198a2e, seed);
  const next = (count: number, into = new Uint32Array(2 * count)) => {
    let [a, b, c, d] = state;
    for (let i = 0; i < 2 * count; i++) {
      const scaled = imul(b, 5);
      into[i] = imul((scaled << 7) | (scaled >>> 25), 9);
      const shifted = b << 9;
      c ^= a;
      d ^= b;
      b ^= c;
      a ^= d;
      c ^= shifted;
      d = (d << 11) | (d >>> 21);
    }
    state.set([a, b, c, d]);
    return into.subarray(0, 2 * count);
  };
  // Neighbouring seeds start alike.
  next(32);
  return next;
}

export function randomHashes(seed: number, count: number): Uint32Array {
  return hashStream(seed)(count);
}

export function numberedKeys(prefix: string, count: number): string[] {
  return Array.from({ length: count }, (_, i) => prefix + i);
}
