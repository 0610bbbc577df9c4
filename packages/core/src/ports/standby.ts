import type { Position } from "../log/position.ts";
import type { LogReader } from "./log.ts";
import type { RowsSnapshot, Store } from "./table.ts";

/** A table as it stood after one of its commits. It burdens the disk only once the mirror has moved on. */
export interface TableSnapshot extends RowsSnapshot {
  readonly position: Position;
  /** Changes with every commit. */
  readonly revision: number;
}

/** What a merger's standbys run on. None of it can write to Kafka. */
export interface StandbyPorts {
  /** Has connections and a budget of fetches of its own, so that no standby holds up an owned shard. */
  readonly deltas: LogReader & {
    /** Like `ends`, with each partition's current leader epoch. */
    endPositions(partitions: readonly number[]): Promise<Position[]>;
  };
  /** For rows that a standby keeps to itself. It is empty when the process starts. */
  readonly scratch: Store;
  /** A shard's table as its mirror has it now. */
  snapshot(shard: number): RowsSnapshot;
  /**
   * Keeps a shard's mirror up to date without fencing its owner, until `signal` aborts. Yields a snapshot once the
   * mirror has caught up, and again whenever it has caught up with further commits. The caller closes them. The table
   * must not be opened until this has returned.
   */
  followTable(shard: number, signal: AbortSignal): AsyncIterable<TableSnapshot>;
}
