// Ids with their timestamps, in the layout of a stored block. Each entry is, with little-endian numbers:
//
//   timestamp (f64) | id length (u32) | id
//
// An id has several entries if it came again after more than `within`.
import { SketchdError } from "@sketchd/core";

const LENGTH_AT = 8;
const ID_AT = 12;
/** Larger blocks make fewer rows to write, and smaller ones less to read for a copy. A longer entry is a block alone. */
const BLOCK_BYTES = 2048;

const { imul } = Math;

export function viewOf(bytes: Uint8Array): DataView {
  return new DataView(bytes.buffer, bytes.byteOffset, bytes.length);
}

/** A list's entries [from, to), and a view of their bytes. */
interface Block {
  readonly from: number;
  readonly to: number;
  readonly bytes: Uint8Array;
}

export class IdList {
  #bytes: Uint8Array;
  #view: DataView;
  /** Where each entry starts, and then where the last one ends. */
  readonly #starts = [0];
  /** Two for each entry. They are never stored, so the hash function may change. */
  readonly #hashes: number[] = [];

  /** An empty list that writes into `room` until it outgrows it. */
  constructor(room: Uint8Array = new Uint8Array(0)) {
    this.#bytes = room;
    this.#view = viewOf(room);
  }

  static ofBlock(block: Uint8Array): IdList {
    const ids = new IdList(block);
    for (let start = 0; start < block.length; start = ids.byteLength) {
      const room = block.length - start - ID_AT;
      if (room < 0 || ids.#idLength(start) > room)
        throw new SketchdError("unreadable", "a block of dedupe's ids is cut short");
      ids.#noteEntry(start);
    }
    return ids;
  }

  /** The bytes that so many ids take, which have `idBytes` in all. */
  static bytesFor(count: number, idBytes: number): number {
    return count * ID_AT + idBytes;
  }

  get length(): number {
    return this.#starts.length - 1;
  }

  get byteLength(): number {
    return this.#starts[this.length]!;
  }

  /** Appends the id that is the `length` bytes of `source` from `at` on. */
  push(source: DataView, at: number, length: number, timestamp: number): void {
    const start = this.byteLength;
    if (start + ID_AT + length > this.#bytes.length) this.#grow(start + ID_AT + length);
    const view = this.#view;
    view.setFloat64(start, timestamp, true);
    view.setUint32(start + LENGTH_AT, length, true);
    const to = start + ID_AT;
    // For an id of the usual size, this is faster than making a view to copy from.
    let done = 0;
    for (; done + 4 <= length; done += 4) view.setInt32(to + done, source.getInt32(at + done, true), true);
    for (; done < length; done++) view.setUint8(to + done, source.getUint8(at + done));
    this.#noteEntry(start);
  }

  pushFrom(other: IdList, index: number): void {
    const start = other.#starts[index]!;
    this.push(other.#view, start + ID_AT, other.#idLength(start), other.timestamp(index));
  }

  /** Removes the entries that have a mark. */
  remove(marks: Uint8Array): void {
    const [starts, hashes, { length }] = [this.#starts, this.#hashes, this];
    let kept = 0;
    for (let from = 0; from < length; from++) {
      if (marks[from]) continue;
      const next = marks.indexOf(1, from);
      const to = next < 0 ? length : next;
      const shift = starts[from]! - starts[kept]!;
      this.#bytes.copyWithin(starts[kept]!, starts[from]!, starts[to]);
      for (; from < to; from++, kept++) {
        starts[kept + 1] = starts[from + 1]! - shift;
        hashes[2 * kept] = hashes[2 * from]!;
        hashes[2 * kept + 1] = hashes[2 * from + 1]!;
      }
    }
    starts.length = kept + 1;
    hashes.length = 2 * kept;
  }

  id(index: number): Uint8Array {
    return this.#bytes.subarray(this.#starts[index]! + ID_AT, this.#starts[index + 1]);
  }

  timestamp(index: number): number {
    return this.#view.getFloat64(this.#starts[index]!, true);
  }

  /** One of the id's two independent 32-bit hashes. */
  hash(index: number, which: 0 | 1): number {
    return this.#hashes[2 * index + which]!;
  }

  isCopyOf(index: number, other: number, withinMs: number): boolean {
    return this.#isCopyAmong(index, this.#view, this.#starts[other]!, this.#starts[other + 1]!, withinMs);
  }

  isCopyIn(index: number, block: DataView, withinMs: number): boolean {
    return this.#isCopyAmong(index, block, 0, block.byteLength, withinMs);
  }

  /** Cuts the list into blocks. */
  *blocks(): Generator<Block> {
    const starts = this.#starts;
    for (let from = 0, to = 1; from < this.length; from = to++) {
      while (to < this.length && starts[to + 1]! - starts[from]! <= BLOCK_BYTES) to++;
      yield { from, to, bytes: this.#bytes.subarray(starts[from], starts[to]) };
    }
  }

  /** Looks both before and after the timestamp, since in a backlog one partition may be days ahead of another. */
  #isCopyAmong(index: number, others: DataView, from: number, to: number, withinMs: number): boolean {
    const start = this.#starts[index]!;
    const length = this.#idLength(start);
    for (let at = from; at < to;) {
      const otherLength = others.getUint32(at + LENGTH_AT, true);
      if (
        otherLength === length &&
        areEqual(this.#view, start + ID_AT, others, at + ID_AT, length) &&
        Math.abs(this.timestamp(index) - others.getFloat64(at, true)) <= withinMs
      )
        return true;
      at += ID_AT + otherLength;
    }
    return false;
  }

  #idLength(start: number): number {
    return this.#view.getUint32(start + LENGTH_AT, true);
  }

  /** Lists the entry that has been written at `start`. Its id is hashed as in MurmurHash3, but in two lanes. */
  #noteEntry(start: number): void {
    const view = this.#view;
    const end = start + ID_AT + this.#idLength(start);
    let first = end - start;
    let second = ~first;
    for (let at = start + ID_AT; at < end; at += 4) {
      // The last word is read so that it ends with the id, and the bytes before it are shifted out.
      const word =
        at + 4 <= end ? view.getInt32(at, true) : view.getInt32(end - 4, true) >>> (8 * (at + 4 - end));
      first ^= imul(rotate(imul(word, 0xcc9e2d51), 15), 0x1b873593);
      first = (imul(rotate(first, 13), 5) + 0x561ccd1b) | 0;
      second ^= imul(rotate(imul(word, 0x239b961b), 16), 0x38b34ae5);
      second = (imul(rotate(second, 17), 5) + first) | 0;
    }
    this.#starts.push(end);
    this.#hashes.push(avalanche(first), avalanche(second));
  }

  #grow(bytesMin: number): void {
    const bytes = new Uint8Array(Math.max(bytesMin, 2 * this.#bytes.length));
    bytes.set(this.#bytes);
    [this.#bytes, this.#view] = [bytes, viewOf(bytes)];
  }
}

/** Compares from the end, since ids that follow each other often begin alike. */
function areEqual(a: DataView, aAt: number, b: DataView, bAt: number, length: number): boolean {
  let left = length;
  for (; left >= 4; left -= 4)
    if (a.getInt32(aAt + left - 4, true) !== b.getInt32(bAt + left - 4, true)) return false;
  while (left-- > 0) if (a.getUint8(aAt + left) !== b.getUint8(bAt + left)) return false;
  return true;
}

function rotate(word: number, bits: number): number {
  return (word << bits) | (word >>> (32 - bits));
}

function avalanche(hash: number): number {
  hash = imul(hash ^ (hash >>> 16), 0x85ebca6b);
  hash = imul(hash ^ (hash >>> 13), 0xc2b2ae35);
  return hash ^ (hash >>> 16);
}
