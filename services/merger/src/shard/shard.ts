import {
  aborted,
  ignoreUnavailable,
  Mutex,
  Notifier,
  sleepUntilTick,
  together,
  unlessAborted,
  withPermit,
} from "@sketchd/async";
import {
  type BackupRecords,
  isWrite,
  type Layout,
  type Lease,
  REDIS_KEYS,
  type Sketch,
  SketchdError,
  type Table,
} from "@sketchd/core";
import { pb } from "@sketchd/proto";
import { answer } from "../answer/answer.ts";
import { isLong } from "../answer/cost.ts";
import { RowFiles } from "../answer/paged/row-files.ts";
import type { ShardMetrics } from "../metrics.ts";
import type { Covered } from "../state/coverage/coverage.ts";
import { readDeletions } from "../state/deletion.ts";
import { dumpTable } from "../state/dump.ts";
import { Reaper } from "../state/redis/reaper.ts";
import { KeyWriter } from "../state/redis/writer.ts";
import type { ShardStore } from "../state/shard-store.ts";
import type { SketchStore } from "../state/sketch-store.ts";
import { type CheckpointBudget, Checkpoints } from "./checkpoints.ts";
import { Follower, type FollowerContext } from "./follower.ts";
import type { Freshness } from "./freshness.ts";
import { ShardWriter } from "./shard-writer.ts";

const MAINTENANCE_INTERVAL_MS = 2000;
const COMMIT_INTERVAL_MS = 5000;
/** How long a write waits for a shard that applies no deltas at all. */
const APPLY_TIMEOUT_MS = 20_000;
/** How long a question waits for a deletion from its sketch. */
const DELETION_WAIT_MS = 5000;

export interface ShardContext extends CheckpointBudget, FollowerContext {
  readonly layout: Layout;
  readonly sketches: readonly Sketch[];
  readonly freshness: Freshness;
  readonly dataDir: string;
}

/**
 * A shard from one restore until it stops or fails. It replays the deltas since the table's checkpoint, and then
 * serves while it follows them. After any failure the merger discards it and restores another from the table.
 * It takes no checkpoint when it stops, so a stop and a crash have the same recovery.
 */
export class Shard {
  readonly #notifier = new Notifier();
  /** A shard writes one checkpoint at a time, and none during a deletion. */
  readonly #saving = new Mutex();
  #ended = false;
  #isServing = false;
  #isRollUpDue = true;
  readonly #follower: Follower;
  readonly #checkpoints: Checkpoints;
  readonly #lease: Lease;
  readonly #table: Table;
  readonly #store: ShardStore;
  readonly #keyWriter: KeyWriter;
  readonly #context: ShardContext;
  readonly #writer: ShardWriter;
  readonly #rowFiles: RowFiles;

  constructor(lease: Lease, table: Table, store: ShardStore, context: ShardContext) {
    this.#lease = lease;
    this.#table = table;
    this.#store = store;
    this.#context = context;
    this.#writer = new ShardWriter(lease.partition, store, context);
    this.#rowFiles = new RowFiles(context.dataDir);
    this.#checkpoints = new Checkpoints(store, context);
    this.#keyWriter = new KeyWriter(store.keyspace, (delta) => this.union([delta]));
    const followed = {
      store,
      checkpoints: this.#checkpoints,
      keyWriter: this.#keyWriter,
      notifier: this.#notifier,
      onProgress: this.#advanceAsOf,
      deleteUpTo: this.#deleteUpTo,
    };
    this.#follower = new Follower(table.position, followed, context);
    for (const { id, type } of context.sketches) store.findOrAdd(id, type.name);
  }

