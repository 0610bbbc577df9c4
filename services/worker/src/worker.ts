import { ignoreUnavailable, memory, Notifier, retry, sleep, TimeSlice, together } from "@sketchd/async";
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
  type Layout,
  listAt,
  type Log,
  type Logger,
  partitionKey,
  type Position,
  type RecordBatch,
  type Sketch,
  type SketchDelta,
  type Source,
  type SourceDefinition,
  type SourceLease,
  splitBatch,
  throttled,
} from "@sketchd/core";
import { type Bookmark, EventFolder } from "@sketchd/fold";
import { EventMetrics } from "@sketchd/runtime";
import type { Registry } from "prom-client";
import { DeadLetterBuffer } from "./dead-letter-buffer.ts";
import { FLUSH_INTERVAL_MS, FlushPace } from "./flush-pace.ts";
import { Partition, type SketchCursor } from "./partition.ts";
import { PendingCells } from "./pending-cells.ts";
import { SourceDeletions } from "./source-deletions.ts";

/** Larger flushes would save little, and a drain blocks the event loop. */
const FLUSH_BYTES_MAX = 16 * 2 ** 20;
/** Pending cells are copied several times on their way to Kafka, and a merger in this process needs the share too. */
const FLUSHES_PER_SHARE = 16;
/** The readers may hold as many bytes of decompressed batches as this many flushes have, and one batch more. */
const FLUSHES_OF_BATCHES = 4;

/** The process's workers, one for each source, divide the share equally. */
let workerCount = 0;

interface WorkerOptions {
  readonly layout: Layout;
  readonly definition: SourceDefinition;
  /** The sketches of this source. */
  readonly sketches: readonly Sketch[];
  readonly source: Source;
  readonly deltas: Log;
  /** Identifies the deltas and state topics. A commit or report for another destination is ignored. */
  readonly destination: string;
  readonly deadLetters: DeadLetters | undefined;
  readonly catalog: Catalog;
  readonly registry: Registry;
  readonly log: Logger;
}

/** Where a step of folding ended, and the cursors that it folded for. */
interface Step {
  readonly next: Bookmark;
  readonly cursors: readonly SketchCursor[];
}

/** If other cursors have arrived at an event that is partly folded, the event is folded again from its start. */
function resumeAt({ offset }: Position, cursors: readonly SketchCursor[], last: Step | undefined): Bookmark {
  const isSame =
    last?.cursors.length === cursors.length && cursors.every((each, at) => each === last.cursors[at]);
  return isSame ? last.next : { offset };
}

/** Folds this process's share of one source's topics, until `signal` aborts. */
export function runWorker(options: WorkerOptions, signal: AbortSignal): Promise<void> {
  // Only a stop during an outage ends in `unavailable`. The next owner then rereads the uncommitted events.
  workerCount++;
  return new Worker(options, signal)
    .run()
    .catch(ignoreUnavailable)
    .finally(() => workerCount--);
}

/**
 * Folds all its partitions into one set of cells. A flush publishes the cells and dead letters, and only then commits
 * the offsets. An early flush publishes only the cells, and leaves the rest to the next full one.
 */
class Worker {
  readonly #options: WorkerOptions;
  readonly #stopping: AbortSignal;
  readonly #log: Logger;
  #cells: PendingCells;
  #deletions: SourceDeletions;
  readonly #account = memory.open("unsaved");
  /** The decompressed batches of the readers that are within one. */
  #batchBytes = 0;
  readonly #batchEnded = new Notifier();
  readonly #metrics: EventMetrics;
  readonly #rejects = new DeadLetterBuffer();
  /** The partitions that are being read, each with the way to make it start again from its commit. */
  readonly #partitions = new Map<Partition, AbortController>();
  readonly #pace = new FlushPace();
  readonly #folded = new Notifier();
  #lastFlush = Promise.resolve();
  /** The flush that has yet to begin. */
  #queuedFlush: { isEarly: boolean } | undefined;
  /** Whether cells have been published since the last flush that read the catalog. */
  #hasUncheckedCells = false;

