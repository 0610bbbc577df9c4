import { formatDuration, type LazyList, type OutputRecord, SketchdError } from "@sketchd/core";
import { BRIEFLY, type Client } from "../client/client.ts";
import type { Topic } from "../client/messages.ts";
import { BATCH_BYTES, draftBatches } from "../records/encode.ts";
import { AT } from "../records/layout.ts";
import { keptAgeMaxMs } from "../retention.ts";
import { settingsOf } from "../topics.ts";
import type { Delivery } from "./producer.ts";

/** An operator may shorten the retention while a stage runs. */
const SETTINGS_KEPT_MS = 10_000;

type Settings = Awaited<ReturnType<typeof settingsOf>>;

/** The topic that a table's commits also write to. */
export class Output {
  readonly #client: Client;
  #settings: Settings = {};
  #askedAt = -Infinity;

  constructor(client: Client) {
    this.#client = client;
  }

  /** Sorts records by partition. Throws `unavailable` if the topic's retention would soon delete one. */
  async spread(output: LazyList<OutputRecord>): Promise<Delivery[]> {
    const client = this.#client;
    const { leaders } = await client.retry(`look up topic ${client.topic}`, () => this.#lookUp(), BRIEFLY);
    const batchBytes = Math.min(Number(this.#settings["max.message.bytes"]) - AT.records, BATCH_BYTES);
    const earliest = Date.now() - keptAgeMaxMs(this.#settings);
    const byPartition: OutputRecord[][] = [];
    for (const record of output) {
      // Kafka keeps a record with no timestamp by the time of its writing.
      if (record.timestamp >= 0 && record.timestamp < earliest) this.#refuse();
      (byPartition[record.spread % leaders.length] ??= []).push(record);
    }
    // At once, so that the records are garbage before anything is awaited.
    return byPartition.flatMap((records, partition) => ({
      client,
      partition,
      drafts: [...draftBatches(records, batchBytes)],
    }));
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
    const fix = `kafka-configs.sh --bootstrap-server BROKER --alter --topic ${topic} --add-config retention.ms=-1`;
    throw new SketchdError("unavailable", `${problem}; raise its retention, as with ${fix}`);
  }
}
