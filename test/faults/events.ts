// The events, and the sketches that they feed.
import { tokenOf } from "../../packages/sketch/src/hll/tokens.ts";
import { murmur64 } from "../../packages/sketch/src/testing/oracles.ts";
import type { Random } from "./random.ts";

export const ERROR_RATE = 0.0001;

export const SKETCHES = {
  /** Small cells, where every key shows in the count. */
  visitors: { source: "clicks", type: "hll", key: "key", by: ["page"], window: "1h" },
  /** One cell that turns dense. It leaves posts out, since a resent post may be counted twice in `added`. */
  streamed: { source: "clicks", type: "hll", key: "key", where: { via: "topic" } },
  /** Too small, so that it grows layers. */
  seen: { source: "clicks", type: "bloom", key: "key", errorRate: ERROR_RATE, capacity: 5000 },
};

/** Long names make deltas outweigh their cells, which is when a shard checkpoints. */
export const PAGES = Array.from({ length: 24 }, (_, page) => `/${page}/`.padEnd(300, "x"));

const FIRST_WINDOW = Date.UTC(2024, 0, 1);
const WINDOW_MS = 3_600_000;
/** A cell soon gets its last key. Damage to it is then not repaired by the next checkpoint. */
const EVENTS_PER_WINDOW = 500;

export interface Event {
  readonly key: string;
  readonly hash: bigint;
  readonly page: string;
  /** Counted from 0. */
  readonly window: number;
  readonly via: "topic" | "post";
}

export const startOf = (window: number) => new Date(FIRST_WINDOW + window * WINDOW_MS).toISOString();

export const lineOf = ({ key, page, window, via }: Event) =>
  JSON.stringify({ key, page, via, ts: startOf(window) });

/** Every event has a new key, and one in ten is a window late. */
export function eventMaker(random: Random): (via: Event["via"]) => Event {
  const tokens = new Set<number>();
  return function make(via) {
    const key = `key-${tokens.size}-${random.below(2 ** 32)}`;
    const hash = murmur64(Buffer.from(key));
    // Two keys with one token count as one, which would look like a loss.
    const token = tokenOf(Number(BigInt.asUintN(32, hash)), Number(hash >> 32n));
    if (tokens.has(token)) return make(via);
    const window = Math.floor(tokens.size / EVENTS_PER_WINDOW) - Number(random.below(10) === 0);
    tokens.add(token);
    return { key, hash, page: random.pick(PAGES), window: Math.max(0, window), via };
  };
}
