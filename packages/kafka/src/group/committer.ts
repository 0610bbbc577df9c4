import { Batcher } from "@sketchd/async";
import { faultPoint, SketchdError } from "@sketchd/core";
import { Client, REQUEST_TIMEOUT_MS } from "../client/client.ts";
import { check, ERRORS, kafkaErrorOf } from "../client/errors.ts";
import type { Membership } from "./membership.ts";
import { SESSION_TIMEOUT_MS } from "./session.ts";

/** During a rebalance, commits are rejected until the group's leader has synced or its session has expired. */
const WITHIN_MS = SESSION_TIMEOUT_MS + REQUEST_TIMEOUT_MS;

/** Errors such as ILLEGAL_GENERATION are retried as well, since the next attempt uses the member's new generation. */
function retryIf(error: unknown): boolean {
  const { isInvalid, code } = kafkaErrorOf(error) ?? {};
  return !isInvalid && code !== ERRORS.UNKNOWN_TOPIC_OR_PARTITION;
}

interface Commit {
  readonly partition: number;
  readonly offset: number;
  readonly metadata: string;
  readonly held: () => boolean;
}

/** Commits offsets under the member's generation, on its own connection so that heartbeats never wait. */
export class Committer {
  readonly #membership: Membership;
  readonly #client: Client;
  readonly #batcher = new Batcher((commits: readonly Commit[]) => this.#send(commits));

  constructor(membership: Membership) {
    const { cluster, topic, closed } = membership.heartbeatClient;
    this.#membership = membership;
    this.#client = new Client(cluster, topic, closed);
  }

  commit(commit: Commit): Promise<void> {
    const what = `commit partition ${commit.partition} of topic ${this.#client.topic}`;
    const attempt = async (): Promise<void> => {
      const errorCode = commit.held() ? await this.#batcher.add(commit) : undefined;
      if (errorCode === undefined)
        throw new SketchdError("unavailable", `Can't ${what}: it is no longer ours`);
      check(errorCode);
    };
    return this.#client.retry(what, attempt, { withinMs: WITHIN_MS, retryIf });
  }

  /** Resolves with each commit's error code, or undefined if its partition was not sent. */
  async #send(commits: readonly Commit[]): Promise<(number | undefined)[]> {
    const coordinator = await this.#client.coordinator("group", this.#membership.identity.groupId);
    // Nothing is awaited between this check and reading the generation: a lost lease must not commit under a later one.
    const latest = new Map(commits.filter(({ held }) => held()).map((commit) => [commit.partition, commit]));
    if (latest.size === 0) return commits.map(() => undefined);
    faultPoint("before committing");
    const { responses } = await this.#client.send(coordinator, "OffsetCommit", {
      ...this.#membership.identity,
      topics: [{ topic: this.#client.topic, partitions: [...latest.values()] }],
    });
    const results = responses.flatMap(({ partitions }) => partitions);
    const errorCodes = new Map(results.map(({ partition, errorCode }) => [partition, errorCode]));
    return commits.map(({ partition }) => errorCodes.get(partition));
  }
}
