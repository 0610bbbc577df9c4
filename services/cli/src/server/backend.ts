// The one place that knows whether sketchd runs on Kafka or standalone.
import type { Log, Logger, OpenTable, Owners, Ownership, Source } from "@sketchd/core";
import { connectKafka } from "@sketchd/kafka";
import type { Config } from "@sketchd/runtime";
import { type Disk, localTables, openDisk, openLocalLog, soleOwnership } from "@sketchd/store";
import type { Lifetime } from "./lifetime.ts";

export interface Backend {
  readonly deltas: Log;
  readonly catalog: Log;
  /** The topics of the sources that have sketches, by source name. */
  readonly topics: ReadonlyMap<string, Source>;
  /** Unset where this process is the only one. */
  readonly owners: Owners | undefined;
  ownership(advertise: string): Ownership;
  /** Only a merger needs the disk on Kafka, so it is opened on demand. */
  tables(): Promise<OpenTable>;
}

export async function openBackend(
  config: Config,
  dataDir: string,
  log: Logger,
  lifetime: Lifetime,
): Promise<Backend> {
  if (!config.kafka) {
    const disk = await useDisk(dataDir, lifetime);
    for (const { name, topic } of config.sources) {
      if (topic)
        log.warn({ source: name, topic }, "with no kafka section, this source takes only HTTP posts");
    }
    return {
      deltas: await openLocalLog(disk.store("deltas")),
      catalog: await openLocalLog(disk.store("catalog")),
      topics: new Map(),
      owners: undefined,
      ownership: () => soleOwnership(config.layout.shards),
      tables: () => Promise.resolve(localTables((shard) => disk.store(`table/${shard}`))),
    };
  }

  const kafka = await connectKafka(config.kafka, log);
  lifetime.defer(() => kafka.close());
  const topics = new Map<string, Source>();
  for (const { name, topic } of new Set(config.sketches.map(({ source }) => source))) {
    if (topic) topics.set(name, kafka.source(name, topic));
  }
  return {
    deltas: kafka.deltas,
    catalog: kafka.catalog,
    topics,
    owners: kafka.owners,
    ownership: (advertise) => kafka.shardOwnership(advertise),
    async tables() {
      const disk = await useDisk(dataDir, lifetime);
      return kafka.tables((shard) => disk.store(`mirror/${shard}`));
    },
  };
}

async function useDisk(dataDir: string, lifetime: Lifetime): Promise<Disk> {
  const disk = await openDisk(dataDir);
  lifetime.defer(() => disk.close());
  // A merger that stayed would keep shards that it can't serve from those who can.
  disk.failed.addEventListener("abort", () => lifetime.fail(disk.failed.reason));
  return disk;
}
