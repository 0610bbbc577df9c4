// An exact set of unsigned 64-bit ids, after Chambi, Lemire, Kaser and Godin, "Better bitmap performance with
// Roaring bitmaps" (2016).
//
// A bitmap is a few immutable sequences of containers (containers.ts), each over twice as long as the next. A union
// adds a sequence and merges those of similar length, so an id is copied about log n times however the ids arrive.
// Merged into one, the sequences depend only on the set: the same ids give the same bytes.
import { pb } from "@sketchd/proto";
import { damaged } from "../errors.ts";
import { readMessage } from "../message.ts";
import { combine, DIFFERENCE, hasLow, INTERSECTION, UNION } from "./combine.ts";
import { checkSequence, countIds, END, KEY_BITS, SequenceReader, SequenceWriter } from "./containers.ts";
import { type Ids, keyOf, sequenceOf } from "./ids.ts";
import { readRoaring, writeRoaring } from "./roaring-format.ts";

const { floor } = Math;

const LAYOUT = 1;
const NOTHING = new Uint8Array();
/** The memory that V8 uses for a bitmap's objects, and for each sequence's. */
const OVERHEAD_BYTES = 128;
const SEQUENCE_OVERHEAD_BYTES = 200;
const BRANCH_BITS = 4;

export class Bitmap {
  /** The most parts that `divide` returns. */
  static readonly BRANCHES = 2 ** BRANCH_BITS;

  /** The sequences, longest first. They may be shared with other bitmaps. */
  #sequences: Uint8Array[] = [];
  /** For as many sequences as have been counted: the distinct ids in each one and all before it. */
  #counts: number[] = [];

  /** Serializes a bitmap of just these ids. */
  static encodeIds(ids: Ids): Uint8Array {
    return write(sequenceOf(ids));
  }

  /** Validates and copies the bytes. */
  static decode(bytes: Uint8Array): Bitmap {
    const bitmap = new Bitmap();
    bitmap.union(bytes);
    return bitmap;
  }

  /** Reads the portable 64-bit Roaring format, unless that would take over `bytesMax` of memory. */
  static fromRoaring(bytes: Uint8Array, bytesMax = Infinity): Bitmap {
    return Bitmap.#of(readRoaring(bytes, bytesMax));
  }

  /** The part in which `divide` puts an id: the id's hex digit at `depth`, counted from the top. */
  static branchOf(low: number, high: number, depth: number): number {
    return floor(keyOf(low, high) / keysPerBranch(depth)) % Bitmap.BRANCHES;
  }

