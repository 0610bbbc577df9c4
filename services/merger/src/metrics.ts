// A merger's metrics. All are read from memory when a scrape comes, so they cost nothing between scrapes, never wait
// for Kafka, and have no series for a shard that has moved away.
import { type Gap, horizonAt, type Layout, type Sketch } from "@sketchd/core";
import { sumOfRates } from "@sketchd/sketch";
import { Counter, Gauge, type Registry } from "prom-client";
import type { Freshness } from "./shard/freshness.ts";
import type { Cells } from "./state/cells.ts";
import type { Covered } from "./state/coverage/coverage.ts";
import type { FilterFigures } from "./state/filters/figures.ts";

/** The current figures of a shard that is being served. */
export interface ShardMetrics {
  readonly checkpointAgeMs: number;
  readonly unsavedDeltas: number;
  readonly memoryBytes: number;
  find(id: string): SketchMetrics | undefined;
}

export interface StandbyMetrics {
  readonly isWarm: boolean;
  readonly lag: number | undefined;
  readonly memoryBytes: number;
}

/** The figures of one sketch in one shard. */
type SketchMetrics = Covered & { readonly cells: Pick<Cells, "dirtyBytes" | "residentBytes" | "filters"> };

interface Observed {
  readonly layout: Layout;
  readonly sketches: readonly Sketch[];
  readonly freshness: Freshness;
  /** The shards that the process owns. A shard that is being restored has no metrics. */
  shards(): (readonly [shard: number, metrics: ShardMetrics | undefined])[];
  standbys(): (readonly [shard: number, metrics: StandbyMetrics])[];
}

