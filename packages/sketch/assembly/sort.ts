// Sorting for sparse tokens. They are hashes, so their two top bytes all but put them in order. A radix sort of those
// leaves little to an insertion sort. If it does leave much, a full radix sort keeps the time linear.

/** With fewer values than this, clearing and summing the buckets costs more than an insertion sort. */
const RADIX_COUNT_MIN = 32;
const MOVES_PER_VALUE_MAX = 4;
const BUCKETS_BYTES: usize = 256 * 4;
/** The buckets of a low digit, and then those of a high digit. */
const buckets = memory.data(2 * <i32>BUCKETS_BYTES, 16);

/** Sorts signed 32-bit values, drops duplicates, and returns how many remain. Uses equal space after the values. */
export function sortDistinct(start: usize, count: i32): i32 {
  if (count == 0) return 0;
  const end = start + ((<usize>count) << 2);
  if (count < RADIX_COUNT_MIN) return insertDistinct(start, end, i32.MAX_VALUE);
  sortByHalf(start, end, 16);
  const distinct = insertDistinct(start, end, count * MOVES_PER_VALUE_MAX);
  if (distinct > 0) return distinct;
  sortByHalf(start, end, 0);
  sortByHalf(start, end, 16);
  return insertDistinct(start, end, 0);
}

/** An insertion sort that drops duplicates. Past `movesMax` it returns 0, and leaves the same set of values. */
function insertDistinct(start: usize, end: usize, movesMax: i32): i32 {
  let last = start;
  let greatest = load<i32>(start);
  for (let next = start + 4; next < end; next += 4) {
    const value = load<i32>(next);
    if (value >= greatest) {
      last += usize(value != greatest) << 2;
      store<i32>(last, (greatest = value));
      continue;
    }
    let at = last;
    while (at > start && load<i32>(at - 4) >= value) at -= 4;
    movesMax -= <i32>((last - at) >> 2);
    if (movesMax < 0) return 0;
    if (load<i32>(at) == value) continue;
    for (let to = (last += 4); to > at; to -= 4) store<i32>(to, load<i32>(to - 4));
    store<i32>(at, value);
  }
  return <i32>((last - start) >> 2) + 1;
}

/** A stable sort by the 16 bits from `shift` on. */
function sortByHalf(start: usize, end: usize, shift: i32): void {
  const high = buckets + BUCKETS_BYTES;
  memory.fill(buckets, 0, 2 * BUCKETS_BYTES);
  for (let at = start; at < end; at += 4) {
    const value = load<i32>(at);
    advance(bucketOf(buckets, value, shift));
    advance(bucketOf(high, value, shift + 8));
  }
  // Each bucket's size becomes the address of its next value.
  for (let bucket = buckets, nextLow = end, nextHigh = start; bucket < high; bucket += 4) {
    const lowSize = load<usize>(bucket);
    const highSize = load<usize>(bucket, BUCKETS_BYTES);
    store<usize>(bucket, nextLow);
    store<usize>(bucket, nextHigh, BUCKETS_BYTES);
    nextLow += lowSize;
    nextHigh += highSize;
  }
  scatter(start, end, buckets, shift);
  scatter(end, end + (end - start), high, shift + 8);
}

/** Takes four values at a time, since a load may have to wait for the addresses of all earlier stores. */
function scatter(at: usize, end: usize, table: usize, shift: i32): void {
  for (; at + 16 <= end; at += 16) {
    const a = load<i32>(at);
    const b = load<i32>(at, 4);
    const c = load<i32>(at, 8);
    const d = load<i32>(at, 12);
    const toA = advance(bucketOf(table, a, shift));
    const toB = advance(bucketOf(table, b, shift));
    const toC = advance(bucketOf(table, c, shift));
    const toD = advance(bucketOf(table, d, shift));
    store<i32>(toA, a);
    store<i32>(toB, b);
    store<i32>(toC, c);
    store<i32>(toD, d);
  }
  for (; at < end; at += 4) store<i32>(advance(bucketOf(table, load<i32>(at), shift)), load<i32>(at));
}

/** Flipping the sign bit puts negative values first. */
function bucketOf(table: usize, value: i32, shift: i32): usize {
  return table + ((((value ^ i32.MIN_VALUE) >>> shift) & 255) << 2);
}

/** Adds the size of a value to a bucket, and returns what it held. */
function advance(bucket: usize): usize {
  const before = load<usize>(bucket);
  store<usize>(bucket, before + 4);
  return before;
}
