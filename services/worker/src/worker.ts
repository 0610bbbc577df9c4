import { ignoreUnavailable, retry, sleep, together } from "@sketchd/async";
import {
  type Catalog,
  type DeadLetters,
  decodeCursors,
  decodeRejection,
  describeDiscontinuity,
  discard,
  discardCells,
  type Discontinuity,
  emptyTally,
  encodeDeltas,
  faultPoint,
  hasCells,
  hasCode,
  type Layout,
  listAt,
  type Log,
  type Logger,
  type Position,
  type RecordBatch,
  type Sketch,
  type SketchDelta,
  SketchdError,
  type Source,
  type SourceDefinition,
  type SourceLease,
} from "@sketchd/core";
import { EventFolder } from "@sketchd/fold";
import { EventMetrics, throttled } from "@sketchd/runtime";
import type { Registry } from "prom-client";
import { DeadLetterBuffer } from "./dead-letter-buffer.ts";
import { type CursorRider, Partition } from "./partition.ts";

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
  /** Names the deltas and state topics in commits and reports. */
  readonly destination: string;
  readonly deadLetters: DeadLetters | undefined;
  readonly catalog: Catalog;
  readonly registry: Registry;
  readonly log: Logger;
}

/** Folds this process's share of one source's topic, until `signal` aborts. */
export function runWorker(options: WorkerOptions, signal: AbortSignal): Promise<void> {
  // Only a stop during an outage ends in `unavailable`. Nothing was committed, so the next owner reads it again.
  return new Worker(options, signal).run().catch(ignoreUnavailable);
}

/** All partitions fold into one set of cells. A flush publishes the cells and dead letters, and only then commits the offsets. */
class Worker {
  readonly #options: WorkerOptions;
  readonly #stopping: AbortSignal;
  readonly #log: Logger;
  readonly #folder: EventFolder;
  readonly #metrics: EventMetrics;
  readonly #rejects = new DeadLetterBuffer();
  readonly #partitions = new Set<Partition>();
  #lastFlush = Promise.resolve();

  constructor(options: WorkerOptions, stopping: AbortSignal) {
    this.#options = options;
    this.#stopping = stopping;
    this.#log = throttled(options.log);
    this.#folder = new EventFolder(options.sketches, options.definition, options.layout);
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
    const partition = await retry(() => this.#resume(lease), {
      signal: lease.signal,
      onRetry: ({ message }) =>
        this.#log.warn({ ...this.#whereIs(lease), reason: message }, "cannot read positions yet"),
    }).catch(ignoreUnavailable);
    if (!partition) return;

    this.#options.log.info(
      { ...this.#whereIs(lease), offsets: partition.positions().map(({ offset }) => offset) },
      "reading the partition",
    );
    this.#partitions.add(partition);
    const cursors = partition
      .positions()
      .map((from) => (signal: AbortSignal) => this.#follow(partition, from, signal));
    await together(lease.signal, cursors);
    await this.#flush();
    this.#partitions.delete(partition);
    this.#options.log.info(this.#whereIs(lease), "released the partition");
  }

