import { Bytes, copyLoosely, equalBytes, partialWord } from "./bytes";
import { random } from "./host";

const BUCKETS_MIN = 64;

// Events choose the texts. With a hash that they could predict, they could put them all in one bucket.
const SEED = randomWord();
const FIRST_MULTIPLIER = randomWord() | 1;
const SECOND_MULTIPLIER = randomWord() | 1;

/** Followed by its text. */
export class Entry {
  hash: u32;
  id: i32;
  length: i32;

  get text(): usize {
    return changetype<usize>(this) + ENTRY_BYTES;
  }

  /** In a list, entries stand side by side. */
  get next(): Entry {
    return changetype<Entry>(this.text + this.length);
  }
}

export const ENTRY_BYTES = <i32>offsetof<Entry>();

/** Adds a copy of a text to a list of entries. */
export function addEntry(list: Bytes, start: usize, length: i32): Entry {
  const entry = changetype<Entry>(list.extend(ENTRY_BYTES + length));
  entry.length = length;
  copyLoosely(entry.text, start, length);
  return entry;
}

/** Numbers texts from 0, in the order of their first appearance. Open addressing, at most half full. */
export class Interner {
  count: i32 = 0;
  private readonly entries: Bytes = new Bytes();
  /** The offset in `entries` of each text, just past its Entry; 0 in an empty bucket. */
  private readonly buckets: Bytes = new Bytes();
  private mask: u32 = 0;
  /** Means nothing; it keeps the compiler from dropping the reads in `internAll`. */
  private prefetched: i32 = 0;

  constructor() {
    this.clear();
  }

  get byteLength(): i32 {
    return this.entries.length + this.buckets.length;
  }

  clear(): void {
    // The next round will likely have as many, and growing there by doubling would hash them all twice more.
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
   * Sets the ids of a short list of entries. A lookup misses the cache twice, so first it reads all the buckets,
   * and then what they point to, in loops so short that the processor fetches many at once.
   */
  internAll(first: Entry, count: i32): void {
    let read = 0;
    for (let i = 0, entry = first; i < count; i++, entry = entry.next)
      entry.hash = hashOf(entry.text, entry.length);
    for (let i = 0, entry = first; i < count; i++, entry = entry.next)
      read ^= load<i32>(this.bucketAt(entry.hash));
    for (let i = 0, entry = first; i < count; i++, entry = entry.next) {
      const known = this.entryBefore(load<i32>(this.bucketAt(entry.hash)));
      read ^= known.hash ^ load<i32>(known.text + 16);
    }
    this.prefetched = read;
    for (let i = 0, entry = first; i < count; i++, entry = entry.next)
      entry.id = this.idOf(entry.hash, entry.text, entry.length);
  }

  private idOf(hash: u32, start: usize, length: i32): i32 {
    const bucket = this.bucketOf(hash, start, length);
    const offset = load<i32>(bucket);
    return offset != 0 ? this.entryBefore(offset).id : this.insert(bucket, hash, start, length);
  }

  private bucketAt(index: u32): usize {
    return this.buckets.start + (index & this.mask) * 4;
  }

  /** The bucket that holds the text, or the empty one where it belongs. */
  private bucketOf(hash: u32, start: usize, length: i32): usize {
    let index = hash;
    while (true) {
      const bucket = this.bucketAt(index++);
      const offset = load<i32>(bucket);
      if (offset == 0) return bucket;
      const entry = this.entryBefore(offset);
      if (entry.hash != hash || entry.length != length) continue;
      if (equalBytes(this.entries.start + offset, start, length)) return bucket;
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
  for (; length >= 8; length -= 8) {
    hash = mix(hash ^ load<u64>(at));
    at += 8;
  }
  return <u32>mix(hash ^ partialWord(at, length));
}

/** Two rounds: after one, a flipped top bit would have the same effect whatever the multiplier. */
function mix(word: u64): u64 {
  word *= FIRST_MULTIPLIER;
  word = (word ^ (word >> 32)) * SECOND_MULTIPLIER;
  return word ^ (word >> 32);
}

function randomWord(): u64 {
  return ((<u64>random()) << 32) | (<u32>random());
}
