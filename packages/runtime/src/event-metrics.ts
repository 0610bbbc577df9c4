import {
  type Logger,
  SKETCH_OUTCOMES,
  type SketchDefinition,
  SOURCE_OUTCOMES,
  type SourceDefinition,
  type Tally,
  whyNothingAdded,
} from "@sketchd/core";
import { Counter, type Registry } from "prom-client";

const NAME = "sketchd_events_total";

type Label = "source" | "sketch" | "outcome";

interface SketchTally {
  readonly sketch: SketchDefinition;
  readonly tally: Tally;
}

/**
 * Counts events by outcome, and logs a warning if a sketch adds none of its first events. All instances with the same
 * registry share one counter.
 */
export class EventMetrics {
  readonly #events: Counter<Label>;
  readonly #log: Logger;
  /** The sketches whose series exist. */
  readonly #initialized = new Set<string>();
  /** The sketches whose first events have been checked. */
  readonly #checked = new Set<string>();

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
   * Counts one batch of events, given each sketch's tally for that batch. `isRepeat` means that the source's other
   * sketches saw the batch earlier, so its rejected events and tombstones have been counted already.
   */
  count({ name: source }: SourceDefinition, tallies: readonly SketchTally[], isRepeat = false): void {
    for (const each of tallies) {
      const { tally } = each;
      const sketch = each.sketch.name;
      // A series starts at zero, or a rate would miss its first events.
      const isNew = !this.#initialized.has(sketch);
      this.#initialized.add(sketch);
      for (const outcome of SKETCH_OUTCOMES) {
        if (isNew || tally[outcome] > 0) this.#events.inc({ source, sketch, outcome }, tally[outcome]);
      }
      for (const outcome of each === tallies[0] && !isRepeat ? SOURCE_OUTCOMES : []) {
        if (isNew || tally[outcome] > 0) this.#events.inc({ source, outcome }, tally[outcome]);
      }
      if (!this.#checked.has(sketch)) this.#checkFirstEvents(each);
    }
  }

  /** Ignores filtered events: a few in a row may well fail a correct `where`. Status, which sees all, warns of that. */
  #checkFirstEvents({ sketch, tally }: SketchTally): void {
    if (tally.added + tally.missingKey + tally.badKey + tally.expired === 0) return;
    this.#checked.add(sketch.name);
    const reason = whyNothingAdded(sketch, tally);
    if (reason)
      this.#log.warn({ sketch: sketch.name, reason }, "a sketch took none of this process's first events");
  }
}
