import { Bytes, copyWithOverrun } from "./bytes";
import { random } from "./host";

const BUCKETS_MIN = 64;
/** A smaller table stays in the CPU cache, and needs no prefetches. */
const CACHED_BYTES_MAX = 32 * 1024;

// The strings come from events. With a predictable hash, crafted events could put them all in one bucket.
const SEED = randomWord();
const FIRST_MULTIPLIER = randomWord() | 1;
const SECOND_MULTIPLIER = randomWord() | 1;
/** Strings are read in blocks of this size, so that the lengths of short ones cause no branches. */
const BLOCK_BYTES = 32;
const BLOCK_KEY = memory.data(BLOCK_BYTES, 16);
for (let i = 0; i < BLOCK_BYTES; i += 8) store<u64>(BLOCK_KEY + i, randomWord());
/** A block of ones, and then one of zeros. */
const MASKS = memory.data(2 * BLOCK_BYTES, 16);
memory.fill(MASKS, 0xff, BLOCK_BYTES);

/** The header of a string, whose bytes follow it in memory. */
export class Entry {
  hash: u32;
  id: i32;
  length: i32;

  get text(): usize {
    return changetype<usize>(this) + ENTRY_BYTES;
  }

  /** The entries of a list are adjacent in memory. */
  get next(): Entry {
    return changetype<Entry>(this.text + this.length);
  }
}

export const ENTRY_BYTES = <i32>offsetof<Entry>();

/** Appends a copy of a string to a list of entries. */
export function addEntry(list: Bytes, start: usize, length: i32): Entry {
  const entry = changetype<Entry>(list.extend(ENTRY_BYTES + length));
  entry.length = length;
  copyWithOverrun(entry.text, start, length);
  return entry;
}

/** Numbers strings from 0, in order of first appearance. The table has open addressing and is at most half full. */
export class Interner {
  count: i32 = 0;
  private readonly entries: Bytes = new Bytes();
  /** Each bucket holds the offset in `entries` of a string's bytes, just past its Entry, or 0 if it is empty. */
  private readonly buckets: Bytes = new Bytes();
  private mask: u32 = 0;
  /** This value is never read. Storing it keeps the compiler from dropping the prefetches in `internAll`. */
  private prefetched: i32 = 0;

  constructor() {
    this.clear();
  }

  get byteLength(): i32 {
    return this.entries.length + this.buckets.length;
  }

  clear(): void {
    // The table is likely to reach the same size again, and growing there by doubling would rehash each string twice.
    const bucketCount = max(BUCKETS_MIN, 2 << (32 - clz(this.count)));
    this.count = this.entries.length = 0;
    this.rebuild(bucketCount);
  }

  has(start: usize, length: i32): bool {
    return load<i32>(this.bucketOf(hashOf(start, length), start, length)) != 0;
  }

  intern(start: usize, length: i32): i32 {
    return this.idOf(hashOf(start, length), start, length);
  }

  /**
   * Sets the ids of a short list of entries. A lookup misses the CPU cache twice, so this first prefetches all the
   * buckets and then their entries, in loops so short that the processor overlaps the fetches.
   */
  internAll(first: Entry, count: i32): void {
    for (let i = 0, entry = first; i < count; i++, entry = entry.next)
      entry.hash = hashOf(entry.text, entry.length);
    let read = 0;
    if (this.byteLength > CACHED_BYTES_MAX) {
      for (let i = 0, entry = first; i < count; i++, entry = entry.next)
        read ^= load<i32>(this.bucketAt(entry.hash));
      for (let i = 0, entry = first; i < count; i++, entry = entry.next) {
        const known = this.entryBefore(load<i32>(this.bucketAt(entry.hash)));
        read ^= known.hash ^ load<i32>(known.text + 16);
      }
    }
    this.prefetched = read;
    for (let i = 0, entry = first; i < count; i++, entry = entry.next)
      entry.id = this.idOf(entry.hash, entry.text, entry.length);
  }

