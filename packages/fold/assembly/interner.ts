import { Bytes, copyLoosely, equalBytes, partialWord } from "./bytes";
import { random } from "./host";

const BUCKETS_MIN = 64;

// Events choose the texts. With a hash that they could predict, they could put them all in one bucket.
const SEED = randomWord();
const FIRST_MULTIPLIER = randomWord() | 1;
const SECOND_MULTIPLIER = randomWord() | 1;

/** Followed by its text. */
class Entry {
  hash: u32;
  id: i32;
  length: i32;
}

const ENTRY_BYTES = <i32>offsetof<Entry>();

/** Numbers texts from 0, in the order of their first appearance. Open addressing, at most half full. */
export class Interner {
  count: i32 = 0;
  private readonly entries: Bytes = new Bytes();
  /** The offset in `entries` of each text, just past its Entry; 0 in an empty bucket. */
  private readonly buckets: Bytes = new Bytes();
  private mask: u32 = 0;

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
    const hash = hashOf(start, length);
    const bucket = this.bucketOf(hash, start, length);
    const offset = load<i32>(bucket);
    return offset != 0 ? this.entryBefore(offset).id : this.insert(bucket, hash, start, length);
  }

  /** The bucket that holds the text, or the empty one where it belongs. */
  private bucketOf(hash: u32, start: usize, length: i32): usize {
    let index = hash;
    while (true) {
      const bucket = this.buckets.start + (index++ & this.mask) * 4;
      const offset = load<i32>(bucket);
      if (offset == 0) return bucket;
      const entry = this.entryBefore(offset);
      if (entry.hash != hash || entry.length != length) continue;
      if (equalBytes(this.entries.start + offset, start, length)) return bucket;
    }
  }

  private insert(bucket: usize, hash: u32, start: usize, length: i32): i32 {
    const offset = this.entries.length + ENTRY_BYTES;
    copyLoosely(this.entries.extend(ENTRY_BYTES + length) + ENTRY_BYTES, start, length);
    store<i32>(bucket, offset);
    const entry = this.entryBefore(offset);
    entry.hash = hash;
    entry.id = this.count++;
    entry.length = length;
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
