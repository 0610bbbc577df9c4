import { isDeepStrictEqual } from "node:util";
import { sleep, together } from "@sketchd/async";
import {
  hasCode,
  type Layout,
  type Log,
  type Logger,
  type PartitionBounds,
  type Sketch,
  type Source,
  type SourceProgress,
  sourceProgressOf,
} from "@sketchd/core";
import { throttled } from "@sketchd/runtime";
import { Commits } from "./commits.ts";
import { Timeline } from "./timeline.ts";

const BUSY_INTERVAL_MS = 250;
const IDLE_INTERVAL_MS = 500;

/** At `time`, the source's events all lay before these ends. */
interface Sample {
  readonly time: number;
  readonly bounds: readonly PartitionBounds[];
}

/** The deltas before these ends, one for each shard, hold every event that was in the source at `time`. */
export interface Milestone extends Sample {
  readonly ends: readonly number[];
}

interface Tracked {
  readonly sketch: Sketch;
  readonly milestones: Timeline<Milestone>;
  progress: SourceProgress | undefined;
}

interface FreshnessOptions {
  readonly layout: Layout;
  readonly sketches: readonly Sketch[];
  /** By source name. Sources that have none take only synchronous writes. */
  readonly topics: ReadonlyMap<string, Source>;
  readonly deltas: Log;
  readonly destination: string;
  readonly log: Logger;
}

/**
 * Works out `asOf` from what Kafka says, in this order: the time and the source's ends; that the workers have
 * committed past those; the deltas' ends. Workers publish before they commit, so a shard that has applied its
 * deltas up to there holds every event of that time. Nothing rests on what a worker says of itself.
 */
export class Freshness {
  readonly #tracked = new Map<string, Tracked>();
  readonly #log: Logger;
  readonly #options: FreshnessOptions;

  constructor(options: FreshnessOptions) {
    this.#options = options;
    this.#log = throttled(options.log);
    for (const sketch of options.sketches) {
      if (options.topics.has(sketch.source.name))
        this.#tracked.set(sketch.id, { sketch, milestones: new Timeline(), progress: undefined });
    }
  }

  run(signal: AbortSignal): Promise<void> {
    const { topics } = this.#options;
    return together(
      signal,
      Array.from(
        topics,
        ([name, source]) =>
          (stop: AbortSignal) =>
            this.#watch(name, source, stop),
      ),
    );
  }

  /** True for a sketch whose every write is applied before it is acknowledged. */
  isAlwaysFresh(id: string): boolean {
    return !this.#tracked.has(id) && this.#options.sketches.some((sketch) => sketch.id === id);
  }

  /** The topic that a sketch reads. Unset if it reads none, or is not configured here. */
  topicOf(id: string): string | undefined {
    return this.#tracked.get(id)?.sketch.source.topic;
  }

  /** The latest milestone of a shard that has applied the deltas before `offset`. */
  reached(id: string, shard: number, offset: number): Milestone | undefined {
    return this.#tracked.get(id)?.milestones.newest(({ ends }) => ends[shard]! <= offset);
  }

  /** Source offsets that the workers had yet to fold when last sampled. */
  lag(id: string): number {
    return this.#tracked.get(id)?.progress?.lag ?? 0;
  }

  async #watch(name: string, source: Source, signal: AbortSignal): Promise<void> {
    const tracked = [...this.#tracked.values()].filter(({ sketch }) => sketch.source.name === name);
    const [samples, commits] = [new Timeline<Sample>(), new Commits(source, this.#options.destination)];
    while (!signal.aborted) {
      const busy = await this.#sample(source, commits, samples, tracked).catch((error: unknown) => {
        if (!hasCode(error, "unavailable") && !hasCode(error, "not_found")) throw error;
        if (!signal.aborted) this.#log.warn({ source: name, reason: error.message }, "asOf cannot advance");
        return false;
      });
      await sleep(busy ? BUSY_INTERVAL_MS : IDLE_INTERVAL_MS, signal);
    }
  }

  /** Resolves false if the source is idle and all of it is folded. */
  async #sample(
    source: Source,
    commits: Commits,
    samples: Timeline<Sample>,
    tracked: readonly Tracked[],
  ): Promise<boolean> {
    const { deltas, layout } = this.#options;
    const [previous, time] = [samples.newest(), Date.now()];
    const bounds = await source.bounds();
    samples.push({ time, bounds });

    const caughtUp = tracked.every(({ milestones }) => milestones.newest()?.time === previous?.time);
    if (previous && caughtUp && isDeepStrictEqual(bounds, previous.bounds)) {
      for (const { milestones } of tracked) milestones.push({ ...milestones.newest()!, time });
      return false;
    }

    const committed = await commits.within(bounds);
    const ends = await deltas.ends(Array.from({ length: layout.shards }, (_, shard) => shard));
    for (const each of tracked) {
      each.progress = sourceProgressOf(each.sketch, bounds, committed);
      const reached = samples.newest(
        (sample) => sourceProgressOf(each.sketch, sample.bounds, committed).isCaughtUp,
      );
      if (reached && reached.time > (each.milestones.newest()?.time ?? 0))
        each.milestones.push({ ...reached, ends });
    }
    return true;
  }
}
