export { Bitmap } from "./bitmap/bitmap.ts";
export { type Ids, idsOf } from "./bitmap/ids.ts";
export { Bloom } from "./bloom/bloom.ts";
export type { BloomOptions } from "./bloom/options.ts";
export { LAYER_BYTES_MAX } from "./bloom/sizing.ts";
export { SketchError } from "./errors.ts";
export { type Hashes, hashesFrom, hashKeys } from "./hash.ts";
export type { Estimate } from "./hll/estimate.ts";
export { Hll } from "./hll/hll.ts";
