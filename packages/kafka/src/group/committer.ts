import { Batcher } from "@sketchd/async";
import {
  type Commit,
  faultPoint,
  listAt,
  partitionKey,
  SketchdError,
  type TopicPartition,
} from "@sketchd/core";
import { Client, REQUEST_TIMEOUT_MS } from "../client/client.ts";
import { check, ERRORS, kafkaErrorOf, reasonOf } from "../client/errors.ts";
import type { Membership } from "./membership.ts";
import { SESSION_TIMEOUT_MS } from "./session.ts";

/** During a rebalance, commits are rejected until the group's leader has synced or its session has expired. */
const WITHIN_MS = SESSION_TIMEOUT_MS + REQUEST_TIMEOUT_MS;

/** Errors such as ILLEGAL_GENERATION are retried as well, since the next attempt uses the member's new generation. */
function retryIf(error: unknown): boolean {
  const { isInvalid, code } = kafkaErrorOf(error) ?? {};
  return !isInvalid && code !== ERRORS.UNKNOWN_TOPIC_OR_PARTITION;
}

interface LeaseCommit extends Commit, TopicPartition {
  readonly held: () => boolean;
}

/** Commits offsets under the member's generation, on its own connection so that heartbeats never wait. */
export class Committer {
  readonly #membership: Membership;
  readonly #client: Client;
  readonly #batcher = new Batcher((commits: readonly LeaseCommit[]) => this.#send(commits));

  constructor(membership: Membership) {
    const { cluster, closed } = membership.heartbeatClient;
    this.#membership = membership;
    this.#client = new Client(cluster, "", closed);
  }

  async commit(commit: LeaseCommit): Promise<void> {
    const what = `commit partition ${commit.partition} of topic ${commit.topic}`;
    const attempt = async (): Promise<void> => {
      const errorCode = commit.held() ? await this.#batcher.add(commit) : undefined;
      if (errorCode === undefined)
        throw new SketchdError("unavailable", `Can't ${what}: it is no longer ours`);
      check(errorCode);
    };
    await this.#client.retry(what, attempt, { withinMs: WITHIN_MS, retryIf }).catch((error: SketchdError) => {
      if (commit.held()) this.#warn(commit, error.cause);
      throw error;
    });
  }

  /** Callers only try again later, so the cause would otherwise go unnoticed. */
  #warn({ metadata }: Commit, cause: unknown): void {
    const reason =
      kafkaErrorOf(cause)?.code === ERRORS.OFFSET_METADATA_TOO_LARGE
        ? `Kafka refuses ${metadata.length} bytes of metadata; set the brokers' offset.metadata.max.bytes to 4096 or more`
        : reasonOf(cause);
    this.#client.cluster.stall(
      `Can't commit the offsets of group ${this.#membership.identity.groupId}`,
      reason,
    );
  }

  /** Resolves with each commit's error code, or undefined if its partition was not sent. */
  async #send(commits: readonly LeaseCommit[]): Promise<(number | undefined)[]> {
    const coordinator = await this.#client.coordinator("group", this.#membership.identity.groupId);
    // Nothing is awaited between this check and reading the generation: a lost lease must not commit under a later one.
    const latest = new Map(
      commits.filter(({ held }) => held()).map((commit) => [partitionKey(commit), commit]),
    );
    if (latest.size === 0) return commits.map(() => undefined);
    faultPoint("before committing");
    const byTopic = new Map<string, LeaseCommit[]>();
    for (const commit of latest.values()) listAt(byTopic, commit.topic).push(commit);
    const { responses } = await this.#client.send(coordinator, "OffsetCommit", {
      ...this.#membership.identity,
      topics: Array.from(byTopic, ([topic, partitions]) => ({ topic, partitions })),
    });
    const errorCodes = new Map(
      responses.flatMap(({ topic, partitions }) =>
        partitions.map(({ partition, errorCode }) => [partitionKey({ topic, partition }), errorCode]),
      ),
    );
    return commits.map((commit) => errorCodes.get(partitionKey(commit)));
  }
}
