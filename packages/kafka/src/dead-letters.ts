import { type DeadLetter, type DeadLetters, listAt, type OutputRecord } from "@sketchd/core";
import { Client } from "./client/client.ts";
import type { Cluster } from "./client/cluster.ts";
import { reasonOf } from "./client/errors.ts";
import { produceOne } from "./client/produce.ts";
import { BATCH_BYTES, encodeBatch, intoBatches, sizeOf } from "./records/encode.ts";
import { onlyHeaders, withHeaders } from "./records/headers.ts";
import { AT } from "./records/layout.ts";
import { keptAgeMaxMs } from "./retention.ts";
import { settingsOf, sizeLimitOf } from "./topic-settings.ts";
import { ANY_TIMESTAMP, FORWARDED_BYTES_MAX } from "./topics.ts";

const NO_TIMESTAMP = -1;
/** The broker checks a timestamp against its own clock, and a little later. */
const CLOCK_SLACK_MS = 60_000;

/** The sizes and timestamps that the topic accepts. A topic that the user created may be stricter than the source. */
interface TopicLimits {
  readonly bytes: number;
  readonly pastMs: number;
  readonly futureMs: number;
}

/** Writes dead letters. A record that the topic would reject is altered to fit, or it would block its partition. */
export class KafkaDeadLetters implements DeadLetters {
  readonly #client: Client;
  readonly #source: string;
  readonly #ensureTopic: () => Promise<unknown>;
  #limits: TopicLimits | undefined;

  constructor(cluster: Cluster, topic: string, source: string, ensureTopic: () => Promise<unknown>) {
    this.#client = new Client(cluster, topic);
    this.#source = source;
    this.#ensureTopic = ensureTopic;
  }

  async send(letters: readonly DeadLetter[], signal: AbortSignal): Promise<void> {
    const byOrigin = new Map<number, DeadLetter[]>();
    for (const letter of letters) listAt(byOrigin, letter.partition).push(letter);
    const what = `write dead letters to topic ${this.#client.topic}, which holds up source ${this.#source}`;
    for (const [partition, pending] of byOrigin) {
      // Each batch is retried on its own, so that a failing one doesn't duplicate those before it.
      for (let sent = 0; sent < pending.length;) {
        const attempt = (): Promise<number> =>
          this.#sendBatch(partition, pending.slice(sent)).catch((cause: unknown) => {
            // The topic may have been deleted or reconfigured. An operator can fix any of that, so even a SketchdError
            // is retried.
            this.#limits = undefined;
            throw new Error(reasonOf(cause), { cause });
          });
        sent += await this.#client.retry(what, attempt, { retryIf: () => !signal.aborted });
      }
    }
  }

  /** Sends as many letters as fit in one batch, and returns their number. */
  async #sendBatch(origin: number, letters: readonly DeadLetter[]): Promise<number> {
    const client = this.#client;
    const limits = (this.#limits ??= await this.#fetchLimits());
    const partition = origin % (await client.describe()).leaders.length;
    const batchBytes = Math.min(limits.bytes, BATCH_BYTES);
    const [batch = []] = intoBatches(this.#recordsOf(letters, limits), undefined, batchBytes);
    await produceOne(client, { partition, bytes: encodeBatch(batch) });
    return batch.length;
  }

  async #fetchLimits(): Promise<TopicLimits> {
    if (!(await this.#client.find())) await this.#ensureTopic();
    const settings = await settingsOf(this.#client);
    const least = (...names: string[]): number =>
      Math.min(...names.map((name) => Number(settings[name] ?? Infinity)));
    const eitherWay = ANY_TIMESTAMP.oldName;
    return {
      bytes: Math.min(sizeLimitOf(settings).bytes, FORWARDED_BYTES_MAX) - AT.records,
      pastMs: Math.min(
        least("message.timestamp.before.max.ms", eitherWay) - CLOCK_SLACK_MS,
        keptAgeMaxMs(settings),
      ),
      futureMs: least(ANY_TIMESTAMP.name, eitherWay) - CLOCK_SLACK_MS,
    };
  }

  *#recordsOf(letters: readonly DeadLetter[], limits: TopicLimits): Generator<OutputRecord> {
    const now = Date.now();
    const [earliest, latest] = [Math.max(0, now - limits.pastMs), now + limits.futureMs];
    for (const { topic, partition, offset, reason, timestamp: own, body: original } of letters) {
      const headers = {
        "sketchd.reason": reason,
        "sketchd.source": this.#source,
        "sketchd.topic": topic,
        "sketchd.partition": String(partition),
        "sketchd.offset": String(offset),
        "sketchd.timestamp": String(own),
      };
      const timestamp = own === NO_TIMESTAMP || (own >= earliest && own <= latest) ? own : now;
      const body = withHeaders(original, headers);
      const record = body && { partitionHash: partition, timestamp, body };
      if (record && sizeOf([record]) <= limits.bytes) {
        yield record;
        continue;
      }
      const omitted = body
        ? `the record has ${body.length} bytes with its headers, and the topic takes ${limits.bytes}`
        : "the record is damaged";
      const subject = `A dead letter in topic ${this.#client.topic} has only its origin`;
      this.#client.cluster.warn(
        subject,
        `at offset ${offset} of partition ${partition} of topic ${topic}, ${omitted}`,
      );
      yield {
        partitionHash: partition,
        timestamp,
        body: onlyHeaders({ ...headers, "sketchd.omitted": omitted }),
      };
    }
  }
}