  static #of(sequence: Uint8Array): Bitmap {
    const bitmap = new Bitmap();
    if (sequence.length > 0) bitmap.#sequences = [sequence];
    return bitmap;
  }

  /** Roughly how much memory the bitmap holds. */
  get byteLength(): number {
    let bytes = OVERHEAD_BYTES;
    for (const { length } of this.#sequences) bytes += SEQUENCE_OVERHEAD_BYTES + length;
    return bytes;
  }

  addIds(ids: Ids): void {
    this.#push(sequenceOf(ids));
  }

  /** Takes the low and the high half of an id. */
  has(low: number, high: number): boolean {
    const key = keyOf(low, high);
    for (const sequence of this.#sequences) {
      const reader = new SequenceReader(sequence);
      reader.seek(key, 0);
      if (reader.key === key && hasLow(reader, low & 0xffff)) return true;
    }
    return false;
  }

  /** Sets `present[i]` to 1 if the bitmap has the i-th id. It never clears an entry. */
  markPresent(ids: Ids, present: Uint8Array): void {
    for (let i = 0; i < present.length; i++) if (this.has(ids[2 * i]!, ids[2 * i + 1]!)) present[i] = 1;
  }

  /** A later count reads only the sequences that have changed, so counting after each addition is not quadratic. */
  count(): number {
    const [sequences, counts] = [this.#sequences, this.#counts];
    if (counts.length === 0) this.#merged();
    for (let next = counts.length; next < sequences.length; next++) {
      let unseen = sequences[next]!;
      for (let older = 0; older < next; older++) unseen = combine(unseen, sequences[older]!, DIFFERENCE);
      counts.push((counts.at(-1) ?? 0) + countIds(unseen));
    }
    return counts.at(-1) ?? 0;
  }

  /** Adds the ids of another bitmap, which may be serialized. Later changes to this bitmap don't affect the other. */
  union(other: Bitmap | Uint8Array): void {
    if (other instanceof Bitmap) {
      if (other !== this) for (const sequence of other.#sequences) this.#push(sequence);
      return;
    }
    const sequence = read(other);
    const count = checkSequence(sequence);
    if (this.#sequences.length === 0 && count > 0) [this.#sequences, this.#counts] = [[sequence], [count]];
    else this.#push(sequence);
  }

  /** Returns the ids that both bitmaps have. If one is far smaller, most of the other is skipped. */
  intersection(other: Bitmap): Bitmap {
    const [ours, shared] = [this.#merged(), new Bitmap()];
    for (const theirs of other.#sequences) shared.#push(combine(ours, theirs, INTERSECTION));
    return shared;
  }

  /** Returns the ids of this bitmap that the other lacks. */
  difference(other: Bitmap): Bitmap {
    return Bitmap.#of(combine(this.#merged(), other.#merged(), DIFFERENCE));
  }

  /** Splits ids that share their first `depth` hex digits by the next digit. At depth 11, a part is one container. */
  divide(depth: number): Map<number, Bitmap> {
    const [parts, keys] = [new Map<number, Bitmap>(), keysPerBranch(depth)];
    for (const reader = new SequenceReader(this.#merged()); reader.key < END;) {
      const [branch, writer] = [floor(reader.key / keys), new SequenceWriter()];
      writer.take(reader, (branch + 1) * keys);
      parts.set(branch % Bitmap.BRANCHES, Bitmap.#of(writer.finish()));
    }
    // Small ids share many leading digits, so share the sequence instead of keeping a copy for each depth.
    if (parts.size === 1) for (const part of parts.values()) part.#sequences = [this.#merged()];
    return parts;
  }

  encode(): Uint8Array {
    return write(this.#merged());
  }

  /** Serializes the bitmap in pieces, whose union is the whole. Each may exceed `pieceBytes` by a container (8 KiB). */
  *encodePieces(pieceBytes: number): Generator<Uint8Array> {
    const reader = new SequenceReader(this.#merged());
    do {
      const writer = new SequenceWriter();
      if (reader.key < END) writer.take(reader, END, pieceBytes);
      yield write(writer.finish());
    } while (reader.key < END);
  }

  /** Writes the portable 64-bit Roaring format, unless that would take over `bytesMax`. */
  toRoaring(bytesMax = Infinity): Uint8Array {
    return writeRoaring(this.#merged(), bytesMax);
  }

  #push(sequence: Uint8Array): void {
    if (sequence.length === 0) return;
    const sequences = this.#sequences;
    while (sequences.length > 0 && sequences.at(-1)!.length <= 2 * sequence.length)
      sequence = combine(sequences.pop()!, sequence, UNION);
    if (this.#counts.length > sequences.length) this.#counts.length = sequences.length;
    sequences.push(sequence);
  }

  #merged(): Uint8Array {
    const [sequences, counts] = [this.#sequences, this.#counts];
    if (sequences.length > 1)
      counts.splice(0, counts.length === sequences.length ? counts.length - 1 : Infinity);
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

/** Returns a copy of the sequence, which is not yet checked. */
function read(bytes: Uint8Array): Uint8Array {
  const { containers, layout } = readMessage("bitmap", pb.Bitmap, bytes);
  if (layout !== LAYOUT)
    throw damaged("bitmap", "it is cut short, or of a layout that this version doesn't know");
  return new Uint8Array(containers);
}
