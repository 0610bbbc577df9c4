// Dedupe processes in one region that read both regions, and the load on them.
import { setTimeout as sleep } from "node:timers/promises";
import { Mutex } from "async-mutex";
import type { Message } from "kafkajs";
import { apiAt, uniqueName, until } from "../../support/index.ts";
import type { Bundle } from "../bundle.ts";
import { Fleet, PATIENCE_MS } from "../fleet.ts";
import type { Order } from "./checker.ts";
import { readOutput, serialOf } from "./output.ts";
import { PARTITIONS, type RecordMaker, REGIONS, type Sent, WITHIN_MS } from "./records.ts";
import type { Regions } from "./regions.ts";

export const SHARDS = 4;
/** With one more, each still has a shard and a source partition, and so comes to every trap. */
const PROCESSES = 3;
const PAUSE_MS = 200;

/** Both read the same records. */
export const ORDERS = { ordered: "$key", unordered: false } satisfies Record<string, Order>;
const NAMES = Object.keys(ORDERS);

export class Stage extends Fleet {
  readonly prefix = uniqueName("faults");
  readonly topic = `${this.prefix}-clicks`;
  readonly config;
  readonly #writes = new Mutex();
  readonly #stopped = new AbortController();
  /** For each output, the serial numbers seen in it so far. */
  readonly #seen = NAMES.map(() => new Set<number>());

  constructor(
    readonly regions: Regions,
    bundle: Bundle,
    readonly maker: RecordMaker,
  ) {
    super(bundle);
    const shared = { source: "clicks", key: "id", within: `${WITHIN_MS / 1000}s`, regions: [...REGIONS] };
    this.config = {
      region: "eu",
      kafka: { brokers: regions.eu.brokers, prefix: this.prefix, shards: SHARDS },
      peers: { us: { brokers: regions.us.linkBrokers, prefix: this.prefix } },
      sources: { clicks: { topic: this.topic } },
      dedupe: Object.fromEntries(
        Object.entries(ORDERS).map(([name, order]) => [
          name,
          { ...shared, order, output: this.output(name) },
        ]),
      ),
    };
  }

  output(name: string): string {
    return `${this.prefix}-${name}`;
  }

  async start(): Promise<void> {
    const topics = [{ topic: this.topic, numPartitions: PARTITIONS }];
    for (const { admin } of REGIONS.map((region) => this.regions[region].topics)) {
      await admin.createTopics({ topics, waitForLeaders: false });
      await until(() => admin.fetchTopicOffsets(this.topic), "the source topic");
    }
    const nodes = await Promise.all(Array.from({ length: PROCESSES }, () => this.add("dedupe")));
    for (const node of nodes) node.taken = false;
    for (const [at, name] of NAMES.entries()) {
      await until(() => this.regions.eu.topics.admin.fetchTopicOffsets(this.output(name)), "an output topic");
      this.#follow(name, this.#seen[at]).catch((error) => this.crashes.push(error.message));
    }
    await this.caughtUp();
  }

  /** Writes at a steady rate until `enough` says so. */
  async load(perSecond: number, enough: () => boolean): Promise<void> {
    while (!enough())
      await Promise.all([
        this.#write(() => this.maker.batch((perSecond * PAUSE_MS) / 1000)),
        sleep(PAUSE_MS),
      ]);
  }

  /** It doesn't ask sketchd, and doesn't wait for an event that has been dropped. */
  async caughtUp(): Promise<void> {
    const markers = await this.#write(() => this.maker.markers());
    const through = () => this.#seen.every((seen) => markers.every(({ serial }) => seen.has(serial)));
    await until(through, "new events to reach the outputs", PATIENCE_MS);
  }

  async idsHeld(name: string): Promise<number> {
    const gauge = `sketchd_dedupe_ids{dedupe="${name}"}`;
    const held = await Promise.all(
      this.running("dedupe").map(({ process }) => apiAt(process.url).metric(gauge)),
    );
    return held.reduce((sum, ids) => sum + (ids || 0), 0);
  }

  override async stop(): Promise<void> {
    this.#stopped.abort();
    await super.stop();
  }

  async #follow(name: string, seen: Set<number>): Promise<void> {
    for await (const record of readOutput(this.regions.eu.brokers, this.output(name), this.#stopped.signal))
      seen.add(serialOf(record));
  }

  #write(make: () => Sent[]): Promise<Sent[]> {
    return this.#writes.runExclusive(async () => {
      const records = make();
      const messagesFor = (name: string) => records.filter(({ region }) => region === name).map(messageOf);
      await Promise.all(REGIONS.map((name) => this.regions[name].topics.send(this.topic, messagesFor(name))));
      return records;
    });
  }
}

function messageOf({ partition, key, value, headers, timestamp }: Sent): Message {
  const bytesOf = (text: string | null) => (text === null ? null : Buffer.from(text, "latin1"));
  const byName: Record<string, Buffer[]> = {};
  for (const [name, text] of headers) (byName[name] ??= []).push(bytesOf(text)!);
  return { partition, key: bytesOf(key), value: bytesOf(value), headers: byName, timestamp: `${timestamp}` };
}
