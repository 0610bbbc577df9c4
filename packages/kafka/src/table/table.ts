import { unlessAborted } from "@sketchd/async";
import {
  type Change,
  type Entry,
  faultPoint,
  FORMAT_VERSION,
  hasCode,
  type LazyList,
  type Lease,
  messageOf,
  type OutputRecord,
  type OutputTable,
  type Position,
  SketchdError,
  type Store,
} from "@sketchd/core";
import { pb } from "@sketchd/proto";
import { Client } from "../client/client.ts";
import type { Cluster } from "../client/cluster.ts";
import { type NewRecord, unsealedBatches } from "../records/encode.ts";
import { OFFSET_KEY } from "./changelog.ts";
import {
  type MirrorPosition,
  planRestore,
  restore,
  type StateTopic,
  tableRange,
  writeMirror,
} from "./mirror.ts";
import { Output } from "./output.ts";
import { TransactionalProducer } from "./producer.ts";

/** Fences the previous owner and restores the mirror, both for a newly assigned shard and after a failed commit. */
export async function openTable(
  cluster: Cluster,
  state: StateTopic,
  lease: Lease,
  mirror: Store,
  outputTopic?: string,
): Promise<OutputTable> {
  const [{ partition }, { name: topic }] = [lease, state];
  const what = `open shard ${partition}`;
  const client = new Client(cluster, topic, lease.signal);
  const confirm = async (): Promise<void> => {
    await unlessAborted(lease.confirm(), client.closed);
    if (client.closed.aborted) throw new SketchdError("unavailable", `Can't ${what}: it is being given up`);
  };

  try {
    // The lease is confirmed before every attempt, so that a former owner doesn't fence the current one.
    const producer = await client.retry(`take over a partition of topic ${topic}`, async () => {
      await confirm();
      return TransactionalProducer.fence(client, `${topic}-${partition}`);
    });
    const plan = await client.retry(`find the end of topic ${topic}`, () =>
      planRestore(client, state, partition, mirror),
    );
    // A pause after that check could still let a former owner fence the current one. If the lease still holds now, any
    // later owner fences after we did, and wins.
    await confirm();
    const position = await restore(client, plan, mirror);
    // During a long restore, we may have read part of what a later owner wrote.
    await confirm();
    // The table's client outlives the lease's signal, so that it can commit a last checkpoint during a handover.
    return new KafkaTable(new Client(cluster, topic), producer, mirror, position, outputTopic);
  } catch (error) {
    throw hasCode(error, "unreadable") ? error : unavailable(what, error);
  } finally {
    client.close();
  }
}

class KafkaTable implements OutputTable {
  readonly #client: Client;
  readonly #output: Output | undefined;
  readonly #producer: TransactionalProducer;
  readonly #mirror: Store;
  #position: MirrorPosition;
  #committing: Promise<unknown> = Promise.resolve();

  constructor(
    client: Client,
    producer: TransactionalProducer,
    mirror: Store,
    position: MirrorPosition,
    outputTopic?: string,
  ) {
    this.#client = client;
    if (outputTopic) this.#output = new Output(new Client(client.cluster, outputTopic, client.closed));
    this.#producer = producer;
    this.#mirror = mirror;
    this.#position = position;
  }

  get position(): Position {
    return this.#position.input;
  }

  get revision(): number {
    return this.#position.revision;
  }

  async get(keys: readonly string[]): Promise<(Uint8Array | undefined)[]> {
    this.#checkOpen();
    return this.#mirror.get(keys);
  }

  async *range(from: string, to: string): AsyncGenerator<readonly Entry[]> {
    this.#checkOpen();
    yield* tableRange(this.#mirror, from, to);
  }

  commit(changes: LazyList<Change>, input: Position, output: LazyList<OutputRecord> = []): Promise<void> {
    const committed = this.#commit(changes, input, output);
    this.#committing = committed.catch(() => {});
    return committed;
  }

  async close(): Promise<void> {
    this.#client.close();
    // The mirror may be opened again as soon as this resolves.
    await this.#committing;
  }

  async #commit(changes: LazyList<Change>, input: Position, output: LazyList<OutputRecord>): Promise<void> {
    this.#checkOpen();
    try {
      const syncedAt = Date.now();
      const { topicId, partition } = this.#position.state;
      const rows = { client: this.#client, partition, batches: unsealedBatches(recordsFor(changes, input)) };
      const outputWrites = output.length === 0 ? [] : await this.#output!.partition(output);
      faultPoint("before a checkpoint", input.offset !== this.position.offset);
      const state = await this.#producer.commit(topicId, rows, outputWrites);
      const position = { state, input, syncedAt, revision: state.offset, isPartial: false };
      faultPoint("before the mirror");
      await writeMirror(this.#mirror, changes, position);
      this.#position = position;
    } catch (error) {
      // Kafka may have the commit while the mirror doesn't. Only reopening the table can tell.
      this.#client.close();
      throw unavailable(`checkpoint shard ${this.#position.state.partition}`, error);
    }
  }

  #checkOpen(): void {
    if (!this.#client.closed.aborted) return;
    throw new SketchdError("unavailable", `The table of shard ${this.#position.state.partition} is closed`);
  }
}

function* recordsFor(changes: Iterable<Change>, position: Position): Generator<NewRecord> {
  for (const [key, value] of changes) yield { key, value };
  const value = pb.TableOffset.encode({ version: FORMAT_VERSION, position }).finish();
  yield { key: OFFSET_KEY, value };
}

function unavailable(what: string, cause: unknown): SketchdError {
  if (hasCode(cause, "unavailable")) return cause;
  return new SketchdError("unavailable", `Can't ${what}: ${messageOf(cause)}`, { cause });
}