  constructor(options: WorkerOptions, stopping: AbortSignal) {
    this.#options = options;
    this.#stopping = stopping;
    this.#log = throttled(options.log);
    this.#cells = this.#newCells();
    this.#deletions = new SourceDeletions(options.catalog, options.sketches);
    this.#metrics = new EventMetrics(options);
    const zeros = options.sketches.map((sketch) => ({ sketch, tally: emptyTally() }));
    this.#metrics.count(options.definition, zeros);
  }

  run(): Promise<void> {
    return together(this.#stopping, [
      (signal) => this.#options.source.run((lease) => this.#own(lease), signal),
      async (signal) => {
        while (!signal.aborted)
          await Promise.all([sleep(FLUSH_INTERVAL_MS, signal), this.#pace.endInterval() && this.#flush()]);
      },
      async (signal) => {
        while (await this.#folded.until(() => this.#pace.wantsEarlyFlush, { signal }))
          await Promise.all([sleep(this.#pace.earlyPauseMs, signal), this.#flush({ isEarly: true })]);
      },
    ]).finally(() => (this.#account.bytes = 0));
  }

  async #own(lease: SourceLease): Promise<void> {
    while (!lease.signal.aborted) await this.#readFromCommit(lease);
    this.#options.log.info(this.#logFields(lease), "released the partition");
  }

  async #readFromCommit(lease: SourceLease): Promise<void> {
    const fields = this.#logFields(lease);
    const partition = await retry(() => this.#resume(lease), {
      signal: lease.signal,
      onRetry: ({ message }) =>
        this.#log.warn({ ...fields, reason: message, stalled: true }, "cannot read positions yet"),
    }).catch(ignoreUnavailable);
    if (!partition) return;

    const positions = partition.positions();
    const offsets = positions.map(({ offset }) => offset);
    this.#options.log.info({ ...fields, offsets }, "reading the partition");
    const restart = new AbortController();
    this.#partitions.set(partition, restart);
    const readers = positions.map((from) => (signal: AbortSignal) => this.#read(partition, from, signal));
    await together(AbortSignal.any([lease.signal, restart.signal]), readers);
    await this.#flush();
    this.#partitions.delete(partition);
  }

  async #resume(lease: SourceLease): Promise<Partition> {
    const { source, sketches, catalog, destination } = this.#options;
    catalog.requireDeletions();
    const [committed, beginning] = await Promise.all([source.committed(), source.beginning(lease)]);
    const { offset, metadata } = committed.get(partitionKey(lease)) ?? {};
    const resetTo = metadata ? undefined : offset;
    if (resetTo !== undefined)
      this.#options.log.warn(
        { ...this.#logFields(lease), offset },
        "the offset was reset, so reading goes on from there",
      );
    const stored = [...decodeCursors(metadata, lease.partition, destination)];
    const states = new Map(stored.filter(([id]) => !catalog.isDropped(id)));
    // A restored sketch goes on where its backup had got to, unless an operator has reset the offset.
    for (const { id } of resetTo === undefined ? sketches : []) {
      const restored = catalog.restoredPosition(id, beginning.position, destination);
      if (restored && !states.has(id))
        states.set(id, { position: restored.position, timestamp: restored.timestamp, tally: emptyTally() });
    }
    const rejection = decodeRejection(metadata);
    return new Partition(lease, sketches, {
      states,
      resetTo,
      rejection,
      beginning,
      partitions: beginning.partitions,
    });
  }

  /**
   * Reads the partition from one position, and folds each batch for the sketches whose cursors are at that position.
   * So a new sketch backfills on a reader of its own. When two readers meet, the first to get the next batch advances
   * the cursors of both, and the other reader ends.
   */
  async #read(partition: Partition, from: Position, signal: AbortSignal): Promise<void> {
    let position: Position | undefined = from;
    const { topic } = partition.lease;
    // A joined batch must not pass another reader, or the two might never meet.
    const joinUntil = (first: RecordBatch): number =>
      Math.min(partition.cursorAfter(first.baseOffset), this.#deletions.endAfter(first, from.partition));
    for await (const batches of this.#options.source.read(topic, from, signal, {
      transient: true,
      joinUntil,
    })) {
      const [now, slice] = [Date.now(), new TimeSlice()];
      // Taking a batch decompresses it, so a reader waits for room before it takes one.
      while (!this.#hasRoom()) if (!(await this.#batchEnded.until(this.#hasRoom, { signal }))) return;
      for (const batch of batches) {
        this.#batchBytes += batch.records.length;
        for (const piece of splitBatch(batch, position.offset))
          position &&= await this.#readBatch(partition, piece, position, { now, slice, signal });
        this.#batchBytes -= batch.records.length;
        this.#batchEnded.notify();
        if (!position) return;
        while (!this.#hasRoom()) if (!(await this.#batchEnded.until(this.#hasRoom, { signal }))) return;
      }
    }
  }

  /** Folds a batch step by step. Returns the position after it, or undefined if this reader should end. */
  async #readBatch(
    partition: Partition,
    batch: RecordBatch,
    from: Position,
    { now, slice, signal }: { now: number; slice: TimeSlice; signal: AbortSignal },
  ): Promise<Position | undefined> {
    const { topicId, epoch, discontinuity } = batch;
    let position = from;
    let last: Step | undefined;
    do {
      // Yielding after each step also keeps a partition of heavy events from filling every flush.
      if (last || slice.isOver) await slice.next();
      while (this.#isFull) await this.#flush();
      const cursors = partition.cursorsAt(position);
      if (cursors.length === 0 || signal.aborted) return undefined;
      if (discontinuity) {
        this.#logDiscontinuity(partition.lease, discontinuity);
        partition.jump(cursors, discontinuity);
        return discontinuity.to;
      }
      const next = this.#fold(partition, batch, resumeAt(position, cursors, last), cursors, now);
      last = { next, cursors };
      if (next.part && next.offset === position.offset) continue;
      position = { topicId, partition: from.partition, offset: next.offset, epoch };
      const isTimed = next.offset === batch.next && batch.count > 0 && batch.maxTimestamp >= 0;
      partition.advance(cursors, position, isTimed ? Math.min(batch.maxTimestamp, now) : undefined);
    } while (position.offset < batch.next);
    return position;
  }

  readonly #hasRoom = (): boolean => this.#batchBytes <= FLUSHES_OF_BATCHES * this.#flushBytes;

  /** Reading pauses at this many bytes of unpublished cells and dead letters, so that a backlog stays in Kafka. */
  get #flushBytes(): number {
    return Math.min(memory.shareOf("unsaved") / FLUSHES_PER_SHARE / workerCount, FLUSH_BYTES_MAX);
  }

  get #isFull(): boolean {
    return (
      this.#cells.isWorthFlushing || this.#cells.byteLength + this.#rejects.byteLength > this.#flushBytes
    );
  }

  /** Folds one step, which may end within the batch, and even within an event. */
  #fold(
    partition: Partition,
    batch: RecordBatch,
    from: Bookmark,
    cursors: readonly SketchCursor[],
    now: number,
  ): Bookmark {
    const { definition, deadLetters } = this.#options;
    const { furthestOffset, lease } = partition;
    const reasons = new Map<number, string>();
    const onReject = (offset: number, reason: string): void => {
      if (offset < furthestOffset) return;
      this.#log.warn({ ...this.#logFields(lease), offset, reason }, "rejected an event");
      partition.rejection = { offset, noticedAt: now, reason };
      if (deadLetters) reasons.set(offset, reason);
    };
    const folder = this.#cells.folderFor(this.#deletions.since(batch, lease.partition));
    const next = folder.foldBatch(batch, from, cursors, now, onReject, cursors[0]?.state.timestamp);
    this.#pace.noteFolded({ isBacklog: batch.isBacklog, count: next.offset - from.offset });
    this.#folded.notify();
    if (reasons.size > 0) this.#rejects.add(lease, batch, reasons);
    this.#metrics.count(definition, cursors, next.offset <= furthestOffset);
    return next;
  }

  /**
   * Flushes are serialized, and callers share one that has yet to begin. A failure fails all later ones too, or they
   * would commit past the cells that it lost.
   */
  #flush({ isEarly = false } = {}): Promise<void> {
    if (this.#queuedFlush) {
      this.#queuedFlush.isEarly &&= isEarly;
      return this.#lastFlush;
    }
    const queued = (this.#queuedFlush = { isEarly });
    this.#lastFlush = this.#lastFlush.then(async () => {
      this.#queuedFlush = undefined;
      this.#account.bytes = this.#cells.folderBytes + 2 * (this.#cells.byteLength + this.#rejects.byteLength);
      await (queued.isEarly ? this.#publishPending() : this.#publishAndCommit());
      this.#account.bytes = this.#cells.folderBytes;
    });
    return this.#lastFlush;
  }

