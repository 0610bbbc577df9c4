import {
  aborted,
  ignoreUnavailable,
  Notifier,
  onAbort,
  sleep,
  sleepUntilTick,
  together,
  unlessAborted,
} from "@sketchd/async";
import {
  hasCode,
  type KeyCommand,
  type KeyReply,
  type Position,
  SketchdError,
  type StandbyLease,
  type Table,
  type TableSnapshot,
  throttled,
} from "@sketchd/core";
import type { pb } from "@sketchd/proto";
import { RowFiles } from "../answer/paged/row-files.ts";
import type { StandbyMetrics } from "../metrics.ts";
import type { Replica } from "../shard/replica.ts";
import type { ShardContext } from "../shard/shard.ts";
import { Generation, type GenerationContext } from "./generation.ts";

const RETRY_MS = 1000;
const PROBE_INTERVAL_MS = 1000;
/** A standby turns warm once it applies the deltas up to their end this quickly, and cold if it takes too long. */
const CATCH_UP_MS = { warm: 500, cold: 5000 } as const;
/** How long a read waits for the deltas. */
const READ_WAIT_MS = 2000;
/** How long a new standby waits for an `asOf` that is later than its checkpoint's. None comes while workers are down. */
const MILESTONE_WAIT_MS = 2000;
/** After restoring a generation, a standby rests for this many times as long. */
const REST_FACTOR = 4;
const REST_MS_MIN = 1000;
/** Commits that leave the position come in bursts, and each restore would replay the same deltas. */
const QUIET_MS = 1000;
/** The wait for that quiet is bounded, since an outdated snapshot keeps the disk from compacting. */
const OUTDATED_MS_MAX = 30_000;

export interface StandbyContext extends GenerationContext, Pick<ShardContext, "dataDir" | "lastPositions"> {
  /** The end of a shard's deltas, from a request that is sent after the call. */
  readonly endOf: (shard: number) => Promise<Position>;
}

/**
 * Follows a shard that another merger owns, and answers reads without a lease. The mirror follows the state topic, and a
 * generation applies the deltas on top of a snapshot of it. Once the owner has checkpointed, a new generation replaces
 * the old one, which frees its unsaved cells. After any failure the standby turns cold, and starts again.
 */
export class Standby {
  readonly #lease: StandbyLease;
  readonly #context: StandbyContext;
  readonly #rowFiles: RowFiles;
  readonly #notifier = new Notifier();
  readonly #stopping = new AbortController();
  /** Aborts when the shard is being opened as its owner, which needs the mirror. */
  readonly #promotion = new AbortController();
  #mirroring: Promise<unknown> = Promise.resolve();
  /** The newest snapshot, until a generation takes it. `since` is when the first that none has taken came. */
  #pending:
    { readonly snapshot: TableSnapshot; readonly takenAt: number; readonly since: number } | undefined;
  #current: Generation | undefined;
  /** The former generations that reads still use. */
  readonly #closing = new Set<Promise<void>>();
  #isWarm = false;
  /** How many deltas it lacked when it last asked for their end. */
  #lag: number | undefined;

  constructor(lease: StandbyLease, context: StandbyContext) {
    this.#lease = lease;
    this.#context = context;
    this.#rowFiles = new RowFiles(context.dataDir);
  }

  get isWarm(): boolean {
    return this.#isWarm && !this.#stopping.signal.aborted && !this.#current?.replica.hasEnded;
  }

