import {
  type Catalog,
  decodeDelta,
  type Delta,
  encodeDeltas,
  hasCode,
  isWrite,
  horizonAt,
  type Layout,
  type Lease,
  type Log,
  type Logger,
  type LogRecord,
  messageOf,
  type Sketch,
  SketchdError,
  type Table,
} from "@sketchd/core";
import { pb } from "@sketchd/proto";
import { aborted, sleep, together, unlessUnavailable, Watch } from "@sketchd/runtime";
import { answer } from "./answer/answer.ts";
import type { Coverage, Freshness } from "./freshness.ts";
import type { Holding } from "./holding.ts";
import type { Holdings } from "./holdings.ts";
import type { FilterBudget } from "./keys/budget.ts";
import { Reaper } from "./keys/reaper.ts";
import { KeyWriter } from "./keys/writer.ts";
import type { Vitals } from "./metrics.ts";

const MiB = 1024 * 1024;
/** Over all shards. A checkpoint of fewer deltas than this would cost more than replaying them. */
const REPLAY_BYTES_MIN = 64 * MiB;
const CHECKPOINT_AGE_MAX_MS = 3_600_000;
const UPKEEP_INTERVAL_MS = 2000;
const IDLE_EXPIRY_MS = 10_000;
const MARK_INTERVAL_MS = 2000;
const REAP_INTERVAL_MS = 10_000;
const APPLY_TIMEOUT_MS = 20_000;

export interface ShardContext {
  readonly layout: Layout;
  readonly sketches: readonly Sketch[];
  readonly deltas: Log;
  readonly catalog: Catalog;
  readonly freshness: Freshness;
  readonly filterBudget: FilterBudget;
  readonly log: Logger;
  /** This shard's share of the memory for cells that are not yet in the table. */
  pendingBytesMax(): number;
}

/**
 * One life of a shard in this process: it replays the deltas since the table's checkpoint, then serves and
 * follows. Any failure ends it, memory and all, and the merger starts another from the table. Stopping is the
 * same as crashing, so there is only that one way back.
 */
export class Shard {
  readonly #watch = new Watch();
  /** The next delta to apply. */
  #offset: number;
  #ended = false;
  #unsavedDeltaBytes = 0;
  /** Held by the checkpoint under way. */
  #savingBytes = 0;
  #deltaSeenAt = Date.now();
  #checkpointAt = performance.now();
  /** Set for what the deltas alone would not bring back soon. */
  #checkpointWanted = false;
  readonly #lease: Lease;
  readonly #table: Table;
  readonly #holdings: Holdings;
  readonly #keyWriter: KeyWriter;
  readonly #context: ShardContext;

  constructor(lease: Lease, table: Table, holdings: Holdings, context: ShardContext) {
    this.#lease = lease;
    this.#table = table;
    this.#holdings = holdings;
    this.#context = context;
    this.#offset = table.offset;
    this.#keyWriter = new KeyWriter(holdings.keyspace, context.filterBudget, (delta) => this.union([delta]));
    for (const { id, type } of context.sketches) holdings.findOrAdd(id, type.name);
  }

