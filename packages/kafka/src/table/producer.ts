import { discard, faultPoint, type Position } from "@sketchd/core";
import { type Client, leaderOf } from "../client/client.ts";
import { check, refusalOf } from "../client/errors.ts";
import type { Address, Producer } from "../client/messages.ts";
import { type Draft, seal } from "../records/encode.ts";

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

/** Records for one partition of the client's topic. */
export interface Delivery {
  readonly client: Client;
  readonly partition: number;
  readonly drafts: Iterable<Draft>;
}

/** Writes in transactions, under the one epoch that it was born with. */
export class TransactionalProducer {
  readonly #producer: Producer;
  /** By topic and partition. */
  readonly #sequences = new Map<string, number>();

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
    return new TransactionalProducer({ transactionalId, producerId, producerEpoch });
  }

  private constructor(producer: Producer) {
    this.#producer = producer;
  }

  /** Resolves with the position after the last of the rows. After a rejection this producer must not be used again. */
  async commit(topicId: string, rows: Delivery, output: readonly Delivery[]): Promise<Position> {
    const producer = this.#producer;
    const { client } = rows;
    const coordinator = (): Promise<Address> => client.coordinator("transaction", producer.transactionalId);

    const topics = [{ topic: client.topic, partitions: [rows.partition] }];
    if (output[0])
      topics.push({ topic: output[0].client.topic, partitions: output.map((each) => each.partition) });
    await step(rows, async () =>
      client.send(await coordinator(), "AddPartitionsToTxn", { ...producer, topics }),
    );

    const [next] = await Promise.all([
      this.#deliver(rows).then((offset) => step(rows, () => positionOf(rows, offset))),
      ...output.map((each) => this.#deliver(each)),
    ]);
    // Produce names the topic, not its id. In a new topic, these rows would pass for the whole table.
    if (next.topicId !== topicId) throw new Error(`topic ${client.topic} was deleted and created again`);

    faultPoint("within a checkpoint");
    // Never repeated if it went unanswered: the first copy could arrive late, and commit half of the next one.
    await step(
      rows,
      async () => client.send(await coordinator(), "EndTxn", { ...producer, transactionResult: true }),
      (error) => PASSING.test(refusalOf(error) ?? ""),
    );
    return next;
  }

  async #deliver(delivery: Delivery): Promise<number> {
    const name = `${delivery.client.topic} ${delivery.partition}`;
    let next = 0;
    for (const draft of delivery.drafts) {
      // One at a time, and a repeat has the same sequence number, so the broker drops a second copy.
      const sequence = this.#sequences.get(name) ?? 0;
      const bytes = seal(draft, { ...this.#producer, sequence });
      next = (await step(delivery, () => this.#produce(delivery, bytes))) + draft.count;
      this.#sequences.set(name, (sequence + draft.count) % SEQUENCE_WRAP);
      discard(bytes);
    }
    return next;
  }

  async #produce({ client, partition }: Delivery, bytes: Buffer): Promise<number> {
    const { topics } = await client.send(await client.leader(partition), "Produce", {
      transactionalId: this.#producer.transactionalId,
      topic: client.topic,
      batches: [{ partition, bytes }],
    });
    const receipt = topics[0]?.partitions[0];
    if (!receipt) throw new Error("the broker left the partition out of its answer");
    check(receipt.errorCode);
    return Number(receipt.baseOffset);
  }
}

/** Asks the leader itself, since an epoch from before the write would later look like a truncation. */
async function positionOf({ client, partition }: Delivery, offset: number): Promise<Position> {
  const { topic } = await client.send(await client.leader(partition), "Metadata", { topic: client.topic });
  if (!topic) throw new Error("the topic does not exist");
  const { topicId, epoch } = leaderOf(topic, partition);
  return { topicId, partition, offset, epoch };
}

function step<Result>(
  { client, partition }: Delivery,
  attempt: () => Promise<Result>,
  when = mayRepeat,
): Promise<Result> {
  const what = `commit to partition ${partition} of topic ${client.topic}`;
  return client.retry(what, attempt, { withinMs: STEP_WITHIN_MS, when });
}
