import { Counter, Gauge, type Registry } from "prom-client";

/** `lost` counts source offsets that Kafka deleted unread; the others count events. */
export const OUTCOMES = ["forwarded", "duplicate", "idless", "lost"] as const;
export type Outcomes = Record<(typeof OUTCOMES)[number], number>;

/** Where a router stands in its source partition. */
export interface Routing {
  offset: number;
  /** As of its last pace. */
  end: number;
}

/** Where a forwarder stands in its shard. */
export interface Forwarding {
  /** When the parcel that it last committed was routed. Paces keep this moving while there are no events. */
  routedAt: number;
  expiryLagMs: number;
}

type Labels = Record<string, string | number>;

/** Of all the dedupe stages of a process. */
export class DedupeMetrics {
  readonly #events: Counter<"dedupe" | "outcome">;
  readonly #ids: Gauge<"dedupe">;
  readonly #shards: Gauge<"dedupe">;
  // These last as long as a lease, so that one that fails again and again is seen to fall behind.
  readonly #routings = new Map<Routing, Labels>();
  readonly #forwardings = new Map<Forwarding, Labels>();

  constructor(registry: Registry) {
    const registers = [registry];
    this.#events = new Counter({
      name: "sketchd_dedupe_events_total",
      help: "Events by outcome. Those that are forwarded for want of an id count only as idless.",
      labelNames: ["dedupe", "outcome"],
      registers,
    });
    this.#ids = new Gauge({
      name: "sketchd_dedupe_ids",
      help: "Ids held by the shards of this process.",
      labelNames: ["dedupe"],
      registers,
    });
    this.#shards = new Gauge({
      name: "sketchd_dedupe_shards",
      help: "Shards of the stage, in all processes.",
      labelNames: ["dedupe"],
      registers,
    });
    new Gauge({
      name: "sketchd_dedupe_lag_offsets",
      help: "Offsets that are yet to be routed, in the source partitions of this process.",
      labelNames: ["dedupe", "region"],
      registers,
      collect: summing(this.#routings, ({ offset, end }) => Math.max(0, end - offset)),
    });
    new Gauge({
      name: "sketchd_dedupe_lag_seconds",
      help: "Age of the last routed record that the shard has dealt with. Up to a minute when idle.",
      labelNames: ["dedupe", "shard"],
      registers,
      collect: summing(this.#forwardings, ({ routedAt }) => Math.max(0, Date.now() - routedAt) / 1000),
    });
    new Gauge({
      name: "sketchd_dedupe_expiry_lag_seconds",
      help: "How far the slowest input holds the shard's expiry clock behind the newest events.",
      labelNames: ["dedupe", "shard"],
      registers,
      collect: summing(this.#forwardings, ({ expiryLagMs }) => expiryLagMs / 1000),
    });
  }

  /** Starts a stage's series at zero. */
  declare(dedupe: string, shards: number): void {
    this.count(dedupe, {});
    this.hold(dedupe, 0);
    this.#shards.set({ dedupe }, shards);
  }

  count(dedupe: string, outcomes: Partial<Outcomes>): void {
    for (const outcome of OUTCOMES) this.#events.inc({ dedupe, outcome }, outcomes[outcome] ?? 0);
  }

  /** `more` may be negative. */
  hold(dedupe: string, more: number): void {
    this.#ids.inc({ dedupe }, more);
  }

  /** Shows what `work` notes, until it ends. */
  whileRouting(dedupe: string, region: string, work: (routing: Routing) => Promise<void>): Promise<void> {
    const routing = { offset: 0, end: 0 };
    this.#routings.set(routing, { dedupe, region });
    return work(routing).finally(() => this.#routings.delete(routing));
  }

  /** Shows what `work` notes, until it ends. */
  whileForwarding(
    dedupe: string,
    shard: number,
    work: (forwarding: Forwarding) => Promise<void>,
  ): Promise<void> {
    const forwarding = { routedAt: Date.now(), expiryLagMs: 0 };
    this.#forwardings.set(forwarding, { dedupe, shard });
    return work(forwarding).finally(() => this.#forwardings.delete(forwarding));
  }
}

/** Makes a gauge's series anew at each scrape. Items with the same labels add up. */
function summing<Item>(
  items: ReadonlyMap<Item, Labels>,
  read: (item: Item) => number,
): (this: Gauge) => void {
  return function () {
    this.reset();
    for (const [item, labels] of items) this.inc(labels, read(item));
  };
}
