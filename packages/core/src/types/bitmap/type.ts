import { Bitmap, type Estimate } from "@sketchd/sketch";
import { z } from "zod";
import { LIMITS } from "../../limits.ts";
import type { ExchangeFormat, SketchType } from "../sketch-type.ts";

/** Enough for half a billion consecutive ids. */
const IMPORT_BYTES_MAX = 2 * LIMITS.requestBytes;

// A bitmap has no settings of its own. It only restricts `key`.
const settings = z.object({
  key: z
    .union(
      [z.string(), z.tuple([z.string()])],
      "must be one field: a bitmap holds whole numbers, not composites",
    )
    .transform(() => undefined),
});
type Settings = z.output<typeof settings>;

const roaring: ExchangeFormat<Bitmap, Settings> = {
  export: (_sketch, state = new Bitmap()) => state.toRoaring(LIMITS.rowBytesPerQuestion),
  import: (_sketch, bytes) => Bitmap.fromRoaring(bytes, IMPORT_BYTES_MAX),
};

function estimate(state: Bitmap): Estimate {
  const count = state.count();
  return { count, lower: count, upper: count };
}

export const bitmap: SketchType<Bitmap, Settings> = {
  name: "bitmap",
  settings,
  keys: "ids",
  storage: {
    shardBy: "group",
    form: "state",
    isBounded: false,
    // Each level of rollups would take as much disk again as the cells.
    hasRollups: false,
    split: (state, pieceBytes) => state.encodePieces(pieceBytes),
    chunking: {
      branches: Bitmap.BRANCHES,
      branchOf: (low, high, depth) => Bitmap.branchOf(low, high, depth),
      divide: (state, depth) => state.divide(depth),
    },
  },
  needsRetain: false,
  exact: true,
  signature: () => ({}),
  fold: (_sketch, _layout, ids) => Bitmap.encodeIds(ids),
  decode: (bytes) => Bitmap.decode(bytes),
  estimate,
  overlap: {
    setsMax: Infinity,
    intersect: (first, rest) => estimate(rest.reduce((left, each) => left.intersection(each), first)),
    subtract: (first, rest) => estimate(rest.reduce((left, each) => left.difference(each), first)),
  },
  lookup(ids) {
    // With an intersection, each of many small cells costs its own size, not the number of keys looked up.
    const [wanted, found] = [new Bitmap(), new Bitmap()];
    wanted.addIds(ids);
    return {
      visit: (cell) => found.union(wanted.intersection(cell)),
      finish() {
        const present = new Uint8Array(ids.length / 2);
        found.markPresent(ids, present);
        return { present, errorRate: 0 };
      },
    };
  },
  formats: new Map([["roaring", roaring]]),
};
