import { aborted, ignoreUnavailable, Notifier, sleep, together, withPermit } from "@sketchd/async";
import {
  encodeDeltas,
  horizonAt,
  isWrite,
  type Layout,
  type Lease,
  REDIS_KEYS,
  type Sketch,
  type SketchDelta,
  SketchdError,
  type Table,
} from "@sketchd/core";
import { pb } from "@sketchd/proto";
import { answer } from "./answer/answer.ts";
import { type Budget, Checkpoints } from "./checkpoints.ts";
import type { Covered } from "./coverage/coverage.ts";
import type { Freshness } from "./coverage/freshness.ts";
import { noteUnrepeatable } from "./coverage/losses.ts";
import { Follower, type FollowerContext } from "./follower.ts";
import type { SketchStore } from "./holding.ts";
import type { ShardStore } from "./holdings.ts";
import type { FilterBudget } from "./keys/budget.ts";
import { Reaper } from "./keys/reaper.ts";
import { KeyWriter } from "./keys/writer.ts";
import type { Vitals } from "./metrics.ts";

const UPKEEP_INTERVAL_MS = 2000;
const MARK_INTERVAL_MS = 2000;
const APPLY_TIMEOUT_MS = 20_000;

export interface ShardContext extends Budget, FollowerContext {
  readonly layout: Layout;
  readonly sketches: readonly Sketch[];
  readonly freshness: Freshness;
  readonly filterBudget: FilterBudget;
}

/**
 * One life of a shard in this process: it replays the deltas since the table's checkpoint, then serves and
 * follows. Any failure ends it, memory and all, and the merger starts another from the table. Stopping is the
 * same as crashing, so there is only that one way back.
 */
export class Shard {
  readonly #notifier = new Notifier();
  #ended = false;
  #isRollUpDue = true;
  readonly #follower: Follower;
  readonly #checkpoints: Checkpoints;
  readonly #lease: Lease;
  readonly #table: Table;
  readonly #holdings: ShardStore;
  readonly #keyWriter: KeyWriter;
  readonly #context: ShardContext;

