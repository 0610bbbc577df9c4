import { aborted } from "@sketchd/async";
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
import { draftBatches, type NewRecord } from "../records/encode.ts";
import { OFFSET_KEY } from "./history.ts";
import { measure, type MirrorPosition, restore, type StateTopic, writeMirror } from "./mirror.ts";
import { Output } from "./output.ts";
import { TransactionalProducer } from "./producer.ts";

/** Rows begin with a letter, and the mirror's own key sorts before them. */
const FIRST_ROW_KEY = "A";

/** The one recovery path: for a shard just gained, and after any commit that failed. */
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
    await Promise.race([lease.confirm(), aborted(client.closed)]);
    if (client.closed.aborted) throw new SketchdError("unavailable", `Can't ${what}: it is being given up`);
  };

  try {
    // Confirmed before every attempt, so that a former owner doesn't fence the present one.
    const producer = await client.retry(`take over a partition of topic ${topic}`, async () => {
      await confirm();
      return TransactionalProducer.fence(client, partition);
    });
    const extent = await client.retry(`find the end of topic ${topic}`, () =>
      measure(client, state, partition, mirror),
    );
    // A pause after that check may have let it do so all the same. If the shard is still ours now, any later
    // owner fences after we did, and wins.
    await confirm();
    const position = await restore(client, extent, mirror);
    // What a later owner wrote during a long restore may have been read in part.
    await confirm();
    // A client that outlives the lease's signal, for the last checkpoint of a hand-over.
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
    this.#output =
      outputTopic === undefined
        ? undefined
        : new Output(new Client(client.cluster, outputTopic, client.closed));
    this.#producer = producer;
    this.#mirror = mirror;
    this.#position = position;
  }

  get position(): Position {
    return this.#position.input;
  }

  async get(keys: readonly string[]): Promise<(Uint8Array | undefined)[]> {
    this.#checkOpen();
    return this.#mirror.get(keys);
  }

  async *range(from: string, to: string): AsyncGenerator<readonly Entry[]> {
    this.#checkOpen();
    yield* this.#mirror.range(from < FIRST_ROW_KEY ? FIRST_ROW_KEY : from, to);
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
      const rows = {
        client: this.#client,
        partition,
        drafts: draftBatches(recordsFor(changes, input)),
      };
      const deliveries = output.length === 0 ? [] : await this.#output!.spread(output);
      faultPoint("before a checkpoint", input.offset !== this.position.offset);
      const state = await this.#producer.commit(topicId, rows, deliveries);
      const position = { state, input, syncedAt };
      faultPoint("before the mirror");
      await writeMirror(this.#mirror, changes, position);
      this.#position = position;
    } catch (error) {
      // Kafka may hold the commit while the mirror doesn't. Only opening again can tell.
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
