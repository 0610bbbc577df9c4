// The stored form of a set of ids. As in Roaring, the ids that share their high 48 bits, the key, make a container.
// Containers follow one another by ascending key:
//
//   varint    2 * (the keys skipped since the last container) + (1 if it has several ids)
//   varint    if it has several: their number
//   bytes     up to 4,096 ids: their low 16 bits, ascending and little-endian. More: 65,536 bits
//
// The ids 5, 7 and 131,073 are   01 02 05 00 07 00   02 01 00
//
// Roaring's own format spends 22 bytes on an id that is alone in its high 32 bits, as random ids are, and its
// libraries an object or two. Here such an id takes 9 bytes at most, and 7 among a million others.
import { damaged } from "../errors.ts";
import { countBits } from "../kernel.ts";

const { floor } = Math;

export const KEY_BITS = 48;
/** The key of a cursor that is past the last container. */
export const END = 2 ** KEY_BITS;
export const CONTAINER_IDS = 65_536;
export const BITSET_BYTES = CONTAINER_IDS / 8;
/** With more ids than this, bits are smaller. */
export const LIST_IDS_MAX = 4096;

const HEAD_BYTES_MAX = 10;
/** Below this, a loop is quicker than making a view to copy from. */
const SHORT_BYTES = 48;
const CONTAINERS_PER_MARK = 16;
const UNMARKED_BYTES_MAX = 256;
const EXACT_FIT_BYTES_MAX = 65_536;

/** Places to start reading from: every so many containers' keys, and where the next begins. */
interface Marks {
  readonly keys: Float64Array;
  readonly ends: Uint32Array;
}

/** Made when a sequence is first searched. Sequences never change. */
const marksBySequence = new WeakMap<Uint8Array, Marks>();

export function bytesFor(count: number): number {
  return count > LIST_IDS_MAX ? BITSET_BYTES : 2 * count;
}

export function lowAt(bytes: Uint8Array, at: number): number {
  return bytes[at]! | (bytes[at + 1]! << 8);
}

/** Stands on one container of a sequence. */
export class Cursor {
  readonly bytes: Uint8Array;
  key = -1;
  count = 0;
  /** Of its ids, in `bytes`. */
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

  /** Moves on to the first container with this key or a higher one. */
  seek(key: number): void {
    for (let steps = 0; this.key < key; steps++) {
      if (steps === CONTAINERS_PER_MARK && this.bytes.length > UNMARKED_BYTES_MAX) this.#jumpTowards(key);
      this.next();
    }
  }

  #jumpTowards(key: number): void {
    const { keys, ends } = marksOf(this.bytes);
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

function marksOf(sequence: Uint8Array): Marks {
  let marks = marksBySequence.get(sequence);
  if (marks) return marks;
  const [keys, ends]: [number[], number[]] = [[], []];
  for (let cursor = new Cursor(sequence), i = 0; cursor.key < END; cursor.next()) {
    if (i++ % CONTAINERS_PER_MARK !== 0) continue;
    keys.push(cursor.key);
    ends.push(cursor.end);
  }
  marks = { keys: new Float64Array(keys), ends: new Uint32Array(ends) };
  marksBySequence.set(sequence, marks);
  return marks;
}

/** Makes a sequence from containers, which must come by ascending key. */
export class Writer {
  length = 0;
  #bytes: Uint8Array;
  #key = -1;

  constructor(expectedBytes = 0) {
    this.#bytes = new Uint8Array(expectedBytes + HEAD_BYTES_MAX);
  }

  /** `lows` ascend. */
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

  /** A container whose ids are in their stored form at `start`. */
  addStored(key: number, count: number, source: Uint8Array, start: number): void {
    this.#head(key, count, bytesFor(count));
    this.#append(source, start, start + bytesFor(count));
  }

  /** Moves the cursor past its container and the further ones below `limit`, and adds them. */
  take(cursor: Cursor, limit: number): void {
    const { key, count, start, bytes } = cursor;
    // Nothing can follow, so the last key needn't be found.
    if (limit === END) cursor.end = bytes.length;
    let last, end;
    do {
      last = cursor.key;
      end = cursor.end;
      cursor.next();
    } while (cursor.key < limit);
    // Only the first head depends on what went before.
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

/** Whether the stored form at `start` holds just `count` ids. */
export function holdsExactly(count: number, bytes: Uint8Array, start: number): boolean {
  const end = start + bytesFor(count);
  if (end > bytes.length) return false;
  if (count > LIST_IDS_MAX) return countBits(bytes.subarray(start, end)) === count;
  for (let at = start + 2; at < end; at += 2) if (lowAt(bytes, at) <= lowAt(bytes, at - 2)) return false;
  return true;
}

/** Refuses all but the one spelling that a set has. */
export function checkSequence(bytes: Uint8Array): void {
  const cursor = new Cursor(bytes);
  for (let head = 0, last = -1; head < bytes.length; cursor.next()) {
    const { key, count, start } = cursor;
    const headBytes = varintBytes(2 * (key - last - 1)) + (count > 1 ? varintBytes(count) : 0);
    if (!(key < END && count >= 1 && count <= CONTAINER_IDS && start - head === headBytes))
      throw damaged("bitmap", "a container's head is malformed");
    if (!holdsExactly(count, bytes, start))
      throw damaged("bitmap", "a container doesn't hold the ids that it claims");
    last = key;
    head = cursor.end;
  }
}

function varintBytes(value: number): number {
  let bytes = 1;
  for (let limit = 128; value >= limit && bytes < HEAD_BYTES_MAX; limit *= 128) bytes++;
  return bytes;
}
