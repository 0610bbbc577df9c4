import type { Hashes } from "../hash.ts";
import { rankOf, tokenOf, type Tokens } from "./tokens.ts";

const RANK_BITS = 6;
const RANK_MASK = (1 << RANK_BITS) - 1;
const LOAD_MAX = 0.8;

/**
 * The highest rank of each register that a sparse sketch uses. Tokens aren't sorted by register, so without this table
 * each PFADD would scan them all.
 */
export class RankTable {
  /** Set if there is a slot for each register. The table then takes any number of tokens. */
  readonly isComplete: boolean;
  /** How many of the sketch's first tokens the table has. */
  tokensRead = 0;
  /** A complete table has ranks. Any other probes linearly, and has a register's index above its rank. 0 is empty. */
  readonly #slots: Int32Array | Uint8Array;
  readonly #precision: number;

  constructor(precision: number, tokensMax: number) {
    const slots = 1 << Math.ceil(Math.log2(tokensMax / LOAD_MAX));
    this.isComplete = slots * Int32Array.BYTES_PER_ELEMENT >= 1 << precision;
    this.#slots = this.isComplete ? new Uint8Array(1 << precision) : new Int32Array(slots);
    this.#precision = precision;
  }

  get byteLength(): number {
    return this.#slots.byteLength;
  }

  /** Adds the tokens that have been appended since the last call. */
  read(tokens: Tokens, count: number): void {
    for (; this.tokensRead < count; this.tokensRead++) {
      const token = tokens[this.tokensRead]!;
      const at = this.#find(token);
      const rank = rankOf(token, this.#precision);
      if (rank <= (this.#slots[at]! & RANK_MASK)) continue;
      this.#slots[at] = this.isComplete ? rank : (this.#registerOf(token) << RANK_BITS) | rank;
    }
  }

  isRaisedBy(hashes: Hashes): boolean {
    for (let i = 0; i < hashes.length; i += 2) {
      const token = tokenOf(hashes[i]! | 0, hashes[i + 1]! | 0);
      if (rankOf(token, this.#precision) > (this.#slots[this.#find(token)]! & RANK_MASK)) return true;
    }
    return false;
  }

  #registerOf(token: number): number {
    return token & ((1 << this.#precision) - 1);
  }

  /** Returns the slot of the token's register, or else the empty slot where it belongs. */
  #find(token: number): number {
    const register = this.#registerOf(token);
    if (this.isComplete) return register;
    const slots = this.#slots;
    const mask = slots.length - 1;
    let at = register & mask;
    while (slots[at] !== 0 && slots[at]! >> RANK_BITS !== register) at = (at + 1) & mask;
    return at;
  }
}
