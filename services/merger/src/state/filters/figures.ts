import { keysIn, sumOfRates } from "@sketchd/sketch";
import { bytesOfLayers, type FilterHead, ownLayers } from "./head.ts";

/** What the metrics show of a filter that has layers. */
export interface FilterFigures {
  readonly layers: number;
  readonly layerBytes: number;
  readonly errorRate: number;
}

export function figuresOf({ layers }: FilterHead): FilterFigures {
  return {
    layers: layers.length,
    layerBytes: bytesOfLayers(layers),
    errorRate: layers.map(({ errorRate }) => errorRate).reduce(sumOfRates, 0),
  };
}

/** About how many keys a filter holds. Other regions' layers mostly repeat the keys of this region's own. */
export function keysOf({ sparse, layers }: FilterHead): number {
  const own = ownLayers(layers);
  return (own.length > 0 ? own : layers).reduce((sum, layer) => sum + keysIn(layer), sparse.size);
}
