import { aborted, Mutex, Notifier, Semaphore, sleep, together, withPermit } from "@sketchd/async";
import {
  type Change,
  decodePosition,
  DiscontinuityError,
  type Lease,
  type LogSlice,
  type OutputTable,
  SketchdError,
} from "@sketchd/core";
import type { Forwarding } from "../metrics.ts";
import { isBusy, linger, type Stage } from "../stage.ts";
import { ensureContinuity } from "./continuity.ts";
import { Deduplicator } from "./deduplicator.ts";
import type { Loss } from "./input-tracker.ts";
import { mapLazily } from "./lazy-list.ts";
import type { Reporter } from "./reporter.ts";
import { idPrefix } from "./row-keys.ts";

/** More ids than a fetch can bring, so that deleting keeps up. */
const DELETIONS_PER_COMMIT = 40_000;
const REST_MS_MAX = 30_000;
const RELEASE_INTERVAL_MS = 10_000;

/** A step's objects take several times its bytes, so the shards of a process take turns at large ones. */
const largeSteps = new Semaphore(2);

interface Assignment {
  readonly stage: Stage;
  readonly lease: Lease;
  readonly forwarding: Forwarding;
  readonly reporter: Reporter;
}

/** One life of a shard in this process. Any failure ends it, and the next starts from the table. */
export class Forwarder {
  readonly #stage: Stage;
  readonly #lease: Lease;
  readonly #table: OutputTable;
  readonly #judge: Deduplicator;
  readonly #forwarding: Forwarding;
  readonly #reporter: Reporter;
  readonly #restoreMs: number;
  readonly #commits = new Mutex();
  readonly #notifier = new Notifier();
  /** As last committed. */
  #held = { count: 0, firstKey: "" };

  private constructor(assignment: Assignment, table: OutputTable, judge: Deduplicator, restoreMs: number) {
    this.#restoreMs = restoreMs;
    this.#stage = assignment.stage;
    this.#lease = assignment.lease;
    this.#forwarding = assignment.forwarding;
    this.#reporter = assignment.reporter;
    this.#table = table;
    this.#judge = judge;
  }

  static async restore(assignment: Assignment): Promise<Forwarder> {
    const { stage, lease, forwarding } = assignment;
    const startedAt = performance.now();
    const table = await stage.ports.openTable(lease);
    try {
      const rules = { ...stage.definition, shard: lease.partition, shards: stage.shards };
      const judge = await Deduplicator.restore(table, rules, lease.signal);
      forwarding.expiryLagMs = judge.expiryLagMs;
      return new Forwarder(assignment, table, judge, performance.now() - startedAt);
    } catch (error) {
      await table.close();
      throw error;
    }
  }

  /** A commit under way is finished first: one left open would hold up the output's consumers. */
  async run(): Promise<void> {
    const { definition, log } = this.#stage;
    const { partition: shard, signal } = this.#lease;
    const restoredOffset = this.#table.position.offset;
    try {
      if (signal.aborted) return;
      const { steps } = this.#judge.summary;
      const problem = await ensureContinuity(this.#stage, this.#table, steps, this.#reporter.committed);
      if (problem) {
        log.error({ dedupe: definition.name, shard, reason: problem }, "refusing to forward the shard");
        this.#reporter.note({ problem });
        return await aborted(signal);
      }
      this.#reporter.note({ ...this.#judge.summary, position: this.#table.position });
      this.#noteHeld(this.#judge.ids);
      log.info({ dedupe: definition.name, shard, ids: this.#held.count }, "forwarding the shard");
      await together(signal, [(stop) => this.#follow(stop), (stop) => this.#tidy(stop)]);
    } catch (error) {
      // The next life may fail as this one did, and restoring must not then be all that the process does.
      if (this.#table.position.offset === restoredOffset)
        await sleep(Math.min(4 * this.#restoreMs, REST_MS_MAX), signal);
      // The next life finds the same, and decides. A zombie has none: the next owner has trimmed its parcels.
      if (error instanceof DiscontinuityError)
        throw new SketchdError("unavailable", error.message, { cause: error });
      throw error;
    } finally {
      this.#noteHeld({ count: 0, firstKey: "" });
      await this.#table.close();
    }
  }

  async #follow(signal: AbortSignal): Promise<void> {
    const { routed } = this.#stage.ports;
    const slices = routed.read(this.#table.position, signal, { transient: true });
    for await (const slice of slices) {
      const bytes = slice.records.reduce((sum, { value }) => sum + value.length, 0);
      const forward = (): Promise<void> => this.#commits.runExclusive(() => this.#forward(slice));
      await (isBusy(bytes) ? withPermit(largeSteps, forward, signal) : forward());
      await linger(bytes, signal);
    }
  }

  async #forward({ records, next }: LogSlice): Promise<void> {
    const { output, changes, outcomes, losses } = await this.#judge.judge(records);
    const passing = mapLazily(output, (event) => event.toRecord());
    await this.#table.commit(changes, next, passing);
    this.#reporter.note({ ...this.#judge.summary, position: next, problem: "" });
    for (const loss of losses) this.#logLoss(loss);
    this.#stage.metrics.count(this.#stage.definition.name, outcomes);
    this.#forwarding.routedAt = records.at(-1)?.appendTime ?? this.#forwarding.routedAt;
    this.#forwarding.expiryLagMs = this.#judge.expiryLagMs;
    this.#noteHeld(this.#judge.ids);
  }

  #logLoss({ cause, ...where }: Loss): void {
    const { definition, log } = this.#stage;
    const fields = { dedupe: definition.name, shard: this.#lease.partition, ...where };
    if (cause === "deleted") log.error(fields, "Kafka deleted unread events");
    else log.error(fields, "the source was deleted and created again, perhaps with events unread");
  }

  /** Frees the rows of expired ids, and the parcels that have been judged and reported. */
  async #tidy(signal: AbortSignal): Promise<void> {
    let sweptTo = idPrefix(0);
    while (!signal.aborted) {
      const { steps, position } = this.#reporter.committed;
      if (steps > 0 && position) await this.#stage.ports.routed.release(decodePosition(position));
      const isDue = (): boolean => sweptTo < this.#held.firstKey;
      if (await this.#notifier.until(isDue, { signal, timeoutMs: RELEASE_INTERVAL_MS })) {
        sweptTo = await this.#sweep(sweptTo, this.#held.firstKey);
      }
    }
  }

  /** Deletes some of the rows in [from, to), and returns where to go on. */
  async #sweep(from: string, to: string): Promise<string> {
    const deletions: Change[] = [];
    for await (const page of this.#table.range(from, to)) {
      for (const [key] of page) deletions.push([key, undefined]);
      if (deletions.length >= DELETIONS_PER_COMMIT) break;
    }
    if (deletions.length > 0)
      await this.#commits.runExclusive(() => this.#table.commit(deletions, this.#table.position));
    return deletions.length < DELETIONS_PER_COMMIT ? to : deletions.at(-1)![0];
  }

  #noteHeld({ count, firstKey }: { count: number; firstKey: string }): void {
    this.#stage.metrics.hold(this.#stage.definition.name, count - this.#held.count);
    this.#held = { count, firstKey };
    this.#notifier.notify();
  }
}
