// The stored form of a set of ids. As in Roaring, the ids that share their high 48 bits, the key, make a container.
// Containers follow one another by ascending key:
//
//   varint    2 * (the keys skipped since the last container) + (1 if it has several ids)
//   varint    if it has several: their number
//   bytes     up to 4,096 ids: their low 16 bits, ascending and little-endian. More: 65,536 bits
//
// The ids 5, 7 and 131,073 are   01 02 05 00 07 00   02 01 00
//
// Roaring's own format spends 22 bytes on an id that shares its high 32 bits with no other, as is usual for random ids,
// and its libraries add an object or two. Here such an id takes 9 bytes at most, and 7 among a million others.
import { damaged } from "../errors.ts";
import { countBits } from "../kernel.ts";

export const KEY_BITS = 48;
/** The key of a reader that is past the last container. */
export const END = 2 ** KEY_BITS;
export const CONTAINER_IDS = 65_536;
export const BITSET_BYTES = CONTAINER_IDS / 8;
/** With more ids than this, a bitset is smaller than a list. */
export const LIST_IDS_MAX = 4096;

const HEAD_BYTES_MAX = 10;
/** What the first four bytes of a varint hold, and the next three. */
const LOW_BITS = 28;
const HIGH_BITS = 21;
const LOW_LIMIT = 2 ** LOW_BITS;
/** Up to this length, copying in a loop is faster than creating a view to copy from. */
const SHORT_BYTES = 48;
const INDEX_INTERVAL = 16;
const UNINDEXED_BYTES_MAX = 256;
const EXACT_FIT_BYTES_MAX = 65_536;

/** A sparse index of a sequence: the key and the end offset of one container in every few. */
interface SkipIndex {
  readonly keys: Float64Array;
  readonly ends: Uint32Array;
}

/** An index is built when its sequence is first searched, and stays valid because sequences are immutable. */
const skipIndexes = new WeakMap<Uint8Array, SkipIndex>();

export function bytesFor(count: number): number {
  return count > LIST_IDS_MAX ? BITSET_BYTES : 2 * count;
}

export function lowAt(bytes: Uint8Array, at: number): number {
  return bytes[at]! | (bytes[at + 1]! << 8);
}

/** Iterates over the containers of a sequence. Its fields describe the current container. */
export class SequenceReader {
  readonly bytes: Uint8Array;
  key = -1;
  count = 0;
  /** The range of the container's ids in `bytes`. */
  start = 0;
  end = 0;

  constructor(bytes: Uint8Array) {
    this.bytes = bytes;
    this.next();
  }

  next(): void {
    const { bytes } = this;
    let at = this.end;
    if (at >= bytes.length) {
      this.key = END;
      return;
    }
    // The 49 bits of the first varint are gathered in two integers, which is several times as fast as in a double.
    let byte = bytes[at++]!;
    let low = byte & 127;
    let high = 0;
    for (let shift = 7; byte >= 128 && shift < LOW_BITS; shift += 7)
      low |= ((byte = bytes[at++]!) & 127) << shift;
    for (let shift = 0; byte >= 128 && shift < HIGH_BITS; shift += 7)
      high |= ((byte = bytes[at++]!) & 127) << shift;
    this.key += high * (LOW_LIMIT / 2) + (low >> 1) + 1;
    let count = 1;
    if (low & 1) {
      count = (byte = bytes[at++]!) & 127;
      for (let shift = 7; byte >= 128 && shift < HIGH_BITS; shift += 7)
        count |= ((byte = bytes[at++]!) & 127) << shift;
    }
    this.count = count;
    this.start = at;
    this.end = at + bytesFor(count);
  }

  /** Advances to the first container with this key or a higher one. It uses the index only after `stepsMax` steps. */
  seek(key: number, stepsMax = INDEX_INTERVAL): void {
    for (let steps = 0; this.key < key; steps++) {
      if (steps === stepsMax && this.bytes.length > UNINDEXED_BYTES_MAX) this.#jumpTowards(key);
      this.next();
    }
  }

  #jumpTowards(key: number): void {
    const { keys, ends } = skipIndexOf(this.bytes);
    let below = 0;
    for (let above = keys.length; above - below > 1;) {
      const middle = (below + above) >>> 1;
      if (keys[middle]! < key) below = middle;
      else above = middle;
    }
    if (keys[below]! <= this.key) return;
    this.key = keys[below]!;
    this.end = ends[below]!;
  }
}

function skipIndexOf(sequence: Uint8Array): SkipIndex {
  let index = skipIndexes.get(sequence);
  if (index) return index;
  const [keys, ends]: [number[], number[]] = [[], []];
  for (let reader = new SequenceReader(sequence), i = 0; reader.key < END; reader.next()) {
    if (i++ % INDEX_INTERVAL !== 0) continue;
    keys.push(reader.key);
    ends.push(reader.end);
  }
  index = { keys: new Float64Array(keys), ends: new Uint32Array(ends) };
  skipIndexes.set(sequence, index);
  return index;
}

/** Builds a sequence from containers, which must be added in ascending key order. */
export class SequenceWriter {
  length = 0;
  #bytes: Uint8Array;
  #key = -1;

  constructor(expectedBytes = 0) {
    this.#bytes = new Uint8Array(expectedBytes + HEAD_BYTES_MAX);
  }

