// What a merger does in its group beyond what every member does: it runs standbys, tells the group which of them are
// warm, and hands its shards over before it stops.
import { isDeepStrictEqual } from "node:util";
import { Notifier, onAbort } from "@sketchd/async";
import type { Lease, MergerGroup, StandbyLease } from "@sketchd/core";
import type { Cluster } from "../client/cluster.ts";
import { type Extension, HEARTBEAT_EVERY_MS, runMember, type Settings } from "./member.ts";
import type { Assignment, MergerState } from "./protocol.ts";
import type { Session } from "./session.ts";
import { Standbys } from "./standbys.ts";

/**
 * A moving shard has no owner until every member has learned of the next rebalance, and writes wait only 2 s for one.
 * So heartbeats are frequent for a while after an assignment that is not final.
 */
const HURRY = { everyMs: 100, forMs: 30_000 };
/** A change of warmth waits this long for others to share its rebalance, unless all standbys are warm. */
const COALESCE_MS = 2000;
const STALLED_AFTER_MS = 60_000;
/** Readiness waits no longer than this, so that a standby that never gets warm can't stop a rollout for good. */
const SETTLE_WITHIN_MS = 600_000;
/** With the 8 s that a process then has to stop, this fits Kubernetes' default grace period of 30 s. */
const HAND_OVER_WITHIN_MS = 15_000;
/** A hand-over is abandoned once the coordinator has accepted no heartbeat for this long. */
const SILENCE_MS_MAX = 3000;

const warmAtOnce = (lease: StandbyLease): Promise<void> => Promise.resolve(lease.setWarm(true));

/** One merger's membership of the group. */
export class MergerMember implements MergerGroup, Extension {
  readonly #cluster: Cluster;
  readonly #settings: Settings;
  readonly #standbyCount: number;
  readonly #notifier = new Notifier();
  /** Undefined unless the member is running and has not begun to stop. */
  #standbys: Standbys | undefined;
  /** What the member said when it last joined. */
  #announced: { readonly state: MergerState; readonly claimsShards: boolean } | undefined;
  #session: Pick<Session, "live"> | undefined;
  #owned: readonly number[] = [];
  /** Undefined until the first assignment, and while the group has a member of a release without standbys. */
  #plan: Assignment["plan"];
  #assignedAt: number | undefined;
  /** Whether the last rebalance left the member with a shard, even one that it drains. */
  #hasShards = false;
  #warmthChangedAt: number | undefined;
  #unsettledSince: number | undefined;
  #isLeaving = false;
  #heartbeats = 0;

  constructor(cluster: Cluster, settings: Settings, standbyCount: number) {
    this.#cluster = cluster;
    this.#settings = settings;
    this.#standbyCount = standbyCount;
  }

