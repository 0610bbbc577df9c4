import { type DeadLetter, type DeadLetters, listAt, type OutputRecord } from "@sketchd/core";
import { Client } from "./client/client.ts";
import type { Cluster } from "./client/cluster.ts";
import { check, reasonOf } from "./client/errors.ts";
import { BATCH_BYTES, encodeBatch, intoBatches, sizeOf } from "./records/encode.ts";
import { onlyHeaders, withHeaders } from "./records/headers.ts";
import { AT } from "./records/layout.ts";
import { keptAgeMaxMs } from "./retention.ts";
import { PASSING_BYTES_MAX, settingsOf } from "./topics.ts";

const NO_TIMESTAMP = -1;
/** The broker judges a timestamp by its own clock, a little later. */
const CLOCK_SLACK_MS = 60_000;

interface Origin {
  readonly source: string;
  readonly topic: string;
}

/** What the topic takes. One that its user made may take less than the source's topic did. */
interface Allowance {
  readonly bytes: number;
  readonly pastMs: number;
  readonly futureMs: number;
}

/** A record that the topic would refuse is made to fit, since it would otherwise hold up its partition for good. */
export class KafkaDeadLetters implements DeadLetters {
  readonly #client: Client;
  readonly #origin: Origin;
  readonly #ensureTopic: () => Promise<unknown>;
  #allowance: Allowance | undefined;

  constructor(cluster: Cluster, topic: string, origin: Origin, ensureTopic: () => Promise<unknown>) {
    this.#client = new Client(cluster, topic);
    this.#origin = origin;
    this.#ensureTopic = ensureTopic;
  }

  async send(letters: readonly DeadLetter[], signal: AbortSignal): Promise<void> {
    const byOrigin = new Map<number, DeadLetter[]>();
    for (const letter of letters) listAt(byOrigin, letter.partition).push(letter);
    const what = `write dead letters to topic ${this.#client.topic}, which holds up source ${this.#origin.source}`;
    for (const [partition, own] of byOrigin) {
      // A batch at a time, so that one which keeps failing doesn't repeat those before it.
      for (let sent = 0; sent < own.length;) {
        const attempt = (): Promise<number> =>
          this.#sendBatch(partition, own.slice(sent)).catch((cause: unknown) => {
            // The topic may be gone, or changed. Whatever is wrong, an operator can mend it while this waits.
            this.#allowance = undefined;
            throw new Error(reasonOf(cause), { cause });
          });
        sent += await this.#client.retry(what, attempt, { when: () => !signal.aborted });
      }
    }
  }

  /** Sends as many as fit a batch, and tells how many. */
  async #sendBatch(origin: number, letters: readonly DeadLetter[]): Promise<number> {
    const client = this.#client;
    const allowance = (this.#allowance ??= await this.#lookUp());
    const partition = origin % (await client.describe()).leaders.length;
    const batchBytes = Math.min(allowance.bytes, BATCH_BYTES);
    const [batch = []] = intoBatches(this.#recordsOf(letters, allowance), undefined, batchBytes);
    const { topics } = await client.send(await client.leader(partition), "Produce", {
      transactionalId: null,
      topic: client.topic,
      batches: [{ partition, bytes: encodeBatch(batch) }],
    });
    const receipt = topics[0]?.partitions[0];
    if (!receipt) throw new Error("the broker left the partition out of its answer");
    check(receipt.errorCode);
    return batch.length;
  }

  async #lookUp(): Promise<Allowance> {
    if (!(await this.#client.find())) await this.#ensureTopic();
    const settings = await settingsOf(this.#client);
    const least = (...names: string[]): number =>
      Math.min(...names.map((name) => Number(settings[name] ?? Infinity)));
    const eitherWay = "message.timestamp.difference.max.ms";
    return {
      bytes: Math.min(least("max.message.bytes", "segment.bytes"), PASSING_BYTES_MAX) - AT.records,
      pastMs: Math.min(
        least("message.timestamp.before.max.ms", eitherWay) - CLOCK_SLACK_MS,
        keptAgeMaxMs(settings),
      ),
      futureMs: least("message.timestamp.after.max.ms", eitherWay) - CLOCK_SLACK_MS,
    };
  }

  *#recordsOf(letters: readonly DeadLetter[], allowance: Allowance): Generator<OutputRecord> {
    const now = Date.now();
    const [earliest, latest] = [Math.max(0, now - allowance.pastMs), now + allowance.futureMs];
    for (const { partition, offset, reason, timestamp: own, body: original } of letters) {
      const headers = {
        "sketchd.reason": reason,
        "sketchd.source": this.#origin.source,
        "sketchd.topic": this.#origin.topic,
        "sketchd.partition": String(partition),
        "sketchd.offset": String(offset),
        "sketchd.timestamp": String(own),
      };
      const timestamp = own === NO_TIMESTAMP || (own >= earliest && own <= latest) ? own : now;
      const body = withHeaders(original, headers);
      const record = body && { spread: partition, timestamp, body };
      if (record && sizeOf([record]) <= allowance.bytes) {
        yield record;
        continue;
      }
      const omitted = body
        ? `the record has ${body.length} bytes with its headers, and the topic takes ${allowance.bytes}`
        : "the record is damaged";
      const subject = `A dead letter in topic ${this.#client.topic} has only its origin`;
      this.#client.cluster.warn(subject, `at offset ${offset} of partition ${partition}, ${omitted}`);
      yield { spread: partition, timestamp, body: onlyHeaders({ ...headers, "sketchd.omitted": omitted }) };
    }
  }
}
