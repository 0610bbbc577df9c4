import { discard, faultPoint, type Position } from "@sketchd/core";
import { type Client, existingIn, leaderOf, REQUEST_TIMEOUT_MS } from "../client/client.ts";
import { kafkaErrorOf } from "../client/errors.ts";
import type { Address, Producer } from "../client/messages.ts";
import { produceOne } from "../client/produce.ts";
import { seal, type UnsealedBatch } from "../records/encode.ts";

/** The timeout can be long, because nobody waits for it: the next owner aborts what a dead one left open. */
const TRANSACTION_TIMEOUT_MS = 5 * 60_000;
const STEP_WITHIN_MS = 10_000;
/** EndTxn gets one attempt, and giving up costs a restore, so it waits as long as all attempts of another step. */
const END_TIMEOUT_MS = STEP_WITHIN_MS + REQUEST_TIMEOUT_MS;
const SEQUENCE_WRAP = 2 ** 31;

/** A request with no response is repeated too. An error without `canRetry` ends the transaction, or means fencing. */
const mayRepeat = (error: unknown): boolean => kafkaErrorOf(error)?.canRetry ?? true;

/** Records for one partition of the client's topic. */
export interface PartitionWrite {
  readonly client: Client;
  readonly partition: number;
  readonly batches: Iterable<UnsealedBatch>;
}

/** A transactional producer that never renews its epoch, so that it stays fenced once it has been. */
export class TransactionalProducer {
  readonly #producer: Producer;
  /** By topic and partition. */
  readonly #sequences = new Map<string, number>();

  /**
   * Fences the previous holder of the transactional id. Kafka rejects InitProducerId until that holder's
   * last transaction has its marker in the log, so afterwards all of its commits are below the high watermark.
   */
  static async fence(
    client: Client,
    transactionalId: string,
    transactionTimeout = TRANSACTION_TIMEOUT_MS,
  ): Promise<TransactionalProducer> {
    const { producerId, producerEpoch } = await client.send(
      await client.coordinator("transaction", transactionalId),
      "InitProducerId",
      { transactionalId, transactionTimeout },
    );
    return new TransactionalProducer({ transactionalId, producerId, producerEpoch });
  }

  private constructor(producer: Producer) {
    this.#producer = producer;
  }

  /** Resolves with the position after the last row. After a failure, this producer must not be used again. */
  async commit(topicId: string, rows: PartitionWrite, output: readonly PartitionWrite[]): Promise<Position> {
    await this.#begin(rows, [[rows], output]);
    const [next] = await Promise.all([
      this.#send(rows).then((offset) => retryStep(rows, () => positionOf(rows, offset))),
      ...output.map((each) => this.#send(each)),
    ]);
    // Produce takes the topic's name, not its id. In a recreated topic, these rows would pass for the whole table.
    if (next.topicId !== topicId) throw new Error(`topic ${rows.client.topic} was deleted and created again`);

    faultPoint("within a checkpoint");
    await this.#end(rows);
    return next;
  }

  /** Commits records of one topic, with no rows. After a failure, this producer must not be used again. */
  async append(writes: readonly PartitionWrite[]): Promise<void> {
    const [first] = writes;
    if (!first) return;
    await this.#begin(first, [writes]);
    await Promise.all(writes.map((each) => this.#send(each)));
    await this.#end(first);
  }

  async #begin(first: PartitionWrite, byTopic: readonly (readonly PartitionWrite[])[]): Promise<void> {
    const topics = byTopic.flatMap((writes) =>
      writes[0] ? { topic: writes[0].client.topic, partitions: writes.map((each) => each.partition) } : [],
    );
    await retryStep(first, async () =>
      first.client.send(await this.#coordinator(first), "AddPartitionsToTxn", { ...this.#producer, topics }),
    );
  }

  /** An EndTxn with no response is never repeated: the first could arrive late and commit half the next transaction. */
  async #end(first: PartitionWrite): Promise<void> {
    const request = { ...this.#producer, transactionResult: true };
    await retryStep(
      first,
      async () => first.client.send(await this.#coordinator(first), "EndTxn", request, END_TIMEOUT_MS),
      (error) => kafkaErrorOf(error)?.canRetry ?? false,
    );
  }

  #coordinator({ client }: PartitionWrite): Promise<Address> {
    return client.coordinator("transaction", this.#producer.transactionalId);
  }

  async #send(write: PartitionWrite): Promise<number> {
    const { client, partition } = write;
    const { transactionalId } = this.#producer;
    const name = `${client.topic} ${partition}`;
    let next = 0;
    for (const batch of write.batches) {
      // One batch is in flight at a time, and a retry keeps its sequence number, so the broker drops duplicates.
      const sequence = this.#sequences.get(name) ?? 0;
      const bytes = seal(batch, { ...this.#producer, sequence });
      next = await retryStep(write, () => produceOne(client, { partition, bytes }, transactionalId));
      next += batch.count;
      this.#sequences.set(name, (sequence + batch.count) % SEQUENCE_WRAP);
      discard(bytes);
    }
    return next;
  }
}

/** Gets the leader epoch from the leader itself, since an epoch from before the write would look like a truncation. */
async function positionOf({ client, partition }: PartitionWrite, offset: number): Promise<Position> {
  const metadata = await client.send(await client.leader(partition), "Metadata", { topics: [client.topic] });
  const topic = existingIn(metadata).get(client.topic);
  if (!topic) throw new Error("the topic does not exist");
  const { topicId, epoch } = leaderOf(topic, partition);
  return { topicId, partition, offset, epoch };
}

function retryStep<Result>(
  { client, partition }: PartitionWrite,
  attempt: () => Promise<Result>,
  retryIf = mayRepeat,
): Promise<Result> {
  const what = `commit to partition ${partition} of topic ${client.topic}`;
  return client.retry(what, attempt, { withinMs: STEP_WITHIN_MS, retryIf });
}
