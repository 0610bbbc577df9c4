import {
  type Beginning,
  type Discontinuity,
  hasCode,
  type PartitionBounds,
  type Position,
  type ReadOptions,
  type RecordBatch,
  SketchdError,
  type Source,
  type SourceLease,
} from "@sketchd/core";
import { requireAcls, toConsume } from "./acls.ts";
import { Client, SHORT_RETRY } from "./client/client.ts";
import type { Cluster } from "./client/cluster.ts";
import { confirmTopic, END, listOffsets, START } from "./client/offsets.ts";
import { runMember } from "./group/member.ts";
import { findBeginning, findDiscontinuity } from "./positions.ts";
import { PartitionReader } from "./reader.ts";

const STARTS_KEPT_MS = 5000;

export class KafkaSource implements Source {
  readonly #client: Client;
  readonly #groupId: string;
  #starts = { offsets: [] as number[], topicId: "", askedAt: -Infinity };
  #lastEnds = "";

  constructor(cluster: Cluster, topic: string, groupId: string) {
    this.#client = new Client(cluster, topic);
    this.#groupId = groupId;
  }

  async run(work: (lease: SourceLease) => Promise<void>, signal: AbortSignal): Promise<void> {
    const { cluster, topic } = this.#client;
    try {
      await requireAcls(cluster, toConsume(topic, this.#groupId), { signal });
    } catch (error) {
      if (signal.aborted) return;
      if (!cluster.isPeer || !hasCode(error, "bad_config")) throw error;
      cluster.log.error({}, `Can't read topic ${topic}, and will keep trying: ${error.message}`);
    }
    return runMember(cluster, { groupId: this.#groupId, topic, url: "" }, work, signal);
  }

  read(from: Position, signal: AbortSignal, options?: ReadOptions): AsyncIterable<Iterable<RecordBatch>> {
    const { cluster, topic } = this.#client;
    const keptFor = options?.transient ? "batch" : undefined;
    return PartitionReader.read(cluster, from, { topic, signal, keptFor });
  }

  findDiscontinuity(position: Position): Promise<Discontinuity | undefined> {
    const client = this.#client;
    const find = (): Promise<Discontinuity | undefined> => findDiscontinuity(client, position);
    return client.retry(`verify a position in topic ${client.topic}`, find, SHORT_RETRY);
  }

  beginning(partition: number): Promise<Beginning> {
    const client = this.#client;
    const find = (): Promise<Beginning> => findBeginning(client, partition);
    return client.retry(`find the beginning of topic ${client.topic}`, find, SHORT_RETRY);
  }

  bounds(): Promise<PartitionBounds[]> {
    const what = `find the offsets of topic ${this.#client.topic}`;
    return this.#client.retry(what, () => this.#bounds(), SHORT_RETRY);
  }

  async #bounds(): Promise<PartitionBounds[]> {
    const client = this.#client;
    const topic = await client.find();
    if (!topic) throw new SketchdError("not_found", `Topic ${client.topic} does not exist`);
    const partitions = [...topic.leaders.keys()];

    let starts = this.#starts;
    const askedAt = performance.now();
    const sameTopic = starts.topicId === topic.id && starts.offsets.length === partitions.length;
    const isStale = !sameTopic || askedAt - starts.askedAt > STARTS_KEPT_MS;
    if (isStale) {
      const offsets = (await listOffsets(client, topic, partitions, START)).map(({ offset }) => offset);
      starts = { offsets, topicId: topic.id, askedAt };
    }
    const listed = await listOffsets(client, topic, partitions, END, partitions.length);
    const ends = listed.map(({ offset }) => offset);
    // An idle topic skips this request, since a recreated topic would hardly reach the same end offsets so soon.
    if (isStale || ends.join() !== this.#lastEnds) await confirmTopic(client, topic);
    [this.#starts, this.#lastEnds] = [starts, ends.join()];
    return ends.map((end, partition) => ({
      topicId: topic.id,
      partition,
      epoch: topic.epochs[partition]!,
      start: Math.min(starts.offsets[partition] ?? 0, end),
      end,
    }));
  }

  committed(): Promise<ReadonlyMap<number, string>> {
    return this.#client.retry(
      `read the offsets of group ${this.#groupId}`,
      () => this.#committed(),
      SHORT_RETRY,
    );
  }

  async #committed(): Promise<ReadonlyMap<number, string>> {
    const [client, groupId] = [this.#client, this.#groupId];
    const coordinator = await client.coordinator("group", groupId);
    // An empty list asks for all of the group's topics, which saves looking up the partitions.
    const { responses } = await client.send(coordinator, "OffsetFetch", { groupId, topics: [] });
    const partitions = responses.find(({ topic }) => topic === client.topic)?.partitions ?? [];
    return new Map(
      partitions.flatMap(({ partition, metadata }) => (metadata ? [[partition, metadata]] : [])),
    );
  }
}