  @inline
  private idOf(hash: u32, start: usize, length: i32): i32 {
    const bucket = this.bucketOf(hash, start, length);
    const offset = load<i32>(bucket);
    return offset != 0 ? this.entryBefore(offset).id : this.insert(bucket, hash, start, length);
  }

  private bucketAt(index: u32): usize {
    return this.buckets.start + (index & this.mask) * 4;
  }

  /** Returns the bucket that holds the string, or the empty bucket where it belongs. */
  @inline
  private bucketOf(hash: u32, start: usize, length: i32): usize {
    let index = hash;
    while (true) {
      const bucket = this.bucketAt(index++);
      const offset = load<i32>(bucket);
      if (offset == 0) return bucket;
      const entry = this.entryBefore(offset);
      if (entry.hash != hash || entry.length != length) continue;
      if (equalBlocks(this.entries.start + offset, start, length)) return bucket;
    }
  }

  private insert(bucket: usize, hash: u32, start: usize, length: i32): i32 {
    store<i32>(bucket, this.entries.length + ENTRY_BYTES);
    const entry = addEntry(this.entries, start, length);
    entry.hash = hash;
    entry.id = this.count++;
    if (<u32>this.count * 2 > this.mask) this.rebuild((this.mask + 1) * 2);
    return entry.id;
  }

  private rebuild(bucketCount: i32): void {
    memory.fill(this.buckets.reset(bucketCount * 4), 0, bucketCount * 4);
    this.mask = bucketCount - 1;
    for (let id = 0, offset = ENTRY_BYTES; id < this.count; id++) {
      const entry = this.entryBefore(offset);
      store<i32>(this.bucketOf(entry.hash, this.entries.start + offset, entry.length), offset);
      offset += entry.length + ENTRY_BYTES;
    }
  }

  private entryBefore(offset: i32): Entry {
    return changetype<Entry>(this.entries.start + offset - ENTRY_BYTES);
  }
}

function hashOf(at: usize, length: i32): u32 {
  let hash = SEED * (<u64>length + 1);
  for (; length > BLOCK_BYTES; length -= BLOCK_BYTES, at += BLOCK_BYTES)
    hash = mix(hash ^ hashBlock(at, BLOCK_BYTES));
  return <u32>mix(hash ^ hashBlock(at, length));
}

/** UMAC's universal hash NH, of a block's first `length` bytes. */
function hashBlock(at: usize, length: i32): u64 {
  const mask = MASKS + BLOCK_BYTES - length;
  const low = i32x4.add(v128.and(v128.load(at), v128.load(mask)), v128.load(BLOCK_KEY));
  const high = i32x4.add(v128.and(v128.load(at, 16), v128.load(mask, 16)), v128.load(BLOCK_KEY, 16));
  const sums = i64x2.add(i64x2.extmul_low_i32x4_u(low, high), i64x2.extmul_high_i32x4_u(low, high));
  return i64x2.extract_lane(sums, 0) + i64x2.extract_lane(sums, 1);
}

function equalBlocks(a: usize, b: usize, length: i32): bool {
  while (true) {
    const low = i8x16.bitmask(i8x16.eq(v128.load(a), v128.load(b)));
    const high = i8x16.bitmask(i8x16.eq(v128.load(a, 16), v128.load(b, 16)));
    const equal = ctz(~(low | (high << 16)));
    if (equal >= length) return true;
    if (equal < BLOCK_BYTES) return false;
    a += BLOCK_BYTES;
    b += BLOCK_BYTES;
    length -= BLOCK_BYTES;
  }
}

/** Mixes in two rounds: after only one, a flipped top bit would have the same effect whatever the multiplier. */
function mix(word: u64): u64 {
  word *= FIRST_MULTIPLIER;
  word = (word ^ (word >> 32)) * SECOND_MULTIPLIER;
  return word ^ (word >> 32);
}

function randomWord(): u64 {
  return ((<u64>random()) << 32) | (<u32>random());
}
