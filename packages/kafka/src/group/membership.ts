import type { SketchdError } from "@sketchd/core";
import { Client, REQUEST_TIMEOUT_MS } from "../client/client.ts";
import type { Cluster } from "../client/cluster.ts";
import { check, refusalOf } from "../client/errors.ts";
import type { Address, Joined, Member, RequestOf } from "../client/messages.ts";
import { assign } from "./assignor.ts";
import { decodeAssignment, decodeSubscription, encodeAssignment, type Group, PROTOCOL } from "./protocol.ts";
import { REBALANCE_TIMEOUT_MS, Session, SESSION_TIMEOUT_MS } from "./session.ts";

const HEARTBEAT_TIMEOUT_MS = 3000;
/** A round can wait a whole session for a dead member. */
const ROUND_TIMEOUT_MS = SESSION_TIMEOUT_MS + REQUEST_TIMEOUT_MS;
const LEAVE_WITHIN_MS = 1000;
const MEMBER_ID_REQUIRED = 79;
const NO_GENERATION = -1;

interface Listener {
  /** The group wants this member to join again. */
  rebalance(): void;
  /** Its partitions may have gone to others. */
  lapse(reason: string): void;
}

/** One member's side of Kafka's classic group protocol. It knows nothing of the work. */
export class Membership {
  /** A join blocks its connection for the whole round, and the session must be renewed meanwhile. */
  readonly rounds: Client;
  readonly beats: Client;
  readonly session: Session;
  /** If this member leads the group, how many partitions it shared out. */
  sharedOut: number | undefined;

  readonly #group: Group;
  readonly #listener: Listener;
  #memberId = "";
  #generation = NO_GENERATION;
  /** From sending a join until its assignment arrives. */
  #joining = true;

  constructor(cluster: Cluster, group: Group, listener: Listener) {
    this.rounds = new Client(cluster, group.topic);
    this.beats = new Client(cluster, group.topic);
    this.session = new Session(() => listener.lapse("its session ran out"));
    this.#group = group;
    this.#listener = listener;
  }

  get identity(): Member {
    return { groupId: this.#group.groupId, memberId: this.#memberId, groupGenerationId: this.#generation };
  }

  /** Takes part in one round, and resolves with this member's partitions and a live session. */
  async join(subscription: Buffer): Promise<number[]> {
    const { groupId, topic } = this.#group;
    const coordinator = await this.rounds.coordinator("group", groupId);
    this.#joining = true;
    try {
      const sentAt = performance.now();
      const joined = await this.#enter(coordinator, subscription);
      const { memberId, generationId } = joined;
      this.#memberId = memberId;
      this.#generation = generationId;
      this.session.settled(sentAt);

      this.sharedOut = undefined;
      const groupAssignment = joined.leaderId === memberId ? await this.#shareOut(joined) : [];
      const sync = { groupId, memberId, generationId, groupAssignment };
      const { memberAssignment } = await this.rounds.send(coordinator, "SyncGroup", sync, ROUND_TIMEOUT_MS);
      this.#joining = false;

      // Syncing doesn't always renew the session, and its answer may have waited out a pause of this process.
      const confirmed = (await this.beat(this.rounds)) && this.session.live();
      if (!confirmed) throw new Error("the group moved on during the round");
      return decodeAssignment(topic, memberAssignment);
    } catch (error) {
      if (refusalOf(error) === "UNKNOWN_MEMBER_ID") this.#dropped();
      throw error;
    }
  }

  /** Sends a heartbeat, and says whether the coordinator took it as one from a current member. */
  async beat(client = this.beats): Promise<boolean> {
    if (this.#generation === NO_GENERATION) return false;
    const coordinator = await client.coordinator("group", this.#group.groupId);
    const sent = this.identity;
    const wasJoining = this.#joining;
    const sentAt = performance.now();
    let refusal: string | undefined;
    try {
      await client.send(coordinator, "Heartbeat", sent, HEARTBEAT_TIMEOUT_MS);
    } catch (error) {
      refusal = refusalOf(error);
      if (!["REBALANCE_IN_PROGRESS", "ILLEGAL_GENERATION", "UNKNOWN_MEMBER_ID"].includes(refusal ?? ""))
        throw error;
    }

    if (sent.memberId !== this.#memberId || sent.groupGenerationId === NO_GENERATION) return false;
    if (refusal === "UNKNOWN_MEMBER_ID") {
      this.#dropped();
      return false;
    }
    // During a join of our own, neither refusal is news.
    if (refusal && !this.#joining && sent.groupGenerationId === this.#generation) this.#listener.rebalance();
    if (refusal === "ILLEGAL_GENERATION") return false;
    if (!refusal && !wasJoining) this.session.settled(sentAt);
    this.session.heard(sentAt);
    return true;
  }

  /** Spares the others the wait for this member's session, if the coordinator can be told quickly. */
  async leave(): Promise<void> {
    const { groupId, memberId } = this.identity;
    this.#memberId = "";
    this.rounds.close();
    this.beats.close();
    this.session.end();
    if (!memberId) return;

    const { cluster, topic } = this.beats;
    const client = new Client(cluster, topic, AbortSignal.timeout(LEAVE_WITHIN_MS));
    const tell = async (): Promise<unknown> =>
      client.send(await client.coordinator("group", groupId), "LeaveGroup", { groupId, memberId });
    await client
      .retry(`leave group ${groupId}`, tell, { when: (error) => refusalOf(error) !== "UNKNOWN_MEMBER_ID" })
      .catch((error: SketchdError) => cluster.log.debug({}, error.message));
    client.close();
  }

  async #enter(coordinator: Address, metadata: Buffer): Promise<Joined> {
    const request = {
      groupId: this.#group.groupId,
      memberId: this.#memberId,
      sessionTimeout: SESSION_TIMEOUT_MS,
      rebalanceTimeout: REBALANCE_TIMEOUT_MS,
      protocolType: PROTOCOL.type,
      groupProtocols: [{ name: PROTOCOL.name, metadata }],
    };
    const joined = await this.rounds.send(coordinator, "JoinGroup", request, ROUND_TIMEOUT_MS);
    if (joined.errorCode === MEMBER_ID_REQUIRED) {
      // Kept at once, so that a retry or a leave names this member rather than abandon it in the group.
      this.#memberId = joined.memberId;
      return this.#enter(coordinator, metadata);
    }
    check(joined.errorCode);
    return joined;
  }

  async #shareOut({ members }: Joined): Promise<RequestOf<"SyncGroup">["groupAssignment"]> {
    const { topic } = await this.rounds.metadata();
    this.sharedOut = topic?.leaders.length ?? 0;
    const claims = members.map(({ memberMetadata }) => decodeSubscription(memberMetadata));
    const shares = assign(claims, this.sharedOut);
    return members.map(({ memberId }, index) => ({
      memberId,
      memberAssignment: encodeAssignment(this.#group.topic, shares[index] ?? []),
    }));
  }

  #dropped(): void {
    this.#memberId = "";
    this.#generation = NO_GENERATION;
    this.session.end();
    this.#listener.lapse("the coordinator dropped it");
  }
}
