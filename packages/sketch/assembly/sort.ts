// Sorting for sparse tokens. A radix sort takes linear time whatever the keys are.

/** With fewer values than this, clearing and summing the buckets costs more than an insertion sort. */
const RADIX_COUNT_MIN = 40;
const BUCKETS_BYTES: usize = 256 * 4;
const buckets = memory.data(<i32>BUCKETS_BYTES, 16);

/** Sorts signed 32-bit values, drops duplicates, and returns how many remain. Uses equal space after the values. */
export function sortDistinct(start: usize, count: i32): i32 {
  if (count == 0) return 0;
  const bytes = (<usize>count) << 2;
  const end = start + bytes;
  if (count < RADIX_COUNT_MIN) {
    insertionSort(start, end);
  } else {
    sortByDigit(start, end, bytes, 0);
    sortByDigit(end, start, bytes, 8);
    sortByDigit(start, end, bytes, 16);
    sortByDigit(end, start, bytes, 24);
  }
  let last = start;
  for (let at = start + 4; at < end; at += 4) {
    const value = load<i32>(at);
    if (value != load<i32>(last)) last += 4;
    store<i32>(last, value);
  }
  return <i32>((last - start) >> 2) + 1;
}

function insertionSort(start: usize, end: usize): void {
  for (let next = start + 4; next < end; next += 4) {
    const value = load<i32>(next);
    let at = next;
    for (; at > start && load<i32>(at - 4) > value; at -= 4) store<i32>(at, load<i32>(at - 4));
    store<i32>(at, value);
  }
}

/** Flipping the sign bit puts negative values first. */
function bucketOf(value: i32, shift: i32): usize {
  return buckets + ((((value ^ i32.MIN_VALUE) >>> shift) & 255) << 2);
}

function sortByDigit(from: usize, to: usize, bytes: usize, shift: i32): void {
  memory.fill(buckets, 0, BUCKETS_BYTES);
  for (let at = from; at < from + bytes; at += 4) {
    const bucket = bucketOf(load<i32>(at), shift);
    store<usize>(bucket, load<usize>(bucket) + 4);
  }
  // Each bucket's size becomes the address of its next value.
  for (let bucket = buckets, next = to; bucket < buckets + BUCKETS_BYTES; bucket += 4) {
    const size = load<usize>(bucket);
    store<usize>(bucket, next);
    next += size;
  }
  for (let at = from; at < from + bytes; at += 4) {
    const value = load<i32>(at);
    const bucket = bucketOf(value, shift);
    const target = load<usize>(bucket);
    store<i32>(target, value);
    store<usize>(bucket, target + 4);
  }
}
