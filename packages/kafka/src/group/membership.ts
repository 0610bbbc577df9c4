import type { SketchdError } from "@sketchd/core";
import { Client, existingIn, REQUEST_TIMEOUT_MS } from "../client/client.ts";
import type { Cluster } from "../client/cluster.ts";
import { check, ERRORS, kafkaErrorOf } from "../client/errors.ts";
import type { Address, Joined, Member, RequestOf } from "../client/messages.ts";
import { assignGroup } from "./leader.ts";
import { type Assignment, decodeAssignment, decodeMember, PROTOCOL } from "./protocol.ts";
import { REBALANCE_TIMEOUT_MS, Session, SESSION_TIMEOUT_MS } from "./session.ts";

const HEARTBEAT_TIMEOUT_MS = 3000;
/** A rebalance can wait a whole session for a dead member. */
const JOIN_TIMEOUT_MS = SESSION_TIMEOUT_MS + REQUEST_TIMEOUT_MS;
const LEAVE_WITHIN_MS = 1000;
const NO_GENERATION = -1;
const { ILLEGAL_GENERATION, REBALANCE_IN_PROGRESS, UNKNOWN_MEMBER_ID } = ERRORS;

const isEviction = (error: unknown): boolean => kafkaErrorOf(error)?.code === UNKNOWN_MEMBER_ID;

/** The partition counts of those of the topics that exist. */
export async function countPartitions(
  client: Client,
  names: readonly string[],
): Promise<Map<string, number>> {
  const existing = existingIn(await client.list(names));
  return new Map(Array.from(existing, ([name, { leaders }]) => [name, leaders.length]));
}

interface Listener {
  /** The group wants this member to join again. */
  rebalance(): void;
  /** The member's partitions may have been assigned to others. */
  lost(reason: string): void;
}

/** One member's side of Kafka's classic group protocol. Leases and their work are in member.ts. */
export class Membership {
  /** A join blocks its connection for the whole rebalance, so heartbeats need another. */
  readonly joinClient: Client;
  readonly heartbeatClient: Client;
  readonly session: Session;
  /** If this member is the group's leader: the topics that it had to assign, and the partitions that they had. */
  assigned: { readonly names: string[]; readonly counts: ReadonlyMap<string, number> } | undefined;

  readonly #groupId: string;
  readonly #listener: Listener;
  #memberId = "";
  #generation = NO_GENERATION;
  /** True from sending a join until its assignment arrives. */
  #joining = true;

  constructor(cluster: Cluster, groupId: string, listener: Listener) {
    this.joinClient = new Client(cluster, "");
    this.heartbeatClient = new Client(cluster, "");
    this.session = new Session(() => listener.lost("its session ran out"));
    this.#groupId = groupId;
    this.#listener = listener;
  }

