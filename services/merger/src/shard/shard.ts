import { aborted, ignoreUnavailable, onAbort, sleepUntilTick, together, unlessAborted } from "@sketchd/async";
import {
  type BackupRecords,
  isWrite,
  type KeyCommand,
  type KeyReply,
  type Lease,
  REDIS_KEYS,
  SketchdError,
  type Table,
} from "@sketchd/core";
import { pb } from "@sketchd/proto";
import { RowFiles } from "../answer/paged/row-files.ts";
import type { ShardMetrics } from "../metrics.ts";
import { readDeletions } from "../state/deletion.ts";
import { dumpTable } from "../state/dump.ts";
import { Reaper } from "../state/redis/reaper.ts";
import { KeyWriter } from "../state/redis/writer.ts";
import type { ShardStore } from "../state/shard-store.ts";
import type { Checkpoints } from "./checkpoints.ts";
import { type LossContext, LossRecorder } from "./loss-recorder.ts";
import type { Replica, ReplicaContext } from "./replica.ts";
import { ShardWriter } from "./shard-writer.ts";

/** How long a hand-over waits for the writes to Redis keys that are in flight. */
const KEY_WRITES_WAIT_MS = 1000;
const MAINTENANCE_INTERVAL_MS = 2000;
const COMMIT_INTERVAL_MS = 5000;
/** How long a write waits for a shard that applies no deltas at all. */
const APPLY_TIMEOUT_MS = 20_000;

export interface ShardContext extends ReplicaContext, LossContext {
  readonly dataDir: string;
}

/**
 * An owned shard, from one restore until it stops or fails. It replays the deltas that its replica lacks, and then
 * serves while it follows them. After any failure the merger discards it and restores another from the table.
 * It takes no checkpoint when it stops, so a stop and a crash have the same recovery.
 */
export class Shard {
  readonly #lease: Lease;
  readonly #replica: Replica;
  readonly #checkpoints: Checkpoints;
  readonly #table: Table;
  readonly #store: ShardStore;
  readonly #keyWriter: KeyWriter;
  readonly #context: ShardContext;
  readonly #writer: ShardWriter;
  readonly #rowFiles: RowFiles;
  #keyWrites = 0;

  constructor(lease: Lease, replica: Replica, context: ShardContext) {
    this.#lease = lease;
    this.#replica = replica;
    this.#table = replica.table;
    this.#store = replica.store;
    this.#checkpoints = replica.checkpoints;
    this.#context = context;
    this.#writer = new ShardWriter(lease.partition, replica.store, context);
    this.#rowFiles = new RowFiles(context.dataDir);
    this.#keyWriter = new KeyWriter(replica.store.keyspace, (delta) => this.union([delta]));
  }

