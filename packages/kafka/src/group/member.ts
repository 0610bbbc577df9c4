// The states of a lease:
//
//   working ──revoked, or stopping──► draining ──work returns──► released
//      └──────────session expired────────┴─────► lost: not held, though its work may still be running
//
// Every join claims the leases that are working or draining, and the assignor gives a claimed partition to
// nobody else. Leases begin only between a rebalance and the next join. So while the session is live, no other
// member has any of them.
import { aborted, onAbort, sleep } from "@sketchd/async";
import { SketchdError, type SourceLease } from "@sketchd/core";
import { Client } from "../client/client.ts";
import type { Cluster } from "../client/cluster.ts";
import { Committer } from "./committer.ts";
import { Membership } from "./membership.ts";
import { encodeSubscription, type Group } from "./protocol.ts";

/** This is also how soon a member learns of a rebalance. */
const HEARTBEAT_EVERY_MS = 1000;
const WATCH_EVERY_MS = { present: 5000, missing: 1000 };

type Work = (lease: SourceLease) => Promise<void>;

interface Settings extends Group {
  readonly url: string;
}

/** `Ownership.run` for a consumer group over one topic. */
export async function runMember(
  cluster: Cluster,
  settings: Settings,
  work: Work,
  signal: AbortSignal,
): Promise<void> {
  if (!signal.aborted) await new Member(cluster, settings, work).run(signal);
}

class Member {
  readonly #cluster: Cluster;
  readonly #settings: Settings;
  readonly #work: Work;
  readonly #membership: Membership;
  readonly #committer: Committer;
  /** The leases that are working or draining. */
  readonly #leases = new Map<number, AbortController>();
  /** Resolves, for each partition, when its latest work has returned, even if that lease was lost. */
  readonly #finished = new Map<number, Promise<void>>();
  readonly #stopping = new AbortController();
  /** Aborts when it is time to join again. */
  #rejoin = new AbortController();
  #assigned: readonly number[] = [];
  #failure: { error: unknown } | undefined;

