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

const { floor } = Math;

export const KEY_BITS = 48;
/** The key of a reader that is past the last container. */
export const END = 2 ** KEY_BITS;
export const CONTAINER_IDS = 65_536;
export const BITSET_BYTES = CONTAINER_IDS / 8;
/** With more ids than this, a bitset is smaller than a list. */
export const LIST_IDS_MAX = 4096;

const HEAD_BYTES_MAX = 10;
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
    if (this.end >= this.bytes.length) {
      this.key = END;
      return;
    }
    const several = this.bytes[this.end]! & 1;
    this.key += (this.#varint() - several) / 2 + 1;
    this.count = several ? this.#varint() : 1;
    this.start = this.end;
    this.end += bytesFor(this.count);
  }

  /** Advances to the first container with this key or a higher one. */
  seek(key: number): void {
    for (let steps = 0; this.key < key; steps++) {
      if (steps === INDEX_INTERVAL && this.bytes.length > UNINDEXED_BYTES_MAX) this.#jumpTowards(key);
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

  #varint(): number {
    let value = 0;
    for (let scale = 1; ; scale *= 128) {
      const byte = this.bytes[this.end++] ?? 0;
      value += (byte & 127) * scale;
      if (byte < 128) return value;
    }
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

  /** Copies the reader's container and the next ones with keys below `limit`, and advances the reader past them. */
  take(reader: SequenceReader, limit: number): void {
    const { key, count, start, bytes } = reader;
    // No container can be added after these, so there is no need to find the last key.
    if (limit === END) reader.end = bytes.length;
    let last, end;
    do {
      last = reader.key;
      end = reader.end;
      reader.next();
    } while (reader.key < limit);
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
    for (; value >= 128; value = floor(value / 128)) this.#bytes[this.length++] = value | 128;
    this.#bytes[this.length++] = value;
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

/** Throws unless the bytes are the canonical serialization of some set. */
export function checkSequence(bytes: Uint8Array): void {
  const reader = new SequenceReader(bytes);
  for (let head = 0, last = -1; head < bytes.length; reader.next()) {
    const { key, count, start } = reader;
    const headBytes = varintBytes(2 * (key - last - 1)) + (count > 1 ? varintBytes(count) : 0);
    if (!(key < END && count >= 1 && count <= CONTAINER_IDS && start - head === headBytes))
      throw damaged("bitmap", "a container's head is malformed");
    if (!holdsExactly(count, bytes, start))
      throw damaged("bitmap", "a container doesn't hold the ids that it claims");
    last = key;
    head = reader.end;
  }
}

function varintBytes(value: number): number {
  let bytes = 1;
  for (let limit = 128; value >= limit && bytes < HEAD_BYTES_MAX; limit *= 128) bytes++;
  return bytes;
}
