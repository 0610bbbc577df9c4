import type { Client } from "../client/client.ts";
import { check, refusalOf } from "../client/kafkajs.ts";
import type { Address, Producer } from "../client/messages.ts";
import { encodeBatch, intoBatches, type NewRecord } from "../records/encode.ts";

/** Generous, because nobody waits for it: the next owner aborts what a dead one left open. */
const TRANSACTION_TIMEOUT_MS = 5 * 60_000;
const STEP_WITHIN_MS = 10_000;
const SEQUENCE_WRAP = 2 ** 31;

/** Refusals that leave the transaction as it was. Any other means that it is over, or that we are fenced. */
const PASSING =
  /CONCURRENT_TRANSACTIONS|COORDINATOR_NOT_AVAILABLE|NOT_COORDINATOR|LOAD_IN_PROGRESS|NOT_LEADER|NOT_ENOUGH_REPLICAS|REQUEST_TIMED_OUT|NETWORK_EXCEPTION/;

function mayRepeat(error: unknown): boolean {
  const refusal = refusalOf(error);
  return refusal === undefined || PASSING.test(refusal);
}

/** Writes one partition in transactions, under the one epoch that it was born with. */
export class TransactionalProducer {
  readonly #partition: number;
  readonly #producer: Producer;
  #sequence = 0;

  /**
   * Takes the partition's transactional id from whoever had it. Kafka refuses until their last transaction has
   * its marker in the log, so once this resolves, all that they will ever commit is below the high watermark.
   */
  static async fence(client: Client, partition: number): Promise<TransactionalProducer> {
    const transactionalId = `${client.topic}-${partition}`;
    const { producerId, producerEpoch } = await client.send(
      await client.coordinator("transaction", transactionalId),
      "InitProducerId",
      { transactionalId, transactionTimeout: TRANSACTION_TIMEOUT_MS },
    );
    return new TransactionalProducer(partition, { transactionalId, producerId, producerEpoch });
  }

  private constructor(partition: number, producer: Producer) {
    this.#partition = partition;
    this.#producer = producer;
  }

  /** Resolves with the offset after the last record. After a rejection this producer must not be used again. */
  async commit(client: Client, records: Iterable<NewRecord>): Promise<number> {
    const producer = this.#producer;
    const what = `commit to partition ${this.#partition} of topic ${client.topic}`;
    const step = <Result>(attempt: () => Promise<Result>, when = mayRepeat): Promise<Result> =>
      client.retry(what, attempt, { withinMs: STEP_WITHIN_MS, when });
    const coordinator = (): Promise<Address> => client.coordinator("transaction", producer.transactionalId);

    await step(async () =>
      client.send(await coordinator(), "AddPartitionsToTxn", {
        ...producer,
        topics: [{ topic: client.topic, partitions: [this.#partition] }],
      }),
    );

    let next = 0;
    for (const batch of intoBatches(records)) {
      // One at a time, and a repeat has the same sequence number, so the broker drops a second copy.
      const bytes = encodeBatch(batch, { ...producer, sequence: this.#sequence });
      next = (await step(() => this.#produce(client, bytes))) + batch.length;
      this.#sequence = (this.#sequence + batch.length) % SEQUENCE_WRAP;
    }

    // Never repeated if it went unanswered: the first copy could arrive late, and commit half of the next one.
    await step(
      async () => client.send(await coordinator(), "EndTxn", { ...producer, transactionResult: true }),
      (error) => PASSING.test(refusalOf(error) ?? ""),
    );
    return next;
  }

  async #produce(client: Client, bytes: Buffer): Promise<number> {
    const { topics } = await client.send(await client.leader(this.#partition), "Produce", {
      transactionalId: this.#producer.transactionalId,
      topic: client.topic,
      batches: [{ partition: this.#partition, bytes }],
    });
    const receipt = topics[0]?.partitions[0];
    if (!receipt) throw new Error("the broker left the partition out of its answer");
    check(receipt.errorCode);
    return Number(receipt.baseOffset);
  }
}