  /** Returns once the lease has ended, or after `beginPromotion`, once `stop` is called. */
  async run(): Promise<void> {
    const [{ signal }, shard, log] = [this.#stopping, this.#lease.partition, throttled(this.#context.log)];
    const stopListening = onAbort([this.#lease.signal], () => {
      if (!this.#promotion.signal.aborted) this.stop();
    });
    try {
      for (; !signal.aborted; await sleep(RETRY_MS, signal)) {
        // What a standby can't read must not end the process, which has shards of its own.
        await this.#follow().catch((error: unknown) => {
          if (!(error instanceof SketchdError)) throw error;
          if (!signal.aborted)
            log.warn({ shard, reason: error.message, stalled: true }, "restoring the standby again");
        });
      }
    } finally {
      stopListening();
      await Promise.all(this.#closing);
      this.#rowFiles.close();
    }
  }

  stop(): void {
    this.#stopping.abort();
    this.#notifier.notify();
  }

  /** Resolves once the mirror is free. The standby goes on answering from its snapshot. */
  async beginPromotion(): Promise<void> {
    this.#promotion.abort();
    await this.#mirroring;
  }

  /** Resolves with its replica, if that can go on with the shard's own table. The owner then has nothing to replay. */
  async promote(table: Table): Promise<Replica | undefined> {
    const replica = await this.#current?.promote(table);
    if (!replica) this.#notePosition();
    return replica;
  }

  select(selection: pb.Selection): Promise<pb.ShardResult> {
    const askedAt = Date.now();
    const select = (replica: Replica): Promise<pb.ShardResult> =>
      replica.select(selection, this.#rowFiles, () => askedAt);
    return this.#read(select, selection.appliedOffset);
  }

  readKeys(commands: readonly KeyCommand[]): Promise<KeyReply[]> {
    return this.#read((replica) => replica.readKeys(commands));
  }

  metrics(): StandbyMetrics {
    const memoryBytes = this.#current?.replica.checkpoints.memoryBytes ?? 0;
    return { isWarm: this.isWarm, lag: this.#lag, memoryBytes };
  }

  async #read<Result>(read: (replica: Replica) => Promise<Result>, appliedOffset = 0): Promise<Result> {
    this.#requireWarm();
    const end = await this.#context.endOf(this.#lease.partition).catch(leaveToOthers);
    this.#requireInGroup();
    await this.#catchUp(Math.max(end.offset, appliedOffset));
    const generation = this.#requireWarm();
    if (generation.isVerifiedUnder(end.epoch)) return read(generation.replica);
    await generation.verifyUnder(end.epoch).catch(leaveToOthers);
    return generation === this.#requireWarm() ? read(generation.replica) : this.#read(read, appliedOffset);
  }

  /** Waits until it has applied the deltas before `offset`, or is no longer warm. */
  async #catchUp(offset: number): Promise<void> {
    const isSettled = (): boolean => this.#offset >= offset || !this.isWarm;
    if (!(await this.#notifier.until(isSettled, { timeoutMs: READ_WAIT_MS })))
      throw new SketchdError(
        "unavailable",
        `the standby of shard ${this.#lease.partition} is too far behind`,
      );
  }

  /** A broker that is cut off together with this merger may not know of its successor, and would give an old end. */
  #requireInGroup(): void {
    if (this.#lease.isInGroup()) return;
    const problem = `the standby of shard ${this.#lease.partition} has lost its group session`;
    throw new SketchdError("unavailable", problem);
  }

  #requireWarm(): Generation {
    if (this.isWarm && this.#current) return this.#current;
    throw new SketchdError("unavailable", `the standby of shard ${this.#lease.partition} is not warm`);
  }

  get #offset(): number {
    return this.#current?.replica.offset ?? -1;
  }

  /** Runs until the standby stops or anything fails. */
  async #follow(): Promise<void> {
    const failed = new AbortController();
    const fail = (error: unknown): void => failed.abort(error);
    try {
      await together(this.#stopping.signal, [
        (signal) => {
          const following = this.#followTable(signal);
          this.#mirroring = following.catch(() => {});
          return following;
        },
        (signal) => this.#renew(fail, signal),
        (signal) => this.#probe(signal),
        async (signal) => {
          await unlessAborted(aborted(failed.signal), signal);
          if (!signal.aborted) failed.signal.throwIfAborted();
        },
      ]);
    } finally {
      this.#setWarm(false);
      // After a promotion, the owned shard keeps track of the position.
      if (!this.#promotion.signal.aborted || !this.#stopping.signal.aborted) this.#notePosition();
      this.#switchTo(undefined);
      await this.#pending?.snapshot.close();
      this.#pending = undefined;
    }
  }

  async #followTable(signal: AbortSignal): Promise<void> {
    const stop = new AbortController();
    const stopListening = onAbort([signal, this.#promotion.signal], () => stop.abort());
    try {
      for await (const snapshot of this.#context.standbys.followTable(this.#lease.partition, stop.signal)) {
        const [unused, takenAt] = [this.#pending, performance.now()];
        this.#pending = { snapshot, takenAt, since: unused?.since ?? takenAt };
        this.#notifier.notify();
        await unused?.snapshot.close();
      }
    } finally {
      stopListening();
    }
  }

  /** Restores a generation from each new snapshot that is worth it. */
  async #renew(fail: (error: unknown) => void, signal: AbortSignal): Promise<void> {
    while (await this.#notifier.until(() => this.#pending !== undefined, { signal })) {
      if (this.#promotion.signal.aborted) return;
      const [{ snapshot, takenAt, since }, startedAt] = [this.#pending!, performance.now()];
      const waitMs = Math.min(takenAt + QUIET_MS, since + OUTDATED_MS_MAX) - startedAt;
      if (snapshot.position.offset === this.#current?.base.offset && waitMs > 0) {
        await sleep(waitMs, signal);
        continue;
      }
      this.#pending = undefined;
      const next = await Generation.restore(this.#lease.partition, snapshot, this.#notifier, this.#context);
      try {
        if (!this.#current) await this.#requireLossesRecorded(next.base);
        await next.start(fail, signal);
        await this.#overtake(next, signal);
      } finally {
        if (next !== this.#current) this.#close(next);
      }
      await sleep(Math.max(REST_FACTOR * (performance.now() - startedAt), REST_MS_MIN), signal);
    }
  }

  /** Makes `next` the current generation, once it has applied as many deltas. */
  async #overtake(next: Generation, signal: AbortSignal): Promise<void> {
    const isAhead = (): boolean => next.replica.offset >= this.#offset || !this.#isWarm;
    if (!(await this.#notifier.until(isAhead, { signal }))) return;
    // Only the current generation may have been far enough to know of a truncation. A trim doesn't concern `next`.
    const last = this.#current?.replica.follower.position;
    if (last && (await this.#context.standbys.deltas.findDiscontinuity(last))?.cause === "truncated")
      throw new SketchdError("unavailable", "the deltas were truncated");
    // A read that has waited for an offset may find either generation, so a warm standby never steps back.
    while (!isAhead()) if (!(await this.#notifier.until(isAhead, { signal }))) return;
    if (!this.#promotion.signal.aborted) this.#switchTo(next);
  }

  /** After a truncation, a checkpoint from before it and the deltas that are left would look whole. */
  async #requireLossesRecorded(checkpoint: Position): Promise<void> {
    const { lastPositions, standbys } = this.#context;
    const last = lastPositions.get(this.#lease.partition);
    const discontinuity = last && (await standbys.deltas.findDiscontinuity(last));
    if (discontinuity?.cause !== "truncated") return;
    if (checkpoint.offset <= discontinuity.to.offset || (await standbys.deltas.findDiscontinuity(checkpoint)))
      throw new SketchdError(
        "unavailable",
        "the deltas were truncated, and the owner has not checkpointed since",
      );
    lastPositions.delete(this.#lease.partition);
  }

  /** Lets a later restore here, as a standby or as the owner, find a truncation of the deltas that it has applied. */
  #notePosition(): void {
    const position = this.#current?.replica.follower.position;
    if (position) this.#context.lastPositions.set(this.#lease.partition, position);
  }

  #switchTo(next: Generation | undefined): void {
    if (this.#current) this.#close(this.#current);
    this.#current = next;
    this.#notifier.notify();
  }

  #close(generation: Generation): void {
    const closing: Promise<void> = generation
      .close()
      .catch(ignoreUnavailable)
      .then(() => void this.#closing.delete(closing));
    this.#closing.add(closing);
  }

  /** Measures the lag, and decides whether the standby is warm. While Kafka doesn't answer, it stays as it is. */
  async #probe(signal: AbortSignal): Promise<void> {
    const { freshness, sketches, endOf } = this.#context;
    const shard = this.#lease.partition;
    const hasMilestones = (): boolean =>
      sketches.every(
        ({ id }) => freshness.topicsOf(id) === undefined || freshness.reached(id, shard, Infinity),
      );
    await this.#notifier.until(() => this.#current !== undefined, { signal });
    await this.#notifier.until(hasMilestones, { signal, timeoutMs: MILESTONE_WAIT_MS });
    while (!signal.aborted) {
      const end = await unlessAborted(endOf(shard).catch(ignoreUnavailable), signal);
      if (end) {
        this.#lag = Math.max(end.offset - this.#offset, 0);
        const timeoutMs = this.#isWarm ? CATCH_UP_MS.cold : CATCH_UP_MS.warm;
        this.#setWarm(await this.#notifier.until(() => this.#offset >= end.offset, { signal, timeoutMs }));
      }
      if (this.#isWarm || !end) await sleepUntilTick(PROBE_INTERVAL_MS, signal);
    }
  }

  #setWarm(isWarm: boolean): void {
    if (isWarm === this.#isWarm) return;
    this.#isWarm = isWarm;
    this.#notifier.notify();
    if (this.#lease.signal.aborted) return;
    this.#lease.setWarm(isWarm);
    this.#context.log.info(
      { shard: this.#lease.partition },
      isWarm ? "the standby is warm" : "the standby is cold",
    );
  }
}

/** Deltas that were created again are unreadable only to this process. One that has started since can answer. */
function leaveToOthers(error: unknown): never {
  throw hasCode(error, "unreadable")
    ? new SketchdError("unavailable", error.message, { cause: error })
    : error;
}
