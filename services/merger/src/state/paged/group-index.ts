// Numbers groups in the order in which they first come. A Map would need a string for each cell of each delta, and the
// garbage collector would trace every key. This is a hash table with linear probing, in typed arrays:
//
//   slots   [ hash | number + 1 ] ...    at most half are in use
//   ends    where each group's name ends in `names`
//   names   the UTF-16 code units of all the names
import { randomInt } from "node:crypto";
import { discard } from "@sketchd/core";

/** Groups come from events, so a known hash would let their sender fill one run of slots. */
const SEED = randomInt(2 ** 31);
const SLOT_WORDS = 2;
/** V8 keeps typed arrays of up to 64 bytes inside their objects, which makes a window of few groups cheap. */
const FIRST = { slots: 8, ends: 16, names: 32 } as const;
const NAMES_PER_TEXT = 256;

export const ABSENT = -1;

/** A window of a sketch without `by` has one group, and there may be many such windows. They need no table. */
export class GroupIndex {
  #first: string | undefined;
  #table: GroupTable | undefined;

  get byteLength(): number {
    return this.#table?.byteLength ?? 2 * (this.#first?.length ?? 0);
  }

  /** The number of a group, or ABSENT. */
  find(group: string): number {
    return this.#table?.find(group) ?? (group === this.#first ? 0 : ABSENT);
  }

  /** The number of the group in [start, end) of `text`. A new group gets the next number. */
  add(text: string, start: number, end: number): number {
    if (!this.#table) {
      const group = text.slice(start, end);
      if (group === (this.#first ??= group)) return 0;
      this.#table = new GroupTable();
      this.#table.add(this.#first, 0, this.#first.length);
      // A slice keeps its whole text in memory.
      this.#first = undefined;
    }
    return this.#table.add(text, start, end);
  }

  /** The groups by number. Those that are added meanwhile may be left out. */
  names(): Iterable<string> {
    return this.#table?.names() ?? (this.#first === undefined ? [] : [this.#first]);
  }
}

class GroupTable {
  size = 0;
  #slots = new Int32Array(FIRST.slots * SLOT_WORDS);
  #ends = new Int32Array(FIRST.ends);
  #names = new Uint16Array(FIRST.names);

  get byteLength(): number {
    return this.#slots.byteLength + this.#ends.byteLength + this.#names.byteLength;
  }

  find(group: string): number {
    return this.#slots[this.#slotOf(hashOf(group, 0, group.length), group, 0, group.length) + 1]! - 1;
  }

  add(text: string, start: number, end: number): number {
    const hash = hashOf(text, start, end);
    const slot = this.#slotOf(hash, text, start, end);
    const slots = this.#slots;
    if (slots[slot + 1] !== 0) return slots[slot + 1]! - 1;
    this.#append(text, start, end);
    slots[slot] = hash;
    slots[slot + 1] = this.size;
    if (2 * this.size * SLOT_WORDS > slots.length) this.#doubleSlots();
    return this.size - 1;
  }

  *names(): Generator<string> {
    for (let number = 0; number < this.size;) {
      const [first, last] = [this.#startOf(number), Math.min(number + NAMES_PER_TEXT, this.size)];
      const text = textOf(this.#names, first, this.#startOf(last));
      for (; number < last; number++)
        yield text.slice(this.#startOf(number) - first, this.#ends[number]! - first);
    }
  }

  #startOf(number: number): number {
    return number === 0 ? 0 : this.#ends[number - 1]!;
  }

  /** The slot that has the group, or else the free one where it belongs. */
  #slotOf(hash: number, text: string, start: number, end: number): number {
    const slots = this.#slots;
    const mask = slots.length - SLOT_WORDS;
    for (let slot = hash & mask; ; slot = (slot + SLOT_WORDS) & mask) {
      const number = slots[slot + 1]! - 1;
      if (number === ABSENT || (slots[slot] === hash && this.#isNamed(number, text, start, end))) return slot;
    }
  }

  #isNamed(number: number, text: string, start: number, end: number): boolean {
    const names = this.#names;
    let at = this.#startOf(number);
    if (this.#ends[number]! - at !== end - start) return false;
    while (start < end) if (names[at++] !== text.charCodeAt(start++)) return false;
    return true;
  }

  #append(text: string, start: number, end: number): void {
    let at = this.#startOf(this.size);
    const length = at + end - start;
    if (length > this.#names.length) this.#names = moved(this.#names, new Uint16Array(at + length));
    if (this.size === this.#ends.length) this.#ends = moved(this.#ends, new Int32Array(2 * this.size));
    const names = this.#names;
    while (start < end) names[at++] = text.charCodeAt(start++);
    this.#ends[this.size++] = at;
  }

  #doubleSlots(): void {
    const old = this.#slots;
    const slots = (this.#slots = new Int32Array(2 * old.length));
    const mask = slots.length - SLOT_WORDS;
    for (let from = 0; from < old.length; from += SLOT_WORDS) {
      if (old[from + 1] === 0) continue;
      let slot = old[from]! & mask;
      while (slots[slot + 1] !== 0) slot = (slot + SLOT_WORDS) & mask;
      slots[slot] = old[from]!;
      slots[slot + 1] = old[from + 1]!;
    }
    discard(old);
  }
}

function hashOf(text: string, start: number, end: number): number {
  let hash = SEED;
  for (let at = start; at < end; at++) {
    hash = Math.imul(hash ^ text.charCodeAt(at), 0x85ebca6b);
    hash ^= hash >>> 15;
  }
  return hash;
}

function moved<Words extends Int32Array | Uint16Array>(words: Words, longer: Words): Words {
  longer.set(words);
  discard(words);
  return longer;
}

function textOf(units: Uint16Array, start: number, end: number): string {
  return Buffer.from(units.buffer).toString("utf16le", 2 * start, 2 * end);
}
