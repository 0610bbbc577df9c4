import {
  type Logger,
  type SketchDefinition,
  type SourceDefinition,
  type Tally,
  whyNothingAdded,
} from "@sketchd/core";
import { Counter, type Registry } from "prom-client";

const NAME = "sketchd_events_total";
const SKETCH_OUTCOMES = ["added", "filtered", "missingKey", "badKey", "expired"] as const;
const SOURCE_OUTCOMES = ["rejected", "tombstone"] as const;

type Label = "source" | "sketch" | "outcome";

interface Counted {
  readonly sketch: SketchDefinition;
  readonly tally: Tally;
}

/** Tells metrics what became of events, and the log of a sketch that takes none. Those of one registry share a counter. */
export class EventMetrics {
  readonly #events: Counter<Label>;
  readonly #log: Logger;
  /** The sketches whose series exist. */
  readonly #known = new Set<string>();
  /** Those that have added an event, or have been warned of. */
  readonly #settled = new Set<string>();

  constructor({ registry, log }: { readonly registry: Registry; readonly log: Logger }) {
    this.#log = log;
    this.#events =
      (registry.getSingleMetric<Label>(NAME) as Counter<Label> | undefined) ??
      new Counter({
        name: NAME,
        help: "Events by outcome, for each sketch. Rejected events and tombstones count once, with no sketch.",
        labelNames: ["source", "sketch", "outcome"],
        registers: [registry],
      });
  }

  /**
   * The riders were shown the same events, and their tallies hold only those. `isRepeat` says that the source's
   * other sketches saw them earlier, so that its own outcomes are counted already.
   */
  count({ name: source }: SourceDefinition, riders: readonly Counted[], isRepeat = false): void {
    for (const rider of riders) {
      const { tally } = rider;
      const sketch = rider.sketch.name;
      // A series starts at zero, or a rate would miss its first events.
      const isNew = !this.#known.has(sketch);
      this.#known.add(sketch);
      for (const outcome of SKETCH_OUTCOMES) {
        if (isNew || tally[outcome] > 0) this.#events.inc({ source, sketch, outcome }, tally[outcome]);
      }
      for (const outcome of rider === riders[0] && !isRepeat ? SOURCE_OUTCOMES : []) {
        if (isNew || tally[outcome] > 0) this.#events.inc({ source, outcome }, tally[outcome]);
      }
      if (!this.#settled.has(sketch)) this.#judge(rider);
    }
  }

  /** Filtering is left to status, which sees all events: a few in a row may well fail a good `where`. */
  #judge({ sketch, tally }: Counted): void {
    if (tally.added + tally.missingKey + tally.badKey + tally.expired === 0) return;
    this.#settled.add(sketch.name);
    const reason = whyNothingAdded(sketch, tally);
    if (reason)
      this.#log.warn({ sketch: sketch.name, reason }, "a sketch took none of this process's first events");
  }
}
