import { SketchdError, type SourceBounds } from "@sketchd/core";
import { type Client, existingIn } from "../client/client.ts";
import type { ListedOffset, Topic } from "../client/messages.ts";
import { END, listOffsets, START } from "../client/offsets.ts";
import { describeMissing, type Subscription } from "./subscription.ts";

const STARTS_KEPT_MS = 5000;
/** A new topic's leader may take records this long before the broker that we ask has heard of the topic. */
const PROPAGATION_MS = 1000;

type Offsets = ReadonlyMap<string, readonly ListedOffset[]>;

interface Snapshot {
  readonly topics: ReadonlyMap<string, Topic>;
  readonly starts: Offsets;
  readonly startsAskedAt: number;
  readonly ends: string;
}

/** Samples the offsets of a source's partitions. While the source is idle, that takes one request for each leader. */
export class BoundsSampler {
  readonly #client: Client;
  readonly #subscription: Subscription;
  #last: Snapshot | undefined;

  constructor(client: Client, subscription: Subscription) {
    this.#client = client;
    this.#subscription = subscription;
  }

  /** It does not retry. After a failure, the next call looks everything up again. */
  sample(): Promise<SourceBounds> {
    return this.#sample().catch((error: unknown) => {
      this.#last = undefined;
      throw error;
    });
  }

  async #sample(): Promise<SourceBounds> {
    const [client, now] = [this.#client, Date.now()];
    const { names, askedAt } = await this.#subscription.resolve();
    const known = this.#last;
    const isKnown = known?.topics.size === names.length && names.every((name) => known.topics.has(name));
    const topics = isKnown ? known.topics : existingIn(await client.list(names));
    if (topics.size === 0) throw new SketchdError("not_found", describeMissing(this.#subscription.topics));
    const isSame = known !== undefined && layoutOf(known.topics) === layoutOf(topics);

    const asked = (): Parameters<typeof listOffsets>[1] =>
      new Map(Array.from(topics, ([name, topic]) => [name, { topic, partitions: topic.leaders.keys() }]));
    const hasStarts = isSame && performance.now() - known.startsAskedAt < STARTS_KEPT_MS;
    const startsAskedAt = hasStarts ? known.startsAskedAt : performance.now();
    const starts = hasStarts ? known.starts : await listOffsets(client, asked(), START);
    const listed = await listOffsets(client, asked(), END, { isWhole: true });
    const partitions = [...topics].sort(byName).flatMap(([topic, { id: topicId, epochs }]) =>
      listed.get(topic)!.map(({ offset: end }, partition) => {
        const start = Math.min(starts.get(topic)![partition]!.offset, end);
        return { topic, topicId, partition, epoch: epochs[partition]!, start, end };
      }),
    );

    // ListOffsets takes names and not ids, so its results are valid only if the ids are unchanged afterwards. An idle
    // source skips this request, since a recreated topic would hardly reach the same end offsets so soon.
    const ends = partitions.map(({ end }) => end).join();
    if (!hasStarts || ends !== known.ends) {
      const after = existingIn(await client.list([...topics.keys()]));
      if (layoutOf(after) !== layoutOf(topics)) throw new Error("a topic changed meanwhile");
    }
    this.#last = { topics, starts, startsAskedAt, ends };
    const listedAt = topics.size < names.length ? Math.min(askedAt, now) : askedAt;
    return { time: Math.min(now, listedAt - PROPAGATION_MS), partitions };
  }
}

function layoutOf(topics: ReadonlyMap<string, Topic>): string {
  return Array.from(topics.values(), ({ id, leaders }) => `${id} ${leaders.length}`)
    .sort()
    .join();
}

function byName([a]: [string, Topic], [b]: [string, Topic]): number {
  return a < b ? -1 : 1;
}
