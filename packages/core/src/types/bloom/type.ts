import { Bloom, type BloomOptions } from "@sketchd/sketch";
import { z } from "zod";
import type { Layout, SketchDefinition } from "../../definitions.ts";
import type { SketchType } from "../sketch-type.ts";

const settings = z.object({
  errorRate: z.number().min(1e-9).lt(1).default(0.001),
  capacity: z.int().min(1).max(100e9).default(1_000_000),
});
type Settings = z.output<typeof settings>;

/** A shard's own layers take this share of the error rate; the rest is room for those of other regions. */
const HISTORY_SHARE = 1 / 4;

/** A lookup meets one cell of every retained window, so they split the error rate; all cells split the keys. */
function cellOptions(sketch: SketchDefinition<Settings>, { shards }: Layout): BloomOptions {
  const { settings, windowMs, retainMs } = sketch;
  const windows = windowMs === undefined || retainMs === undefined ? 1 : Math.ceil(retainMs / windowMs) + 1;
  return {
    errorRate: (settings.errorRate * HISTORY_SHARE) / windows,
    capacity: Math.ceil(settings.capacity / shards / Math.max(1, windows - 1)),
  };
}

export const bloom: SketchType<Bloom, Settings> = {
  name: "bloom",
  settings,
  spread: "key",
  needsRetain: true,
  meaning: () => ({}),
  fold: (sketch, layout, hashes) => Bloom.encodeHashes(cellOptions(sketch, layout), hashes),
  decode: (bytes) => Bloom.decode(bytes),
  lookup(cells, hashes) {
    const present = new Uint8Array(hashes.length / 2);
    let allMiss = 1;
    for (const cell of cells) {
      cell.markPresent(hashes, present);
      allMiss *= 1 - cell.measuredErrorRate();
    }
    return { present, errorRate: 1 - allMiss };
  },
  formats: new Map(),
};