  constructor(cluster: Cluster, settings: Settings, work: Work) {
    this.#cluster = cluster;
    this.#settings = settings;
    this.#work = work;
    this.#membership = new Membership(cluster, settings, {
      rebalance: () => this.#rejoin.abort(),
      lost: (reason) => this.#onLost(reason),
    });
    this.#committer = new Committer(this.#membership);
  }

  async run(signal: AbortSignal): Promise<void> {
    const stopListening = onAbort([signal, this.#cluster.closed], () => {
      const closed = new SketchdError("unavailable", "The connection to Kafka was closed");
      if (!signal.aborted) this.#fail(closed);
      this.#stop();
    });
    const { closed } = this.#membership.heartbeatClient;
    const loops = [this.#keepJoined(closed), this.#sendHeartbeats(closed), this.#watchTopic(closed)].map(
      (loop) =>
        loop.catch((error: unknown) => {
          if (!closed.aborted) this.#fail(error);
        }),
    );

    await aborted(this.#stopping.signal);
    stopListening();
    // The loops keep running meanwhile: draining work needs the session, and a rebalance must not wait for it.
    await Promise.all(this.#finished.values());
    const left = this.#membership.leave();
    this.#rejoin.abort();
    await Promise.all([left, ...loops]);
    if (this.#failure) throw this.#failure.error;
  }

  async #keepJoined(closed: AbortSignal): Promise<void> {
    const { groupId, topic, url } = this.#settings;
    while (!closed.aborted) {
      await this.#membership.joinClient.retry(`join group ${groupId}`, async () => {
        this.#rejoin = new AbortController();
        const subscription = { owned: [...this.#leases.keys()], former: this.#assigned, url };
        this.#onAssigned(await this.#membership.join(encodeSubscription(topic, subscription)));
      });
      await aborted(this.#rejoin.signal);
    }
  }

  async #sendHeartbeats(closed: AbortSignal): Promise<void> {
    const what = `reach the coordinator of group ${this.#settings.groupId}`;
    while (!closed.aborted) {
      await this.#membership.heartbeatClient.retry(what, () => this.#membership.heartbeat());
      await sleep(HEARTBEAT_EVERY_MS, closed);
    }
  }

  /** Kafka doesn't rebalance when a topic appears or grows; a join by the group's leader does. */
  async #watchTopic(closed: AbortSignal): Promise<void> {
    const client = new Client(this.#cluster, this.#settings.topic, closed);
    while (!closed.aborted) {
      const { partitionCount } = this.#membership;
      const { topic } = await client.retry(`look up topic ${client.topic}`, client.metadata);
      if (!topic) this.#cluster.warn(`Topic ${client.topic} does not exist`, "waiting for it to be created");
      const changed = partitionCount !== undefined && partitionCount !== (topic?.leaders.length ?? 0);
      if (changed && partitionCount === this.#membership.partitionCount) this.#rejoin.abort();
      await sleep(topic ? WATCH_EVERY_MS.present : WATCH_EVERY_MS.missing, closed);
    }
  }

  #onAssigned(partitions: readonly number[]): void {
    const { groupId, topic } = this.#settings;
    if (partitions.length !== this.#leases.size || partitions.some((one) => !this.#leases.has(one))) {
      const fields = { group: groupId, partitions };
      this.#cluster.log.info(fields, `Assigned ${partitions.length} partitions of topic ${topic}`);
    }
    this.#assigned = partitions;
    for (const [partition, revocation] of this.#leases)
      if (!partitions.includes(partition)) revocation.abort();
    if (this.#stopping.signal.aborted) return;
    for (const partition of partitions) {
      if (!this.#leases.has(partition)) this.#finished.set(partition, this.#hold(partition));
    }
  }

  async #hold(partition: number): Promise<void> {
    const revocation = new AbortController();
    this.#leases.set(partition, revocation);
    const claimed = (): boolean => this.#leases.get(partition) === revocation;
    const held = (): boolean => claimed() && this.#membership.session.live();
    const lease: SourceLease = {
      partition,
      signal: revocation.signal,
      held,
      confirm: () => this.#confirm(partition, held),
      commit: (offset, metadata) => this.#committer.commit({ partition, offset, metadata, held }),
    };

    // The work of a lost lease on this partition may still be using its mirror.
    await this.#finished.get(partition);
    try {
      if (!revocation.signal.aborted) await this.#work(lease);
    } catch (error) {
      this.#fail(error);
    }
    // Work that returns early keeps its lease, or the partition would be reassigned to it over and over.
    await aborted(revocation.signal);

    if (!claimed()) return;
    this.#leases.delete(partition);
    // One rebalance hands over all partitions that were revoked together, and leaving hands over everything.
    const draining = [...this.#leases.values()].some(({ signal }) => signal.aborted);
    if (!draining && !this.#stopping.signal.aborted) this.#rejoin.abort();
  }

  #confirm(partition: number, held: () => boolean): Promise<void> {
    const what = `confirm partition ${partition} of topic ${this.#settings.topic}`;
    return this.#membership.heartbeatClient.retry(what, async () => {
      const isCurrent = held() && (await this.#membership.heartbeat());
      if (!held()) throw new SketchdError("unavailable", `Can't ${what}: it is no longer ours`);
      if (!isCurrent) throw new Error("the group is between generations");
    });
  }

  #onLost(reason: string): void {
    const lost = [...this.#leases.values()];
    if (lost.length > 0) {
      const message = `This member of group ${this.#settings.groupId} lost its partitions: ${reason}`;
      this.#cluster.log.warn({ partitions: [...this.#leases.keys()] }, message);
    }
    this.#leases.clear();
    for (const revocation of lost) revocation.abort();
    this.#rejoin.abort();
  }

  #fail(error: unknown): void {
    this.#failure ??= { error };
    this.#stop();
  }

  #stop(): void {
    this.#stopping.abort();
    for (const revocation of this.#leases.values()) revocation.abort();
  }
}
