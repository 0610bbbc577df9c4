import { aborted, memory, Mutex, Notifier, Semaphore, sleep, together, withPermit } from "@sketchd/async";
import {
  type Change,
  decodePosition,
  DiscontinuityError,
  type Lease,
  type LogSlice,
  LOSS_CAUSES,
  type OutputTable,
  SketchdError,
} from "@sketchd/core";
import { migrateIds } from "../ids/format-1.ts";
import type { ForwarderLag } from "../metrics.ts";
import { LARGE_FETCH_BYTES, linger, type Stage } from "../stage.ts";
import { ensureContinuity } from "./continuity.ts";
import { Deduplicator } from "./deduplicator.ts";
import { mapLazily } from "./lazy-list.ts";
import type { Reporter } from "./reporter.ts";
import { blockKey } from "./row-keys.ts";

/** More blocks than a fetch can add, so that deletion keeps up. */
const DELETIONS_PER_COMMIT = 10_000;
const BACKOFF_MS_MAX = 30_000;
const TRIM_INTERVAL_MS = 10_000;
const NO_IDS = { count: 0, firstKey: "", indexBytes: 0 };

/** A fetch's objects take several times its bytes, so a process handles only two large fetches at once. */
const largeFetches = new Semaphore(2);

interface Assignment {
  readonly stage: Stage;
  readonly lease: Lease;
  readonly lag: ForwarderLag;
  readonly reporter: Reporter;
}

/**
 * Reads one shard's partition of the routed topic. For each fetch it commits the first occurrences, their ids and its
 * position in one transaction. Any failure ends the forwarder, and its successor is restored from the table.
 */
export class Forwarder {
  readonly #assignment: Assignment;
  readonly #table: OutputTable;
  readonly #deduplicator: Deduplicator;
  readonly #restoreMs: number;
  readonly #commitLock = new Mutex();
  readonly #notifier = new Notifier();
  readonly #indexMemory = memory.open("indexes");
  /** The id store's figures as of the last commit. */
  #committedIds = NO_IDS;

  private constructor(assignment: Assignment, table: OutputTable, restored: Deduplicator, restoreMs: number) {
    this.#assignment = assignment;
    this.#table = table;
    this.#deduplicator = restored;
    this.#restoreMs = restoreMs;
  }

  static async restore(assignment: Assignment): Promise<Forwarder> {
    const { stage, lease, lag } = assignment;
    const startedAt = performance.now();
    const table = await stage.ports.openTable(lease);
    try {
      const { withinMs, topics } = stage.definition;
      const settings = {
        withinMs,
        regions: [...topics.keys()],
        shard: lease.partition,
        shards: stage.shards,
      };
      await migrateIds(table, lease.signal, () =>
        stage.log.info(logFieldsOf(assignment), "moving the shard's ids of release 0.1.0 into blocks"),
      );
      const deduplicator = await Deduplicator.restore(table, settings, lease.signal);
      lag.expiryLagMs = deduplicator.expiryLagMs;
      return new Forwarder(assignment, table, deduplicator, performance.now() - startedAt);
    } catch (error) {
      await table.close();
      throw error;
    }
  }