  async #resume(lease: SourceLease): Promise<Partition> {
    const { source, sketches, catalog, destination } = this.#options;
    const [committed, bounds, beginning] = await Promise.all([
      source.committed(),
      source.bounds(),
      source.beginning(lease.partition),
    ]).catch((cause: unknown) => {
      // The topic was deleted after the partition was assigned.
      throw hasCode(cause, "not_found") ? new SketchdError("unavailable", cause.message, { cause }) : cause;
    });
    const metadata = committed.get(lease.partition);
    const stored = [...decodeCursors(metadata, lease.partition, destination)];
    const progress = new Map(stored.filter(([id]) => !catalog.isDropped(id)));
    const rejection = decodeRejection(metadata);
    return new Partition(lease, sketches, { progress, rejection, beginning, partitions: bounds.length });
  }

  /**
   * A cursor folds each batch for the sketches that stand right before it, so a new sketch backfills on a
   * cursor of its own. When two cursors meet, the first to get the next batch takes everyone, and the other ends.
   */
  async #follow(partition: Partition, from: Position, signal: AbortSignal): Promise<void> {
    let position = from;
    for await (const batches of this.#options.source.read(from, signal, { transient: true })) {
      const now = Date.now();
      for (const batch of batches) {
        const { topicId, epoch, discontinuity } = batch;
        do {
          const riders = partition.ridersAt(position);
          if (riders.length === 0 || signal.aborted) return;
          if (discontinuity) {
            this.#logDiscontinuity(partition.lease, discontinuity);
            partition.jump(riders, (position = discontinuity.to), discontinuity.beginning);
            break;
          }
          const offset = this.#fold(partition, batch, position.offset, riders, now);
          position = { topicId, partition: from.partition, offset, epoch };
          const isTimed = offset === batch.next && batch.count > 0 && batch.maxTimestamp >= 0;
          partition.advance(riders, position, isTimed ? Math.min(batch.maxTimestamp, now) : undefined);
          if (this.#folder.pendingBytes + this.#rejects.byteLength > PENDING_BYTES_MAX) await this.#flush();
        } while (position.offset < batch.next);
      }
    }
  }

  /** Returns the offset to go on from. */
  #fold(
    partition: Partition,
    batch: RecordBatch,
    from: number,
    riders: readonly CursorRider[],
    now: number,
  ): number {
    const { definition, deadLetters } = this.#options;
    const { front, lease } = partition;
    const reasons = new Map<number, string>();
    const onReject = (offset: number, reason: string): void => {
      if (offset < front) return;
      this.#log.warn({ ...this.#whereIs(lease), offset, reason }, "rejected an event");
      partition.noteRejection({ offset, noticedAt: now, reason });
      if (deadLetters) reasons.set(offset, reason);
    };
    const next = this.#folder.foldBatch(batch, from, riders, now, onReject, riders[0]?.cursor.timestamp);
    if (reasons.size > 0) this.#rejects.add(lease.partition, batch, reasons);
    this.#metrics.count(definition, riders, next <= front);
    return next;
  }

  /** One at a time. A failure fails all later flushes too: their offsets would cover the cells that it lost. */
  #flush(): Promise<void> {
    this.#lastFlush = this.#lastFlush.then(async () => {
      const { destination, layout } = this.#options;
      const flushes = Array.from(this.#partitions, (partition) => partition.prepareFlush(destination));
      const folded = this.#folder.drain();
      for (const report of flushes.flatMap(({ reports }) => reports)) {
        for (let shard = 0; shard < layout.shards; shard++) listAt(folded, shard).push(report);
      }
      const letters = this.#rejects.drain();
      await Promise.all(Array.from(folded, ([shard, sketches]) => this.#publish(shard, sketches)));
      await this.#options.deadLetters?.send(letters, this.#stopping);
      // A crash here repeats the events, which a union absorbs, and their dead letters.
      await Promise.all(flushes.map(async ({ commit }) => commit?.()));
    });
    return this.#lastFlush;
  }

  async #publish(shard: number, sketches: readonly SketchDelta[]): Promise<void> {
    faultPoint("before publishing", sketches.some(hasCells));
    const deltas = encodeDeltas(sketches, { destination: this.#options.destination });
    discardCells(sketches);
    await retry(() => this.#options.deltas.append(shard, deltas), {
      signal: this.#stopping,
      onRetry: ({ message }) => this.#log.warn({ shard, reason: message }, "cannot publish deltas yet"),
    });
    deltas.forEach(discard);
  }

  #logDiscontinuity(lease: SourceLease, discontinuity: Discontinuity): void {
    const fields = { ...this.#whereIs(lease), reason: describeDiscontinuity(discontinuity) };
    if (discontinuity.cause === "trimmed") this.#log.error(fields, "Kafka deleted unread events");
    else this.#log.warn(fields, "the partition's offsets now name other records");
  }

  #whereIs({ partition }: SourceLease): object {
    const { name, topic } = this.#options.definition;
    return { source: name, topic, partition };
  }
}
