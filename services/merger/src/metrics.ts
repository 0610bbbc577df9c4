// A merger's metrics. All are read from memory when a scrape comes, so they cost nothing between scrapes, never wait
// for Kafka, and have no series for a shard that has moved away.
import { type Gap, horizonAt, type Layout, type Sketch } from "@sketchd/core";
import { Bloom } from "@sketchd/sketch";
import { Counter, Gauge, type Registry } from "prom-client";
import { ResidentCells } from "./cells/resident-cells.ts";
import type { Covered } from "./coverage/coverage.ts";
import type { Freshness } from "./coverage/freshness.ts";
import type { SketchStore } from "./holding.ts";

/** A shard that is being served, as it stands. */
export interface Vitals {
  readonly checkpointAgeMs: number;
  readonly unsavedDeltas: number;
  readonly memoryBytes: number;
  find(id: string): Held | undefined;
}

/** What one shard holds of one sketch. */
type Held = Pick<SketchStore, "cells"> & Covered;

interface Observed {
  readonly layout: Layout;
  readonly sketches: readonly Sketch[];
  readonly freshness: Freshness;
  /** The shards that the process owns. One that it doesn't serve just now has no vitals. */
  shards(): (readonly [shard: number, vitals: Vitals | undefined])[];
}

/** No value, no series. */
type Sample = readonly [labels: Record<string, string | number>, value: number | undefined];

export class MergerMetrics {
  readonly #registry: Registry;
  readonly #observed: Observed;
  readonly #failures: Counter;

