import { ignoreUnavailable, sleep } from "@sketchd/async";
import { decodeForwarderCommit, decodePosition, type Position } from "@sketchd/core";
import type { pb } from "@sketchd/proto";
import { isPast } from "../input-position.ts";
import type { Stage } from "../stage.ts";

const POLL_MS = 2000;

/** Tells a process's routers what shards ask to be sent again, since the routed topic has lost parcels. */
export class RewindRequests {
  readonly #ports: Stage["ports"];
  #reports: (readonly [shard: number, report: pb.ForwarderCommit])[] = [];
  /** By input and shard, the end of the routed partition when a router last went back for it. */
  readonly #served = new Map<string, number>();

  constructor({ ports }: Stage) {
    this.#ports = ports;
  }

  async follow(signal: AbortSignal): Promise<void> {
    while (!signal.aborted) {
      const committed = await this.#ports.shards.committed().catch(ignoreUnavailable);
      this.#reports = Array.from(
        committed ?? [],
        ([shard, text]) => [shard, decodeForwarderCommit(text)] as const,
      );
      await sleep(POLL_MS, signal);
    }
  }

  /** Where a router that has come to `position` must go back to, if anywhere. */
  async take(position: Position): Promise<Position | undefined> {
    const { topicId, partition } = position;
    let earliest: Position | undefined;
    for (const [shard, report] of this.#reports) {
      const asked = report.rewinds.find((each) => each.topicId === topicId && each.partition === partition);
      const key = `${topicId}/${partition}/${shard}`;
      // A shard goes on asking until it has read as far as what was sent again.
      if (!asked || (report.position?.offset ?? 0) <= (this.#served.get(key) ?? -1)) continue;
      const wanted = decodePosition(asked);
      if (!isPast(position, wanted)) continue;
      const [end = 0] = await this.#ports.routed.ends([shard]);
      this.#served.set(key, end);
      if (!earliest || isPast(earliest, wanted)) earliest = wanted;
    }
    return earliest;
  }
}
