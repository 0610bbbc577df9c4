// One layer of bits, in blocks the size of a cache line. A key picks `blocksPerKey` blocks, and in each of them
// one bit of every lane:
//
//   lane       0          1          2                7
//   block  [ ..1..... | ......1. | 1....... | ... | ....1... ]     8 lanes of 64 bits, little-endian
//
// Blocks and bits come from remixing the key's hash with the layer's own seed. Taken straight from the hash they
// would be alike in all layers, and alike among the keys that the same hash had routed to one shard.
import { hashKeys, remix } from "../hash.ts";
import { countBits, orBits } from "../kernel.ts";
import { BLOCK_BYTES, fillMax, type Geometry, rateAtFill } from "./sizing.ts";

const WORDS_PER_BLOCK = BLOCK_BYTES / 4;
const HALF_BLOCK = WORDS_PER_BLOCK / 2;
/** 2^32 over the golden ratio: steps from the seed of one of a key's blocks to the next. */
const SEED_STEP = 0x9e3779b9 | 0;

export class Layer implements Geometry {
  readonly history: string;
  readonly level: number;
  readonly blocks: number;
  readonly blocksPerKey: number;
  /**
   * Layers of one name put a key in the same bits, so they can be ORed. It includes the geometry because a history
   * that is replayed under other options makes the same level anew, and both must then be kept.
   */
  readonly name: string;
  readonly bits: Uint8Array;
  readonly #words: Int32Array;
  readonly #seed: number;
  /** Fullness is measured: a count of inserts would go wrong with every repeat and every union. */
  #setBits = 0;
  #limit = { errorRate: NaN, setBits: 0 };
  #measured = { setBits: 0, errorRate: 0 };

  constructor(history: string, level: number, { blocks, blocksPerKey }: Geometry) {
    this.history = history;
    this.level = level;
    this.blocks = blocks;
    this.blocksPerKey = blocksPerKey;
    this.name = `${level} ${blocks} ${blocksPerKey} ${history}`;
    this.#words = new Int32Array(blocks * WORDS_PER_BLOCK);
    this.bits = new Uint8Array(this.#words.buffer);
    this.#seed = hashKeys([this.name])[0]! | 0;
  }

  /** Takes in the bits of a layer of the same name. */
  or(bits: Uint8Array): void {
    if (this.#setBits === 0) this.bits.set(bits);
    else orBits(this.bits, bits);
    this.#setBits = countBits(this.bits);
  }

  isFull(errorRate: number): boolean {
    if (errorRate !== this.#limit.errorRate) {
      const setBits = fillMax(errorRate, this.level, this.blocksPerKey) * this.bits.length * 8;
      this.#limit = { errorRate, setBits };
    }
    return this.#setBits >= this.#limit.setBits;
  }

  measuredErrorRate(): number {
    const setBits = this.#setBits;
    if (setBits !== this.#measured.setBits) {
      this.#measured = { setBits, errorRate: rateAtFill(setBits / (this.bits.length * 8), this) };
    }
    return this.#measured.errorRate;
  }

  add(low: number, high: number): void {
    const words = this.#words;
    for (let i = 0, seed = this.#seed; i < this.blocksPerKey; i++, seed = (seed + SEED_STEP) | 0) {
      const half = remix(low ^ seed);
      const place = remix(high ^ half);
      const block = this.#blockAt(place);
      this.#setBits +=
        setFour(words, block, remix(half + place)) + setFour(words, block + HALF_BLOCK, remix(half - place));
    }
  }

  has(low: number, high: number): boolean {
    const words = this.#words;
    for (let i = 0, seed = this.#seed; i < this.blocksPerKey; i++, seed = (seed + SEED_STEP) | 0) {
      const half = remix(low ^ seed);
      const place = remix(high ^ half);
      const block = this.#blockAt(place);
      if (!hasFour(words, block, remix(half + place))) return false;
      if (!hasFour(words, block + HALF_BLOCK, remix(half - place))) return false;
    }
    return true;
  }

  /** The first word of the block that 32 random bits pick. */
  #blockAt(place: number): number {
    return (((place >>> 0) * 2 ** -32 * this.blocks) | 0) * WORDS_PER_BLOCK;
  }
}

// Each byte of `picks` serves one of four lanes: its bit 5 picks a word, and its bits 0 to 4 a bit of that word.
// A shift in JavaScript reads only those five bits of its count.

/** Returns how many of the four bits were new. */
function setFour(words: Int32Array, start: number, picks: number): number {
  return (
    setOne(words, start, picks) +
    setOne(words, start + 2, picks >> 8) +
    setOne(words, start + 4, picks >> 16) +
    setOne(words, start + 6, picks >> 24)
  );
}

function setOne(words: Int32Array, lane: number, pick: number): number {
  const at = lane + ((pick >> 5) & 1);
  const word = words[at]!;
  words[at] = word | (1 << pick);
  return (~word >> pick) & 1;
}

/** Reads all four, since a branch on each would be mispredicted half the time. */
function hasFour(words: Int32Array, start: number, picks: number): boolean {
  const all =
    getOne(words, start, picks) &
    getOne(words, start + 2, picks >> 8) &
    getOne(words, start + 4, picks >> 16) &
    getOne(words, start + 6, picks >> 24);
  return all === 1;
}

function getOne(words: Int32Array, lane: number, pick: number): number {
  return (words[lane + ((pick >> 5) & 1)]! >> pick) & 1;
}
