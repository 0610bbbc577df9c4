/** The right to work on one partition. */
export interface Lease {
  readonly partition: number;
  /** Aborts when the partition is to be given up, or is already lost. */
  readonly signal: AbortSignal;
  /**
   * True while no other process can have been given the partition. It stays true through an orderly
   * hand-over until the work returns, and turns false as soon as the group session may have lapsed, even
   * if this process was paused and no timer has fired yet.
   */
  held(): boolean;
  /** Asks the group coordinator, and rejects with `unavailable` unless the lease was held after the call began. */
  confirm(): Promise<void>;
  /** Stores the partition's offset and metadata for the group. Logs why it can't, and rejects with `unavailable`. */
  commit(offset: number, metadata: string): Promise<void>;
}

/** Shares partitions among processes. A rebalance doesn't interrupt a partition that stays with its owner. */
export interface Ownership<Held extends Lease = Lease> {
  /**
   * Runs `work` for each partition gained, and hands a partition over once its work has returned.
   * When `signal` aborts it ends all leases, awaits their work, leaves the group and resolves.
   * If any work rejects it does the same, and rejects with that error.
   */
  run(work: (lease: Held) => Promise<void>, signal: AbortSignal): Promise<void>;
}

/** The duty to follow a shard that another merger owns, or will own. It gives no right to write. */
export interface StandbyLease {
  readonly partition: number;
  /** Aborts when the shard is no longer to be followed. On a promotion, that is after `work` has been called for it. */
  readonly signal: AbortSignal;
  /** False once the group session may have lapsed, as when this merger's zone is cut off. It turns true on a rejoin. */
  isInGroup(): boolean;
  /** Tells the group whether the standby has caught up and can answer. A standby starts cold. */
  setWarm(isWarm: boolean): void;
}

/** Shares the shards, and their standbys, among the mergers. */
export interface ShardOwnership extends Ownership {
  /**
   * Also runs `standBy` for each shard that this merger is to follow, as a lasting standby or ahead of a move. `work`
   * never waits for `standBy` to return. `standBy` starts once the shard's earlier `work` and `standBy` have returned.
   * A merger without `standBy` has nothing to restore, so it counts as warm at once.
   */
  run(
    work: (lease: Lease) => Promise<void>,
    signal: AbortSignal,
    standBy?: (lease: StandbyLease) => Promise<void>,
  ): Promise<void>;
}

/** A merger's place in a group of mergers. */
export interface MergerGroup extends ShardOwnership {
  /** Whether the merger has been given its share of the shards and its standbys are warm, or that is long overdue. */
  isSettled(): boolean;
  /**
   * Asks the group to move this merger's shards to the others, and resolves when they have moved, or can't, or time is
   * up. `run` goes on until its signal aborts. `onProgress` is called for as long as the group is heard from.
   */
  handOver(onProgress: () => void): Promise<void>;
}

/** The URLs that a shard's mergers advertise. */
export interface ShardLocation {
  readonly owner: string | undefined;
  /** Warm standbys come first. */
  readonly standbys: readonly string[];
}

/** Where the shards' mergers can be reached. */
export interface Owners {
  /** Has each shard that has an owner or a standby. While the group rebalances, the last known ones. */
  locate(): Promise<ReadonlyMap<number, ShardLocation>>;
}

/** Something that keeps a process from making progress. */
export interface ProcessStall {
  /** The process's host name and process id. */
  readonly process: string;
  readonly problem: string;
}
