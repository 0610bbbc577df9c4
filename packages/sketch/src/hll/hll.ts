// A distinct count in at most 2^precision bytes: Flajolet, Fusy, Gandouet and Meunier, "HyperLogLog" (2007).
//
// A sketch starts as a list of tokens (tokens.ts), which is nearly exact, and turns into registers (registers.ts)
// once those are smaller. Both the form and its content depend only on the set of keys, so the same keys give
// the same bytes however they were split, ordered or repeated.
import { SketchError } from "../errors.ts";
import { type Hashes, hashKeys, type Key } from "../hash.ts";
import { sortDistinct, sortingSpace, unionRegisters } from "../kernel.ts";
import { type Contents, readHll, writeDense, writeImportedSparse, writeSparse } from "./encoding.ts";
import { type Estimate, estimateAround, estimateFromRegisters, estimateFromTokens } from "./estimate.ts";
import { clampOverlap, type Overlap, overlapOfRegisters, overlapOfTokens } from "./overlap.ts";
import { RankTable } from "./rank-table.ts";
import { countAsRedis } from "./redis-count.ts";
import { readRedis, REDIS_PRECISION, writeRedis } from "./redis-format.ts";
import { addHashesFrom, addTokens, hashesOfRanks, HISTORY_BITS, raisesAny } from "./registers.ts";
import {
  copyTokens,
  isPrecision,
  PRECISION_MAX,
  PRECISION_MIN,
  tokenOf,
  type Tokens,
  tokensMax,
} from "./tokens.ts";

/** The number of unsorted tokens that even the smallest list may hold. */
const UNSORTED_MIN = 16;
/** V8 keeps a typed array this small inside its object, which makes it cheap. */
const ROOM_MIN = 16;
const NO_TOKENS = new Int32Array();
/** The memory that V8 uses for a sketch's objects. */
const OVERHEAD_BYTES = 256;

export class Hll {
  /** The most sketches in an overlap. Each further one doubles the terms of an intersection, and adds their errors. */
  static readonly OVERLAP_SKETCHES_MAX = 3;

  readonly precision: number;
  /** A typed array, because a merger grows very many at once, and the garbage collector would copy plain arrays. */
  #tokens = NO_TOKENS;
  #count = 0;
  /** How many tokens there were when they were last sorted. Later ones follow in any order, and may repeat. */
  #sorted = 0;
  /** Made by `wouldRaise`. Unless it is complete, it has room only until the tokens are next sorted. */
  #ranks: RankTable | undefined;
  /** The dense form. Once it is set, there are no tokens. */
  #registers: Uint8Array | undefined;
  /** Set if some ranks came from Redis, which has no history bits. Reading those as zero would undercount badly. */
  #imported = false;

  /** Each step up in precision doubles the size and divides the error by √2. Redis's is 14. */
  constructor(precision: number = REDIS_PRECISION) {
    if (!isPrecision(precision)) {
      const range = `a whole number from ${PRECISION_MIN} to ${PRECISION_MAX}`;
      throw new SketchError("bad_option", `precision must be ${range}, not ${precision}`);
    }
    this.precision = precision;
  }

  /** Serializes a sketch of just these hashes. */
  static encodeHashes(precision: number, hashes: Hashes): Uint8Array {
    const count = hashes.length / 2;
    if (isPrecision(precision) && count <= tokensMax(precision)) {
      // The result is certain to be sparse, like nearly every cell of a flush, so no Hll object is needed.
      const tokens = sortingSpace(count);
      for (let i = 0; i < count; i++) tokens[i] = tokenOf(hashes[2 * i]! | 0, hashes[2 * i + 1]! | 0);
      return writeSparse(precision, tokens, sortDistinct(count));
    }
    const sketch = new Hll(precision);
    sketch.addHashes(hashes);
    return sketch.encode();
  }

