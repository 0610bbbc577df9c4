import { logUnavailable, sleep } from "@sketchd/async";
import {
  decodeForwarderCommit,
  decodePosition,
  type DedupePorts,
  type Logger,
  type Position,
} from "@sketchd/core";
import type { pb } from "@sketchd/proto";
import { isPast } from "../input-position.ts";

const POLL_MS = 2000;

/**
 * When the routed topic loses batches, a shard asks for them again in its offset commit. This class polls those commits
 * for all routers of the stage in this process.
 */
export class RewindRequests {
  readonly #ports: DedupePorts;
  #commits = new Map<number, pb.ForwarderCommit>();
  /** By input and shard, the routed partition's end offset when a router last rewound for that shard. */
  readonly #served = new Map<string, number>();

  constructor(ports: DedupePorts) {
    this.#ports = ports;
  }

  async poll(log: Logger, dedupe: string, signal: AbortSignal): Promise<void> {
    const logOutage = logUnavailable(log, { dedupe }, "cannot read the forwarders' commits");
    while (!signal.aborted) {
      const commits = (await this.#ports.shards.committed().catch(logOutage))?.values() ?? [];
      const reports = [...commits].filter(({ metadata }) => metadata);
      this.#commits = new Map(
        reports.map(({ partition, metadata }) => [partition, decodeForwarderCommit(metadata)]),
      );
      await sleep(POLL_MS, signal);
    }
  }

  /** The position that a router at `position` must rewind to, if any. The requests then count as served. */
  async take(position: Position): Promise<Position | undefined> {
    const { topicId, partition } = position;
    let earliest: Position | undefined;
    for (const [shard, commit] of this.#commits) {
      const asked = commit.rewinds.find((each) => each.topicId === topicId && each.partition === partition);
      const key = `${topicId}/${partition}/${shard}`;
      // A shard keeps asking until it has read the batches that were sent again.
      if (!asked || (commit.position?.offset ?? 0) <= (this.#served.get(key) ?? -1)) continue;
      const wanted = decodePosition(asked);
      if (!isPast(position, wanted)) continue;
      const [end = 0] = await this.#ports.routed.ends([shard]);
      this.#served.set(key, end);
      if (!earliest || isPast(earliest, wanted)) earliest = wanted;
    }
    return earliest;
  }
}
