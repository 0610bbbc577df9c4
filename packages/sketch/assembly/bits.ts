// Operations on a Bloom layer's bits, sixteen bytes at a time. Lengths are multiples of 16.

export function orBits(target: usize, source: usize, length: usize): void {
  for (let at: usize = 0; at < length; at += 16) {
    v128.store(target + at, v128.or(v128.load(target + at), v128.load(source + at)));
  }
}

export function countBits(start: usize, length: usize): i32 {
  let sums = i32x4.splat(0);
  for (let at: usize = 0; at < length; at += 16) {
    const pairs = i16x8.extadd_pairwise_i8x16_u(i8x16.popcnt(v128.load(start + at)));
    sums = i32x4.add(sums, i32x4.extadd_pairwise_i16x8_u(pairs));
  }
  const firstHalf = i32x4.extract_lane(sums, 0) + i32x4.extract_lane(sums, 1);
  return firstHalf + i32x4.extract_lane(sums, 2) + i32x4.extract_lane(sums, 3);
}
