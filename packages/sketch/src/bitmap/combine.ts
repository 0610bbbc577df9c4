// Union, intersection and difference of two sequences of containers, in one pass over both.
import { countBits } from "../kernel.ts";
import { BITSET_BYTES, END, LIST_IDS_MAX, lowAt, SequenceReader, SequenceWriter } from "./containers.ts";

/** Which ids to keep: those only in the first sequence, those in both, and those only in the second. */
interface Keep {
  readonly first: boolean;
  readonly both: boolean;
  readonly second: boolean;
}

export const UNION: Keep = { first: true, both: true, second: true };
export const INTERSECTION: Keep = { first: false, both: true, second: false };
export const DIFFERENCE: Keep = { first: true, both: false, second: false };

const { clz32 } = Math;

const lows = new Uint16Array(2 * LIST_IDS_MAX);
const firstBits = new Uint8Array(BITSET_BYTES);
const secondBits = new Uint8Array(BITSET_BYTES);
const firstWords = new Int32Array(firstBits.buffer);
const secondWords = new Int32Array(secondBits.buffer);

export function combine(first: Uint8Array, second: Uint8Array, keep: Keep): Uint8Array {
  const writer = new SequenceWriter((keep.first ? first.length : 0) + (keep.second ? second.length : 0));
  const [a, b] = [new SequenceReader(first), new SequenceReader(second)];
  while (a.key < END && b.key < END) {
    if (a.key < b.key) {
      if (keep.first) writer.take(a, b.key);
      else a.seek(b.key);
    } else if (b.key < a.key) {
      if (keep.second) writer.take(b, a.key);
      else b.seek(a.key);
    } else {
      if (a.count > LIST_IDS_MAX || b.count > LIST_IDS_MAX) combineBits(a, b, keep, writer);
      else combineLists(a, b, keep, writer);
      a.next();
      b.next();
    }
  }
  if (keep.first && a.key < END) writer.take(a, END);
  if (keep.second && b.key < END) writer.take(b, END);
  return writer.finish();
}

function combineLists(a: SequenceReader, b: SequenceReader, keep: Keep, writer: SequenceWriter): void {
  let count = 0;
  for (let i = a.start, j = b.start; i < a.end || j < b.end;) {
    const x = i < a.end ? lowAt(a.bytes, i) : 0x10000;
    const y = j < b.end ? lowAt(b.bytes, j) : 0x10000;
    if (x < y ? keep.first : y < x ? keep.second : keep.both) lows[count++] = x < y ? x : y;
    if (x <= y) i += 2;
    if (y <= x) j += 2;
  }
  writer.addList(a.key, lows, count);
}

function combineBits(a: SequenceReader, b: SequenceReader, keep: Keep, writer: SequenceWriter): void {
  loadBits(a, firstBits);
  loadBits(b, secondBits);
  const [first, both, second] = [keep.first ? -1 : 0, keep.both ? -1 : 0, keep.second ? -1 : 0];
  for (let i = 0; i < firstWords.length; i++) {
    const x = firstWords[i]!;
    const y = secondWords[i]!;
    firstWords[i] = (x & ~y & first) | (x & y & both) | (~x & y & second);
  }
  const count = countBits(firstBits);
  if (count > LIST_IDS_MAX) writer.addStored(a.key, count, firstBits, 0);
  else writer.addList(a.key, lows, listBits(firstWords, lows));
}

function loadBits({ bytes, count, start, end }: SequenceReader, bits: Uint8Array): void {
  if (count > LIST_IDS_MAX) return bits.set(bytes.subarray(start, end));
  bits.fill(0);
  for (let at = start; at < end; at += 2) {
    const low = lowAt(bytes, at);
    bits[low >> 3]! |= 1 << (low & 7);
  }
}

function listBits(words: Int32Array, into: Uint16Array): number {
  let count = 0;
  for (let i = 0; i < words.length; i++) {
    for (let word = words[i]!; word !== 0; word &= word - 1)
      into[count++] = 32 * i + 31 - clz32(word & -word);
  }
  return count;
}

/** Whether the reader's current container has an id with these low 16 bits. */
export function hasLow({ bytes, count, start }: SequenceReader, low: number): boolean {
  if (count > LIST_IDS_MAX) return (bytes[start + (low >> 3)]! & (1 << (low & 7))) !== 0;
  let below = 0;
  for (let above = count; above - below > 1;) {
    const middle = (below + above) >> 1;
    if (lowAt(bytes, start + 2 * middle) <= low) below = middle;
    else above = middle;
  }
  return lowAt(bytes, start + 2 * below) === low;
}
