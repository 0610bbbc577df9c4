// Operations on UltraLogLog registers (see src/hll/registers.ts), sixteen at a time. Lengths are multiples of 16.

/**
 * The larger register keeps its rank, and takes from the smaller whatever falls within its two history bits.
 * `(larger | 3) - smaller` is four times the gap between their ranks, plus 3 minus the smaller's history bits,
 * so one table lookup finds those bits. An index past the table gives 0, as a gap of 4 or more should.
 */
export function unionRegisters(target: usize, source: usize, length: usize): void {
  //                      gap 0       gap 1       gap 2       gap 3
  const inherited = i8x16(3, 2, 1, 0, 3, 3, 2, 2, 1, 1, 1, 1, 0, 0, 0, 0);
  for (let at: usize = 0; at < length; at += 16) {
    const ours = v128.load(target + at);
    const theirs = v128.load(source + at);
    const larger = i8x16.max_u(ours, theirs);
    const smaller = i8x16.min_u(ours, theirs);
    const index = i8x16.sub(v128.or(larger, i8x16.splat(3)), smaller);
    // An empty register has no rank to contribute, so its index is sent past the table.
    const isEmpty = i8x16.eq(smaller, i8x16.splat(0));
    v128.store(target + at, v128.or(larger, i8x16.swizzle(inherited, v128.or(index, isEmpty))));
  }
}

/** Checks that no rank is above `rankMax`, and that no history bit stands for a rank below 1. */
export function areRegistersLegal(start: usize, length: usize, rankMax: i32): bool {
  //                       rank 0      rank 1      rank 2      rank 3
  const impossible = i8x16(0, 1, 1, 1, 0, 1, 1, 1, 0, 1, 0, 1, 0, 0, 0, 0);
  const largest = i8x16.splat(<i8>((rankMax << 2) | 3));
  let illegal = i8x16.splat(0);
  for (let at: usize = 0; at < length; at += 16) {
    const registers = v128.load(start + at);
    illegal = v128.or(illegal, v128.or(i8x16.swizzle(impossible, registers), i8x16.gt_u(registers, largest)));
  }
  return !v128.any_true(illegal);
}
