// Dedupe processes in one region that read both regions, and the load on them.
import { Mutex, sleep } from "@sketchd/async";
import type { Message } from "kafkajs";
import { apiAt, uniqueName, until } from "../../support/index.ts";
import type { Bundle } from "../bundle.ts";
import { Fleet } from "../fleet.ts";
import type { Order } from "./checker.ts";
import { readOutput, serialOf } from "./output.ts";
import { PARTITIONS, type RecordMaker, REGIONS, type Sent, WITHIN_MS } from "./records.ts";
import type { ConnectedRegions } from "./regions.ts";

export const SHARDS = 4;
const PAUSE_MS = 400;
/** Each poll reads the end of an output again. */
const POLL_MS = 1000;

export interface Size {
  /** Keep this below the shard and partition counts: after a scale-out, each process needs work to reach every trap. */
  processes: number;
  /** Each stage's `order`, by the stage's name. All stages read the same records. */
  orders: Record<string, Order>;
}

export class Stage extends Fleet {
  readonly prefix = uniqueName("faults");
  readonly topic = `${this.prefix}-clicks`;
  readonly config;
  /** How many faults have reserved a process, or are waiting for one. */
  processFaults = 0;
  /** Held by a fault that ends every process. */
  readonly outage = new Mutex();
  readonly #writes = new Mutex();

  constructor(
    readonly regions: ConnectedRegions,
    bundle: Bundle,
    readonly maker: RecordMaker,
    readonly size: Size,
  ) {
    super(bundle);
    const shared = { source: "clicks", key: "id", within: `${WITHIN_MS / 1000}s`, regions: [...REGIONS] };
    this.config = {
      region: "eu",
      kafka: { brokers: regions.eu.brokers, prefix: this.prefix, shards: SHARDS, replicationFactor: 1 },
      peers: { us: { brokers: regions.us.linkBrokers, prefix: this.prefix } },
      sources: { clicks: { topic: this.topic } },
      dedupe: Object.fromEntries(
        Object.entries(size.orders).map(([name, order]) => [
          name,
          { ...shared, order, output: this.output(name) },
        ]),
      ),
    };
  }

  output(name: string): string {
    return `${this.prefix}-${name}`;
  }

  /** The name of the internal topic or consumer group with this suffix, for each stage. */
  internalNames(suffix: string): string[] {
    return Object.keys(this.size.orders).map((name) => `${this.prefix}-dedupe-${name}-${suffix}`);
  }

  async start(): Promise<void> {
    const topics = [{ topic: this.topic, numPartitions: PARTITIONS }];
    for (const { admin } of REGIONS.map((region) => this.regions[region].topics)) {
      await admin.createTopics({ topics, waitForLeaders: false });
      await until(() => admin.fetchTopicOffsets(this.topic), "the source topic");
    }
    const nodes = await Promise.all(Array.from({ length: this.size.processes }, () => this.add("dedupe")));
    for (const node of nodes) node.reserved = false;
    await this.caughtUp();
  }

  /** Writes at a steady rate until `enough` returns true. */
  async load(perSecond: number, enough: () => boolean): Promise<void> {
    const write = () => this.#write(this.maker.batch((perSecond * PAUSE_MS) / 1000));
    while (!enough()) await Promise.all([this.#writes.runExclusive(write), sleep(PAUSE_MS)]);
  }

  /** Pauses the load while it waits, since on a busy machine the backlog would only grow. */
  caughtUp(): Promise<void> {
    return this.#writes.runExclusive(() => this.#passMarkers());
  }

  betweenWrites(work: () => Promise<void>): Promise<void> {
    return this.#writes.runExclusive(work);
  }

  /** Throws if a record was written twice, since the checker assumes that each is in its source once. */
  async requireNoResends(): Promise<void> {
    const ends = await Promise.all(
      REGIONS.map((name) => this.regions[name].topics.admin.fetchTopicOffsets(this.topic)),
    );
    const resent = ends.flat().reduce((sum, { high }) => sum + Number(high), 0) - this.maker.made.length;
    if (resent > 0) throw new Error(`The suite's own producer wrote ${resent} records twice`);
  }

  async idsHeld(name: string): Promise<number> {
    const gauge = `sketchd_dedupe_ids{dedupe="${name}"}`;
    const held = await Promise.all(
      this.running("dedupe").map(({ process }) => apiAt(process.url).metric(gauge)),
    );
    return held.reduce((sum, ids) => sum + (ids || 0), 0);
  }

  /**
   * Sends marker events and waits for them in the outputs. This relies on no status of sketchd's, and doesn't hang if
   * an earlier event was dropped.
   */
  async #passMarkers(): Promise<void> {
    const { admin } = this.regions.eu.topics;
    const ends = new Map<string, number>();
    for (const topic of Object.keys(this.size.orders).map((name) => this.output(name))) {
      const partitions = await until(() => admin.fetchTopicOffsets(topic), `the ends of ${topic}`);
      ends.set(topic, Math.min(...partitions.map(({ high }) => Number(high))));
    }
    const markers = this.maker.markers();
    await this.#write(markers);
    for (const [topic, from] of ends) {
      const through = async () => (await this.#holds(topic, from, markers)) || sleep(POLL_MS);
      await until(through, `new events to reach ${topic}`, 120_000);
    }
  }

  async #holds(topic: string, from: number, records: readonly Sent[]): Promise<boolean> {
    const awaited = new Set(records.map(({ serial }) => serial));
    for await (const record of readOutput(this.regions.eu.brokers, topic, from))
      awaited.delete(serialOf(record));
    return awaited.size === 0;
  }

  /**
   * One request for each partition. kafkajs retries a request by broker, so after leaders have moved it can write
   * one partition's records twice and another's never.
   */
  async #write(records: readonly Sent[]): Promise<void> {
    const writeTo = async (name: Sent["region"]) => {
      for (let index = 0; index < PARTITIONS; index++) {
        const own = records.filter(({ region, partition }) => region === name && partition === index);
        await this.regions[name].topics.send(this.topic, own.map(messageOf));
      }
    };
    await Promise.all(REGIONS.map(writeTo));
  }
}

function messageOf({ partition, key, value, headers, timestamp }: Sent): Message {
  const bytesOf = (text: string | null) => (text === null ? null : Buffer.from(text, "latin1"));
  const byName: Record<string, Buffer[]> = {};
  for (const [name, text] of headers) (byName[name] ??= []).push(bytesOf(text)!);
  return { partition, key: bytesOf(key), value: bytesOf(value), headers: byName, timestamp: `${timestamp}` };
}
