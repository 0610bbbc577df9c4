// One installation of sketchd's workers, mergers and query processes.
import { apiAt, uniqueName } from "../support/index.ts";
import type { Brokers } from "./brokers.ts";
import type { Bundle } from "./bundle.ts";
import { SKETCHES } from "./events.ts";
import { Fleet } from "./fleet.ts";
import type { Random } from "./random.ts";

export const PARTITIONS = 4;

export type Size = Record<"worker" | "merger" | "query" | "shards", number>;

export class Cluster extends Fleet {
  readonly prefix = uniqueName("faults");
  readonly topic = `${this.prefix}-clicks`;
  readonly config;

  constructor(
    readonly brokers: Brokers,
    bundle: Bundle,
    readonly size: Size,
  ) {
    super(bundle);
    this.config = {
      kafka: {
        brokers: brokers.addresses,
        prefix: this.prefix,
        shards: size.shards,
        replicationFactor: brokers.addresses.length,
      },
      sources: { clicks: { topic: this.topic, time: "ts" } },
      sketches: SKETCHES,
    };
  }

  async start(): Promise<void> {
    const topics = [{ topic: this.topic, numPartitions: PARTITIONS }];
    await this.brokers.ask("the source topic", async (admin) => {
      await admin.createTopics({ topics, waitForLeaders: false });
      return admin.fetchTopicOffsets(this.topic);
    });
    const roles = (["merger", "worker", "query"] as const).flatMap((role) =>
      Array(this.size[role]).fill(role),
    );
    for (const node of await Promise.all(roles.map((role) => this.add(role)))) node.taken = false;
    await this.caughtUp();
  }

  /** Of a query process, which may be down. */
  url(random?: Random): string {
    const queries = this.nodes.filter(({ role }) => role === "query");
    return `http://127.0.0.1:${(random?.pick(queries) ?? queries[0]).port}`;
  }

  caughtUp(): Promise<void> {
    return apiAt(this.url()).caughtUp(60_000);
  }

  /** Leaves the mergers with nothing but Kafka. */
  async wipeMergers(): Promise<void> {
    const mergers = this.running("merger");
    await Promise.all(mergers.map((node) => node.stop()));
    for (const node of mergers) node.wipe();
    await Promise.all(mergers.map((node) => node.start()));
    await this.caughtUp();
  }
}