  constructor(lease: Lease, table: Table, holdings: ShardStore, context: ShardContext) {
    this.#lease = lease;
    this.#table = table;
    this.#holdings = holdings;
    this.#context = context;
    this.#checkpoints = new Checkpoints(holdings, context);
    this.#checkpoints.isWanted = holdings.all().some(({ rollups }) => rollups?.isNewSeries);
    this.#keyWriter = new KeyWriter(holdings.keyspace, context.filterBudget, (delta) => this.union([delta]));
    const applyKeys = (batch: pb.KeyBatch): Promise<void> => this.#keyWriter.apply(batch);
    const followed = { holdings, checkpoints: this.#checkpoints, notifier: this.#notifier, applyKeys };
    this.#follower = new Follower(table.position, followed, context);
    for (const { id, type } of context.sketches) holdings.findOrAdd(id, type.name);
  }

  /** Calls `onServing` once it holds every write that an earlier owner can have acknowledged. */
  async run(onServing: () => void): Promise<void> {
    await this.#follower.verify(this.#lease.signal);
    const [end = 0] = await this.#context.deltas.ends([this.#lease.partition]);
    await together(this.#lease.signal, [
      (signal) => this.#follower.run(signal),
      (signal) => this.#keepUp(signal),
      (signal) => this.#rollUp(signal),
      async (signal) => {
        if (!(await this.#notifier.until(() => this.#offset >= end, { signal }))) return;
        onServing();
        // Not before: a watermark must tell of all the gaps that the replay brings.
        await together(signal, [
          (stop) => this.#markForPeers(stop),
          (stop) => new Reaper(this.#table, this.#holdings.keyspace).run(this.#keyWriter, stop),
        ]);
      },
      async (signal) => {
        await aborted(signal);
        this.#ended = true;
        this.#notifier.notify();
        // Cuts a checkpoint short: the next owner is waiting, and a replay makes up for it.
        await this.#table.close();
      },
    ]);
  }

  async select(selection: pb.Selection): Promise<pb.ShardResult> {
    const now = Date.now();
    this.#requireHeld();
    const holding = this.#holdingOf(selection.sketchId);
    // Before the cells are read: they only grow meanwhile.
    const coverage = this.#coverage(holding, now);
    const part = await answer(holding, selection);
    // After: windows may have expired under the scan, and the asker must know.
    const { horizon } = this.#holdingOf(selection.sketchId);
    return new pb.ShardResult({
      ...part,
      ...coverage,
      lag: this.#context.freshness.lag(holding.id),
      horizon,
    });
  }

  async union(deltas: readonly Uint8Array[]): Promise<void> {
    this.#requireHeld();
    const end = await this.#context.deltas.append(this.#lease.partition, deltas);
    await this.#notifier.until(() => this.#offset >= end || this.#ended, { timeoutMs: APPLY_TIMEOUT_MS });
    // Still held after the append, so the next owner's replay will reach past it before that one answers.
    this.#requireHeld();
    if (this.#offset < end)
      throw new SketchdError("unavailable", `shard ${this.#lease.partition} is too far behind`);
  }

  async execute(commands: readonly pb.KeyCommand[]): Promise<pb.KeyReply[]> {
    this.#requireHeld();
    if (this.#holdings.keyGaps.length > 0) {
      const problem = `writes to the keys of shard ${this.#lease.partition} were lost with records of the deltas topic`;
      throw new SketchdError(
        "incomplete",
        `${problem}; to go on without them, run "sketchd accept ${REDIS_KEYS} --yes"`,
      );
    }
    if (!commands.some(isWrite)) return this.#holdings.keyspace.read(commands);
    await this.#context.catalog.noteWritten([REDIS_KEYS]);
    return this.#keyWriter.write(commands);
  }

  status(): pb.ShardStatus {
    const now = Date.now();
    this.#requireHeld();
    const holdings = this.#holdings;
    const present = holdings.all().filter(({ horizon, isSwept }) => horizon < Infinity || !isSwept);
    return new pb.ShardStatus({
      offset: this.#offset,
      checkpointOffset: this.#table.position.offset,
      memoryBytes: holdings.bytes("pendingBytes") + holdings.bytes("residentBytes"),
      sketches: [
        ...present.map((holding) => {
          const { id, posted, lateCells } = holding;
          return { id, ...this.#coverage(holding, now), posted: { ...posted }, lateCells };
        }),
        ...(holdings.keyGaps.length > 0 ? [{ id: REDIS_KEYS, gaps: holdings.keyGaps }] : []),
      ],
    });
  }

  /** Unset once it may no longer answer. */
  vitals(): Vitals | undefined {
    const now = Date.now();
    if (this.#ended || !this.#lease.held()) return undefined;
    const holdings = this.#holdings;
    return {
      checkpointAgeMs: this.#checkpoints.ageMs,
      unsavedDeltas: this.#offset - this.#table.position.offset,
      memoryBytes: holdings.bytes("pendingBytes") + holdings.bytes("residentBytes"),
      find: (id) => {
        const holding = holdings.find(id);
        return holding && { cells: holding.cells, ...this.#coverage(holding, now) };
      },
    };
  }

  /** The next delta to apply. */
  get #offset(): number {
    return this.#follower.position.offset;
  }

  async #keepUp(signal: AbortSignal): Promise<void> {
    while (!signal.aborted) {
      await this.#reviewHoldings();
      await this.#expire();
      if (
        await this.#notifier.until(() => this.#checkpoints.isDue, { signal, timeoutMs: UPKEEP_INTERVAL_MS })
      ) {
        await withPermit(this.#context.checkpointPermits, () => this.#checkpoint(), signal);
      }
      // Also while idle, since the log may keep what was released for a while.
      if (!signal.aborted) await this.#context.deltas.release(this.#table.position);
    }
  }

  async #rollUp(signal: AbortSignal): Promise<void> {
    while (await this.#notifier.until(() => this.#isRollUpDue, { signal })) {
      this.#isRollUpDue = false;
      for (const holding of this.#holdings.all()) {
        // A backfill takes no questions, and its partitions drift days apart: most of its cells would come late.
        if (this.#coverage(holding, Date.now()).asOf === undefined) continue;
        await this.#holdings.rollUp(holding, this.#context.pendingBytesMax() / 2, signal);
      }
    }
  }

  async #reviewHoldings(): Promise<void> {
    const { catalog } = this.#context;
    for (const holding of this.#holdings.all()) {
      this.#coverage(holding, Date.now());
      // A catalog that was created again has forgotten what was dropped.
      if (holding.horizon === Infinity) await catalog.noteDropped(holding.id).catch(ignoreUnavailable);
      if (!catalog.isDropped(holding.id)) continue;
      holding.raiseHorizon(Infinity);
      this.#checkpoints.isWanted ||= !holding.isSwept;
    }
    await noteUnrepeatable(this.#holdings, catalog).catch(ignoreUnavailable);
  }

  /** Windows expire through the log and by its clock, so a replay under another `retain` expires the same ones. */
  async #expire(): Promise<void> {
    const expiries = this.#holdings.all().flatMap(({ id, type, windows }) => {
      const expiry = this.#context.catalog.retentionOf(id);
      const isDue = expiry && windows.between(-Infinity, horizonAt(expiry, Date.now())).length > 0;
      return isDue ? { id, type: type.name, cells: [], expiry } : [];
    });
    await this.#announce(expiries);
  }

  /** Appends what would be appended again in a moment, should this fail. */
  async #announce(sketches: readonly SketchDelta[]): Promise<void> {
    if (sketches.length === 0) return;
    await this.#context.deltas.append(this.#lease.partition, encodeDeltas(sketches)).catch(ignoreUnavailable);
  }

  /** Peers copy the deltas in order, so one that has copied a watermark has all that the watermark speaks of. */
  async #markForPeers(signal: AbortSignal): Promise<void> {
    const { sketches, layout } = this.#context;
    while (layout.peers.length > 0 && !signal.aborted) {
      const watermarks = sketches.flatMap((sketch) => {
        const { id, type } = sketch;
        const holding = this.#holdings.findOrAdd(id, type.name);
        const { asOf } = this.#coverage(holding, Date.now());
        return asOf === undefined
          ? []
          : {
              id,
              type: type.name,
              cells: [],
              watermark: holding.coverage.watermark(asOf, horizonAt(sketch, Date.now())),
            };
      });
      await this.#announce(watermarks);
      // On the clock's beat, so that all shards' watermarks share a request.
      await sleep(MARK_INTERVAL_MS - (Date.now() % MARK_INTERVAL_MS), signal);
    }
  }

  async #checkpoint(): Promise<void> {
    const { position } = this.#follower;
    const { partition: shard, offset } = position;
    await this.#checkpoints.write(position);
    this.#isRollUpDue = true;
    this.#notifier.notify();
    this.#context.log.debug({ shard, offset, ms: Math.round(this.#checkpoints.ageMs) }, "checkpointed");
  }

  /** `now` must have been read before the lease was checked. */
  #coverage({ id, coverage }: SketchStore, now: number): Covered {
    const { freshness } = this.#context;
    const topic = freshness.topicOf(id);
    if (topic !== undefined) {
      const wasCatchingUp = coverage.asOf === undefined;
      coverage.advance(topic, freshness.reached(id, this.#lease.partition, this.#offset));
      // With a checkpoint, the next owner can answer while the workers are down.
      if (wasCatchingUp && coverage.asOf !== undefined) {
        this.#checkpoints.isWanted = true;
        this.#notifier.notify();
      }
    }
    const { asOf, peers, gaps } = coverage;
    return { asOf: freshness.isAlwaysFresh(id) ? now : asOf, peers, gaps };
  }

  #holdingOf(id: string): SketchStore {
    const holding = this.#holdings.find(id);
    if (this.#context.catalog.isDropped(id) || holding?.horizon === Infinity)
      throw new SketchdError(
        "not_found",
        "this sketch has been dropped; if it is still configured, restart sketchd",
      );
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
