import { formatDuration, type LazyList, type OutputRecord, SketchdError } from "@sketchd/core";
import { type Client, SHORT_RETRY } from "../client/client.ts";
import type { Topic } from "../client/messages.ts";
import { BATCH_BYTES, unsealedBatches } from "../records/encode.ts";
import { AT } from "../records/layout.ts";
import { keptAgeMaxMs } from "../retention.ts";
import { alterCommand, describeOversize, settingsOf, sizeLimitOf } from "../topic-settings.ts";
import type { TopicConfig } from "../topics.ts";
import type { PartitionWrite } from "./producer.ts";

/** The topic's settings are cached only briefly, since an operator may shorten its retention while a stage runs. */
const SETTINGS_KEPT_MS = 10_000;

/** A user's topic that is written in transactions, by a dedupe stage or by an output. */
export class Output {
  readonly #client: Client;
  #settings: TopicConfig = {};
  #askedAt = -Infinity;

  constructor(client: Client) {
    this.#client = client;
  }

  /** Groups records by partition. Throws `unavailable` if one is too large, or would soon be deleted as too old. */
  async partition(output: LazyList<OutputRecord>): Promise<PartitionWrite[]> {
    const client = this.#client;
    const { leaders } = await client.retry(
      `look up topic ${client.topic}`,
      () => this.#lookUp(),
      SHORT_RETRY,
    );
    const limit = sizeLimitOf(this.#settings);
    const batchBytes = Math.min(limit.bytes - AT.records, BATCH_BYTES);
    const earliest = Date.now() - keptAgeMaxMs(this.#settings);
    const byPartition: OutputRecord[][] = [];
    for (const record of output) {
      // For a record with no timestamp, retention counts from when it was written.
      if (record.timestamp >= 0 && record.timestamp < earliest) this.#refuse();
      (byPartition[record.partitionHash % leaders.length] ??= []).push(record);
    }
    // Encoding eagerly lets the records be collected before anything is awaited.
    return byPartition.flatMap((records, partition) => {
      const batches = [...unsealedBatches(records, batchBytes)];
      const oversize = batches.find(({ bytes }) => bytes.length > limit.bytes)?.bytes.length;
      if (oversize) throw new SketchdError("unavailable", describeOversize(client.topic, limit, oversize));
      return { client, partition, batches };
    });
  }

  async #lookUp(): Promise<Topic> {
    const topic = await this.#client.describe();
    if (performance.now() - this.#askedAt > SETTINGS_KEPT_MS)
      [this.#settings, this.#askedAt] = [await settingsOf(this.#client), performance.now()];
    return topic;
  }

  #refuse(): never {
    const { topic } = this.#client;
    const retention = formatDuration(Number(this.#settings["retention.ms"]));
    const problem = `Topic ${topic} keeps records for ${retention}, and the next event is so old that it would soon be deleted`;
    const fix = alterCommand(topic, "retention.ms=-1");
    throw new SketchdError("unavailable", `${problem}; raise its retention, as with ${fix}`);
  }
}
