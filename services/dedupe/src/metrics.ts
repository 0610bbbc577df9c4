import { Counter, Gauge, type Registry } from "prom-client";

/** `lost` counts source offsets that Kafka deleted unread; the others count events. */
const OUTCOMES = ["forwarded", "duplicate", "idless", "lost"] as const;
export type Outcomes = Record<(typeof OUTCOMES)[number], number>;

/** Of all the dedupe stages of a process. */
export class DedupeMetrics {
  readonly #events: Counter<"dedupe" | "outcome">;
  readonly #ids: Gauge<"dedupe">;

  constructor(registry: Registry) {
    this.#events = new Counter({
      name: "sketchd_dedupe_events_total",
      help: "Events by outcome. Those that are forwarded for want of an id count only as idless.",
      labelNames: ["dedupe", "outcome"],
      registers: [registry],
    });
    this.#ids = new Gauge({
      name: "sketchd_dedupe_ids",
      help: "Ids held by the shards of this process.",
      labelNames: ["dedupe"],
      registers: [registry],
    });
  }

  count(dedupe: string, outcomes: Partial<Outcomes>): void {
    for (const outcome of OUTCOMES) this.#events.inc({ dedupe, outcome }, outcomes[outcome] ?? 0);
  }

  /** `more` may be negative. */
  hold(dedupe: string, more: number): void {
    this.#ids.inc({ dedupe }, more);
  }
}
