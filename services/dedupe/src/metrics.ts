import { Counter, Gauge, type Registry } from "prom-client";

/** `lost` counts source offsets that Kafka deleted unread; the others count events. */
export const OUTCOMES = ["forwarded", "duplicate", "idless", "lost"] as const;
export type Outcomes = Record<(typeof OUTCOMES)[number], number>;

/** A router's offset in its source partition, and the partition's end offset as of the last watermark. */
export interface RouterLag {
  offset: number;
  end: number;
}

export interface ForwarderLag {
  /** The append time of the last routed batch committed. Watermarks keep it moving while there are no events. */
  routedAt: number;
  expiryLagMs: number;
}

type Labels = Record<string, string | number>;

/** The metrics of all dedupe stages in a process. */
export class DedupeMetrics {
  readonly #events: Counter<"dedupe" | "outcome">;
  readonly #ids: Gauge;
  readonly #shards: Gauge;
  // An entry lasts as long as its lease, so a router or forwarder that keeps failing shows a growing lag.
  readonly #routers = new Map<RouterLag, Labels>();
  readonly #forwarders = new Map<ForwarderLag, Labels>();

  constructor(registry: Registry) {
    const registers = [registry];
    const gauge = (name: string, labels: string[], help: string, collect?: (this: Gauge) => void): Gauge =>
      new Gauge({ name, help, labelNames: ["dedupe", ...labels], registers, collect });
    this.#events = new Counter({
      name: "sketchd_dedupe_events_total",
      help: "Events by outcome. Those that are forwarded for want of an id count only as idless.",
      labelNames: ["dedupe", "outcome"],
      registers,
    });
    this.#ids = gauge("sketchd_dedupe_ids", [], "Ids held by the shards of this process.");
    this.#shards = gauge("sketchd_dedupe_shards", [], "Shards of the stage, in all processes.");
    gauge(
      "sketchd_dedupe_lag_offsets",
      ["region"],
      "Offsets that are yet to be routed, in the source partitions of this process.",
      summing(this.#routers, ({ offset, end }) => Math.max(0, end - offset)),
    );
    gauge(
      "sketchd_dedupe_lag_seconds",
      ["shard"],
      "Age of the last routed record that the shard has dealt with. Up to a minute when idle.",
      summing(this.#forwarders, ({ routedAt }) => Math.max(0, Date.now() - routedAt) / 1000),
    );
    gauge(
      "sketchd_dedupe_expiry_lag_seconds",
      ["shard"],
      "How far the slowest input holds the shard's expiry clock behind the newest events.",
      summing(this.#forwarders, ({ expiryLagMs }) => expiryLagMs / 1000),
    );
  }

  /** Starts a stage's series at zero. */
  declare(dedupe: string, shards: number): void {
    this.count(dedupe, {});
    this.addIds(dedupe, 0);
    this.#shards.set({ dedupe }, shards);
  }

  count(dedupe: string, outcomes: Partial<Outcomes>): void {
    for (const outcome of OUTCOMES) this.#events.inc({ dedupe, outcome }, outcomes[outcome] ?? 0);
  }

  /** `change` may be negative. */
  addIds(dedupe: string, change: number): void {
    this.#ids.inc({ dedupe }, change);
  }

  /** Exports the lag that `work` keeps up to date, until `work` ends. */
  trackRouter(dedupe: string, region: string, work: (lag: RouterLag) => Promise<void>): Promise<void> {
    const lag = { offset: 0, end: 0 };
    this.#routers.set(lag, { dedupe, region });
    return work(lag).finally(() => this.#routers.delete(lag));
  }

  /** Exports the lag that `work` keeps up to date, until `work` ends. */
  trackForwarder(dedupe: string, shard: number, work: (lag: ForwarderLag) => Promise<void>): Promise<void> {
    const lag = { routedAt: Date.now(), expiryLagMs: 0 };
    this.#forwarders.set(lag, { dedupe, shard });
    return work(lag).finally(() => this.#forwarders.delete(lag));
  }
}

/** Recomputes a gauge's series at each scrape. Items with the same labels are summed. */
function summing<Item>(items: Map<Item, Labels>, read: (item: Item) => number): (this: Gauge) => void {
  return function () {
    this.reset();
    for (const [item, labels] of items) this.inc(labels, read(item));
  };
}
