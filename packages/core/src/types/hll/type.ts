import { Hll, SmallSketches } from "@sketchd/sketch";
import { z } from "zod";
import type { SketchDefinition } from "../../catalog/definitions.ts";
import { SketchdError } from "../../errors.ts";
import type { ExchangeFormat, SketchType } from "../sketch-type.ts";

const REDIS_PRECISION = 14;

const settings = z.object({ precision: z.int().min(10).max(18).default(REDIS_PRECISION) });
type Settings = z.output<typeof settings>;

function requireRedisPrecision({ name, settings: { precision } }: SketchDefinition<Settings>): void {
  if (precision === REDIS_PRECISION) return;
  const problem = `Redis's format has precision ${REDIS_PRECISION}, and sketch "${name}" has ${precision}`;
  throw new SketchdError("bad_request", problem);
}

const redis: ExchangeFormat<Hll, Settings> = {
  export(sketch, state) {
    requireRedisPrecision(sketch);
    return (state ?? new Hll(REDIS_PRECISION)).toRedis();
  },
  import(sketch, bytes) {
    requireRedisPrecision(sketch);
    return Hll.fromRedis(bytes);
  },
};

export const hll: SketchType<Hll, Settings> = {
  name: "hll",
  settings,
  keys: "hashes",
  storage: {
    shardBy: "group",
    form: "state",
    isBounded: true,
    hasRollups: true,
    smallStates: () => new SmallSketches(),
  },
  needsRetain: false,
  exact: false,
  signature: ({ precision }) => ({ precision }),
  fold: (sketch, _layout, hashes) => Hll.encodeHashes(sketch.settings.precision, hashes),
  decode: (bytes) => Hll.decode(bytes),
  estimate: (state) => state.estimate(),
  overlap: {
    setsMax: Hll.OVERLAP_SKETCHES_MAX,
    intersect: (first, rest) => first.estimateIntersection(...rest),
    subtract: (first, rest) => first.estimateDifference(...rest),
  },
  formats: new Map([["redis", redis]]),
};