  /** Calls `onServing` once it holds every write that an earlier owner can have acknowledged. */
  async run(onServing: () => void): Promise<void> {
    const [end = 0] = await this.#context.deltas.ends([this.#lease.partition]);
    await together(this.#lease.signal, [
      (signal) => this.#follow(signal),
      (signal) => this.#keepUp(signal),
      (signal) => this.#markForPeers(signal),
      async (signal) => {
        if (!(await this.#watch.until(() => this.#offset >= end, { signal }))) return;
        onServing();
        await this.#reapKeys(signal);
      },
      async (signal) => {
        await aborted(signal);
        this.#ended = true;
        this.#watch.changed();
        // Cuts a checkpoint short: the next owner is waiting, and a replay makes up for it.
        await this.#table.close();
      },
    ]);
  }

  async select(selection: pb.Selection): Promise<pb.Part> {
    const now = Date.now();
    this.#requireHeld();
    const holding = this.#holdingOf(selection.sketchId);
    // Before the cells are read: they only grow meanwhile.
    const coverage = { ...this.#coverage(holding, now), peers: holding.peers };
    const part = await answer(holding, selection);
    // After: windows may have expired under the scan, and the asker must know.
    const { horizon } = this.#holdingOf(selection.sketchId);
    return new pb.Part({ ...part, ...coverage, lag: this.#context.freshness.lag(holding.id), horizon });
  }

  async union(deltas: readonly Uint8Array[]): Promise<void> {
    this.#requireHeld();
    const end = await this.#context.deltas.append(this.#lease.partition, deltas);
    await this.#watch.until(() => this.#offset >= end || this.#ended, { timeoutMs: APPLY_TIMEOUT_MS });
    // Still held after the append, so the next owner's replay will reach past it before that one answers.
    this.#requireHeld();
    if (this.#offset < end)
      throw new SketchdError("unavailable", `shard ${this.#lease.partition} is too far behind`);
  }

  async execute(commands: readonly pb.KeyCommand[]): Promise<pb.KeyReply[]> {
    this.#requireHeld();
    return commands.some(isWrite) ? this.#keyWriter.write(commands) : this.#holdings.keyspace.read(commands);
  }

  status(): pb.ShardStatus {
    const now = Date.now();
    this.#requireHeld();
    const holdings = this.#holdings;
    const present = holdings.all().filter(({ horizon, isSwept }) => horizon < Infinity || !isSwept);
    return new pb.ShardStatus({
      offset: this.#offset,
      checkpointOffset: this.#table.offset,
      memoryBytes: holdings.bytes("pendingBytes") + holdings.bytes("residentBytes"),
      sketches: present.map((holding) => {
        const { id, posted, lateCells, peers } = holding;
        return { id, asOf: this.#coverage(holding, now).asOf, posted: { ...posted }, lateCells, peers };
      }),
    });
  }

  /** Unset once it may no longer answer. */
  vitals(): Vitals | undefined {
    const now = Date.now();
    if (this.#ended || !this.#lease.held()) return undefined;
    const holdings = this.#holdings;
    return {
      checkpointAgeMs: performance.now() - this.#checkpointAt,
      unsavedDeltas: this.#offset - this.#table.offset,
      memoryBytes: holdings.bytes("pendingBytes") + holdings.bytes("residentBytes"),
      find: (id) => {
        const holding = holdings.find(id);
        return (
          holding && { cells: holding.cells, peers: holding.peers, coverage: this.#coverage(holding, now) }
        );
      },
    };
  }

  async #follow(signal: AbortSignal): Promise<void> {
    const slices = this.#context.deltas.read(this.#lease.partition, this.#offset, signal);
    for await (const { records, next } of slices) {
      for (const record of records) {
        if (this.#isFull()) {
          // Deltas that come faster than checkpoints go wait in the log.
          this.#watch.changed();
          if (!(await this.#watch.until(() => !this.#isFull(), { signal }))) return;
        }
        const keys = this.#apply(record);
        if (keys) await this.#keyWriter.apply(keys);
        this.#offset = record.offset + 1;
      }
      this.#offset = next;
      this.#watch.changed();
    }
  }

  /** Returns the part that has to wait for the disk. */
  #apply({ offset, appendTime, value }: LogRecord): Delta["keys"] {
    const what = `delta ${offset} of shard ${this.#lease.partition}`;
    const { sketches, peer, keys } = decodeDelta(value, what);
    for (const sketch of this.#context.sketches)
      this.#holdings.find(sketch.id)?.raiseHorizon(horizonAt(sketch, appendTime));
    try {
      for (const delta of sketches) this.#holdings.findOrAdd(delta.id, delta.type).apply(delta, peer);
    } catch (cause) {
      // Skipping it would make every later count silently low.
      throw new SketchdError("unreadable", `${what} cannot be applied: ${messageOf(cause)}`, { cause });
    }
    this.#unsavedDeltaBytes += value.length;
    this.#deltaSeenAt = Date.now();
    return keys;
  }

  async #keepUp(signal: AbortSignal): Promise<void> {
    while (!signal.aborted) {
      this.#reviewHoldings();
      await this.#expireWhileIdle();
      if (await this.#watch.until(() => this.#isCheckpointDue(), { signal, timeoutMs: UPKEEP_INTERVAL_MS })) {
        await this.#checkpoint();
      }
      // Also while idle, since the log may keep what was released for a while.
      if (!signal.aborted) await this.#context.deltas.release(this.#lease.partition, this.#table.offset);
    }
  }

  #reviewHoldings(): void {
    for (const holding of this.#holdings.all()) {
      this.#coverage(holding, Date.now());
      if (!this.#context.catalog.isDropped(holding.id)) continue;
      holding.raiseHorizon(Infinity);
      this.#checkpointWanted ||= !holding.isSwept;
    }
  }

  /** Horizons rise with the log's clock, which only a delta shows. If none comes, this sends an empty one. */
  async #expireWhileIdle(): Promise<void> {
    const { sketches, deltas } = this.#context;
    const now = Date.now();
    if (now - this.#deltaSeenAt < IDLE_EXPIRY_MS) return;
    this.#deltaSeenAt = now;
    const overdue = sketches.find(
      (sketch) => this.#holdings.find(sketch.id)?.windowsBetween(-Infinity, horizonAt(sketch, now)).length,
    );
    if (!overdue) return;
    const nothing = encodeDeltas([{ id: overdue.id, type: overdue.type.name, runs: [] }]);
    await deltas.append(this.#lease.partition, nothing).catch(unlessUnavailable);
  }

  /** Peers copy the deltas in order, so one that has copied a mark has all that the mark speaks of. */
  async #markForPeers(signal: AbortSignal): Promise<void> {
    const { sketches, deltas, layout } = this.#context;
    while (layout.peers.length > 0 && !signal.aborted) {
      const marks = sketches.flatMap(({ id, type }) => {
        const { asOf, lost, lostAt } = this.#coverage(this.#holdings.findOrAdd(id, type.name), Date.now());
        return asOf === undefined ? [] : { id, type: type.name, runs: [], mark: { asOf, lost, lostAt } };
      });
      await deltas.append(this.#lease.partition, encodeDeltas(marks)).catch(unlessUnavailable);
      // On the clock's beat, so that all shards' marks share a request.
      await sleep(MARK_INTERVAL_MS - (Date.now() % MARK_INTERVAL_MS), signal);
    }
  }

  async #reapKeys(signal: AbortSignal): Promise<void> {
    const reaper = new Reaper(this.#table, this.#holdings.keyspace);
    while (!signal.aborted) {
      await this.#reap(reaper.dueInMemory(Date.now()));
      const stored = await reaper.due(Date.now());
      await (stored.length > 0 ? this.#reap(stored) : sleep(REAP_INTERVAL_MS, signal));
    }
  }

  /** Those that a failure leaves come up again, at the latest after the next checkpoint. */
  async #reap(commands: readonly pb.KeyCommand[]): Promise<void> {
    if (commands.length === 0) return;
    await this.#keyWriter
      .write(commands)
      .catch((error: unknown) => hasCode(error, "uncertain") || unlessUnavailable(error));
  }

  #isFull(): boolean {
    return this.#holdings.bytes("pendingBytes") + this.#savingBytes > this.#context.pendingBytesMax();
  }

  #isCheckpointDue(): boolean {
    // At half, so that deltas can go on into the other half while it is written.
    if (this.#checkpointWanted || this.#holdings.bytes("pendingBytes") > this.#context.pendingBytesMax() / 2)
      return true;
    const deltaBytes = this.#unsavedDeltaBytes;
    if (deltaBytes > 0 && performance.now() - this.#checkpointAt > CHECKPOINT_AGE_MAX_MS) return true;
    return (
      deltaBytes > REPLAY_BYTES_MIN / this.#context.layout.shards &&
      deltaBytes > this.#holdings.bytes("unsavedBytes")
    );
  }

  async #checkpoint(): Promise<void> {
    const [offset, lease] = [this.#offset, this.#lease];
    [this.#unsavedDeltaBytes, this.#checkpointAt, this.#checkpointWanted] = [0, performance.now(), false];
    this.#savingBytes = this.#holdings.bytes("pendingBytes");
    await this.#holdings.checkpoint(offset);
    this.#savingBytes = 0;
    this.#watch.changed();
    this.#context.log.debug(
      { shard: lease.partition, offset, ms: Math.round(performance.now() - this.#checkpointAt) },
      "checkpointed",
    );
  }

  /** `now` must have been read before the lease was checked. */
  #coverage(holding: Holding, now: number): Coverage {
    const { freshness } = this.#context;
    const known = holding.coverage;
    if (freshness.isAlwaysFresh(holding.id)) return { ...known, asOf: now };
    const current = freshness.coverage(holding.id, this.#lease.partition, this.#offset, known);
    const firstCaughtUp = known.asOf === undefined && current.asOf !== undefined;
    holding.coverage = current;
    if (firstCaughtUp || current.lost > known.lost) {
      this.#checkpointWanted = true;
      this.#watch.changed();
    }
    return current;
  }

  #holdingOf(id: string): Holding {
    if (this.#context.catalog.isDropped(id))
      throw new SketchdError("not_found", "this sketch has been dropped");
    const holding = this.#holdings.find(id);
    if (holding) return holding;
    const fix = "give the mergers the configuration that has it";
    throw new SketchdError(
      "unavailable",
      `shard ${this.#lease.partition} does not know this sketch yet; ${fix}`,
    );
  }

  #requireHeld(): void {
    if (this.#ended || !this.#lease.held()) {
      throw new SketchdError("unavailable", `shard ${this.#lease.partition} is moving or recovering`);
    }
  }
}
