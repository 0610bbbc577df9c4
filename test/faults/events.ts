// The events, and the sketches that they feed.
import { tokenOf } from "../../packages/sketch/src/hll/tokens.ts";
import { murmur64 } from "../../packages/sketch/src/testing/oracles.ts";
import type { Random } from "./random.ts";

export const ERROR_RATE = 0.0001;

/**
 * Both topics get the same events. `clicks` also takes posts, and its topic is the one that loses records. The sketches
 * of `intact` can always be rebuilt from their topic, so they must never have a gap.
 */
export const SOURCES = ["clicks", "intact"] as const;

export type Source = (typeof SOURCES)[number];

/** Cells so small that their counts are exact, and one lost key shows. */
export const SMALL_CELLS = { type: "hll", key: "key", by: ["page"], window: "1h" };

export const SKETCHES = {
  visitors: { source: "clicks", ...SMALL_CELLS },
  /** One cell that turns dense. It has no posts, since a resent post may be counted twice in `added`. */
  streamed: { source: "intact", type: "hll", key: "key", where: { via: "topic" } },
  /** The one sketch that faults delete from. */
  pruned: { source: "intact", ...SMALL_CELLS, where: { via: "topic" } },
  /** Its groups keep coming, and each takes about 80 keys. */
  slots: { source: "intact", ...SMALL_CELLS, by: ["slot"], where: { via: "topic" } },
  /** The capacity is too small, so that the filter grows layers. */
  seen: { source: "clicks", type: "bloom", key: "key", errorRate: ERROR_RATE, capacity: 5000 },
};

export const PARTITIONS = 4;

/** Long names make the deltas outweigh their cells, which triggers a shard's checkpoints. */
export const PAGES = Array.from({ length: 24 }, (_, page) => `/${page}/`.padEnd(300, "x"));

export const FIRST_WINDOW = Date.UTC(2024, 0, 1);
const WINDOW_MS = 3_600_000;
/** Few enough that a cell soon gets its last key. Otherwise the next checkpoint would repair any damage to it. */
export const EVENTS_PER_WINDOW = 500;

export interface Event {
  readonly key: string;
  readonly hash: bigint;
  readonly page: string;
  readonly time: number;
  /** The window's number, counted from 0. */
  readonly window: number;
  readonly via: "topic" | "post";
  /** The event's partition, if it goes to the topics. */
  readonly partition: number;
}

export const startOf = (window: number) => new Date(FIRST_WINDOW + window * WINDOW_MS).toISOString();

export const slotOf = ({ window, partition }: Event) => `${window}/${partition}`;

export function lineOf(event: Event): string {
  const { key, page, time, via } = event;
  return JSON.stringify({ key, page, via, slot: slotOf(event), ts: time });
}

/** The time of the event with this serial number, unless it is late. Every earlier event has a lower time. */
export const timeOf = (serial: number) => FIRST_WINDOW + serial * (WINDOW_MS / EVENTS_PER_WINDOW);

export function chunksOf(events: readonly Event[], size: number): Event[][] {
  return Array.from({ length: Math.ceil(events.length / size) }, (_, at) =>
    events.slice(at * size, (at + 1) * size),
  );
}

/** Every event has a new key. One in ten is a window late, unless `onTime` is set. */
export function eventMaker(random: Random): (via: Event["via"], onTime?: boolean) => Event {
  const tokens = new Set<number>();
  return function make(via, onTime = false) {
    const key = `key-${tokens.size}-${random.below(2 ** 32)}`;
    const hash = murmur64(Buffer.from(key));
    // Two keys with one token count as one, which would look like a loss.
    const token = tokenOf(Number(BigInt.asUintN(32, hash)), Number(hash >> 32n));
    if (tokens.has(token)) return make(via, onTime);
    const isLate = random.below(10) === 0 && !onTime;
    const time = Math.max(FIRST_WINDOW, timeOf(tokens.size) - (isLate ? WINDOW_MS : 0));
    const window = Math.floor((time - FIRST_WINDOW) / WINDOW_MS);
    tokens.add(token);
    return { key, hash, page: random.pick(PAGES), time, window, via, partition: random.below(PARTITIONS) };
  };
}
