export { Bitmap } from "./bitmap/bitmap.ts";
export { idInto, type Ids, idsOf } from "./bitmap/ids.ts";
export { Bloom } from "./bloom/bloom.ts";
export { type BloomContents, readBloom, writeBloom, writePieces } from "./bloom/encoding.ts";
export { type PlannedLayer, planLayer } from "./bloom/growth.ts";
export { HashSet } from "./bloom/hash-set.ts";
export { BATCH_KEYS, Layer, type LayerShape, type LayerSlice, nameOf } from "./bloom/layer.ts";
export { type BloomOptions, strictest } from "./bloom/options.ts";
export { markPresentInPages, PAGE_BLOCKS, PAGED_KEYS_MAX } from "./bloom/pages.ts";
export {
  BLOCK_BYTES,
  keysIn,
  rateOfLayer,
  sameHashRate,
  setBitsAt,
  shareOfLevel,
  sumOfRates,
} from "./bloom/sizing.ts";
export { discard } from "./discard.ts";
export { countBits, orBits } from "./kernel.ts";
export { SketchError } from "./errors.ts";
export { type Hashes, hashesFrom, hashKeys, isShortText } from "./hash.ts";
export type { Estimate } from "./hll/estimate.ts";
export { Hll } from "./hll/hll.ts";
export { SmallSketches } from "./hll/small-sketches.ts";
