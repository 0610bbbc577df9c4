// The states of a lease:
//
//   working ──revoked, or stopping──► draining ──work returns──► released
//      └──────────session expired────────┴─────► lost: not held, though its work may still be running
//
// Every join claims the leases that are working or draining, and the assignor gives a claimed partition to
// nobody else. Leases begin only between a rebalance and the next join. So while the session is live, no other
// member has any of them.
import { isDeepStrictEqual } from "node:util";
import { aborted, onAbort, sleep } from "@sketchd/async";
import {
  describeTopics,
  partitionKey,
  SketchdError,
  type SourceLease,
  type TopicPartition,
  type Topics,
} from "@sketchd/core";
import { Client } from "../client/client.ts";
import type { Cluster } from "../client/cluster.ts";
import { describeMissing, Subscription } from "../source/subscription.ts";
import { Committer } from "./committer.ts";
import { countPartitions, Membership } from "./membership.ts";
import { type Assignment, encodeMember, type MergerState } from "./protocol.ts";
import type { Session } from "./session.ts";
import { StallAnnouncer } from "./stalls.ts";

/** This is also how soon a member learns of a rebalance. */
export const HEARTBEAT_EVERY_MS = 1000;
const WATCH_EVERY_MS = { present: 5000, missing: 1000 };

type Work = (lease: SourceLease) => Promise<void>;

/** How a merger takes part in its member's loops. */
export interface Extension {
  /** Returns what the next join says. */
  subscribe(claimsPartitions: boolean): MergerState;
  /** Called before any work of the assignment starts. */
  onAssigned(assignment: Assignment, session: Pick<Session, "live">): void;
  /** The coordinator has accepted a heartbeat. Returns whether the member should join again. */
  onHeartbeat(): boolean;
  untilNextHeartbeat(signal: AbortSignal): Promise<void>;
}

export interface Settings {
  readonly groupId: string;
  readonly topics: Topics;
  readonly url: string;
  readonly extension?: Extension;
}

