import { setMaxListeners } from "node:events";
import { onAbort, retry, singleFlight, sleep } from "@sketchd/async";
import { SketchdError } from "@sketchd/core";
import { type Cluster, nameOf } from "./cluster.ts";
import { BrokerMismatch, check, ERRORS, KafkaError, kafkaErrorOf, reasonOf } from "./errors.ts";
import { Connection } from "./kafkajs.ts";
import type { Address, Api, Broker, Metadata, RequestOf, ResponseOf, Topic } from "./messages.ts";
import { describeThrottle } from "./throttles.ts";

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

/** The listed topics that exist, by name. Throws any other error that the broker gave for one. */
export function existingIn({ topics }: Metadata): Map<string, Topic> {
  const existing = topics.filter(({ errorCode }) => errorCode !== ERRORS.UNKNOWN_TOPIC_OR_PARTITION);
  for (const { errorCode } of existing) check(errorCode);
  return new Map(existing.map((topic) => [topic.name, topic]));
}

export interface RetryPolicy {
  /** Ends the retries, which by default end when the client closes. */
  readonly signal?: AbortSignal;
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
  #connections = new Map<string, Connection>();
  readonly #forTopics = new Map<string, Client>();
  #topicMetadata: Topic | undefined;
  readonly #coordinators = new Map<string, Address>();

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

  /** A client for another topic of the same job. It shares this client's connections, and closes with it. */
  forTopic(topic: string): Client {
    let client = this.#forTopics.get(topic);
    if (!client) this.#forTopics.set(topic, (client = new Client(this.cluster, topic, this.closed)));
    client.#connections = this.#connections;
    return client;
  }

  /** Waits out any throttle first. `timeoutMs` counts only after that. */
  async send<Name extends Api>(
    broker: Address,
    api: Name,
    request: RequestOf<Name>,
    timeoutMs = REQUEST_TIMEOUT_MS,
  ): Promise<ResponseOf<Name>> {
    const { cluster, closed } = this;
    for (let leftMs; !closed.aborted && (leftMs = cluster.throttles.leftMs(nameOf(broker), api)) > 0;)
      await sleep(leftMs, closed);
    if (closed.aborted) throw new Error("the connection to Kafka was closed");
    try {
      return await this.#connectionTo(broker).send(api, request, timeoutMs);
    } catch (error) {
      if (!(error instanceof KafkaError) && !closed.aborted) cluster.markFailed(broker);
      throw error;
    }
  }

  #connectionTo(broker: Address): Connection {
    const [name, { cluster }] = [nameOf(broker), this];
    const current = this.#connections.get(name);
    if (current?.usable) return current;
    current?.retire();
    const onThrottle = (api: Api, throttleMs: number): void => {
      cluster.throttles.note(name, api, throttleMs);
      cluster.warn(`Broker ${name} throttles this process`, describeThrottle(api, throttleMs));
    };
    const { security, log } = cluster;
    const connection = new Connection(broker, { security, log, signal: this.closed, onThrottle });
    this.#connections.set(name, connection);
    return connection;
  }

  /** Asks any broker about these topics, or about all. */
  async list(topics?: readonly string[]): Promise<Metadata> {
    const broker = this.cluster.metadataBroker;
    const metadata = await this.send(broker, "Metadata", { topics });
    this.cluster.updateBrokers(broker, metadata.brokers);
    return metadata;
  }

  /** Fetches the topic's metadata, and caches it. `topic` is undefined if it doesn't exist. */
  readonly metadata: () => Promise<{ brokers: readonly Broker[]; topic: Topic | undefined }> = singleFlight(
    async () => {
      const metadata = await this.list([this.topic]);
      this.#topicMetadata = existingIn(metadata).get(this.topic);
      return { brokers: metadata.brokers, topic: this.#topicMetadata };
    },
  );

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

  /** The result is cached until an attempt fails. */
  async coordinator(type: keyof typeof COORDINATOR_TYPES, id: string): Promise<Address> {
    const known = this.#coordinators.get(`${type} ${id}`);
    if (known) return known;
    const request = { groupId: id, coordinatorType: COORDINATOR_TYPES[type] };
    const { coordinator } = await this.send(this.cluster.metadataBroker, "GroupCoordinator", request);
    this.#coordinators.set(`${type} ${id}`, coordinator);
    return coordinator;
  }

  /**
   * Retries `attempt`, looking up the leaders and the coordinator again each time. A SketchdError is passed on at once.
   * Giving up rejects with "Can't `what`", which is always `unavailable` with `canRetry`: the caller may restore its
   * state and start over even where this request must not be repeated.
   */
  retry<Result>(
    what: string,
    attempt: () => Promise<Result>,
    { withinMs = Infinity, retryIf = () => true, signal = this.closed }: RetryPolicy = {},
  ): Promise<Result> {
    const isBounded = withinMs !== Infinity;
    const classify = (cause: unknown): never => {
      const isFinal = cause instanceof SketchdError;
      if (!isFinal) {
        this.#topicMetadata = undefined;
        this.#coordinators.clear();
      }
      const canRetry = !isFinal && !(isBounded && needsOperator(cause)) && retryIf(cause);
      throw new SketchdError("unavailable", reasonOf(cause), { cause, canRetry });
    };
    const onRetry = ({ cause, message }: SketchdError, elapsedMs: number): void => {
      // A bounded retry reports to its caller instead.
      if (isBounded || (elapsedMs <= QUIET_MS && !needsOperator(cause))) return;
      this.cluster.stall(`Can't ${what}, and will keep trying`, message);
    };
    const options = { signal, withinMs, backoffMs: BACKOFF_MS, onRetry };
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
  return error instanceof BrokerMismatch || kafkaErrorOf(error)?.isDenied === true;
}
