// How large a layer is, and when it is full.
//
// Some blocks get more keys than others, and those give most of the false positives, so the classic formula
// promises a rate that a blocked filter misses. The model here is that of Putze, Sanders and Singler, "Cache-,
// Hash- and Space-Efficient Bloom Filters" (2007): the keys in a block are Poisson, `load` on average.
//
// The lower the rate, the more this unevenness costs: at 1e-13, one block per key would take several times the classic
// size. So a key may use several blocks, each of which then needs only a moderate rate.
import type { BloomOptions } from "./options.ts";

const LANES = 8;
const LANE_BITS = 64;
export const BLOCK_BYTES = (LANES * LANE_BITS) / 8;
export const BLOCKS_PER_KEY_MAX = 16;

const MiB = 1024 * 1024;
/** With fewer blocks, a layer's actual rate deviates too far from the model's. */
export const BLOCKS_MIN = 256;
/** The `capacity` hint alone never allocates more. Later layers double in size as keys arrive. */
const FIRST_BLOCKS_MAX = (32 * MiB) / BLOCK_BYTES;
export const BLOCKS_MAX = (256 * MiB) / BLOCK_BYTES;
/** Keeps a filter that gets exactly its capacity, spread a little unevenly over shards, within one layer. */
const HEADROOM = 1.1;
/** Layers aim for this share of their error rate, to allow for the remaining deviation from the model. */
const SAFETY = 0.85;
/** A second block costs a second cache miss, so it must save this share of the memory, and a third half as much. */
const SAVING_MIN = 0.2;
/** At this load a block's false-positive rate is practically 1, and exp(-load) does not yet underflow. */
const LOAD_MAX = 700;

export interface Geometry {
  readonly blocks: number;
  readonly blocksPerKey: number;
}

export interface FilledGeometry extends Geometry {
  readonly setBits: number;
}

/** The chance that a block has an absent key's bit set in every lane. */
function blockRate(load: number): number {
  let rate = 0;
  let chance = Math.exp(-load);
  let clear = 1;
  for (let keys = 1; keys < 2 * load + 40; keys++) {
    chance *= load / keys;
    clear *= 1 - 1 / LANE_BITS;
    rate += chance * (1 - clear) ** LANES;
  }
  return Math.min(rate, 1);
}

/** Finds, by bisection, the highest load at which the false-positive rate is within `rate`. */
function loadAt(rate: number, blocksPerKey: number): number {
  let load = 0;
  for (let step = LOAD_MAX / 2; step > 1e-4; step /= 2) {
    if (blockRate(load + step) ** blocksPerKey <= rate) load += step;
  }
  return load;
}

/** The geometry that holds keys in the least memory at this false-positive rate. */
export function densityAt(rate: number): { blocksPerKey: number; keysPerBlock: number } {
  const keysPerBlock = (blocksPerKey: number): number => loadAt(SAFETY * rate, blocksPerKey) / blocksPerKey;
  let blocksPerKey = 1;
  while (
    blocksPerKey < BLOCKS_PER_KEY_MAX &&
    keysPerBlock(blocksPerKey + 1) * (1 - SAVING_MIN / blocksPerKey) >= keysPerBlock(blocksPerKey)
  ) {
    blocksPerKey++;
  }
  return { blocksPerKey, keysPerBlock: keysPerBlock(blocksPerKey) };
}

/** A level's share of the error rate. The shares 1/2, 1/6, 1/12... sum to 1, and fall so slowly that late layers stay compact. */
export function shareOfLevel(level: number): number {
  return 1 / ((level + 1) * (level + 2));
}

/** The layers of a `Bloom`: the first holds its capacity, and each later one is twice as large. */
export function geometryOf({ capacity, errorRate }: BloomOptions, level: number): Geometry {
  const { blocksPerKey, keysPerBlock } = densityAt(errorRate * shareOfLevel(level));
  const wanted = Math.ceil((capacity * HEADROOM) / keysPerBlock);
  const first = Math.min(Math.max(wanted, BLOCKS_MIN), FIRST_BLOCKS_MAX);
  return { blocks: Math.min(first * 2 ** level, BLOCKS_MAX), blocksPerKey };
}

/** The number of set bits at which a layer has reached this false-positive rate, and is full. */
export function setBitsAt(rate: number, { blocks, blocksPerKey }: Geometry): number {
  return Math.floor(-Math.expm1(-loadAt(SAFETY * rate, blocksPerKey) / LANE_BITS) * blocks * BLOCK_BYTES * 8);
}

function loadOf({ blocks, setBits }: FilledGeometry): number {
  return Math.min(-LANE_BITS * Math.log1p(-setBits / (blocks * BLOCK_BYTES * 8)), LOAD_MAX);
}

/** About how many distinct keys a layer holds. */
export function keysIn(layer: FilledGeometry): number {
  return (loadOf(layer) * layer.blocks) / layer.blocksPerKey;
}

/** A layer's false-positive rate. */
export function rateOfLayer(layer: FilledGeometry): number {
  return Math.min(blockRate(loadOf(layer)) ** layer.blocksPerKey + sameHashRate(keysIn(layer)), 1);
}

/** The rate of two filters together. 1 minus the product of the complements would round a tiny rate to 0. */
export function sumOfRates(first: number, second: number): number {
  return first + (1 - first) * second;
}

/** The chance that an absent key has the same hash as one of `keys` keys. No number of bits lowers it. */
export function sameHashRate(keys: number): number {
  return keys / 2 ** 64;
}
