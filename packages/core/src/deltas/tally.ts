import type { pb } from "@sketchd/proto";

const SKETCH_OUTCOMES = ["added", "filtered", "missingKey", "badKey", "expired"] as const;
/** These befall an event before any sketch sees it, so they count for all of its source's sketches alike. */
const SOURCE_OUTCOMES = ["rejected", "tombstone"] as const;
export const OUTCOMES = [...SKETCH_OUTCOMES, ...SOURCE_OUTCOMES] as const;

/** What became of events, for one sketch. Each event counts once. */
export type Tally = Record<(typeof OUTCOMES)[number], number>;

export function emptyTally(): Tally {
  return { added: 0, filtered: 0, missingKey: 0, badKey: 0, expired: 0, rejected: 0, tombstone: 0 };
}

export function addTally(sum: Tally, more: pb.Tally.$Properties | null | undefined): Tally {
  for (const outcome of OUTCOMES) sum[outcome] += more?.[outcome] ?? 0;
  return sum;
}
