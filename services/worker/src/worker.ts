import {
  type Catalog,
  type DeadLetters,
  decodeProgress,
  decodeRejection,
  discard,
  discardRuns,
  emptyTally,
  encodeDeltas,
  type Layout,
  type Log,
  type Logger,
  type RecordBatch,
  type Sketch,
  type SketchDelta,
  type Source,
  type SourceDefinition,
  type SourceLease,
} from "@sketchd/core";
import { Folder, type Rider } from "@sketchd/fold";
import { EventMetrics, retrying, sleep, throttled, together, unlessUnavailable } from "@sketchd/runtime";
import type { Registry } from "prom-client";
import { Partition } from "./partition.ts";
import { Rejects } from "./rejects.ts";

const FLUSH_INTERVAL_MS = 250;
/** Reading waits while this much of cells and dead letters is unpublished, so a backlog stays in Kafka and not in memory. */
const PENDING_BYTES_MAX = 16 * 1024 * 1024;

interface WorkerOptions {
  readonly layout: Layout;
  readonly definition: SourceDefinition;
  /** Those of this source. */
  readonly sketches: readonly Sketch[];
  readonly source: Source;
  readonly deltas: Log;
  readonly deadLetters: DeadLetters | undefined;
  readonly catalog: Catalog;
  readonly registry: Registry;
  readonly log: Logger;
}

/** Folds this process's share of one source's topic, until `signal` aborts. */
export function runWorker(options: WorkerOptions, signal: AbortSignal): Promise<void> {
  // Only a stop during an outage ends in `unavailable`. Nothing was committed, so the next owner reads it again.
  return new Worker(options, signal).run().catch(unlessUnavailable);
}

/** All partitions fold into one set of cells. A flush publishes the cells and dead letters, and only then commits the offsets. */
class Worker {
  readonly #options: WorkerOptions;
  readonly #stopping: AbortSignal;
  readonly #log: Logger;
  readonly #folder: Folder;
  readonly #metrics: EventMetrics;
  readonly #rejects = new Rejects();
  readonly #partitions = new Set<Partition>();
  #lastFlush = Promise.resolve();

  constructor(options: WorkerOptions, stopping: AbortSignal) {
    this.#options = options;
    this.#stopping = stopping;
    this.#log = throttled(options.log);
    this.#folder = new Folder(options.sketches, options.definition, options.layout);
    this.#metrics = new EventMetrics(options);
    this.#metrics.count(
      options.definition,
      options.sketches.map((sketch) => ({ sketch, tally: emptyTally() })),
    );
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
    const metadata = committed.get(lease.partition);
    const stored = [...decodeProgress(metadata)].filter(([id]) => !catalog.isDropped(id));
    const earliest = bounds.find(({ partition }) => partition === lease.partition)?.start ?? 0;
    return new Partition(lease, sketches, new Map(stored), decodeRejection(metadata), earliest);
  }

  /**
   * A cursor folds each batch for the sketches that stand right before it, so a new sketch backfills on a
   * cursor of its own. When two cursors meet, the first to get the next batch takes everyone, and the other ends.
   */
  async #follow(partition: Partition, from: number, signal: AbortSignal): Promise<void> {
    const where = this.#whereIs(partition.lease);
    let cursor = from;
    const fetches = this.#options.source.read(partition.lease.partition, from, signal, { transient: true });
    for await (const batches of fetches) {
      const now = Date.now();
      for (const batch of batches) {
        do {
          const riders = partition.ridersAt(cursor);
          if (riders.length === 0 || signal.aborted) return;
          if (batch.lost > 0)
            this.#log.error({ ...where, from: cursor, to: batch.next }, "Kafka deleted unread events");
          cursor = this.#fold(partition, batch, cursor, riders, now);
          partition.advance(riders, cursor, batch.lost, now);
          if (this.#folder.pendingBytes + this.#rejects.byteLength > PENDING_BYTES_MAX) await this.#flush();
        } while (cursor < batch.next);
      }
    }
  }

  /** Returns the offset to go on from. */
  #fold(
    partition: Partition,
    batch: RecordBatch,
    from: number,
    riders: readonly Rider[],
    now: number,
  ): number {
    const { definition, deadLetters } = this.#options;
    const { front, lease } = partition;
    const reasons = new Map<number, string>();
    const next = this.#folder.foldBatch(batch, from, riders, now, (offset, reason) => {
      if (offset < front) return;
      this.#log.warn({ ...this.#whereIs(lease), offset, reason }, "rejected an event");
      partition.noteRejection({ offset, noticedAt: now, reason });
      if (deadLetters) reasons.set(offset, reason);
    });
    if (reasons.size > 0) this.#rejects.add(lease.partition, batch, reasons);
    this.#metrics.count(definition, riders, next <= front);
    return next;
  }

  /** One at a time. A failure fails all later flushes too: their offsets would cover the cells that it lost. */
  #flush(): Promise<void> {
    this.#lastFlush = this.#lastFlush.then(async () => {
      const commits = Array.from(this.#partitions, (partition) => partition.prepareCommit());
      const folded = this.#folder.drain();
      const letters = this.#rejects.drain();
      await Promise.all(Array.from(folded, ([shard, sketches]) => this.#publish(shard, sketches)));
      await this.#options.deadLetters?.send(letters, this.#stopping);
      // A crash here repeats the events, which a union absorbs, and their dead letters.
      await Promise.all(commits.map(async (commit) => commit?.()));
    });
    return this.#lastFlush;
  }

  async #publish(shard: number, sketches: readonly SketchDelta[]): Promise<void> {
    const deltas = encodeDeltas(sketches);
    discardRuns(sketches);
    await retrying(
      () => this.#options.deltas.append(shard, deltas),
      ({ message }) => this.#log.warn({ shard, reason: message }, "cannot publish deltas yet"),
      this.#stopping,
    );
    deltas.forEach(discard);
  }

  #whereIs({ partition }: SourceLease): object {
    const { name, topic } = this.#options.definition;
    return { source: name, topic, partition };
  }
}
