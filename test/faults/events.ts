// The events, and the sketches that they feed.
import { tokenOf } from "../../packages/sketch/src/hll/tokens.ts";
import { murmur64 } from "../../packages/sketch/src/testing/oracles.ts";
import type { Random } from "./random.ts";

export const ERROR_RATE = 0.0001;

/**
 * Both topics get the same events. `clicks` also takes posts, and its topic is the one that loses records. So the
 * sketches of `intact` can always be read again, and may never have a gap.
 */
export const SOURCES = ["clicks", "intact"] as const;

export type Source = (typeof SOURCES)[number];

/** Small cells, where every key shows in the count. */
export const SMALL_CELLS = { type: "hll", key: "key", by: ["page"], window: "1h" };

export const SKETCHES = {
  visitors: { source: "clicks", ...SMALL_CELLS },
  /** One cell that turns dense. It has no posts, since a resent post may be counted twice in `added`. */
  streamed: { source: "intact", type: "hll", key: "key", where: { via: "topic" } },
  /** Too small, so that it grows layers. */
  seen: { source: "clicks", type: "bloom", key: "key", errorRate: ERROR_RATE, capacity: 5000 },
};

export const PARTITIONS = 4;

/** Long names make deltas outweigh their cells, which is when a shard checkpoints. */
export const PAGES = Array.from({ length: 24 }, (_, page) => `/${page}/`.padEnd(300, "x"));

export const FIRST_WINDOW = Date.UTC(2024, 0, 1);
const WINDOW_MS = 3_600_000;
/** A cell soon gets its last key. Damage to it is then not repaired by the next checkpoint. */
export const EVENTS_PER_WINDOW = 500;

export interface Event {
  readonly key: string;
  readonly hash: bigint;
  readonly page: string;
  readonly time: number;
  /** Counted from 0. */
  readonly window: number;
  readonly via: "topic" | "post";
  /** Where it goes if it goes to the topics. */
  readonly partition: number;
}

export const startOf = (window: number) => new Date(FIRST_WINDOW + window * WINDOW_MS).toISOString();

export const lineOf = ({ key, page, time, via }: Event) => JSON.stringify({ key, page, via, ts: time });

/** The time of the event with this number, unless it is late. No event before it has one as high. */
export const timeOf = (serial: number) => FIRST_WINDOW + serial * (WINDOW_MS / EVENTS_PER_WINDOW);

export function chunksOf(events: readonly Event[], size: number): Event[][] {
  return Array.from({ length: Math.ceil(events.length / size) }, (_, at) =>
    events.slice(at * size, (at + 1) * size),
  );
}

/** Every event has a new key. Unless it is `punctual`, one in ten is a window late. */
export function eventMaker(random: Random): (via: Event["via"], punctual?: boolean) => Event {
  const tokens = new Set<number>();
  return function make(via, punctual = false) {
    const key = `key-${tokens.size}-${random.below(2 ** 32)}`;
    const hash = murmur64(Buffer.from(key));
    // Two keys with one token count as one, which would look like a loss.
    const token = tokenOf(Number(BigInt.asUintN(32, hash)), Number(hash >> 32n));
    if (tokens.has(token)) return make(via, punctual);
    const isLate = random.below(10) === 0 && !punctual;
    const time = Math.max(FIRST_WINDOW, timeOf(tokens.size) - (isLate ? WINDOW_MS : 0));
    const window = Math.floor((time - FIRST_WINDOW) / WINDOW_MS);
    tokens.add(token);
    return { key, hash, page: random.pick(PAGES), time, window, via, partition: random.below(PARTITIONS) };
  };
}