  /** Returns when the lease ends, but finishes its transaction first: an open one blocks the output's consumers. */
  async run(): Promise<void> {
    const { stage, lease, reporter } = this.#assignment;
    const { signal } = lease;
    const restoredOffset = this.#table.position.offset;
    try {
      if (signal.aborted) return;
      const { summary, ids } = this.#deduplicator;
      const problem = await ensureContinuity(stage, this.#table, summary.sequence, reporter.committed);
      if (problem) {
        stage.log.error({ ...this.#logFields, reason: problem }, "refusing to forward the shard");
        reporter.update({ problem });
        return await aborted(signal);
      }
      reporter.update({ ...summary, position: this.#table.position });
      this.#setCommittedIds(ids);
      stage.log.info({ ...this.#logFields, ids: ids.count }, "forwarding the shard");
      await together(signal, [(stop) => this.#consume(stop), (stop) => this.#cleanUp(stop)]);
    } catch (error) {
      // Without progress the successor may fail in the same way. Back off, or the process would do nothing but restore.
      if (this.#table.position.offset === restoredOffset)
        await sleep(Math.min(4 * this.#restoreMs, BACKOFF_MS_MAX), signal);
      // The next forwarder handles a discontinuity, in `ensureContinuity`. A zombie whose batches the new owner has
      // trimmed just ends.
      if (error instanceof DiscontinuityError)
        throw new SketchdError("unavailable", error.message, { cause: error });
      throw error;
    } finally {
      this.#setCommittedIds(NO_IDS);
      await this.#table.close();
    }
  }

  async #consume(signal: AbortSignal): Promise<void> {
    const { routed } = this.#assignment.stage.ports;
    for await (const slice of routed.read(this.#table.position, signal, { transient: true })) {
      const bytes = slice.records.reduce((sum, { value }) => sum + value.length, 0);
      const forward = (): Promise<void> => this.#commitLock.runExclusive(() => this.#forward(slice));
      await (bytes >= LARGE_FETCH_BYTES ? withPermit(largeFetches, forward, signal) : forward());
      await linger(bytes, signal);
    }
  }

  async #forward({ records, next }: LogSlice): Promise<void> {
    const { stage, lag, reporter } = this.#assignment;
    const { output, changes, outcomes, losses } = await this.#deduplicator.deduplicate(records);
    const outputRecords = mapLazily(output, (event) => event.toRecord());
    await this.#table.commit(changes, next, outputRecords);
    reporter.update({ ...this.#deduplicator.summary, position: next, problem: "" });
    for (const { cause, ...range } of losses)
      stage.log.error({ ...this.#logFields, ...range }, LOSS_CAUSES[cause]);
    stage.metrics.count(stage.definition.name, outcomes);
    lag.routedAt = records.at(-1)?.appendTime ?? lag.routedAt;
    lag.expiryLagMs = this.#deduplicator.expiryLagMs;
    this.#setCommittedIds(this.#deduplicator.ids);
  }

  /** Trims the routed topic up to the last reported position, and deletes the rows of expired ids. */
  async #cleanUp(signal: AbortSignal): Promise<void> {
    const { stage, reporter } = this.#assignment;
    let deletedTo = blockKey(0, 0);
    const hasExpiredRows = (): boolean => deletedTo < this.#committedIds.firstKey;
    while (!signal.aborted) {
      const { sequence, position } = reporter.committed;
      if (sequence > 0 && position) await stage.ports.routed.release(decodePosition(position));
      if (await this.#notifier.until(hasExpiredRows, { signal, timeoutMs: TRIM_INTERVAL_MS }))
        deletedTo = await this.#deleteRows(deletedTo, this.#committedIds.firstKey);
    }
  }

  /** Deletes one commit's worth of the rows in [from, to), and returns the key to continue from. */
  async #deleteRows(from: string, to: string): Promise<string> {
    const deletions: Change[] = [];
    for await (const page of this.#table.range(from, to)) {
      for (const [key] of page) deletions.push([key, undefined]);
      if (deletions.length >= DELETIONS_PER_COMMIT) break;
    }
    if (deletions.length > 0)
      await this.#commitLock.runExclusive(() => this.#table.commit(deletions, this.#table.position));
    return deletions.length < DELETIONS_PER_COMMIT ? to : deletions.at(-1)![0];
  }

  #setCommittedIds({ count, firstKey, indexBytes }: typeof NO_IDS): void {
    const { metrics, definition } = this.#assignment.stage;
    metrics.addIds(definition.name, count - this.#committedIds.count);
    this.#committedIds = { count, firstKey, indexBytes };
    this.#indexMemory.bytes = indexBytes;
    this.#notifier.notify();
  }

  get #logFields(): object {
    return logFieldsOf(this.#assignment);
  }
}

function logFieldsOf({ stage, lease }: Assignment): object {
  return { dedupe: stage.definition.name, shard: lease.partition };
}