  /** Calls `onServing` once the shard holds every write that an earlier owner can have acknowledged. */
  async run(onServing: () => void): Promise<void> {
    // The follower filters late deltas by the catalog, which must have all that an earlier owner has deleted.
    await this.#context.catalog.recoverDeletions(await readDeletions(this.#table), this.#lease.signal);
    const losses = new LossRecorder(this.#replica, this.#context);
    await losses.verify(this.#lease.signal);
    const [end = 0] = await this.#context.deltas.ends([this.#lease.partition]);
    this.#replica.advanceAsOf();
    const ending = new AbortController();
    await together(ending.signal, [
      (signal) => this.#untilHandOver(signal).then(() => ending.abort()),
      (signal) => losses.follow(this.#keyWriter, signal),
      (signal) => this.#context.freshness.subscribe(this.#replica.advanceAsOf, signal),
      (signal) => this.#maintain(signal),
      (signal) => this.#rollUp(signal),
      (signal) => this.#commitOffsets(signal),
      async (signal) => {
        if (!(await this.#replica.notifier.until(() => this.#offset >= end, { signal }))) return;
        this.#replica.isServing = true;
        onServing();
        // Watermarks start only now, because each must carry all the gaps that the replay brings.
        await together(signal, [
          (stop) =>
            this.#writer.logWatermarks((sketch, now) => this.#replica.coverageOf(sketch, now).asOf, stop),
          (stop) => new Reaper(this.#table, this.#store.keyspace).run(this.#keyWriter, stop),
        ]);
      },
      async (signal) => {
        await aborted(signal);
        this.#replica.end();
        void this.#replica.drain().then(() => this.#rowFiles.close());
        // Closing aborts a running checkpoint: the next owner is waiting, and its replay makes up for it.
        await this.#table.close();
      },
    ]);
  }

  async select(selection: pb.Selection): Promise<pb.ShardResult> {
    if (selection.appliedOffset > this.#offset) await this.#untilApplied(selection.appliedOffset);
    return this.#replica.select(selection, this.#rowFiles, this.#heldAt);
  }

  /** Appends posted or imported deltas to the log, and waits until they are applied. Workers append directly. */
  async union(deltas: readonly Uint8Array[]): Promise<void> {
    this.#requireHeld();
    await this.#untilApplied(await this.#writer.append(deltas));
  }

  /** Checkpoints all that is in the log, so that the table alone has it, and then reads the table. */
  async *dump(signal: AbortSignal): BackupRecords {
    const { partition } = this.#lease;
    const [end = 0] = await this.#context.deltas.ends([partition]);
    await this.#untilApplied(end);
    const isWritten = this.#checkpoints.request();
    this.#replica.notifier.notify();
    if (!(await this.#replica.notifier.until(() => isWritten() || this.#replica.hasEnded, { signal })))
      throw new SketchdError("unavailable", "the backup was stopped");
    this.#requireHeld();
    yield* dumpTable(this.#table, partition);
  }

  async #untilApplied(end: number): Promise<void> {
    const isSettled = (): boolean => this.#offset >= end || this.#replica.hasEnded;
    for (let before; !isSettled() && before !== this.#offset;) {
      before = this.#offset;
      await this.#replica.notifier.until(isSettled, { timeoutMs: APPLY_TIMEOUT_MS });
    }
    // If the lease outlasted the append, the next owner's replay will include it before that owner answers.
    this.#requireHeld();
    if (this.#offset >= end) return;
    const state = this.#store.sketches().some(({ isDeleting }) => isDeleting)
      ? "deleting cells"
      : "too far behind";
    throw new SketchdError("unavailable", `shard ${this.#lease.partition} is ${state}`);
  }

  async execute(commands: readonly KeyCommand[]): Promise<KeyReply[]> {
    this.#requireHeld();
    if (!commands.some(isWrite)) return this.#replica.readKeys(commands);
    this.#replica.requireKeys();
    await this.#context.catalog.noteWritten([REDIS_KEYS]);
    if (this.#lease.signal.aborted)
      throw new SketchdError("unavailable", `shard ${this.#lease.partition} is moving`);
    this.#keyWrites++;
    return this.#keyWriter.write(commands).finally(() => {
      if (--this.#keyWrites === 0 && this.#lease.signal.aborted) this.#replica.notifier.notify();
    });
  }

  /** A write to Redis keys can't be repeated, so one that a hand-over cut short would fail as uncertain. */
  async #untilHandOver(signal: AbortSignal): Promise<void> {
    const [lease, { notifier }] = [this.#lease, this.#replica];
    const stopListening = onAbort([lease.signal], () => notifier.notify());
    await notifier.until(() => lease.signal.aborted, { signal }).finally(stopListening);
    await notifier.until(() => this.#keyWrites === 0 || !lease.held(), {
      signal,
      timeoutMs: KEY_WRITES_WAIT_MS,
    });
  }

  status(): pb.ShardStatus {
    const now = this.#heldAt();
    const [{ keyGaps, lastDeletion }, { memoryBytes }] = [this.#store, this.#checkpoints];
    // A dropped sketch is listed until its rows are deleted, which is what `sketchd drop` waits for.
    const present = this.#store.sketches().filter(({ sweptTo }) => sweptTo < Infinity);
    const sketches: pb.SketchStatus.$Properties[] = present.map((sketch) => {
      const { id, posted, lateCells, absentFields } = sketch;
      return { id, ...this.#replica.coverageOf(sketch, now), posted: { ...posted }, lateCells, absentFields };
    });
    if (keyGaps.length > 0) sketches.push({ id: REDIS_KEYS, gaps: keyGaps });
    const checkpointOffset = this.#table.position.offset;
    return new pb.ShardStatus({
      offset: this.#offset,
      checkpointOffset,
      memoryBytes,
      sketches,
      lastDeletion,
    });
  }

  /** Undefined once the shard may no longer answer. */
  metrics(): ShardMetrics | undefined {
    const now = Date.now();
    if (this.#replica.hasEnded || !this.#lease.held()) return undefined;
    return {
      checkpointAgeMs: this.#checkpoints.ageMs,
      unsavedDeltas: this.#offset - this.#table.position.offset,
      memoryBytes: this.#checkpoints.memoryBytes,
      find: (id) => {
        const sketch = this.#store.find(id);
        return sketch && { cells: sketch.cells, ...this.#replica.coverageOf(sketch, now) };
      },
    };
  }

  /** The offset of the next delta to apply. */
  get #offset(): number {
    return this.#replica.offset;
  }

  async #maintain(signal: AbortSignal): Promise<void> {
    const { deltas } = this.#context;
    while (!signal.aborted) {
      await this.#writer.followCatalog();
      this.#checkpoints.isWanted ||= this.#store
        .sketches()
        .some(({ isDropped, sweptTo }) => isDropped && sweptTo < Infinity);
      await this.#replica.checkpointIfDue(MAINTENANCE_INTERVAL_MS, signal);
      // Lets the log trim the checkpointed deltas. This is repeated while idle, since the log may delay the trim.
      if (!signal.aborted) await deltas.release(this.#table.position);
    }
  }

  async #rollUp(signal: AbortSignal): Promise<void> {
    while (await this.#replica.notifier.until(() => this.#replica.isRollUpDue, { signal })) {
      this.#replica.isRollUpDue = false;
      for (const sketch of this.#store.sketches()) {
        // A backfill answers no questions, and its partitions drift days apart, so most of its cells would be late.
        if (this.#replica.coverageOf(sketch, Date.now()).asOf === undefined) continue;
        await this.#store.rollUp(sketch, this.#context.dirtyBudget.bytesPerShard / 2, signal);
      }
    }
  }

  /** The offsets are only for Kafka's lag tools, since a shard resumes from its table. */
  async #commitOffsets(signal: AbortSignal): Promise<void> {
    for (
      let committed: number | undefined;
      !signal.aborted;
      await sleepUntilTick(COMMIT_INTERVAL_MS, signal)
    ) {
      const offset = this.#offset;
      if (offset === committed) continue;
      // A hand-over doesn't wait for a commit that is being retried.
      const commit = this.#lease.commit(offset, "").then(() => offset, ignoreUnavailable);
      committed = await unlessAborted(commit, signal);
    }
  }

  /** The time is read before the lease is checked, or a fenced shard could claim to be current. */
  readonly #heldAt = (): number => {
    const now = Date.now();
    this.#requireHeld();
    return now;
  };

  #requireHeld(): void {
    if (this.#replica.hasEnded || !this.#lease.held())
      throw new SketchdError("unavailable", `shard ${this.#lease.partition} is moving or recovering`);
  }
}
