import type { Position } from "../log/position.ts";
import type { LogReader } from "./log.ts";
import type { ConsumerGroup } from "./source.ts";
import type { Change } from "./table.ts";

/** Part of a table's changelog, and the last input position that was committed in or before it. */
export interface TableSlice {
  readonly changes: readonly Change[];
  readonly position: Position;
}

/** Another region's installation in one of its lives: made anew, it is another. It is only ever read. */
export interface Installation {
  readonly id: string;
  readonly shards: number;
  readonly catalog: LogReader;
  /** Reading throws `unreadable` once the installation has been made anew. */
  readonly deltas: LogReader;
  /**
   * Replays a shard's table up to a commit, and throws `unavailable` if it can't get there. The last change to
   * each key is its row, and the last slice has the table's position.
   */
  changelog(shard: number, signal: AbortSignal): AsyncIterable<TableSlice>;
}

/** Another region. It may be out of reach at any time, also at the start. */
export interface Peer {
  /** The same object while the installation is the same. Rejects with `not_found` if there is none. */
  find(): Promise<Installation>;
  /** Shares the shards among this region's replicators. */
  readonly replicators: ConsumerGroup;
}