  /** Calls `onServing` once the shard holds every write that an earlier owner can have acknowledged. */
  async run(onServing: () => void): Promise<void> {
    // The follower filters late deltas by the catalog, which must have all that an earlier owner has deleted.
    await this.#context.catalog.recoverDeletions(await readDeletions(this.#table), this.#lease.signal);
    await this.#follower.verify(this.#lease.signal);
    const [end = 0] = await this.#context.deltas.ends([this.#lease.partition]);
    this.#advanceAsOf();
    await together(this.#lease.signal, [
      (signal) => this.#follower.run(signal),
      (signal) => this.#context.freshness.subscribe(this.#advanceAsOf, signal),
      (signal) => this.#maintain(signal),
      (signal) => this.#rollUp(signal),
      (signal) => this.#commitOffsets(signal),
      async (signal) => {
        if (!(await this.#notifier.until(() => this.#offset >= end, { signal }))) return;
        this.#isServing = true;
        onServing();
        // Watermarks start only now, because each must carry all the gaps that the replay brings.
        await together(signal, [
          (stop) => this.#writer.logWatermarks((sketch, now) => this.#coverageOf(sketch, now).asOf, stop),
          (stop) => new Reaper(this.#table, this.#store.keyspace).run(this.#keyWriter, stop),
        ]);
      },
      async (signal) => {
        const unsubscribe = this.#context.dirtyBudget.subscribe(() => this.#notifier.notify());
        await aborted(signal);
        this.#ended = true;
        unsubscribe();
        this.#checkpoints.close();
        this.#rowFiles.close();
        this.#notifier.notify();
        // Closing aborts a running checkpoint: the next owner is waiting, and its replay makes up for it.
        await this.#table.close();
      },
    ]);
  }

  /** This shard's part of the answer to a question, with the `asOf` and the gaps that apply to it. */
  async select(selection: pb.Selection): Promise<pb.ShardResult> {
    if (selection.appliedOffset > this.#offset) await this.#untilApplied(selection.appliedOffset);
    const sketch = this.#sketchOf(selection.sketchId);
    if (sketch.isDeleting) await this.#untilDeleted(sketch);
    const [now, { cells }] = [Date.now(), sketch];
    this.#requireHeld();
    if (selection.onlyIfShort && isLong(sketch, selection)) return new pb.ShardResult({ isLong: true });
    // Coverage is read before the cells, which only grow meanwhile, unless a deletion begins.
    const coverage = this.#coverageOf(sketch, now);
    const result = await answer(sketch, selection, this.#rowFiles);
    if (sketch.isDeleting || sketch.cells !== cells) return this.select(selection);
    // The horizon is read after them, so that the caller learns of windows that expired during the scan.
    const { horizon } = this.#sketchOf(selection.sketchId);
    return Object.assign(new pb.ShardResult(result), coverage, {
      lag: this.#context.freshness.lag(sketch.id),
      horizon,
    });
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
    this.#notifier.notify();
    if (!(await this.#notifier.until(() => isWritten() || this.#ended, { signal })))
      throw new SketchdError("unavailable", "the backup was stopped");
    this.#requireHeld();
    yield* dumpTable(this.#table, partition);
  }

  async #untilApplied(end: number): Promise<void> {
    const isSettled = (): boolean => this.#offset >= end || this.#ended;
    for (let before; !isSettled() && before !== this.#offset;) {
      before = this.#offset;
      await this.#notifier.until(isSettled, { timeoutMs: APPLY_TIMEOUT_MS });
    }
    // If the lease outlasted the append, the next owner's replay will include it before that owner answers.
    this.#requireHeld();
    if (this.#offset >= end) return;
    const state = this.#store.sketches().some(({ isDeleting }) => isDeleting)
      ? "deleting cells"
      : "too far behind";
    throw new SketchdError("unavailable", `shard ${this.#lease.partition} is ${state}`);
  }

  async execute(commands: readonly pb.KeyCommand[]): Promise<pb.KeyReply[]> {
    this.#requireHeld();
    if (this.#store.keyGaps.length > 0) {
      const isRestore = this.#store.keyGaps.every(({ cause }) => cause === "restored");
      const cause = isRestore
        ? "in a restore from a mirror that had no checkpoint"
        : "with records of the deltas topic";
      const problem = `writes to the keys of shard ${this.#lease.partition} were lost ${cause}`;
      const fix = `to go on without them, run "sketchd accept ${REDIS_KEYS} --yes"`;
      throw new SketchdError("incomplete", `${problem}; ${fix}`);
    }
    if (!commands.some(isWrite)) return this.#store.keyspace.read(commands);
    await this.#context.catalog.noteWritten([REDIS_KEYS]);
    return this.#keyWriter.write(commands);
  }

  status(): pb.ShardStatus {
    const now = Date.now();
    this.#requireHeld();
    const [{ keyGaps, lastDeletion }, { memoryBytes }] = [this.#store, this.#checkpoints];
    // A dropped sketch is listed until its rows are deleted, which is what `sketchd drop` waits for.
    const present = this.#store.sketches().filter(({ sweptTo }) => sweptTo < Infinity);
    const sketches: pb.SketchStatus.$Properties[] = present.map((sketch) => {
      const { id, posted, lateCells, absentFields } = sketch;
      return { id, ...this.#coverageOf(sketch, now), posted: { ...posted }, lateCells, absentFields };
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
    if (this.#ended || !this.#lease.held()) return undefined;
    return {
      checkpointAgeMs: this.#checkpoints.ageMs,
      unsavedDeltas: this.#offset - this.#table.position.offset,
      memoryBytes: this.#checkpoints.memoryBytes,
      find: (id) => {
        const sketch = this.#store.find(id);
        return sketch && { cells: sketch.cells, ...this.#coverageOf(sketch, now) };
      },
    };
  }

  /** The offset of the next delta to apply. */
  get #offset(): number {
    return this.#follower.position.offset;
  }

  /** Runs whenever the follower's position or the freshness milestones have moved. */
  readonly #advanceAsOf = (): void => {
    const { freshness } = this.#context;
    for (const { id, coverage } of this.#store.sketches()) {
      const topics = freshness.topicsOf(id);
      if (topics === undefined) continue;
      const reached = freshness.reached(id, this.#lease.partition, this.#offset);
      if (coverage.advance(topics, reached)) this.#checkpoints.isWanted = true;
    }
    this.#notifier.notify();
  };

  async #maintain(signal: AbortSignal): Promise<void> {
    const { deltas } = this.#context;
    while (!signal.aborted) {
      await this.#writer.followCatalog();
      this.#checkpoints.isWanted ||= this.#store
        .sketches()
        .some(({ isDropped, sweptTo }) => isDropped && sweptTo < Infinity);
      this.#checkpoints.account();
      if (
        await this.#notifier.until(() => this.#checkpoints.isDue, {
          signal,
          timeoutMs: MAINTENANCE_INTERVAL_MS,
        })
      )
        await this.#saving.runExclusive(() => this.#checkpoint(signal));
      // Lets the log trim the checkpointed deltas. This is repeated while idle, since the log may delay the trim.
      if (!signal.aborted) await deltas.release(this.#table.position);
    }
  }

  async #rollUp(signal: AbortSignal): Promise<void> {
    while (await this.#notifier.until(() => this.#isRollUpDue, { signal })) {
      this.#isRollUpDue = false;
      for (const sketch of this.#store.sketches()) {
        // A backfill answers no questions, and its partitions drift days apart, so most of its cells would be late.
        if (this.#coverageOf(sketch, Date.now()).asOf === undefined) continue;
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

  /** The checkpoint ends just before the delta that names the deletion, so after a crash the replay applies it again. */
  readonly #deleteUpTo = async (number: number, signal: AbortSignal): Promise<void> => {
    const { catalog, log } = this.#context;
    if (catalog.lastDeletion < number) await catalog.catchUp(signal);
    const deletions = catalog
      .deletionsAfter(this.#store.lastDeletion)
      .filter((each) => each.number <= number);
    await this.#saving.runExclusive(async () => {
      await this.#checkpoint(signal);
      await this.#store.delete(deletions);
    });
    this.#store.lastDeletion = number;
    this.#isRollUpDue = true;
    this.#notifier.notify();
    log.info({ shard: this.#lease.partition, deletions: deletions.length }, "applied deletions");
  };

  async #untilDeleted(sketch: SketchStore): Promise<void> {
    await this.#notifier.until(() => !sketch.isDeleting || this.#ended, { timeoutMs: DELETION_WAIT_MS });
    if (sketch.isDeleting)
      throw new SketchdError(
        "unavailable",
        `shard ${this.#lease.partition} is deleting cells of this sketch`,
      );
  }

  /** For a caller that holds `#saving`. */
  #checkpoint(signal: AbortSignal): Promise<void> {
    const write = async (): Promise<void> => {
      const { position } = this.#follower;
      const { partition: shard, offset } = position;
      // During the replay, writes that an earlier owner acknowledged are still to come.
      if (this.#isServing) this.#store.checkpointedAt = Date.now();
      await this.#checkpoints.write(position);
      this.#isRollUpDue = true;
      this.#notifier.notify();
      this.#context.log.debug({ shard, offset, ms: Math.round(this.#checkpoints.ageMs) }, "checkpointed");
    };
    return withPermit(this.#context.checkpointPermits, write, signal);
  }

  /** `now` must have been read before the lease was checked, or a fenced shard could claim to be current. */
  #coverageOf({ id, coverage: { asOf, peers, gaps } }: SketchStore, now: number): Covered {
    return { asOf: this.#context.freshness.isAlwaysFresh(id) ? now : asOf, peers, gaps };
  }

  #sketchOf(id: string): SketchStore {
    const sketch = this.#store.find(id);
    if (this.#context.catalog.isDropped(id) || sketch?.isDropped)
      throw new SketchdError(
        "not_found",
        "this sketch has been dropped; if it is still configured, restart sketchd",
      );
    if (sketch) return sketch;
    const problem = `shard ${this.#lease.partition} does not know this sketch yet`;
    throw new SketchdError("unavailable", `${problem}; give the mergers the configuration that has it`);
  }

  #requireHeld(): void {
    if (this.#ended || !this.#lease.held())
      throw new SketchdError("unavailable", `shard ${this.#lease.partition} is moving or recovering`);
  }
}
