import { faultPoint, SketchdError } from "@sketchd/core";
import { Batcher } from "../client/batcher.ts";
import { Client, REQUEST_TIMEOUT_MS } from "../client/client.ts";
import { check, refusalOf } from "../client/errors.ts";
import type { Membership } from "./membership.ts";
import { SESSION_TIMEOUT_MS } from "./session.ts";

/** Commits are refused until a round's leader has answered, or has been dead for a session. */
const WITHIN_MS = SESSION_TIMEOUT_MS + REQUEST_TIMEOUT_MS;
const REFUSED_FOR_GOOD = /TOO_LARGE|OFFSET_SIZE|AUTHORIZATION|UNKNOWN_TOPIC/;

interface Commit {
  readonly partition: number;
  readonly offset: number;
  readonly metadata: string;
  readonly held: () => boolean;
}

/** Commits offsets under the member's generation, on a connection where they hold up no heartbeat. */
export class Committer {
  readonly #membership: Membership;
  readonly #client: Client;
  readonly #batcher = new Batcher((commits: readonly Commit[]) => this.#send(commits));

  constructor(membership: Membership) {
    const { cluster, topic, closed } = membership.beats;
    this.#membership = membership;
    this.#client = new Client(cluster, topic, closed);
  }

  commit(commit: Commit): Promise<void> {
    const what = `commit partition ${commit.partition} of topic ${this.#client.topic}`;
    const attempt = async (): Promise<void> => {
      const errorCode = commit.held() ? (await this.#batcher.add(commit)).get(commit.partition) : undefined;
      if (errorCode === undefined)
        throw new SketchdError("unavailable", `Can't ${what}: it is no longer ours`);
      check(errorCode);
    };
    const when = (error: unknown): boolean => !REFUSED_FOR_GOOD.test(refusalOf(error) ?? "");
    return this.#client.retry(what, attempt, { withinMs: WITHIN_MS, when });
  }

  /** Resolves with the error code of each partition that was sent. */
  async #send(commits: readonly Commit[]): Promise<Map<number, number>> {
    const coordinator = await this.#client.coordinator("group", this.#membership.identity.groupId);
    // Checked in the same breath as the generation is read: a lost lease must not commit under a later one.
    const latest = new Map(commits.filter(({ held }) => held()).map((commit) => [commit.partition, commit]));
    if (latest.size === 0) return new Map();
    faultPoint("before committing");
    const { responses } = await this.#client.send(coordinator, "OffsetCommit", {
      ...this.#membership.identity,
      topics: [{ topic: this.#client.topic, partitions: [...latest.values()] }],
    });
    return new Map(
      responses.flatMap(({ partitions }) => partitions.map((one) => [one.partition, one.errorCode])),
    );
  }
}
