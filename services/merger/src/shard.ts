import {
  type Catalog,
  decodeDelta,
  type Delta,
  encodeDeltas,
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
import { type Budget, Checkpoints } from "./checkpoints.ts";
import type { Coverage, Freshness } from "./freshness.ts";
import type { Holding } from "./holding.ts";
import type { Holdings } from "./holdings.ts";
import type { FilterBudget } from "./keys/budget.ts";
import { Reaper } from "./keys/reaper.ts";
import { KeyWriter } from "./keys/writer.ts";
import type { Vitals } from "./metrics.ts";

const UPKEEP_INTERVAL_MS = 2000;
const IDLE_EXPIRY_MS = 10_000;
const MARK_INTERVAL_MS = 2000;
const APPLY_TIMEOUT_MS = 20_000;

export interface ShardContext extends Budget {
  readonly layout: Layout;
  readonly sketches: readonly Sketch[];
  readonly deltas: Log;
  readonly catalog: Catalog;
  readonly freshness: Freshness;
  readonly filterBudget: FilterBudget;
  readonly log: Logger;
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
  #isRollUpDue = true;
  #deltaSeenAt = Date.now();
  readonly #checkpoints: Checkpoints;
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
    this.#checkpoints = new Checkpoints(holdings, context);
    this.#checkpoints.isWanted = holdings.all().some(({ rollups }) => rollups?.isNewSeries);
    this.#keyWriter = new KeyWriter(holdings.keyspace, context.filterBudget, (delta) => this.union([delta]));
    for (const { id, type } of context.sketches) holdings.findOrAdd(id, type.name);
  }

  /** Calls `onServing` once it holds every write that an earlier owner can have acknowledged. */
  async run(onServing: () => void): Promise<void> {
    const [end = 0] = await this.#context.deltas.ends([this.#lease.partition]);
    await together(this.#lease.signal, [
      (signal) => this.#follow(signal),
      (signal) => this.#keepUp(signal),
      (signal) => this.#rollUp(signal),
      (signal) => this.#markForPeers(signal),
      async (signal) => {
        if (!(await this.#watch.until(() => this.#offset >= end, { signal }))) return;
        onServing();
        await new Reaper(this.#table, this.#holdings.keyspace).run(this.#keyWriter, signal);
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
      checkpointAgeMs: this.#checkpoints.ageMs,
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
    const slices = this.#context.deltas.read(this.#lease.partition, this.#offset, signal, {
      transient: true,
    });
    for await (const { records, next } of slices) {
      for (const record of records) {
        if (this.#checkpoints.isFull) {
          // Deltas that come faster than checkpoints go wait in the log.
          this.#watch.changed();
          if (!(await this.#watch.until(() => !this.#checkpoints.isFull, { signal }))) return;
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
    this.#checkpoints.noteDelta(value.length);
    this.#deltaSeenAt = Date.now();
    return keys;
  }

  async #keepUp(signal: AbortSignal): Promise<void> {
    while (!signal.aborted) {
      this.#reviewHoldings();
      await this.#expireWhileIdle();
      if (await this.#watch.until(() => this.#checkpoints.isDue, { signal, timeoutMs: UPKEEP_INTERVAL_MS })) {
        await this.#context.checkpointTurns.take(() => this.#checkpoint(), signal);
      }
      // Also while idle, since the log may keep what was released for a while.
      if (!signal.aborted) await this.#context.deltas.release(this.#lease.partition, this.#table.offset);
    }
  }

  async #rollUp(signal: AbortSignal): Promise<void> {
    while (await this.#watch.until(() => this.#isRollUpDue, { signal })) {
      this.#isRollUpDue = false;
      for (const holding of this.#holdings.all()) {
        // A backfill takes no questions, and its partitions drift days apart: most of its cells would come late.
        if (this.#coverage(holding, Date.now()).asOf === undefined) continue;
        await this.#holdings.rollUp(holding, this.#context.pendingBytesMax() / 2, signal);
      }
    }
  }

  #reviewHoldings(): void {
    for (const holding of this.#holdings.all()) {
      this.#coverage(holding, Date.now());
      if (!this.#context.catalog.isDropped(holding.id)) continue;
      holding.raiseHorizon(Infinity);
      this.#checkpoints.isWanted ||= !holding.isSwept;
    }
  }

  /** Horizons rise with the log's clock, which only a delta shows. If none comes, this sends an empty one. */
  async #expireWhileIdle(): Promise<void> {
    const { sketches, deltas } = this.#context;
    const now = Date.now();
    if (now - this.#deltaSeenAt < IDLE_EXPIRY_MS) return;
    this.#deltaSeenAt = now;
    const overdue = sketches.find(
      (sketch) => this.#holdings.find(sketch.id)?.windows.between(-Infinity, horizonAt(sketch, now)).length,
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

  async #checkpoint(): Promise<void> {
    const [offset, shard] = [this.#offset, this.#lease.partition];
    await this.#checkpoints.write(offset);
    this.#isRollUpDue = true;
    this.#watch.changed();
    this.#context.log.debug({ shard, offset, ms: Math.round(this.#checkpoints.ageMs) }, "checkpointed");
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
      this.#checkpoints.isWanted = true;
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
