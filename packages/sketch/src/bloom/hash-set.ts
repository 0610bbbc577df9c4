import { randomInt } from "node:crypto";
import { discard } from "../discard.ts";
import type { Hashes } from "../hash.ts";

const NO_SLOTS = new Uint32Array(0);
const LOAD_MAX = 0.8;
const GROWTH = 1.5;

const { imul } = Math;

/** MurmurHash3's finalizer: a bijection on 32 bits, in which each input bit affects every output bit. */
function remix(word: number): number {
  word = imul(word ^ (word >>> 16), 0x85ebca6b);
  word = imul(word ^ (word >>> 13), 0xc2b2ae35);
  return word ^ (word >>> 16);
}

/** A filter's sparse form: whole hashes, in a table with linear probing. A key takes 10 to 15 bytes. */
export class HashSet {
  /** Each slot is a hash's low and high half, or two zeros if it is empty. */
  #slots: Uint32Array = NO_SLOTS;
  #slotsUsed = 0;
  #hasZero = false;
  /**
   * MurmurHash64A can be inverted, so without a secret someone could choose keys that all land in one slot. Each set has
   * its own, because keys in the order of a large table would pile up at the start of a small one.
   */
  readonly #secret = randomInt(2 ** 30);

  static of(hashes: Hashes): HashSet {
    return new HashSet().addAll(hashes);
  }

  get size(): number {
    return this.#slotsUsed + Number(this.#hasZero);
  }

  get byteLength(): number {
    return this.#slots.byteLength;
  }

  has(low: number, high: number): boolean {
    if ((low | high) === 0) return this.#hasZero;
    if (this.#slotsUsed === 0) return false;
    const at = this.#find(low, high);
    return (this.#slots[at]! | this.#slots[at + 1]!) !== 0;
  }

  /** Sets `present` to 1 for each key that the set has. */
  markPresent(hashes: Hashes, present: Uint8Array): void {
    if (this.size === 0) return;
    for (let key = 0; key < hashes.length / 2; key++)
      if (this.has(hashes[2 * key]!, hashes[2 * key + 1]!)) present[key] = 1;
  }

  add(low: number, high: number): void {
    this.#reserve(1);
    this.#put(low, high);
  }

  addAll(hashes: Hashes): this {
    this.#reserve(hashes.length / 2);
    for (let at = 0; at < hashes.length; at += 2) this.#put(hashes[at]!, hashes[at + 1]!);
    return this;
  }

  /** Returns a copy of the hashes, in no particular order. */
  toHashes(): Hashes {
    const slots = this.#slots;
    const hashes = new Uint32Array(2 * this.size);
    for (let at = 0, end = 0; at < slots.length; at += 2) {
      if ((slots[at]! | slots[at + 1]!) === 0) continue;
      hashes[end++] = slots[at]!;
      hashes[end++] = slots[at + 1]!;
    }
    return hashes;
  }

  /** Returns a copy of the hashes in ascending order. */
  sorted(): Hashes {
    const copy = this.toHashes();
    new BigUint64Array(copy.buffer).sort();
    return copy;
  }

  /** Empties the set, and frees its memory at once. */
  clear(): void {
    discard(this.#slots);
    [this.#slots, this.#slotsUsed, this.#hasZero] = [NO_SLOTS, 0, false];
  }

  /** Returns the index of the slot that holds the hash, or else of the empty slot where it belongs. */
  #find(low: number, high: number): number {
    const slots = this.#slots;
    // Scaling keeps the keys in the same order in a table of any size, so growing walks both tables in order.
    const scaled = (remix(remix(low ^ this.#secret) ^ high) >>> 0) * slots.length * 2 ** -32;
    for (let at = scaled & ~1; ; at = at + 2 === slots.length ? 0 : at + 2) {
      const slotLow = slots[at]!;
      const slotHigh = slots[at + 1]!;
      if ((slotLow === low && slotHigh === high) || (slotLow | slotHigh) === 0) return at;
    }
  }

  #put(low: number, high: number): void {
    if ((low | high) === 0) {
      this.#hasZero = true;
      return;
    }
    const slots = this.#slots;
    const at = this.#find(low, high);
    if ((slots[at]! | slots[at + 1]!) === 0) this.#slotsUsed++;
    slots[at] = low;
    slots[at + 1] = high;
  }

  #reserve(more: number): void {
    const old = this.#slots;
    const needed = (this.#slotsUsed + more) / LOAD_MAX;
    if (needed <= old.length / 2) return;
    this.#slots = new Uint32Array(2 * Math.ceil(Math.max(needed, (GROWTH * old.length) / 2)));
    this.#slotsUsed = 0;
    for (let at = 0; at < old.length; at += 2)
      if ((old[at]! | old[at + 1]!) !== 0) this.#put(old[at]!, old[at + 1]!);
    // Getting a small array's buffer costs more than collecting it.
    if (old.byteLength > Buffer.poolSize) discard(old);
  }
}