  /** Validates and copies the bytes. */
  static decode(bytes: Uint8Array): Hll {
    const { precision, tokens, count, registers, imported } = readHll(bytes);
    const sketch = new Hll(precision);
    sketch.#addTokens(tokens, count);
    sketch.#sorted = count;
    if (registers) sketch.#registers = new Uint8Array(registers);
    sketch.#imported = imported;
    return sketch;
  }

  /** Reads what Redis's GET returns for a HyperLogLog. The result, and any union with it, counts as PFCOUNT does. */
  static fromRedis(value: Uint8Array): Hll {
    const ranks = readRedis(value);
    const sketch = new Hll(REDIS_PRECISION);
    const used = ranks.reduce((sum, rank) => sum + Math.sign(rank), 0);
    if (used > tokensMax(REDIS_PRECISION)) sketch.#registers = ranks.map((rank) => rank << HISTORY_BITS);
    else sketch.addHashes(hashesOfRanks(ranks, REDIS_PRECISION));
    // An empty value is missing no history bits, so it need not reduce the accuracy of a union.
    sketch.#imported = used > 0;
    return sketch;
  }

  /** Roughly how much memory the sketch holds. */
  get byteLength(): number {
    return (
      OVERHEAD_BYTES + (this.#registers?.length ?? 4 * this.#tokens.length + (this.#ranks?.byteLength ?? 0))
    );
  }

  add(key: Key): void {
    this.addHashes(hashKeys([key]));
  }

  addHashes(hashes: Hashes): void {
    let i = 0;
    for (; i < hashes.length && !this.#registers; i += 2) {
      this.#makeRoom(1);
      this.#tokens[this.#count++] = tokenOf(hashes[i]! | 0, hashes[i + 1]! | 0);
      this.#normalizeIfDue();
    }
    if (this.#registers) addHashesFrom(i, hashes, this.#registers, this.precision);
  }

  /** Whether adding these hashes would raise a register's rank, which is what Redis's PFADD reports. */
  wouldRaise(hashes: Hashes): boolean {
    if (this.#registers) return raisesAny(hashes, this.#registers, this.precision);
    this.#ranks ??= new RankTable(this.precision, this.#countMax);
    this.#ranks.read(this.#tokens, this.#count);
    return this.#ranks.isRaisedBy(hashes);
  }

  /** Adds the keys of another sketch, which may be serialized. The other is not modified, and no memory is shared. */
  union(other: Hll | Uint8Array): void {
    if (other === this) return;
    const { precision, tokens, count, registers, imported } =
      other instanceof Hll ? other.#contents() : readHll(other);
    if (precision !== this.precision) {
      const problem = `a sketch of precision ${precision} can't join one of precision ${this.precision}`;
      throw new SketchError("incompatible", problem);
    }
    this.#imported ||= imported;
    if (registers) {
      unionRegisters(this.#registers ?? this.#densify(), registers);
    } else if (this.#registers) {
      addTokens(this.#registers, precision, tokens, count);
    } else {
      this.#addTokens(tokens, count);
      this.#normalizeIfDue();
    }
  }

  estimate(): Estimate {
    this.#normalize();
    if (!this.#registers && !this.#imported) return estimateFromTokens(this.#count);
    const registers = this.#asRegisters();
    if (this.#imported) return estimateAround(countAsRedis(registers), registers, this.precision);
    return estimateFromRegisters(registers, this.precision);
  }

  /** Estimates how many of this sketch's keys are in all the others too. */
  estimateIntersection(...others: Hll[]): Estimate {
    const wholes = [this, ...others].map((each) => each.estimate());
    return clampOverlap(this.#overlap("intersect", others), wholes);
  }

  /** Estimates how many of this sketch's keys are in none of the others. */
  estimateDifference(...others: Hll[]): Estimate {
    return clampOverlap(this.#overlap("subtract", others), [this.estimate()]);
  }

  encode(): Uint8Array {
    this.#normalize();
    if (this.#registers) return writeDense(this.precision, this.#registers, this.#imported);
    if (this.#imported) return writeImportedSparse(this.precision, this.#tokens.subarray(0, this.#count));
    return writeSparse(this.precision, this.#tokens, this.#count);
  }

  /** Returns a value for Redis's SET, with exactly the registers that PFADD would have set for the same keys. */
  toRedis(): Uint8Array {
    if (this.precision !== REDIS_PRECISION) {
      const problem = `Redis's format has precision ${REDIS_PRECISION}, and this sketch has ${this.precision}`;
      throw new SketchError("incompatible", problem);
    }
    return writeRedis(this.#asRegisters().map((register) => register >> HISTORY_BITS));
  }

  #overlap(overlap: Overlap, others: readonly Hll[]): Estimate {
    const [{ precision }, all] = [this, [this, ...others]];
    if (others.length === 0 || all.length > Hll.OVERLAP_SKETCHES_MAX) {
      const range = `2 to ${Hll.OVERLAP_SKETCHES_MAX} sketches`;
      throw new SketchError("bad_option", `an overlap is of ${range}, not ${all.length}`);
    }
    if (others.some((other) => other.precision !== precision))
      throw new SketchError("incompatible", "sketches of different precisions can't be compared");
    for (const each of all) each.#normalize();
    if (all.every((each) => !each.#registers && !each.#imported)) {
      const tokens = all.map((each) => each.#tokens.subarray(0, each.#count));
      return overlapOfTokens(overlap, tokens);
    }
    const registers = all.map((each) => each.#asRegisters());
    const historyBits = all.some((each) => each.#imported) ? 0 : HISTORY_BITS;
    return overlapOfRegisters(overlap, registers, precision, historyBits);
  }

  #contents(): Contents {
    const [tokens, count, registers] = [this.#tokens, this.#count, this.#registers];
    return { precision: this.precision, tokens, count, registers, imported: this.#imported };
  }

  #addTokens(tokens: Tokens, count: number): void {
    this.#makeRoom(count);
    copyTokens(tokens, count, this.#tokens, this.#count);
    this.#count += count;
  }

  #makeRoom(more: number): void {
    const tokens = this.#tokens;
    if (this.#count + more <= tokens.length) return;
    // A long list grows by less, since it will soon become registers.
    const grown = Math.min(3 * tokens.length, tokens.length + tokensMax(this.precision) / 2);
    this.#tokens = new Int32Array(Math.max(this.#count + more, grown, ROOM_MIN));
    if (this.#count > 0) this.#tokens.set(tokens);
  }

  /** Sorting only when the list has doubled keeps the amortized cost per token constant. */
  get #countMax(): number {
    return 2 * this.#sorted + UNSORTED_MIN;
  }

  #normalizeIfDue(): void {
    if (this.#count > this.#countMax) this.#normalize();
  }

  /** Brings the state into its canonical form: sorted distinct tokens, or registers if the tokens are too many. */
  #normalize(): void {
    const [tokens, count] = [this.#tokens, this.#count];
    if (this.#sorted === count) return;
    if (this.#ranks?.isComplete) this.#ranks.read(tokens, count);
    else this.#ranks = undefined;
    const space = sortingSpace(count);
    copyTokens(tokens, count, space, 0);
    const distinct = (this.#sorted = this.#count = sortDistinct(count));
    copyTokens(space, distinct, tokens, 0);
    if (this.#ranks) this.#ranks.tokensRead = distinct;
    if (distinct > tokensMax(this.precision)) this.#densify();
  }

  #densify(): Uint8Array {
    this.#registers = this.#asRegisters();
    this.#tokens = NO_TOKENS;
    this.#ranks = undefined;
    this.#sorted = this.#count = 0;
    return this.#registers;
  }

  /** Returns the registers of a dense sketch, or builds those that a sparse sketch would have. */
  #asRegisters(): Uint8Array {
    if (this.#registers) return this.#registers;
    const registers = new Uint8Array(1 << this.precision);
    addTokens(registers, this.precision, this.#tokens, this.#count);
    return registers;
  }
}
