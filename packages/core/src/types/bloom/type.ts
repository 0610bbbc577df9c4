import { Bloom, type BloomOptions, readBloom } from "@sketchd/sketch";
import { z } from "zod";
import type { Layout, SketchDefinition } from "../../catalog/definitions.ts";
import type { SketchType } from "../sketch-type.ts";

const settings = z.object({
  errorRate: z.number().min(1e-9).lt(1).default(0.001),
  capacity: z.int().min(1).max(100e9).default(1_000_000),
});
type Settings = z.output<typeof settings>;

/** A filter may hold a lineage of layers from every region, and from one that was rebuilt. They share the error rate. */
function lineagesOf({ peers }: Layout): number {
  return Math.max(4, peers.length + 2);
}

/** A lookup checks one cell of every retained window, so those share the error rate. All cells share the capacity. */
function cellOptions(sketch: SketchDefinition<Settings>, layout: Layout): BloomOptions {
  const { settings, windowMs, retainMs } = sketch;
  const windows = windowMs === undefined || retainMs === undefined ? 1 : Math.ceil(retainMs / windowMs) + 1;
  return {
    errorRate: settings.errorRate / lineagesOf(layout) / windows,
    capacity: Math.ceil(settings.capacity / layout.shards / Math.max(1, windows - 1)),
  };
}

export const bloom: SketchType<Bloom, Settings> = {
  name: "bloom",
  settings,
  keys: "hashes",
  storage: { shardBy: "key", form: "filter", isBounded: false, hasRollups: false },
  needsRetain: true,
  exact: false,
  signature: () => ({}),
  fold: (sketch, layout, hashes) => Bloom.encodeHashes(cellOptions(sketch, layout), hashes),
  decode: (bytes) => Bloom.decode(bytes),
  check: readBloom,
  formats: new Map(),
};