  get identity(): Member {
    return { groupId: this.#groupId, memberId: this.#memberId, groupGenerationId: this.#generation };
  }

  /** Takes part in one rebalance. Resolves with this member's assignment, once its session is live. */
  async join(subscription: Buffer): Promise<Assignment> {
    const groupId = this.#groupId;
    const coordinator = await this.joinClient.coordinator("group", groupId);
    this.#joining = true;
    try {
      const sentAt = performance.now();
      const joined = await this.#joinGroup(coordinator, subscription);
      const { memberId, generationId } = joined;
      this.#memberId = memberId;
      this.#generation = generationId;
      this.session.confirmStable(sentAt);

      this.assigned = undefined;
      const groupAssignment = joined.leaderId === memberId ? await this.#assignPartitions(joined) : [];
      const sync = { groupId, memberId, generationId, groupAssignment };
      const synced = await this.joinClient.send(coordinator, "SyncGroup", sync, JOIN_TIMEOUT_MS);
      this.#joining = false;

      // SyncGroup doesn't always renew the session, and its response may be stale if this process was paused.
      const confirmed = (await this.heartbeat(this.joinClient)) && this.session.live();
      if (!confirmed) throw new Error("the group moved on during the round");
      return decodeAssignment(synced.memberAssignment);
    } catch (error) {
      if (isEviction(error)) this.#onEvicted();
      throw error;
    }
  }

  /** Sends a heartbeat, and returns whether the coordinator accepted it as a current member's. */
  async heartbeat(client = this.heartbeatClient): Promise<boolean> {
    if (this.#generation === NO_GENERATION) return false;
    const coordinator = await client.coordinator("group", this.#groupId);
    const sent = this.identity;
    const wasJoining = this.#joining;
    const sentAt = performance.now();
    let errorCode = 0;
    try {
      await client.send(coordinator, "Heartbeat", sent, HEARTBEAT_TIMEOUT_MS);
    } catch (error) {
      errorCode = kafkaErrorOf(error)?.code ?? 0;
      if (![REBALANCE_IN_PROGRESS, ILLEGAL_GENERATION, UNKNOWN_MEMBER_ID].includes(errorCode)) throw error;
    }

    if (sent.memberId !== this.#memberId || sent.groupGenerationId === NO_GENERATION) return false;
    if (errorCode === UNKNOWN_MEMBER_ID) {
      this.#onEvicted();
      return false;
    }
    // While this member is joining, both REBALANCE_IN_PROGRESS and ILLEGAL_GENERATION are expected.
    if (errorCode && !this.#joining && sent.groupGenerationId === this.#generation)
      this.#listener.rebalance();
    if (errorCode === ILLEGAL_GENERATION) return false;
    if (!errorCode && !wasJoining) this.session.confirmStable(sentAt);
    this.session.confirmHeartbeat(sentAt);
    return true;
  }

  /** Tries briefly to leave the group, so that the others needn't wait for this member's session to expire. */
  async leave(): Promise<void> {
    const { groupId, memberId } = this.identity;
    this.#memberId = "";
    this.joinClient.close();
    this.heartbeatClient.close();
    this.session.end();
    if (!memberId) return;

    const { cluster } = this.heartbeatClient;
    const client = new Client(cluster, "", AbortSignal.timeout(LEAVE_WITHIN_MS));
    const send = async (): Promise<unknown> =>
      client.send(await client.coordinator("group", groupId), "LeaveGroup", { groupId, memberId });
    await client
      .retry(`leave group ${groupId}`, send, { retryIf: (error) => !isEviction(error) })
      .catch((error: SketchdError) => cluster.log.debug({}, error.message));
    client.close();
  }

  async #joinGroup(coordinator: Address, metadata: Buffer): Promise<Joined> {
    const request = {
      groupId: this.#groupId,
      memberId: this.#memberId,
      sessionTimeout: SESSION_TIMEOUT_MS,
      rebalanceTimeout: REBALANCE_TIMEOUT_MS,
      protocolType: PROTOCOL.type,
      groupProtocols: [{ name: PROTOCOL.name, metadata }],
    };
    const joined = await this.joinClient.send(coordinator, "JoinGroup", request, JOIN_TIMEOUT_MS);
    if (joined.errorCode === ERRORS.MEMBER_ID_REQUIRED) {
      // The id is stored at once, so that a retry or a leave uses it and no abandoned member stays in the group.
      this.#memberId = joined.memberId;
      return this.#joinGroup(coordinator, metadata);
    }
    check(joined.errorCode);
    return joined;
  }

  async #assignPartitions({ members }: Joined): Promise<RequestOf<"SyncGroup">["groupAssignment"]> {
    const infos = members.map(({ memberMetadata }) => decodeMember(memberMetadata));
    const names = [...new Set(infos.flatMap(({ topics }) => topics))];
    this.assigned = { names, counts: await countPartitions(this.joinClient, names) };
    const shares = assignGroup(infos, this.assigned.counts);
    return members.map(({ memberId }, index) => ({ memberId, memberAssignment: shares[index]! }));
  }

  #onEvicted(): void {
    this.#memberId = "";
    this.#generation = NO_GENERATION;
    this.session.end();
    this.#listener.lost("the coordinator dropped it");
  }
}