  /** Adds a container, given the low 16 bits of its ids in ascending order. */
  addList(key: number, lows: Uint16Array, count: number): void {
    if (count === 0) return;
    this.#head(key, count, bytesFor(count));
    const [bytes, start] = [this.#bytes, this.length];
    if (count > LIST_IDS_MAX) {
      for (let i = 0; i < count; i++) bytes[start + (lows[i]! >> 3)]! |= 1 << (lows[i]! & 7);
    } else {
      for (let i = 0; i < count; i++) {
        bytes[start + 2 * i] = lows[i]!;
        bytes[start + 2 * i + 1] = lows[i]! >> 8;
      }
    }
    this.length += bytesFor(count);
  }

  /** Adds a container whose ids are already serialized, at `start` in `source`. */
  addStored(key: number, count: number, source: Uint8Array, start: number): void {
    this.#head(key, count, bytesFor(count));
    this.#append(source, start, start + bytesFor(count));
  }

  /**
   * Copies the reader's container and the next ones with keys below `limit`, and advances the reader past them. It stops
   * early once it has copied `bytesMax`.
   */
  take(reader: SequenceReader, limit: number, bytesMax = Infinity): void {
    const { key, count, start, bytes } = reader;
    // No container can be added after these, so there is no need to find the last key.
    if (limit === END && bytes.length - start < bytesMax) reader.end = bytes.length;
    let last, end;
    do {
      last = reader.key;
      end = reader.end;
      reader.next();
    } while (reader.key < limit && end - start < bytesMax);
    // Only the first container's header depends on the preceding key. The rest is copied unchanged.
    this.#head(key, count, end - start);
    this.#append(bytes, start, end);
    this.#key = last;
  }

  finish(): Uint8Array {
    const room = this.#bytes.length;
    const isWorthCopying = room <= EXACT_FIT_BYTES_MAX || this.length < room * 0.9;
    return isWorthCopying ? this.#bytes.slice(0, this.length) : this.#bytes.subarray(0, this.length);
  }

  #head(key: number, count: number, followingBytes: number): void {
    const needed = this.length + HEAD_BYTES_MAX + followingBytes;
    if (needed > this.#bytes.length) {
      const larger = new Uint8Array(Math.max(needed, 2 * this.#bytes.length));
      larger.set(this.#bytes);
      this.#bytes = larger;
    }
    this.#varint(2 * (key - this.#key - 1) + (count > 1 ? 1 : 0));
    if (count > 1) this.#varint(count);
    this.#key = key;
  }

  #varint(value: number): void {
    const bytes = this.#bytes;
    let at = this.length;
    let rest = value & (LOW_LIMIT - 1);
    if (value >= LOW_LIMIT) {
      for (const end = at + LOW_BITS / 7; at < end; rest >>= 7) bytes[at++] = rest | 128;
      rest = (value / LOW_LIMIT) | 0;
    }
    for (; rest >= 128; rest >>= 7) bytes[at++] = rest | 128;
    bytes[at] = rest;
    this.length = at + 1;
  }

  #append(source: Uint8Array, start: number, end: number): void {
    const [bytes, shift] = [this.#bytes, this.length - start];
    if (end - start > SHORT_BYTES) bytes.set(source.subarray(start, end), this.length);
    else for (let at = start; at < end; at++) bytes[at + shift] = source[at]!;
    this.length += end - start;
  }
}

/** Whether the serialized container at `start` holds exactly `count` ids. */
export function holdsExactly(count: number, bytes: Uint8Array, start: number): boolean {
  const end = start + bytesFor(count);
  if (end > bytes.length) return false;
  if (count > LIST_IDS_MAX) return countBits(bytes.subarray(start, end)) === count;
  for (let at = start + 2; at < end; at += 2) if (lowAt(bytes, at) <= lowAt(bytes, at - 2)) return false;
  return true;
}

/** Returns the number of ids. Throws unless the bytes are the canonical serialization of some set. */
export function checkSequence(bytes: Uint8Array): number {
  const reader = new SequenceReader(bytes);
  let ids = 0;
  for (let head = 0; head < bytes.length; reader.next()) {
    const { key, count, start } = reader;
    const countAt = start - (count === 1 ? 0 : count < 1 << 7 ? 1 : count < 1 << 14 ? 2 : 3);
    const hasCount = (bytes[head]! & 1) === 1;
    const isCanonical =
      (!hasCount || (count > 1 && endsVarint(bytes[start - 1]!))) &&
      (countAt - head === 1 || endsVarint(bytes[countAt - 1]!));
    if (!(isCanonical && key < END && count <= CONTAINER_IDS))
      throw damaged("bitmap", "a container's head is malformed");
    if (!holdsExactly(count, bytes, start))
      throw damaged("bitmap", "a container doesn't hold the ids that it claims");
    ids += count;
    head = reader.end;
  }
  return ids;
}

/** A varint that ends in 0 is longer than it must be, and one that ends in 128 or more is too long to be read. */
function endsVarint(byte: number): boolean {
  return byte > 0 && byte < 128;
}

export function countIds(sequence: Uint8Array): number {
  let ids = 0;
  for (const reader = new SequenceReader(sequence); reader.key < END; reader.next()) ids += reader.count;
  return ids;
}
