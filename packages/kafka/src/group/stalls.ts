// A process tells the query service what stalls it through its subscription to one of its consumer groups. Unlike a
// commit or a record, a subscription gets through when Kafka refuses those, and it goes away with its process.
import { hostname } from "node:os";
import { ignoreUnavailable } from "@sketchd/async";
import { type ProcessStall, Stalls } from "@sketchd/core";
import { Client } from "../client/client.ts";
import type { Cluster } from "../client/cluster.ts";
import { describeGroup } from "./describe.ts";
import type { MemberInfo } from "./protocol.ts";

/** Each announcement is a rebalance, though one that moves no partition. */
const ANNOUNCE_EVERY_MS_MIN = 10_000;

const announcers = new WeakMap<Cluster, StallAnnouncer>();

/** Each member has one. Only that of the process's longest-running member announces anything. */
export class StallAnnouncer {
  readonly #cluster: Cluster;
  #stalls: string[] = [];
  #changedAt = -Infinity;

  constructor(cluster: Cluster) {
    this.#cluster = cluster;
  }

  get fields(): Pick<MemberInfo, "stalls" | "process"> {
    return { stalls: this.#stalls, process: `${hostname()} (pid ${process.pid})` };
  }

  /** Returns whether `fields` has changed, so that the member should join again. */
  update(): boolean {
    const cluster = this.#cluster;
    if (cluster.isPeer || !(cluster.log instanceof Stalls)) return false;
    if (!announcers.has(cluster)) announcers.set(cluster, this);
    if (announcers.get(cluster) !== this || performance.now() - this.#changedAt < ANNOUNCE_EVERY_MS_MIN)
      return false;
    const stalls = cluster.log.list();
    if (stalls.join("\n") === this.#stalls.join("\n")) return false;
    [this.#stalls, this.#changedAt] = [stalls, performance.now()];
    return true;
  }
}

/** Returns a function that reads what the members of these groups have announced. */
export function stallsIn(cluster: Cluster, groupIds: readonly string[]): () => Promise<ProcessStall[]> {
  const client = new Client(cluster, "");
  const known = new Map<string, ProcessStall[]>();

  async function refresh(groupId: string): Promise<void> {
    // Whatever keeps a group from being read, status shows it where it needs that group's commits.
    const group = await client
      .retry(`describe group ${groupId}`, () => describeGroup(client, groupId), { withinMs: 0 })
      .catch(ignoreUnavailable);
    const stalls = group?.members?.flatMap(({ process, stalls }) =>
      stalls.map((problem) => ({ process, problem })),
    );
    if (stalls) known.set(groupId, stalls);
  }
  return async () => {
    await Promise.all(groupIds.map(refresh));
    return [...known.values()].flat();
  };
}
