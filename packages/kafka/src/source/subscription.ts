import { singleFlight } from "@sketchd/async";
import { describeTopics, isPattern, listedTopics, topicMatcher, type Topics } from "@sketchd/core";
import type { Client } from "../client/client.ts";
import { isOwnTopic } from "../topics.ts";

/** Listing every topic is costly on a large cluster, so a pattern aims to spend only this share of its time on it. */
const LISTING_SHARE_MAX = 1 / 50;
const LISTING_KEPT_MS_MIN = 1000;
const LISTING_KEPT_MS_MAX = 5000;

interface Listing {
  /** Sorted. A topic that is listed in the configuration may not exist. */
  readonly names: readonly string[];
  /** When a broker was asked for them. Infinity if the configuration lists them. */
  readonly askedAt: number;
}

/** Resolves a source's `topic` setting to names. */
export class Subscription {
  readonly topics: Topics;
  readonly #client: Client;
  #listing: Listing;
  #expiresAt: number;

  constructor(client: Client, topics: Topics) {
    this.topics = topics;
    this.#client = client;
    this.#listing = { names: listedTopics(topics), askedAt: Infinity };
    this.#expiresAt = isPattern(topics) ? -Infinity : Infinity;
  }

  /** It does not retry. */
  async resolve(): Promise<Listing> {
    return performance.now() < this.#expiresAt ? this.#listing : this.#match();
  }

  readonly #match = singleFlight(async (): Promise<Listing> => {
    const [askedAt, startedAt] = [Date.now(), performance.now()];
    const matches = topicMatcher(this.topics);
    const names = (await this.#client.list()).topics
      .filter(({ name, isInternal }) => !isInternal && !isOwnTopic(this.#client.cluster.prefix, name))
      .map(({ name }) => name)
      .filter(matches);
    const keptMs = Math.max(LISTING_KEPT_MS_MIN, (performance.now() - startedAt) / LISTING_SHARE_MAX);
    this.#expiresAt = startedAt + Math.min(keptMs, LISTING_KEPT_MS_MAX);
    return (this.#listing = { names: names.sort(), askedAt });
  });
}

/** Says that none of the topics exists. */
export function describeMissing(topics: Topics): string {
  const names = listedTopics(topics);
  return names.length === 1
    ? `Topic ${names[0]} does not exist`
    : `The ${describeTopics(topics)} has no topic that exists`;
}