  async run(work: (lease: Lease) => Promise<void>, signal: AbortSignal, standBy = warmAtOnce): Promise<void> {
    const stopping = new AbortController();
    const failures: unknown[] = [];
    const standbys = new Standbys(async (lease) => {
      try {
        await standBy({ ...lease, isInGroup: () => this.#session!.live() });
      } catch (error) {
        failures.push(error);
        stop();
      }
    });
    const stop = (): void => {
      this.#standbys = undefined;
      standbys.assign([], []);
      stopping.abort();
      this.#notifier.notify();
    };
    const own = (lease: Lease): Promise<void> => {
      const working = work(lease);
      standbys.promote(lease.partition, working);
      return working;
    };
    this.#standbys = standbys;
    const stopListening = onAbort([signal], stop);
    try {
      await runMember(this.#cluster, { ...this.#settings, extension: this }, own, stopping.signal);
    } finally {
      stopListening();
      stop();
      await standbys.close();
    }
    if (failures.length > 0) throw failures[0];
  }

  isSettled(): boolean {
    if (this.#assignedAt === undefined || this.#isLeaving) return false;
    return this.#hasArrived() || performance.now() - (this.#unsettledSince ?? Infinity) > SETTLE_WITHIN_MS;
  }

  async handOver(onProgress: () => void): Promise<void> {
    const isOver = (): boolean => !this.#standbys || !this.#hasShards || !this.#plan?.hasSuccessor;
    this.#isLeaving = true;
    if (isOver()) return;
    this.#notifier.notify();
    const { log } = this.#cluster;
    log.info({ shards: this.#owned }, "handing the shards over");
    const signal = AbortSignal.timeout(HAND_OVER_WITHIN_MS);
    while (!isOver()) {
      const seen = this.#heartbeats;
      const hasNews = (): boolean => isOver() || this.#heartbeats > seen;
      if (!(await this.#notifier.until(hasNews, { signal, timeoutMs: SILENCE_MS_MAX }))) {
        const reason = signal.aborted ? "no other merger has taken them in time" : "Kafka does not answer";
        return log.warn({ shards: this.#owned, reason }, "stopping before the shards are handed over");
      }
      onProgress();
    }
  }

  subscribe(claimsShards: boolean): MergerState {
    const state = {
      rack: this.#cluster.rack,
      standbyCount: this.#standbyCount,
      isLeaving: this.#isLeaving || !this.#standbys,
      standbys: this.#standbys?.shards ?? [],
      warm: this.#standbys?.warm ?? [],
      targetOwned: this.#plan?.targetOwned ?? [],
      targetStandbys: this.#plan?.targetStandbys ?? [],
    };
    this.#announced = { state, claimsShards };
    this.#warmthChangedAt = undefined;
    return state;
  }

  onAssigned({ partitions, plan }: Assignment, session: Pick<Session, "live">): void {
    this.#session = session;
    const standbys = plan?.standbys ?? [];
    if (!isDeepStrictEqual(standbys, this.#plan?.standbys ?? []))
      this.#cluster.log.info({ shards: standbys }, `Assigned ${standbys.length} standbys`);
    this.#owned = Array.from(partitions.values(), ({ partition }) => partition);
    this.#plan = plan;
    this.#assignedAt = performance.now();
    this.#hasShards = partitions.size > 0 || this.#announced!.claimsShards;
    this.#standbys?.assign(standbys, this.#owned);
    this.#noteArrival();
    this.#notifier.notify();
  }

  onHeartbeat(): boolean {
    this.#heartbeats++;
    this.#notifier.notify();
    this.#noteArrival();
    for (const shard of this.#standbys?.coldForLongerThan(STALLED_AFTER_MS) ?? [])
      this.#cluster.stall(
        `The standby of shard ${shard} is not warm`,
        "it has not caught up for over a minute",
      );
    return this.#mustSayLeaving() || this.#mustSayWarmth();
  }

  async untilNextHeartbeat(signal: AbortSignal): Promise<void> {
    const isHurried = (): boolean =>
      this.#plan?.isFinal === false && performance.now() - this.#assignedAt! < HURRY.forMs;
    const wasLeaving = this.#isLeaving;
    const mustWake = (): boolean => this.#isLeaving !== wasLeaving;
    await this.#notifier.until(mustWake, { signal, timeoutMs: HURRY.everyMs });
    const timeoutMs = HEARTBEAT_EVERY_MS - HURRY.everyMs;
    await this.#notifier.until(() => mustWake() || isHurried(), { signal, timeoutMs });
  }

  /** Whether the member owns its target shards, and the group knows that all of its standbys are warm. */
  #hasArrived(): boolean {
    const { targetOwned = [], standbys = [] } = this.#plan ?? {};
    const [warm, announced] = [this.#standbys?.warm ?? [], this.#announced?.state.warm ?? []];
    return (
      targetOwned.every((shard) => this.#owned.includes(shard)) &&
      standbys.every((shard) => warm.includes(shard) && announced.includes(shard))
    );
  }

  #noteArrival(): void {
    this.#unsettledSince = this.#hasArrived() ? undefined : (this.#unsettledSince ?? performance.now());
  }

  #mustSayLeaving(): boolean {
    return this.#isLeaving && this.#standbys !== undefined && this.#announced?.state.isLeaving === false;
  }

  #mustSayWarmth(): boolean {
    if (!this.#standbys || this.#isLeaving) return false;
    const [{ warm }, announced] = [this.#standbys, this.#announced?.state.warm ?? []];
    // The leader already knows of the standbys that it has promoted or taken away.
    const shards = this.#plan?.standbys ?? [];
    if (shards.every((shard) => warm.includes(shard) === announced.includes(shard))) {
      this.#warmthChangedAt = undefined;
      return false;
    }
    this.#warmthChangedAt ??= performance.now();
    return (
      shards.every((shard) => warm.includes(shard)) ||
      performance.now() - this.#warmthChangedAt >= COALESCE_MS
    );
  }
}