  constructor(registry: Registry, observed: Observed) {
    this.#registry = registry;
    this.#observed = observed;
    this.#failures = new Counter({
      name: "sketchd_shard_failures_total",
      help: "Times that a shard failed, and had to be restored again.",
      registers: [registry],
    });
    this.#addShards();
    this.#addFreshness();
    this.#addGaps();
    this.#addFilters();
  }

  countFailure(): void {
    this.#failures.inc();
  }

  #addShards(): void {
    const observed = this.#observed;
    const byShard = (name: string, help: string, read: (vitals?: Vitals) => number | undefined): void =>
      this.#gauge(name, help, ["shard"], () =>
        observed.shards().map(([shard, vitals]) => [{ shard }, read(vitals)]),
      );
    this.#gauge("sketchd_shards", "Shards of the installation.", [], () => [[{}, observed.layout.shards]]);
    byShard(
      "sketchd_shard_serving",
      "1 if this merger serves the shard, 0 while it restores it.",
      (vitals) => (vitals ? 1 : 0),
    );
    byShard(
      "sketchd_shard_checkpoint_age_seconds",
      "Time since the shard last began a checkpoint, or was restored.",
      (vitals) => vitals && vitals.checkpointAgeMs / 1000,
    );
    byShard(
      "sketchd_shard_unsaved_deltas",
      "Deltas that are applied and not yet checkpointed.",
      (vitals) => vitals?.unsavedDeltas,
    );
    byShard(
      "sketchd_shard_memory_bytes",
      "Memory that the shard's cells and keys hold.",
      (vitals) => vitals?.memoryBytes,
    );
  }

  #addFreshness(): void {
    const { layout, sketches, freshness } = this.#observed;
    this.#gauge("sketchd_lag_offsets", "Source offsets that the workers have yet to fold.", ["sketch"], () =>
      sketches.map(({ id, name }) => [{ sketch: name }, freshness.lag(id)]),
    );
    this.#bySketch("sketchd_freshness_seconds", "Age of asOf, in the stalest shard.", sketches, (held) =>
      isCatchingUp(held) ? undefined : largest(held, ({ asOf }) => secondsSince(asOf!)),
    );
    this.#bySketch(
      "sketchd_catching_up",
      "1 until the sketch has first caught up with its topic.",
      sketches,
      (held) => (isCatchingUp(held) ? 1 : 0),
    );

    const help = "Age of the peer's asOf here, in the stalest shard. Until there is one, this process's age.";
    this.#gauge("sketchd_peer_lag_seconds", help, ["peer", "sketch"], () =>
      this.#held(sketches).flatMap(([sketch, held]) =>
        layout.peers.map((peer): Sample => [
          { peer, sketch: sketch.name },
          largest(held, ({ peers }) => secondsSince(peers[peer]?.asOf ?? performance.timeOrigin)),
        ]),
      ),
    );
  }

  #addGaps(): void {
    const ofGaps = (name: string, help: string, read: (gaps: Gap[]) => number): void =>
      this.#bySketch(name, help, this.#observed.sketches, (held, sketch) => {
        const horizon = horizonAt(sketch, Date.now());
        return largest(held, ({ gaps }) => read(gaps.filter(({ to }) => to > horizon)));
      });
    const own = (gaps: Gap[]): Gap[] => gaps.filter(({ region }) => region === "");
    ofGaps("sketchd_gaps", "Gaps within retain, those of other regions included.", (gaps) => gaps.length);
    ofGaps("sketchd_gap_offsets", "This region's source offsets that Kafka deleted unread.", (gaps) =>
      own(gaps).reduce((sum, { offsets }) => sum + offsets, 0),
    );
    ofGaps(
      "sketchd_gap_timestamp_seconds",
      "When this region last noticed that it lost events, or 0.",
      (gaps) =>
        largest(own(gaps), ({ cause, noticedAt }) => (cause === "before_start" ? 0 : noticedAt / 1000)),
    );
  }

  #addFilters(): void {
    const blooms = this.#observed.sketches.filter(isBloom);
    this.#bySketch(
      "sketchd_bloom_error_ratio",
      "Measured false-positive rate, in the worst shard.",
      blooms,
      (held) => largest(held, errorRateOf),
    );
    this.#bySketch(
      "sketchd_bloom_fill_ratio",
      "The share of its errorRate that the filter has used up, in the fullest shard.",
      blooms,
      (held, { settings }) => largest(held, errorRateOf) / settings.errorRate,
    );
    this.#bySketch("sketchd_bloom_layers", "Layers of the cell that has most.", blooms, (held) =>
      largest(held.flatMap(filtersOf), ({ layerCount }) => layerCount),
    );
    this.#bySketch(
      "sketchd_bloom_memory_bytes",
      "Memory that the filter holds in this merger.",
      blooms,
      (held) => held.reduce((sum, { cells }) => sum + cells.residentBytes, 0),
    );
  }

  /** One series for all of the process's shards: sketches times shards would be too many. */
  #bySketch<Kind extends Sketch>(
    name: string,
    help: string,
    sketches: readonly Kind[],
    read: (held: readonly Held[], sketch: Kind) => number | undefined,
  ): void {
    this.#gauge(name, help, ["sketch"], () =>
      this.#held(sketches).map(([sketch, held]) => [{ sketch: sketch.name }, read(held, sketch)]),
    );
  }

  /** Empty while no shard is served. */
  #held<Kind extends Sketch>(sketches: readonly Kind[]): (readonly [Kind, Held[]])[] {
    const shards = this.#observed.shards();
    return sketches
      .map((sketch) => [sketch, shards.flatMap(([, vitals]) => vitals?.find(sketch.id) ?? [])] as const)
      .filter(([, held]) => held.length > 0);
  }

  #gauge(name: string, help: string, labelNames: string[], samples: () => Sample[]): void {
    new Gauge({
      name,
      help,
      labelNames,
      registers: [this.#registry],
      collect() {
        this.reset();
        for (const [labels, value] of samples()) if (value !== undefined) this.set(labels, value);
      },
    });
  }
}

function isCatchingUp(held: readonly Held[]): boolean {
  return held.some(({ asOf }) => asOf === undefined);
}

function isBloom(sketch: Sketch): sketch is Sketch<{ errorRate: number }> {
  return sketch.type.name === "bloom";
}

function filtersOf({ cells }: Held): Bloom[] {
  const states = cells instanceof ResidentCells ? cells.between(-Infinity, Infinity) : [];
  return states.filter((state) => state instanceof Bloom);
}

/** Of a lookup over all windows. */
function errorRateOf(held: Held): number {
  return filtersOf(held).reduce((rate, filter) => rate + (1 - rate) * filter.measuredErrorRate(), 0);
}

function largest<Item>(items: readonly Item[], read: (item: Item) => number): number {
  return items.reduce((most, item) => Math.max(most, read(item)), 0);
}

function secondsSince(time: number): number {
  return Math.max(0, Date.now() - time) / 1000;
}