/** A sample without a value makes no series. */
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
    this.#addStandbys();
    this.#addFreshness();
    this.#addGaps();
    this.#addFilters();
  }

  countFailure(): void {
    this.#failures.inc();
  }

  #addShards(): void {
    const observed = this.#observed;
    const byShard = (
      name: string,
      help: string,
      read: (metrics?: ShardMetrics) => number | undefined,
    ): void =>
      this.#gauge(name, help, ["shard"], () =>
        observed.shards().map(([shard, metrics]) => [{ shard }, read(metrics)]),
      );
    this.#gauge("sketchd_shards", "Shards of the installation.", [], () => [[{}, observed.layout.shards]]);
    byShard(
      "sketchd_shard_serving",
      "1 if this merger serves the shard, 0 while it restores it.",
      (metrics) => (metrics ? 1 : 0),
    );
    byShard(
      "sketchd_shard_checkpoint_age_seconds",
      "Time since the shard last began a checkpoint, or was restored.",
      (metrics) => metrics && metrics.checkpointAgeMs / 1000,
    );
    byShard(
      "sketchd_shard_unsaved_deltas",
      "Deltas that are applied and not yet checkpointed.",
      (metrics) => metrics?.unsavedDeltas,
    );
    byShard(
      "sketchd_shard_memory_bytes",
      "Memory that the shard's cells and keys hold.",
      (metrics) => metrics?.memoryBytes,
    );
  }

  #addStandbys(): void {
    const observed = this.#observed;
    const byShard = (
      name: string,
      help: string,
      read: (metrics: StandbyMetrics) => number | undefined,
    ): void =>
      this.#gauge(name, help, ["shard"], () =>
        observed.standbys().map(([shard, metrics]) => [{ shard }, read(metrics)]),
      );
    this.#gauge("sketchd_standbys", "Shards that this merger follows as a standby.", [], () => [
      [{}, observed.standbys().length],
    ]);
    byShard("sketchd_standby_warm", "1 if the standby can answer, 0 while it catches up.", ({ isWarm }) =>
      isWarm ? 1 : 0,
    );
    byShard(
      "sketchd_standby_lag_deltas",
      "Deltas that the standby had yet to apply when it last asked for their end.",
      ({ lag }) => lag,
    );
    byShard(
      "sketchd_standby_memory_bytes",
      "Memory that the standby's cells and keys hold.",
      ({ memoryBytes }) => memoryBytes,
    );
  }

  #addFreshness(): void {
    const { layout, sketches, freshness } = this.#observed;
    this.#gauge("sketchd_lag_offsets", "Source offsets that the workers have yet to fold.", ["sketch"], () =>
      sketches.map(({ id, name }) => [{ sketch: name }, freshness.lag(id)]),
    );
    this.#bySketch("sketchd_freshness_seconds", "Age of asOf, in the stalest shard.", sketches, (shards) =>
      isCatchingUp(shards) ? undefined : largest(shards, ({ asOf }) => secondsSince(asOf!)),
    );
    this.#bySketch(
      "sketchd_catching_up",
      "1 until the sketch has first caught up with its topic.",
      sketches,
      (shards) => (isCatchingUp(shards) ? 1 : 0),
    );

    const help = "Age of the peer's asOf here, in the stalest shard. Until there is one, this process's age.";
    this.#gauge("sketchd_peer_lag_seconds", help, ["peer", "sketch"], () =>
      this.#served(sketches).flatMap(([sketch, shards]) =>
        layout.peers.map((peer): Sample => [
          { peer, sketch: sketch.name },
          largest(shards, ({ peers }) => secondsSince(peers[peer]?.asOf ?? performance.timeOrigin)),
        ]),
      ),
    );
  }

  #addGaps(): void {
    const ofGaps = (name: string, help: string, read: (gaps: Gap[]) => number): void =>
      this.#bySketch(name, help, this.#observed.sketches, (shards, sketch) => {
        const horizon = horizonAt(sketch, Date.now());
        return largest(shards, ({ gaps }) => read(gaps.filter(({ to }) => to > horizon)));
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
      (shards) => largest(shards, errorRateOf),
    );
    this.#bySketch(
      "sketchd_bloom_fill_ratio",
      "The share of its errorRate that the filter has used up, in the fullest shard.",
      blooms,
      (shards, { settings }) => largest(shards, errorRateOf) / settings.errorRate,
    );
    this.#bySketch("sketchd_bloom_layers", "Layers of the cell that has most.", blooms, (shards) =>
      largest(shards.flatMap(filtersOf), ({ layers }) => layers),
    );
    this.#bySketch(
      "sketchd_bloom_memory_bytes",
      "Memory that the filter holds in this merger.",
      blooms,
      (shards) => shards.reduce((sum, { cells }) => sum + cells.dirtyBytes + (cells.residentBytes ?? 0), 0),
    );
    this.#bySketch(
      "sketchd_bloom_layer_bytes",
      "The size of the filter's layers in this merger's shards, in memory or on disk.",
      blooms,
      (shards) => shards.flatMap(filtersOf).reduce((sum, { layerBytes }) => sum + layerBytes, 0),
    );
  }

  /** Makes one series for each sketch over all of the process's shards, since one for each shard would be too many. */
  #bySketch<Kind extends Sketch>(
    name: string,
    help: string,
    sketches: readonly Kind[],
    read: (shards: readonly SketchMetrics[], sketch: Kind) => number | undefined,
  ): void {
    this.#gauge(name, help, ["sketch"], () =>
      this.#served(sketches).map(([sketch, shards]) => [{ sketch: sketch.name }, read(shards, sketch)]),
    );
  }

  /** Each sketch with its figures in the shards that are being served, if there are any. */
  #served<Kind extends Sketch>(sketches: readonly Kind[]): (readonly [Kind, SketchMetrics[]])[] {
    const owned = this.#observed.shards();
    return sketches
      .map((sketch) => [sketch, owned.flatMap(([, metrics]) => metrics?.find(sketch.id) ?? [])] as const)
      .filter(([, shards]) => shards.length > 0);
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

function isCatchingUp(shards: readonly SketchMetrics[]): boolean {
  return shards.some(({ asOf }) => asOf === undefined);
}

function isBloom(sketch: Sketch): sketch is Sketch<{ errorRate: number }> {
  return sketch.type.name === "bloom";
}

function filtersOf({ cells }: SketchMetrics): readonly FilterFigures[] {
  return cells.filters ?? [];
}

/** The false-positive rate of a lookup over all windows. */
function errorRateOf(shard: SketchMetrics): number {
  return filtersOf(shard).reduce((rate, { errorRate }) => sumOfRates(rate, errorRate), 0);
}

function largest<Item>(items: readonly Item[], read: (item: Item) => number): number {
  return items.reduce((most, item) => Math.max(most, read(item)), 0);
}

function secondsSince(time: number): number {
  return Math.max(0, Date.now() - time) / 1000;
}
