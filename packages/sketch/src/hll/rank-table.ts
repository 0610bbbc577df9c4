import type { Hashes } from "../hash.ts";
import { rankOf, tokenOf, type Tokens } from "./tokens.ts";

const RANK_BITS = 6;
const RANK_MASK = (1 << RANK_BITS) - 1;
const LOAD_MAX = 0.8;

/**
 * The highest rank of each register that a sparse sketch uses, in a table with linear probing. Tokens aren't sorted by
 * register, so without it each PFADD would scan them all.
 */
export class RankTable {
  /** Each slot is a register's index and then its rank, or 0 if it is empty. */
  readonly #slots: Int32Array;
  readonly #precision: number;
  #tokensRead = 0;

  constructor(precision: number, tokensMax: number) {
    this.#precision = precision;
    this.#slots = new Int32Array(1 << Math.min(Math.ceil(Math.log2(tokensMax / LOAD_MAX)), precision));
  }

  get byteLength(): number {
    return this.#slots.byteLength;
  }

  /** Whether any hash has a higher rank than the tokens give its register. Between calls, tokens may only be appended. */
  isRaisedBy(hashes: Hashes, tokens: Tokens, count: number): boolean {
    const slots = this.#slots;
    for (; this.#tokensRead < count; this.#tokensRead++) {
      const entry = this.#entryOf(tokens[this.#tokensRead]!);
      const at = this.#find(entry);
      slots[at] = Math.max(slots[at]!, entry);
    }
    for (let i = 0; i < hashes.length; i += 2) {
      const entry = this.#entryOf(tokenOf(hashes[i]! | 0, hashes[i + 1]! | 0));
      if (entry > slots[this.#find(entry)]!) return true;
    }
    return false;
  }

  #entryOf(token: number): number {
    return ((token & ((1 << this.#precision) - 1)) << RANK_BITS) | rankOf(token, this.#precision);
  }

  /** Returns the slot of the entry's register, or else the empty slot where it belongs. */
  #find(entry: number): number {
    const slots = this.#slots;
    const mask = slots.length - 1;
    let at = (entry >> RANK_BITS) & mask;
    while (slots[at] !== 0 && (slots[at]! ^ entry) > RANK_MASK) at = (at + 1) & mask;
    return at;
  }
}
