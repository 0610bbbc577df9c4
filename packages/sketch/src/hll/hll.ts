// A distinct count in at most 2^precision bytes: Flajolet, Fusy, Gandouet and Meunier, "HyperLogLog" (2007).
//
// A sketch starts as a list of tokens (tokens.ts), which is nearly exact, and turns into registers (registers.ts)
// once those are smaller. Both the form and its content depend only on the set of keys, so the same keys give
// the same bytes however they were split, ordered or repeated.
import { SketchError } from "../errors.ts";
import { type Hashes, hashKeys, type Key } from "../hash.ts";
import { sortDistinct, sortingSpace, unionRegisters } from "../kernel.ts";
import { readHll, writeDense, writeSparse } from "./encoding.ts";
import { type Estimate, estimateAround, estimateFromRegisters, estimateFromTokens } from "./estimate.ts";
import { countAsRedis } from "./redis-count.ts";
import { readRedis, REDIS_PRECISION, writeRedis } from "./redis-format.ts";
import { addHashesFrom, addToken, HISTORY_BITS, registersOf } from "./registers.ts";
import { isPrecision, PRECISION_MAX, PRECISION_MIN, tokenOf, tokensMax } from "./tokens.ts";

/** Unsorted tokens that even the smallest list may hold. */
const UNSORTED_MIN = 16;
/** What V8 spends on a sketch's objects, and on a token in an array that has room to grow. */
const OVERHEAD_BYTES = 256;
const TOKEN_BYTES = 12;

export class Hll {
  readonly precision: number;
  /** A plain array: most sketches are tiny, and a typed array costs far more to make and to keep. */
  #tokens: number[] = [];
  /** How many tokens there were when they were last sorted. Later ones follow in any order, and may repeat. */
  #sorted = 0;
  /** Once set, there are no tokens. */
  #registers: Uint8Array | undefined;
  /** Some ranks came from Redis, without history bits. Read as if those were zero, the count would be far too low. */
  #imported = false;

  /** Each step up in precision doubles the size and divides the error by √2. Redis's is 14. */
  constructor(precision: number = REDIS_PRECISION) {
    if (!isPrecision(precision)) {
      const range = `a whole number from ${PRECISION_MIN} to ${PRECISION_MAX}`;
      throw new SketchError("bad_option", `precision must be ${range}, not ${precision}`);
    }
    this.precision = precision;
  }

  /** The encoding of a sketch of just these hashes. */
  static encodeHashes(precision: number, hashes: Hashes): Uint8Array {
    const count = hashes.length / 2;
    if (isPrecision(precision) && count <= tokensMax(precision)) {
      // Certain to be sparse, as nearly every cell of a flush is, so it needs no sketch.
      const tokens = sortingSpace(count);
      for (let i = 0; i < count; i++) tokens[i] = tokenOf(hashes[2 * i]! | 0, hashes[2 * i + 1]! | 0);
      return writeSparse(precision, tokens, sortDistinct(count));
    }
    const sketch = new Hll(precision);
    sketch.addHashes(hashes);
    return sketch.encode();
  }

  /** Checks the bytes, and keeps no view of them. */
  static decode(bytes: Uint8Array): Hll {
    const { precision, tokens, registers, imported } = readHll(bytes);
    const sketch = new Hll(precision);
    sketch.#tokens = tokens;
    sketch.#sorted = tokens.length;
    if (registers.length > 0) sketch.#registers = new Uint8Array(registers);
    sketch.#imported = imported;
    return sketch;
  }

  /** Reads what GET returns for a HyperLogLog key. It, and any union with it, counts as PFCOUNT does. */
  static fromRedis(value: Uint8Array): Hll {
    const ranks = readRedis(value);
    const sketch = new Hll(REDIS_PRECISION);
    // An empty value lacks no history, and need not cost the sketches that it joins their accuracy.
    if (ranks.some((rank) => rank > 0)) {
      sketch.#registers = ranks.map((rank) => rank << HISTORY_BITS);
      sketch.#imported = true;
    }
    return sketch;
  }

  /** About how much memory it holds. */
  get byteLength(): number {
    return OVERHEAD_BYTES + (this.#registers?.length ?? this.#tokens.length * TOKEN_BYTES);
  }

  add(key: Key): void {
    this.addHashes(hashKeys([key]));
  }

  addHashes(hashes: Hashes): void {
    let i = 0;
    for (; i < hashes.length && !this.#registers; i += 2)
      this.#addToken(tokenOf(hashes[i]! | 0, hashes[i + 1]! | 0));
    if (this.#registers) addHashesFrom(i, hashes, this.#registers, this.precision);
    this.#tidyIfDue();
  }

  /** Adds the keys of `other`, which stays as it was and shares no memory with this. */
  union(other: Hll): void {
    if (other.precision !== this.precision) {
      const problem = `a sketch of precision ${other.precision} can't join one of precision ${this.precision}`;
      throw new SketchError("incompatible", problem);
    }
    if (other === this) return;
    if (other.#registers) {
      unionRegisters(this.#registers ?? this.#densify(), other.#registers);
      this.#imported ||= other.#imported;
    } else {
      const tokens = other.#tokens;
      for (let i = 0; i < tokens.length; i++) this.#addToken(tokens[i]!);
      this.#tidyIfDue();
    }
  }

  estimate(): Estimate {
    this.#tidy();
    const registers = this.#registers;
    if (!registers) return estimateFromTokens(this.#tokens.length);
    if (this.#imported) return estimateAround(countAsRedis(registers), registers, this.precision);
    return estimateFromRegisters(registers, this.precision);
  }

  encode(): Uint8Array {
    this.#tidy();
    if (this.#registers) return writeDense(this.precision, this.#registers, this.#imported);
    return writeSparse(this.precision, this.#tokens, this.#tokens.length);
  }

  /** A value for Redis's SET, with the very registers that PFADD would have set for the same keys. */
  toRedis(): Uint8Array {
    if (this.precision !== REDIS_PRECISION) {
      const problem = `Redis's format has precision ${REDIS_PRECISION}, and this sketch has ${this.precision}`;
      throw new SketchError("incompatible", problem);
    }
    const registers = this.#registers ?? registersOf(this.#tokens, this.precision);
    return writeRedis(registers.map((register) => register >> HISTORY_BITS));
  }

  #addToken(token: number): void {
    if (this.#registers) addToken(this.#registers, this.precision, token);
    // Bounds the list within one large batch.
    else if (this.#tokens.push(token) - this.#sorted > tokensMax(this.precision)) this.#tidy();
  }

  /** Waiting until the list has doubled keeps the cost of sorting constant for each token that comes. */
  #tidyIfDue(): void {
    if (this.#tokens.length > 2 * this.#sorted + UNSORTED_MIN) this.#tidy();
  }

  /** Brings the state into the one form that its keys have. */
  #tidy(): void {
    const tokens = this.#tokens;
    if (this.#sorted === tokens.length) return;
    const space = sortingSpace(tokens.length);
    for (let i = 0; i < tokens.length; i++) space[i] = tokens[i]!;
    this.#sorted = sortDistinct(tokens.length);
    for (let i = 0; i < this.#sorted; i++) tokens[i] = space[i]!;
    while (tokens.length > this.#sorted) tokens.pop();
    if (this.#sorted > tokensMax(this.precision)) this.#densify();
  }

  #densify(): Uint8Array {
    this.#registers = registersOf(this.#tokens, this.precision);
    this.#tokens = [];
    this.#sorted = 0;
    return this.#registers;
  }
}