  async #publishAndCommit(): Promise<void> {
    const { destination, deadLetters } = this.#options;
    const commits = Array.from(this.#partitions.keys(), (partition) => partition.prepareCommit(destination));
    const letters = this.#rejects.drain();
    // The cells are taken first, since they decide whether the catalog is read.
    await Promise.all([this.#publishPending(), this.#readCatalog()]);
    if (!this.#deletions.isCurrent()) return this.#restart();
    await deadLetters?.send(letters, this.#stopping);
    // A crash here repeats the events and their dead letters. That changes no count, since unions are idempotent.
    await Promise.all(commits.map(async (commit) => commit?.()));
  }

  /** Takes the cells and the position reports at once, and resolves when Kafka has them. */
  async #publishPending(): Promise<void> {
    const folded = this.#cells.drain(this.#flushBytes);
    this.#pace.noteFlushed();
    this.#hasUncheckedCells ||= [...folded.values()].some((sketches) => sketches.some(hasCells));
    for (const report of [...this.#partitions.keys()].flatMap((partition) => partition.takeReports())) {
      for (let shard = 0; shard < this.#options.layout.shards; shard++) listAt(folded, shard).push(report);
    }
    await Promise.all(Array.from(folded, ([shard, sketches]) => this.#publish(shard, sketches)));
  }

  /** Learns of every deletion that came before an event whose cells have been taken for publishing. */
  async #readCatalog(): Promise<void> {
    if (!this.#hasUncheckedCells) return;
    this.#hasUncheckedCells = false;
    await this.#retry(() => this.#options.catalog.catchUp(this.#stopping), "cannot read the catalog yet");
  }

  /**
   * Shards leave a deletion's cells out of deltas that were folded without knowing it, even if their events came after
   * it. So those deltas' offsets are not committed, and every partition is read again from its last commit.
   */
  #restart(): void {
    for (const restart of this.#partitions.values()) restart.abort();
    this.#partitions.clear();
    this.#rejects.drain();
    this.#cells = this.#newCells();
    this.#deletions = new SourceDeletions(this.#options.catalog, this.#options.sketches);
  }

  #newCells(): PendingCells {
    const { sketches, definition, layout } = this.#options;
    return new PendingCells(() => new EventFolder(sketches, definition, layout));
  }

  async #publish(shard: number, sketches: readonly SketchDelta[]): Promise<void> {
    faultPoint("before publishing", sketches.some(hasCells));
    const envelope = { destination: this.#options.destination, lastDeletion: this.#deletions.last };
    const deltas = encodeDeltas(sketches, envelope);
    discardCells(sketches);
    await this.#retry(() => this.#options.deltas.append(shard, deltas), "cannot publish deltas yet", {
      shard,
    });
    deltas.forEach(discard);
  }

  #retry<Result>(attempt: () => Promise<Result>, problem: string, fields?: object): Promise<Result> {
    const source = this.#options.definition.name;
    return retry(attempt, {
      signal: this.#stopping,
      onRetry: ({ message }) =>
        this.#log.warn({ source, ...fields, reason: message, stalled: true }, problem),
    });
  }

  #logDiscontinuity(lease: SourceLease, discontinuity: Discontinuity): void {
    const fields = { ...this.#logFields(lease), reason: describeDiscontinuity(discontinuity) };
    if (discontinuity.cause === "trimmed") this.#log.error(fields, "Kafka deleted unread events");
    else this.#log.warn(fields, "the partition's offsets now name other records");
  }

  #logFields({ topic, partition }: SourceLease): object {
    return { source: this.#options.definition.name, topic, partition };
  }
}
