import { Mutex, Notifier, type Semaphore, withPermit } from "@sketchd/async";
import {
  type KeyCommand,
  type KeyReply,
  type Logger,
  REDIS_KEYS,
  type Sketch,
  SketchdError,
  type Table,
} from "@sketchd/core";
import { pb } from "@sketchd/proto";
import { answer } from "../answer/answer.ts";
import { isLong } from "../answer/cost.ts";
import type { RowFiles } from "../answer/paged/row-files.ts";
import type { Covered } from "../state/coverage/coverage.ts";
import { ShardStore } from "../state/shard-store.ts";
import type { SketchStore } from "../state/sketch-store.ts";
import { type CheckpointBudget, Checkpoints } from "./checkpoints.ts";
import { Follower, type FollowerContext } from "./follower.ts";
import type { Freshness } from "./freshness.ts";

/** How long a question waits for a deletion from its sketch. */
const DELETION_WAIT_MS = 5000;

export interface ReplicaContext extends CheckpointBudget, FollowerContext {
  readonly layout: FollowerContext["layout"];
  readonly sketches: readonly Sketch[];
  readonly freshness: Freshness;
  /** Limits concurrent checkpoints: shards fill up together, and each checkpoint holds several copies of its rows. */
  readonly checkpointPermits: Readonly<Record<"owner" | "standby", Semaphore>>;
  readonly log: Logger;
}

interface ReplicaOptions {
  readonly shard: number;
  readonly table: Table;
  readonly isStandby?: boolean;
  /** Is notified of all progress. */
  readonly notifier?: Notifier;
}

/**
 * One restore of a shard's state, and what an owner and a standby both do with it: apply deltas and deletions,
 * checkpoint to its table, and answer reads. Whoever has it runs its loops, and knows when it is current.
 */
export class Replica {
  readonly shard: number;
  readonly table: Table;
  readonly store: ShardStore;
  readonly checkpoints: Checkpoints;
  readonly follower: Follower;
  readonly notifier: Notifier;
  /** Set once it has every write that an earlier owner acknowledged, and takes the later ones itself. */
  isServing = false;
  /** Set whenever the table's cells have changed. */
  isRollUpDue = true;
  readonly #context: ReplicaContext;
  /** A shard writes one checkpoint at a time, and none during a deletion. */
  readonly #saving = new Mutex();
  readonly #unsubscribe: () => void;
  #role: "owner" | "standby";
  #hasEnded = false;
  #reads = 0;

  static async restore(options: ReplicaOptions, context: ReplicaContext): Promise<Replica> {
    return new Replica(options, await ShardStore.restore(options.table, options.shard), context);
  }

  private constructor(options: ReplicaOptions, store: ShardStore, context: ReplicaContext) {
    const { shard, table, isStandby = false, notifier = new Notifier() } = options;
    this.shard = shard;
    this.table = table;
    this.store = store;
    this.notifier = notifier;
    this.#context = context;
    this.#role = isStandby ? "standby" : "owner";
    this.checkpoints = new Checkpoints(store, context, isStandby);
    const followed = {
      store,
      checkpoints: this.checkpoints,
      notifier,
      onProgress: this.advanceAsOf,
      deleteUpTo: this.#deleteUpTo,
    };
    this.follower = new Follower(table.position, followed, context);
    for (const { id, type } of context.sketches) store.findOrAdd(id, type.name);
    this.#unsubscribe = context.dirtyBudget.subscribe(() => notifier.notify());
  }

  /** The offset of the next delta to apply. */
  get offset(): number {
    return this.follower.position.offset;
  }

  get hasEnded(): boolean {
    return this.#hasEnded;
  }

  /**
   * This shard's part of the answer to a question, with the `asOf` and the gaps that apply to it. `currentAt` gives a
   * time before which the replica has every acknowledged write, or throws.
   */
  select(selection: pb.Selection, files: RowFiles, currentAt: () => number): Promise<pb.ShardResult> {
    return this.#asRead(this.#select(selection, files, currentAt));
  }

  /** Runs commands on Redis keys that don't write. */
  async readKeys(commands: readonly KeyCommand[]): Promise<KeyReply[]> {
    this.requireKeys();
    return this.#asRead(this.store.keyspace.read(commands));
  }

  /** Throws `incomplete` while writes to Redis keys are known to be missing. */
  requireKeys(): void {
    const { keyGaps } = this.store;
    if (keyGaps.length === 0) return;
    const cause = keyGaps.every((gap) => gap.cause === "restored")
      ? "in a restore from a mirror that had no checkpoint"
      : "with records of the deltas topic";
    const problem = `writes to the keys of shard ${this.shard} were lost ${cause}`;
    const fix = `to go on without them, run "sketchd accept ${REDIS_KEYS} --yes"`;
    throw new SketchdError("incomplete", `${problem}; ${fix}`);
  }

