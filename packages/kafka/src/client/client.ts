import { setMaxListeners } from "node:events";
import { onAbort, retry, singleFlight } from "@sketchd/async";
import { SketchdError } from "@sketchd/core";
import { type Cluster, nameOf } from "./cluster.ts";
import { KafkaError, kafkaErrorOf, reasonOf } from "./errors.ts";
import { Connection } from "./kafkajs.ts";
import type { Address, Api, Metadata, RequestOf, ResponseOf, Topic } from "./messages.ts";
import { SecurityMismatch } from "./security.ts";

export const REQUEST_TIMEOUT_MS = 5000;
/** For calls that a caller waits on: long enough to retry after one request has timed out. */
export const SHORT_RETRY = { withinMs: REQUEST_TIMEOUT_MS + 1000 };

const BACKOFF_MS = { first: 25, longest: 1000 };
/** Failures are not logged for this long, since a leader change or a loading coordinator is routine. */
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

export interface RetryPolicy {
  /** No attempt begins later than this. By default, attempts continue until the client closes. */
  readonly withinMs?: number;
  /** By default every failure is retried, since fresh metadata or an operator may fix it. */
  readonly retryIf?: (error: unknown) => boolean;
}

/**
 * The connections for one job on one topic, opened as needed. A broker serves a connection's requests in order, so jobs
 * that must not block one another each have their own client. Closing a client fails its pending requests.
 */
export class Client {
  readonly cluster: Cluster;
  readonly topic: string;
  readonly #closing = new AbortController();
  readonly #connections = new Map<string, Connection>();
  #topicMetadata: Topic | undefined;
  #coordinator: Address | undefined;

  /** The client closes with the cluster, or when `signal` aborts. */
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
      if (!(error instanceof KafkaError) && !this.closed.aborted) this.cluster.markFailed(broker);
      throw error;
    }
  }

  /** Fetches the topic's metadata, and caches it. */
  readonly metadata: () => Promise<Metadata> = singleFlight(async () => {
    const broker = this.cluster.metadataBroker;
    const metadata = await this.send(broker, "Metadata", { topic: this.topic });
    this.cluster.updateBrokers(broker, metadata.brokers);
    this.#topicMetadata = metadata.topic;
    return metadata;
  });

  /** The topic's cached metadata, or undefined if the topic doesn't exist. A failed attempt clears the cache. */
  async find(): Promise<Topic | undefined> {
    return this.#topicMetadata ?? (await this.metadata()).topic;
  }

  async describe(): Promise<Topic> {
    const topic = await this.find();
    if (!topic) throw new Error("the topic does not exist");
    return topic;
  }

  async leader(partition: number): Promise<Leader> {
    return leaderOf(await this.describe(), partition);
  }

  /** The result is cached, so a client must serve only one consumer group or transactional id. */
  async coordinator(type: keyof typeof COORDINATOR_TYPES, id: string): Promise<Address> {
    if (this.#coordinator) return this.#coordinator;
    const request = { groupId: id, coordinatorType: COORDINATOR_TYPES[type] };
    const { coordinator } = await this.send(this.cluster.metadataBroker, "GroupCoordinator", request);
    return (this.#coordinator = coordinator);
  }

  /**
   * Retries `attempt`, looking up the leaders and the coordinator again each time. A SketchdError is passed on at once.
   * Giving up rejects with "Can't `what`", which is always `unavailable` with `canRetry`: the caller may restore its
   * state and start over even where this request must not be repeated.
   */
  retry<Result>(
    what: string,
    attempt: () => Promise<Result>,
    { withinMs = Infinity, retryIf = () => true }: RetryPolicy = {},
  ): Promise<Result> {
    const isBounded = withinMs !== Infinity;
    const classify = (cause: unknown): never => {
      const isFinal = cause instanceof SketchdError;
      if (!isFinal) this.#topicMetadata = this.#coordinator = undefined;
      const canRetry = !isFinal && !(isBounded && needsOperator(cause)) && retryIf(cause);
      throw new SketchdError("unavailable", reasonOf(cause), { cause, canRetry });
    };
    const onRetry = ({ cause, message }: SketchdError, elapsedMs: number): void => {
      // A bounded retry reports to its caller instead.
      if (isBounded || (elapsedMs <= QUIET_MS && !needsOperator(cause))) return;
      this.cluster.warn(`Can't ${what}, and will keep trying`, message);
    };
    const options = { signal: this.closed, withinMs, backoffMs: BACKOFF_MS, onRetry };
    return retry(() => attempt().catch(classify), options).catch(({ cause, message }: SketchdError) => {
      if (cause instanceof SketchdError) throw cause;
      throw new SketchdError("unavailable", `Can't ${what}: ${message}`, { cause });
    });
  }

  close(): void {
    this.#closing.abort();
    this.#connections.clear();
  }
}

/** Whether the failure will last until someone changes a setting or an ACL. */
function needsOperator(error: unknown): boolean {
  return error instanceof SecurityMismatch || kafkaErrorOf(error)?.isDenied === true;
}
