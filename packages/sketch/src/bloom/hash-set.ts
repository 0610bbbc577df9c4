import { randomInt } from "node:crypto";
import type { Hashes } from "../hash.ts";

/** MurmurHash64A can be inverted, so without a secret someone could choose keys that all land in one slot. */
const SECRET = randomInt(2 ** 32) | 0;
const NO_SLOTS = new Int32Array(0);

const { imul } = Math;

/** MurmurHash3's finalizer: a bijection on 32 bits, in which each input bit affects every output bit. */
function remix(word: number): number {
  word = imul(word ^ (word >>> 16), 0x85ebca6b);
  word = imul(word ^ (word >>> 13), 0xc2b2ae35);
  return word ^ (word >>> 16);
}

/**
 * A filter's sparse form: a list of whole hashes. A delta is only ever read from end to end, so the hash table that
 * indexes the list is built on first use.
 */
export class HashSet {
  #list: Hashes;
  #size: number;
  /** The hash table: open addressing, at most half full. A slot holds an index into the list plus 1, or 0 if empty. */
  #slots = NO_SLOTS;

  /** Takes ownership of `hashes`. */
  constructor(hashes: Hashes = new Uint32Array(0)) {
    this.#list = hashes;
    this.#size = hashes.length / 2;
  }

  /** The number of hashes. Until the table is built, this includes duplicates among the constructor's hashes. */
  get size(): number {
    return this.#size;
  }

  get byteLength(): number {
    return this.#list.byteLength + this.#slots.byteLength;
  }

  /** A view of the hashes, valid until the next call. */
  get hashes(): Hashes {
    return this.#list.subarray(0, 2 * this.#size);
  }

  has(low: number, high: number): boolean {
    if (this.#size === 0) return false;
    if (this.#slots === NO_SLOTS) this.#rebuild();
    return this.#slots[this.#slotOf(low, high)] !== 0;
  }

  add(low: number, high: number): void {
    if (this.#slots === NO_SLOTS) this.#rebuild();
    const slot = this.#slotOf(low, high);
    if (this.#slots[slot] !== 0) return;
    this.#list[2 * this.#size] = low;
    this.#list[2 * this.#size + 1] = high;
    this.#slots[slot] = ++this.#size;
    if (2 * this.#size === this.#list.length) this.#rebuild();
  }

  /** Returns a copy of the hashes in ascending order, without duplicates. */
  sorted(): Hashes {
    if (this.#size > 0 && this.#slots === NO_SLOTS) this.#rebuild();
    const copy = this.hashes.slice();
    new BigUint64Array(copy.buffer).sort();
    return copy;
  }

  /** Returns the slot that holds the hash, or else the empty slot where it belongs. */
  #slotOf(low: number, high: number): number {
    const mask = this.#slots.length - 1;
    for (let slot = remix(remix(low ^ SECRET) ^ high) & mask; ; slot = (slot + 1) & mask) {
      const end = 2 * this.#slots[slot]!;
      if (end === 0 || (this.#list[end - 2] === low && this.#list[end - 1] === high)) return slot;
    }
  }

  /** Rebuilds the table, with room for the next power of two above the size. */
  #rebuild(): void {
    const { hashes } = this;
    const room = 2 ** (32 - Math.clz32(this.#size));
    this.#list = new Uint32Array(2 * room);
    this.#slots = new Int32Array(2 * room);
    this.#size = 0;
    for (let i = 0; i < hashes.length; i += 2) this.add(hashes[i]!, hashes[i + 1]!);
  }
}
