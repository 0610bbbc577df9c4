// Plans the layers of a filter that knows about how many keys to expect, and whose layers have a size limit.
//
//   as expected     [            80% of the error rate            ]
//   a little more   [                     80%                     ] [  10%  ]
//   far more        [   80%   ] [10%] [    3.3%    ] [          1.7%           ] ...
//   past the limit  [     27%     ] [     27%     ] [     27%     ]
import {
  BLOCK_BYTES,
  BLOCKS_MAX,
  BLOCKS_MIN,
  densityAt,
  type FilledGeometry,
  type Geometry,
  keysIn,
} from "./sizing.ts";

/** The part of the error rate that the expected keys get. The rest is enough for any number of further keys. */
const EXPECTED_SHARE = 0.8;
/** Room for a stream that varies a little, and for its uneven spread over shards. */
const HEADROOM = 1.08;
/** Until a filter has passed the expected keys by this much, it grows by this much. From then on it doubles. */
const SMALL_GROWTH = 0.25;
const ROUNDING = 1e-9;

export interface PlannedLayer extends Geometry {
  /** Its part of the filter's error rate. */
  readonly share: number;
}

export interface Demand {
  readonly errorRate: number;
  readonly expectedKeys: number;
  /** The keys that are waiting for the new layer. */
  readonly waitingKeys: number;
  readonly layerBytesMax: number;
}

/** The layer that follows `earlier`. The shares of a filter's layers never sum to more than 1. */
export function planLayer(
  earlier: readonly (PlannedLayer & FilledGeometry)[],
  { errorRate, expectedKeys, waitingKeys, layerBytesMax }: Demand,
): PlannedLayer {
  const blocksMax = Math.max(Math.min(Math.floor(layerBytesMax / BLOCK_BYTES), BLOCKS_MAX), BLOCKS_MIN);
  const heldKeys = earlier.reduce((sum, layer) => sum + keysIn(layer), 0);
  const shareLeft = earlier.reduce((left, { share }) => left - share, 1);
  const expectedShareLeft = shareLeft - (1 - EXPECTED_SHARE);
  const layerFor = (keys: number, share: number): PlannedLayer => {
    const { blocksPerKey, keysPerBlock } = densityAt(errorRate * share);
    return { blocks: Math.max(Math.ceil(keys / keysPerBlock), BLOCKS_MIN), blocksPerKey, share };
  };

  const keysLeft = HEADROOM * Math.max(expectedKeys, heldKeys + waitingKeys) - heldKeys;
  if (earlier.length === 0 || (heldKeys < expectedKeys && expectedShareLeft > ROUNDING)) {
    // Expected keys that need several layers divide their share evenly, and a smaller share needs more room again.
    for (let layers = 1; ;) {
      const layer = layerFor(keysLeft / layers, expectedShareLeft / layers);
      if (layer.blocks <= blocksMax) return layer;
      layers = Math.ceil((layers * layer.blocks) / blocksMax);
    }
  }
  const growth = heldKeys < (1 + SMALL_GROWTH) * expectedKeys ? SMALL_GROWTH : 1;
  const layer = layerFor(Math.max(growth * heldKeys, keysLeft), shareLeft / (earlier.length + 1));
  return { ...layer, blocks: Math.min(layer.blocks, blocksMax) };
}