  /** The replica must have every write that was acknowledged before `now`. */
  coverageOf({ id, coverage: { asOf, peers, gaps } }: SketchStore, now: number): Covered {
    return { asOf: this.#context.freshness.isAlwaysFresh(id) ? now : asOf, peers, gaps };
  }

  /** Call whenever the follower's position or the freshness milestones have moved. */
  readonly advanceAsOf = (): void => {
    const { freshness } = this.#context;
    for (const { id, coverage } of this.store.sketches()) {
      const topics = freshness.topicsOf(id);
      if (topics === undefined) continue;
      const reached = freshness.reached(id, this.shard, this.offset);
      if (coverage.advance(topics, reached)) this.checkpoints.isWanted = true;
    }
    this.notifier.notify();
  };

  /** Writes a checkpoint if one becomes due in that time. */
  async checkpointIfDue(withinMs: number, signal: AbortSignal): Promise<void> {
    this.checkpoints.account();
    if (await this.notifier.until(() => this.checkpoints.isDue, { signal, timeoutMs: withinMs }))
      await this.#saving.runExclusive(() => this.#checkpoint(signal));
  }

  /** Makes a standby's replica the owner's. Its loops must have stopped, and its table must be the shard's own by now. */
  promote(): void {
    this.#role = "owner";
    this.checkpoints.promote();
  }

  /** Gives its share of the budget back, and wakes those who wait for deltas. Reads in flight go on. */
  end(): void {
    this.#hasEnded = true;
    this.#unsubscribe();
    this.checkpoints.close();
    this.notifier.notify();
  }

  /** Waits for the reads in flight. Call it after `end`. */
  async drain(): Promise<void> {
    await this.notifier.until(() => this.#reads === 0);
  }

  async close(): Promise<void> {
    this.end();
    this.store.close();
    await this.table.close();
  }

  async #asRead<Result>(reading: Promise<Result>): Promise<Result> {
    this.#reads++;
    try {
      return await reading;
    } finally {
      if (--this.#reads === 0 && this.#hasEnded) this.notifier.notify();
    }
  }

  async #select(selection: pb.Selection, files: RowFiles, currentAt: () => number): Promise<pb.ShardResult> {
    const sketch = this.#sketchOf(selection.sketchId);
    if (sketch.isDeleting) await this.#untilDeleted(sketch);
    const [now, { cells }] = [currentAt(), sketch];
    if (selection.onlyIfShort && isLong(sketch, selection)) return new pb.ShardResult({ isLong: true });
    // Coverage is read before the cells, which only grow meanwhile, unless a deletion begins.
    const coverage = this.coverageOf(sketch, now);
    const result = await answer(sketch, selection, files);
    if (sketch.isDeleting || sketch.cells !== cells) return this.#select(selection, files, currentAt);
    // The horizon is read after them, so that the caller learns of windows that expired during the scan.
    const { horizon } = this.#sketchOf(selection.sketchId);
    return Object.assign(new pb.ShardResult(result), coverage, {
      lag: this.#context.freshness.lag(sketch.id),
      horizon,
    });
  }

  /** The checkpoint ends just before the delta that names the deletion, so after a crash the replay applies it again. */
  readonly #deleteUpTo = async (number: number, signal: AbortSignal): Promise<void> => {
    const { catalog, log } = this.#context;
    if (catalog.lastDeletion < number) await catalog.catchUp(signal);
    const deletions = catalog.deletionsAfter(this.store.lastDeletion).filter((each) => each.number <= number);
    await this.#saving.runExclusive(async () => {
      await this.#checkpoint(signal);
      await this.store.delete(deletions);
    });
    this.store.lastDeletion = number;
    this.isRollUpDue = true;
    this.notifier.notify();
    if (this.#role === "owner")
      log.info({ shard: this.shard, deletions: deletions.length }, "applied deletions");
  };

  async #untilDeleted(sketch: SketchStore): Promise<void> {
    await this.notifier.until(() => !sketch.isDeleting || this.#hasEnded, { timeoutMs: DELETION_WAIT_MS });
    if (sketch.isDeleting)
      throw new SketchdError("unavailable", `shard ${this.shard} is deleting cells of this sketch`);
  }

  /** For a caller that holds `#saving`. */
  #checkpoint(signal: AbortSignal): Promise<void> {
    const write = async (): Promise<void> => {
      const { position } = this.follower;
      const { partition: shard, offset } = position;
      // During the replay, writes that an earlier owner acknowledged are still to come.
      if (this.isServing) this.store.checkpointedAt = Date.now();
      await this.checkpoints.write(position);
      this.isRollUpDue = true;
      this.notifier.notify();
      const message = this.#role === "owner" ? "checkpointed" : "wrote a standby's state to disk";
      this.#context.log.debug({ shard, offset, ms: Math.round(this.checkpoints.ageMs) }, message);
    };
    return withPermit(this.#context.checkpointPermits[this.#role], write, signal);
  }

  #sketchOf(id: string): SketchStore {
    const sketch = this.store.find(id);
    if (this.#context.catalog.isDropped(id) || sketch?.isDropped)
      throw new SketchdError(
        "not_found",
        "this sketch has been dropped; if it is still configured, restart sketchd",
      );
    if (sketch) return sketch;
    const problem = `shard ${this.shard} does not know this sketch yet`;
    throw new SketchdError("unavailable", `${problem}; give the mergers the configuration that has it`);
  }
}
