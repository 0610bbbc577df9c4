// An exact set of unsigned 64-bit ids, after Chambi, Lemire, Kaser and Godin, "Better bitmap performance with
// Roaring bitmaps" (2016).
//
// A bitmap is a few sequences of containers (containers.ts) that never change, each over twice as long as the next.
// A union adds one and merges those of like length, so an id is copied about log n times however the ids arrive.
// Merged into one, they depend only on the set: the same ids give the same bytes.
import { pb } from "@sketchd/proto";
import { damaged } from "../errors.ts";
import { readMessage } from "../message.ts";
import { combine, DIFFERENCE, hasLow, INTERSECTION, UNION } from "./combine.ts";
import { checkSequence, Cursor, END, KEY_BITS, Writer } from "./containers.ts";
import { type Ids, idsOf, keyOf, sequenceOf } from "./ids.ts";
import { readRoaring, writeRoaring } from "./roaring-format.ts";

const { floor } = Math;

const LAYOUT = 1;
const NOTHING = new Uint8Array();
/** What V8 spends on a bitmap's objects, and on each sequence's. */
const OVERHEAD_BYTES = 64;
const SEQUENCE_OVERHEAD_BYTES = 200;
const BRANCH_BITS = 4;

export class Bitmap {
  /** How many ways `divide` cuts. */
  static readonly BRANCHES = 2 ** BRANCH_BITS;

  /** Longest first. Other bitmaps may hold the same ones. */
  #sequences: Uint8Array[] = [];

  /** The encoding of a bitmap of just these ids. */
  static encodeIds(ids: Ids): Uint8Array {
    return write(sequenceOf(ids));
  }

  /** Checks the bytes, and keeps no view of them. */
  static decode(bytes: Uint8Array): Bitmap {
    return Bitmap.#of(read(bytes));
  }

  /** Reads the portable 64-bit Roaring format, unless that would take over `bytesMax` of memory. */
  static fromRoaring(bytes: Uint8Array, bytesMax = Infinity): Bitmap {
    return Bitmap.#of(readRoaring(bytes, bytesMax));
  }

  /** Where `divide` puts an id: its hex digit at `depth`, from the top. */
  static branchOf(low: number, high: number, depth: number): number {
    return floor(keyOf(low, high) / keysPerBranch(depth)) % Bitmap.BRANCHES;
  }

  static #of(sequence: Uint8Array): Bitmap {
    const bitmap = new Bitmap();
    if (sequence.length > 0) bitmap.#sequences = [sequence];
    return bitmap;
  }

  /** About how much memory it holds. */
  get byteLength(): number {
    let bytes = OVERHEAD_BYTES;
    for (const { length } of this.#sequences) bytes += SEQUENCE_OVERHEAD_BYTES + length;
    return bytes;
  }

  add(id: bigint): void {
    this.addIds(idsOf([id]));
  }

  addIds(ids: Ids): void {
    this.#push(sequenceOf(ids));
  }

  has(id: bigint): boolean {
    const present = new Uint8Array(1);
    this.markPresent(idsOf([id]), present);
    return present[0] === 1;
  }

  /** Sets a 1 for each id that it holds, and clears none. */
  markPresent(ids: Ids, present: Uint8Array): void {
    for (const sequence of this.#sequences) {
      for (let i = 0; i < present.length; i++) {
        const low = ids[2 * i]!;
        const key = keyOf(low, ids[2 * i + 1]!);
        const cursor = new Cursor(sequence);
        cursor.seek(key);
        if (cursor.key === key && hasLow(cursor, low & 0xffff)) present[i] = 1;
      }
    }
  }

  count(): number {
    let count = 0;
    for (const cursor = new Cursor(this.#whole()); cursor.key < END; cursor.next()) count += cursor.count;
    return count;
  }

  /** Adds the ids of another bitmap, or of its encoding. That stays as it was, whatever becomes of this. */
  union(other: Bitmap | Uint8Array): void {
    if (!(other instanceof Bitmap)) this.#push(read(other));
    else if (other !== this) for (const sequence of other.#sequences) this.#push(sequence);
  }

  /** The ids that both have. Where one is far smaller, most of the other is skipped. */
  intersection(other: Bitmap): Bitmap {
    const [ours, shared] = [this.#whole(), new Bitmap()];
    for (const theirs of other.#sequences) shared.#push(combine(ours, theirs, INTERSECTION));
    return shared;
  }

  /** The ids that the other lacks. */
  difference(other: Bitmap): Bitmap {
    return Bitmap.#of(combine(this.#whole(), other.#whole(), DIFFERENCE));
  }

  /** Cuts ids that share their first `depth` hex digits by the next one. At depth 11, a part is one container. */
  divide(depth: number): Map<number, Bitmap> {
    const [parts, keys] = [new Map<number, Bitmap>(), keysPerBranch(depth)];
    for (const cursor = new Cursor(this.#whole()); cursor.key < END;) {
      const [branch, writer] = [floor(cursor.key / keys), new Writer()];
      writer.take(cursor, (branch + 1) * keys);
      parts.set(branch % Bitmap.BRANCHES, Bitmap.#of(writer.finish()));
    }
    // Small ids share many digits, and a copy for each would add up.
    if (parts.size === 1) for (const part of parts.values()) part.#sequences = [this.#whole()];
    return parts;
  }

  encode(): Uint8Array {
    return write(this.#whole());
  }

  /** Encodings whose union is this bitmap. Each may pass `pieceBytes` by one container, which is 8 KiB. */
  *encodePieces(pieceBytes: number): Generator<Uint8Array> {
    const cursor = new Cursor(this.#whole());
    do {
      const writer = new Writer();
      while (cursor.key < END && writer.length < pieceBytes) writer.take(cursor, cursor.key + 1);
      yield write(writer.finish());
    } while (cursor.key < END);
  }

  /** The portable 64-bit Roaring format, unless that would take over `bytesMax`. */
  toRoaring(bytesMax = Infinity): Uint8Array {
    return writeRoaring(this.#whole(), bytesMax);
  }

  #push(sequence: Uint8Array): void {
    if (sequence.length === 0) return;
    const sequences = this.#sequences;
    while (sequences.length > 0 && sequences.at(-1)!.length <= 2 * sequence.length)
      sequence = combine(sequences.pop()!, sequence, UNION);
    sequences.push(sequence);
  }

  #whole(): Uint8Array {
    const sequences = this.#sequences;
    while (sequences.length > 1) sequences.push(combine(sequences.pop()!, sequences.pop()!, UNION));
    return sequences[0] ?? NOTHING;
  }
}

function keysPerBranch(depth: number): number {
  return 2 ** (KEY_BITS - BRANCH_BITS * (depth + 1));
}

function write(containers: Uint8Array): Uint8Array {
  return pb.Bitmap.encode({ containers, layout: LAYOUT }).finish();
}

function read(bytes: Uint8Array): Uint8Array {
  const { containers, layout } = readMessage("bitmap", pb.Bitmap, bytes);
  if (layout !== LAYOUT)
    throw damaged("bitmap", "it is cut short, or of a layout that this version doesn't know");
  const sequence = new Uint8Array(containers);
  checkSequence(sequence);
  return sequence;
}
