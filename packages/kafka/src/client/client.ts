import { setMaxListeners } from "node:events";
import { onAbort, singleFlight, sleep } from "@sketchd/async";
import { SketchdError } from "@sketchd/core";
import { type Cluster, nameOf } from "./cluster.ts";
import { isDenial, reasonOf, refusalOf } from "./errors.ts";
import { Connection } from "./kafkajs.ts";
import type { Address, Api, Metadata, RequestOf, ResponseOf, Topic } from "./messages.ts";
import { Mismatch } from "./security.ts";

export const REQUEST_TIMEOUT_MS = 5000;
/** For calls that someone waits on: long enough to try again after one request that timed out. */
export const BRIEFLY = { withinMs: REQUEST_TIMEOUT_MS + 1000 };

const BACKOFF_MS = { first: 25, most: 1000 };
/** A leader that moves or a coordinator that loads is routine, and passes sooner than this. */
const QUIET_MS = 2000;
const COORDINATOR_TYPES = { group: 0, transaction: 1 };

export interface Leader extends Address {
  readonly topicId: string;
  readonly epoch: number;
}

export function leaderOf({ id, leaders, epochs }: Topic, partition: number): Leader {
  const address = leaders[partition];
  if (!address) throw new Error(`partition ${partition} has no leader`);
  return { ...address, topicId: id, epoch: epochs[partition]! };
}

export interface Patience {
  /** No attempt begins later than this. By default they go on until the client closes. */
  readonly withinMs?: number;
  /** Whether to try again after this error. By default, after any. */
  readonly when?: (error: unknown) => boolean;
}

/**
 * Connections for one job on one topic, opened as needed. A broker serves a connection's requests in turn, so
 * jobs that must not wait for one another each have a client. Closing it ends all that it is doing.
 */
export class Client {
  readonly cluster: Cluster;
  readonly topic: string;
  readonly #closing = new AbortController();
  readonly #connections = new Map<string, Connection>();
  #known: Topic | undefined;
  #coordinator: Address | undefined;

  /** It closes with the cluster, or when `signal` aborts. */
  constructor(cluster: Cluster, topic: string, signal?: AbortSignal) {
    this.cluster = cluster;
    this.topic = topic;
    setMaxListeners(0, this.closed);
    const stopListening = onAbort(signal ? [cluster.closed, signal] : [cluster.closed], () => this.close());
    onAbort([this.closed], stopListening);
  }

  get closed(): AbortSignal {
    return this.#closing.signal;
  }

  async send<Name extends Api>(
    broker: Address,
    api: Name,
    request: RequestOf<Name>,
    timeoutMs = REQUEST_TIMEOUT_MS,
  ): Promise<ResponseOf<Name>> {
    if (this.closed.aborted) throw new Error("the connection to Kafka was closed");
    let connection = this.#connections.get(nameOf(broker));
    if (!connection?.usable) {
      connection?.retire();
      const { security, log } = this.cluster;
      connection = new Connection(broker, { security, log, signal: this.closed });
      this.#connections.set(nameOf(broker), connection);
    }
    try {
      return await connection.send(api, request, timeoutMs);
    } catch (error) {
      if (!refusalOf(error) && !this.closed.aborted) this.cluster.avoid(broker);
      throw error;
    }
  }

  /** Asks afresh. */
  readonly metadata: () => Promise<Metadata> = singleFlight(async () => {
    const { guide } = this.cluster;
    const metadata = await this.send(guide, "Metadata", { topic: this.topic });
    this.cluster.learn(guide, metadata.brokers);
    this.#known = metadata.topic;
    return metadata;
  });

  /** The topic as it was last seen, if no attempt has failed since. */
  async find(): Promise<Topic | undefined> {
    return this.#known ?? (await this.metadata()).topic;
  }

  async describe(): Promise<Topic> {
    const topic = await this.find();
    if (!topic) throw new Error("the topic does not exist");
    return topic;
  }

  async leader(partition: number): Promise<Leader> {
    return leaderOf(await this.describe(), partition);
  }

  /** Of the one group or transactional id that this client works for. */
  async coordinator(type: keyof typeof COORDINATOR_TYPES, id: string): Promise<Address> {
    if (this.#coordinator) return this.#coordinator;
    const request = { groupId: id, coordinatorType: COORDINATOR_TYPES[type] };
    const { coordinator } = await this.send(this.cluster.guide, "GroupCoordinator", request);
    return (this.#coordinator = coordinator);
  }

  /**
   * Repeats `attempt`, with leaders and coordinator looked up anew, and rejects with `unavailable` on giving up.
   * A SketchdError is final. `what` completes "Can't …".
   */
  async retry<Result>(
    what: string,
    attempt: () => Promise<Result>,
    patience: Patience = {},
  ): Promise<Result> {
    const { withinMs = Infinity, when = (): boolean => true } = patience;
    const startedAt = performance.now();
    for (let backoffMs = BACKOFF_MS.first; ; backoffMs = Math.min(2 * backoffMs, BACKOFF_MS.most)) {
      try {
        return await attempt();
      } catch (cause) {
        if (cause instanceof SketchdError) throw cause;
        this.#known = this.#coordinator = undefined;
        const spentMs = performance.now() - startedAt;
        const isHopeless = withinMs !== Infinity && needsMending(cause);
        if (this.closed.aborted || isHopeless || spentMs + backoffMs > withinMs || !when(cause)) {
          throw new SketchdError("unavailable", `Can't ${what}: ${reasonOf(cause)}`, { cause });
        }
        // Those who give up tell their caller instead.
        if (withinMs === Infinity && (spentMs > QUIET_MS || needsMending(cause))) {
          this.cluster.warn(`Can't ${what}, and will keep trying`, reasonOf(cause));
        }
      }
      await sleep(backoffMs * (0.5 + Math.random() / 2), this.closed);
    }
  }

  close(): void {
    this.#closing.abort();
    this.#connections.clear();
  }
}

/** Waiting a moment won't help: someone has to change a setting or an ACL. */
function needsMending(error: unknown): boolean {
  return error instanceof Mismatch || isDenial(error);
}
