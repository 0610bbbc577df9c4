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

/** Where the shards' owners can be reached. */
export interface Owners {
  /** The URL that each owned shard's merger advertises. While the group rebalances, the last known ones. */
  locate(): Promise<ReadonlyMap<number, string>>;
}

/** Something that keeps a process from making progress. */
export interface ProcessStall {
  /** The process's host name and process id. */
  readonly process: string;
  readonly problem: string;
}
