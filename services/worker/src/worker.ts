import {
  type Catalog,
  decodeProgress,
  encodeDeltas,
  type Layout,
  type Log,
  type Logger,
  type Sketch,
  type SketchDelta,
  type Source,
  type SourceDefinition,
  type SourceLease,
} from "@sketchd/core";
import { Folder } from "@sketchd/fold";
import { retrying, sleep, throttled, together, unlessUnavailable } from "@sketchd/runtime";
import type { Registry } from "prom-client";
import { Partition } from "./partition.ts";

const FLUSH_INTERVAL_MS = 250;
/** Reading waits while this much is unpublished, so a backlog stays in Kafka and not in memory. */
const PENDING_BYTES_MAX = 32 * 1024 * 1024;

interface WorkerOptions {
  readonly layout: Layout;
  readonly definition: SourceDefinition;
  /** Those of this source. */
  readonly sketches: readonly Sketch[];
  readonly source: Source;
  readonly deltas: Log;
  readonly catalog: Catalog;
  readonly registry: Registry;
  readonly log: Logger;
}

/** Folds this process's share of one source's topic, until `signal` aborts. */
export function runWorker(options: WorkerOptions, signal: AbortSignal): Promise<void> {
  // Only a stop during an outage ends in `unavailable`. Nothing was committed, so the next owner reads it again.
  return new Worker(options, signal).run().catch(unlessUnavailable);
}

/** All partitions fold into one set of cells. A flush publishes the cells, and only then commits the offsets. */
class Worker {
  readonly #options: WorkerOptions;
  readonly #stopping: AbortSignal;
  readonly #log: Logger;
  readonly #folder: Folder;
  readonly #partitions = new Set<Partition>();
  #lastFlush = Promise.resolve();

  constructor(options: WorkerOptions, stopping: AbortSignal) {
    this.#options = options;
    this.#stopping = stopping;
    this.#log = throttled(options.log);
    this.#folder = new Folder(options.sketches, options.definition, options.layout);
  }

  run(): Promise<void> {
    return together(this.#stopping, [
      (signal) => this.#options.source.run((lease) => this.#work(lease), signal),
      async (signal) => {
        while (!signal.aborted) await Promise.all([sleep(FLUSH_INTERVAL_MS, signal), this.#flush()]);
      },
    ]);
  }

  async #work(lease: SourceLease): Promise<void> {
    const partition = await retrying(
      () => this.#resume(lease),
      ({ message }) =>
        this.#log.warn({ ...this.#whereIs(lease), reason: message }, "cannot read positions yet"),
      lease.signal,
    ).catch(unlessUnavailable);
    if (!partition) return;

    this.#options.log.info(
      { ...this.#whereIs(lease), offsets: partition.offsets() },
      "reading the partition",
    );
    this.#partitions.add(partition);
    const cursors = partition
      .offsets()
      .map((offset) => (signal: AbortSignal) => this.#follow(partition, offset, signal));
    await together(lease.signal, cursors);
    await this.#flush();
    this.#partitions.delete(partition);
    this.#options.log.info(this.#whereIs(lease), "released the partition");
  }

  async #resume(lease: SourceLease): Promise<Partition> {
    const { source, sketches, catalog } = this.#options;
    const [committed, bounds] = await Promise.all([source.committed(), source.bounds()]);
    const stored = [...decodeProgress(committed.get(lease.partition))].filter(
      ([id]) => !catalog.isDropped(id),
    );
    const earliest = bounds.find(({ partition }) => partition === lease.partition)?.start ?? 0;
    return new Partition(lease, sketches, new Map(stored), earliest);
  }

  /**
   * A cursor folds each batch for the sketches that stand right before it, so a new sketch backfills on a
   * cursor of its own. When two cursors meet, the first to get the next batch takes everyone, and the other ends.
   */
  async #follow(partition: Partition, from: number, signal: AbortSignal): Promise<void> {
    const where = this.#whereIs(partition.lease);
    const onReject = (offset: number, reason: string): void =>
      this.#log.warn({ ...where, offset, reason }, "rejected an event");

    let cursor = from;
    for await (const batches of this.#options.source.read(partition.lease.partition, from, signal)) {
      const now = Date.now();
      for (const batch of batches) {
        do {
          const riders = partition.ridersAt(cursor);
          if (riders.length === 0 || signal.aborted) return;
          if (batch.lost > 0)
            this.#log.error({ ...where, from: cursor, to: batch.next }, "Kafka deleted unread events");
          cursor = this.#folder.foldBatch(batch, cursor, riders, now, onReject);
          partition.advance(riders, cursor, batch.lost, now);
          if (this.#folder.pendingBytes > PENDING_BYTES_MAX) await this.#flush();
        } while (cursor < batch.next);
      }
    }
  }

  /** One at a time. A failure fails all later flushes too: their offsets would cover the cells that it lost. */
  #flush(): Promise<void> {
    this.#lastFlush = this.#lastFlush.then(async () => {
      const commits = Array.from(this.#partitions, (partition) => partition.prepareCommit());
      const folded = this.#folder.drain();
      await Promise.all(Array.from(folded, ([shard, sketches]) => this.#publish(shard, sketches)));
      // A crash here repeats the events, which a union absorbs.
      await Promise.all(commits.map(async (commit) => commit?.()));
    });
    return this.#lastFlush;
  }

  async #publish(shard: number, sketches: readonly SketchDelta[]): Promise<void> {
    const deltas = encodeDeltas(sketches);
    await retrying(
      () => this.#options.deltas.append(shard, deltas),
      ({ message }) => this.#log.warn({ shard, reason: message }, "cannot publish deltas yet"),
      this.#stopping,
    );
  }

  #whereIs({ partition }: SourceLease): object {
    const { name, topic } = this.#options.definition;
    return { source: name, topic, partition };
  }
}