/** `Ownership.run` for a consumer group. */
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
  readonly #announcer: StallAnnouncer;
  readonly #lookups: Client;
  readonly #subscription: Subscription;
  /** The leases that are working or draining, by `partitionKey`. */
  readonly #leases = new Map<string, AbortController>();
  /** Resolves, for each partition, when its latest work has returned, even if that lease was lost. */
  readonly #finished = new Map<string, Promise<void>>();
  readonly #stopping = new AbortController();
  /** Aborts when it is time to join again. */
  #rejoin = new AbortController();
  /** The topics that the member subscribed to when it last joined. */
  #names: readonly string[] | undefined;
  #assigned: readonly string[] = [];
  #failure: { error: unknown } | undefined;

  constructor(cluster: Cluster, settings: Settings, work: Work) {
    this.#cluster = cluster;
    this.#settings = settings;
    this.#work = work;
    this.#membership = new Membership(cluster, settings.groupId, {
      rebalance: () => this.#rejoin.abort(),
      lost: (reason) => this.#onLost(reason),
    });
    this.#committer = new Committer(this.#membership);
    this.#announcer = new StallAnnouncer(cluster);
    this.#lookups = new Client(cluster, "", this.#membership.heartbeatClient.closed);
    this.#subscription = new Subscription(this.#lookups, settings.topics);
  }

  async run(signal: AbortSignal): Promise<void> {
    const stopListening = onAbort([signal, this.#cluster.closed], () => {
      const closed = new SketchdError("unavailable", "The connection to Kafka was closed");
      if (!signal.aborted) this.#fail(closed);
      this.#stop();
    });
    const { closed } = this.#membership.heartbeatClient;
    const loops = [this.#keepJoined(closed), this.#sendHeartbeats(closed), this.#watchTopics(closed)].map(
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
    const { groupId, url, extension } = this.#settings;
    while (!closed.aborted) {
      await this.#membership.joinClient.retry(`join group ${groupId}`, async () => {
        this.#rejoin = new AbortController();
        this.#names = (await this.#subscription.resolve()).names;
        const owned = [...this.#leases.keys()];
        // The assignor sees only the claims of a topic's subscribers, so a member subscribes to all that it owns.
        const topics = [...new Set([...this.#names, ...owned.map((key) => key.split("/")[0]!)])];
        const member = { topics, owned, former: [...this.#assigned], url, ...this.#announcer.fields };
        const merger = extension?.subscribe(owned.length > 0);
        const assignment = await this.#membership.join(encodeMember({ ...member, merger }));
        extension?.onAssigned(assignment, this.#membership.session);
        this.#onAssigned(assignment.partitions);
      });
      await aborted(this.#rejoin.signal);
    }
  }

  async #sendHeartbeats(closed: AbortSignal): Promise<void> {
    const { groupId, extension } = this.#settings;
    const what = `reach the coordinator of group ${groupId}`;
    while (!closed.aborted) {
      const isMember = await this.#membership.heartbeatClient.retry(what, () => this.#membership.heartbeat());
      if (isMember && extension?.onHeartbeat()) this.#rejoin.abort();
      if (this.#announcer.update()) this.#rejoin.abort();
      await (extension?.untilNextHeartbeat(closed) ?? sleep(HEARTBEAT_EVERY_MS, closed));
    }
  }

  /** Kafka doesn't rebalance when a topic appears, grows or goes. A join by the leader, or with other topics, does. */
  async #watchTopics(closed: AbortSignal): Promise<void> {
    const { topics } = this.#settings;
    const look = async (): Promise<boolean> => {
      const { assigned } = this.#membership;
      const { names } = await this.#subscription.resolve();
      const counts = await countPartitions(this.#lookups, assigned?.names ?? names);
      const hasChanged =
        assigned && assigned === this.#membership.assigned && !isDeepStrictEqual(counts, assigned.counts);
      if (hasChanged || !isDeepStrictEqual(names, this.#names ?? names)) this.#rejoin.abort();

      const missing = names.filter((name) => !counts.has(name) && (assigned?.names.includes(name) ?? true));
      const problems = names.length > 0 ? missing : [topics];
      for (const each of problems) this.#cluster.warn(describeMissing(each), "waiting for it to be created");
      return problems.length === 0;
    };
    while (!closed.aborted) {
      const isPresent = await this.#lookups.retry(`look up ${describeTopics(topics)}`, look);
      await sleep(isPresent ? WATCH_EVERY_MS.present : WATCH_EVERY_MS.missing, closed);
    }
  }

  #onAssigned(partitions: ReadonlyMap<string, TopicPartition>): void {
    const { groupId, topics } = this.#settings;
    this.#assigned = [...partitions.keys()];
    if (partitions.size !== this.#leases.size || this.#assigned.some((key) => !this.#leases.has(key))) {
      const fields = { group: groupId, partitions: this.#assigned };
      this.#cluster.log.info(fields, `Assigned ${partitions.size} partitions of ${describeTopics(topics)}`);
    }
    for (const [key, revocation] of this.#leases) if (!partitions.has(key)) revocation.abort();
    if (this.#stopping.signal.aborted) return;
    for (const [key, partition] of partitions) {
      if (!this.#leases.has(key)) this.#finished.set(key, this.#hold(partition));
    }
  }

  async #hold(partition: TopicPartition): Promise<void> {
    const [key, revocation] = [partitionKey(partition), new AbortController()];
    this.#leases.set(key, revocation);
    const claimed = (): boolean => this.#leases.get(key) === revocation;
    const held = (): boolean => claimed() && this.#membership.session.live();
    const lease: SourceLease = {
      ...partition,
      signal: revocation.signal,
      held,
      confirm: () => this.#confirm(partition, held),
      commit: (offset, metadata) => this.#committer.commit({ ...partition, offset, metadata, held }),
    };

    // The work of a lost lease on this partition may still be using its mirror.
    await this.#finished.get(key);
    try {
      if (!revocation.signal.aborted) await this.#work(lease);
    } catch (error) {
      this.#fail(error);
    }
    // Work that returns early keeps its lease, or the partition would be reassigned to it over and over.
    await aborted(revocation.signal);

    if (!claimed()) return;
    this.#leases.delete(key);
    // One rebalance hands over all partitions that were revoked together, and leaving hands over everything.
    const draining = [...this.#leases.values()].some(({ signal }) => signal.aborted);
    if (!draining && !this.#stopping.signal.aborted) this.#rejoin.abort();
  }

  #confirm({ topic, partition }: TopicPartition, held: () => boolean): Promise<void> {
    const what = `confirm partition ${partition} of topic ${topic}`;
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
