// Dedupe processes in one region that read both regions, and the load on them.
import { setTimeout as sleep } from "node:timers/promises";
import { Mutex } from "@sketchd/async";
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
  /** Fewer than shards and source partitions: with one more, each must still have work, to come to every trap. */
  processes: number;
  /** By the name of the dedupe. All read the same records. */
  orders: Record<string, Order>;
}

export class Stage extends Fleet {
  readonly prefix = uniqueName("faults");
  readonly topic = `${this.prefix}-clicks`;
  readonly config;
  /** How many faults have a process, or are waiting for one. */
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

  /** The name of one of each dedupe's topics or groups. */
  inner(suffix: string): string[] {
    return Object.keys(this.size.orders).map((name) => `${this.prefix}-dedupe-${name}-${suffix}`);
  }

  async start(): Promise<void> {
    const topics = [{ topic: this.topic, numPartitions: PARTITIONS }];
    for (const { admin } of REGIONS.map((region) => this.regions[region].topics)) {
      await admin.createTopics({ topics, waitForLeaders: false });
      await until(() => admin.fetchTopicOffsets(this.topic), "the source topic");
    }
    const nodes = await Promise.all(Array.from({ length: this.size.processes }, () => this.add("dedupe")));
    for (const node of nodes) node.taken = false;
    await this.caughtUp();
  }

  /** Writes at a steady rate until `enough` says so. */
  async load(perSecond: number, enough: () => boolean): Promise<void> {
    const write = () => this.#write(this.maker.batch((perSecond * PAUSE_MS) / 1000));
    while (!enough()) await Promise.all([this.#writes.runExclusive(write), sleep(PAUSE_MS)]);
  }

  /** The load waits meanwhile: on a busy machine its backlog would only grow. */
  caughtUp(): Promise<void> {
    return this.#writes.runExclusive(() => this.#passMarkers());
  }

  betweenWrites(work: () => Promise<void>): Promise<void> {
    return this.#writes.runExclusive(work);
  }

  /** The checker takes each record to be in a source once. */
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

  /** It doesn't ask sketchd, and doesn't wait for an event that has been dropped. */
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

  async #write(records: readonly Sent[]): Promise<void> {
    const messagesFor = (name: string) => records.filter(({ region }) => region === name).map(messageOf);
    await Promise.all(REGIONS.map((name) => this.regions[name].topics.send(this.topic, messagesFor(name))));
  }
}

function messageOf({ partition, key, value, headers, timestamp }: Sent): Message {
  const bytesOf = (text: string | null) => (text === null ? null : Buffer.from(text, "latin1"));
  const byName: Record<string, Buffer[]> = {};
  for (const [name, text] of headers) (byName[name] ??= []).push(bytesOf(text)!);
  return { partition, key: bytesOf(key), value: bytesOf(value), headers: byName, timestamp: `${timestamp}` };
}
