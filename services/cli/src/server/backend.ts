// The one place that knows whether sketchd runs on Kafka or standalone.
import type { Log, Logger, OpenTable, Owners, Ownership, Source } from "@sketchd/core";
import { connectKafka } from "@sketchd/kafka";
import type { Config } from "@sketchd/runtime";
import { localTables, openDisk, openLocalLog, soleOwnership } from "@sketchd/store";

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

/** Registers what to undo at exit. */
export type Defer = (close: () => Promise<void>) => void;

export async function openBackend(
  config: Config,
  dataDir: string,
  log: Logger,
  defer: Defer,
): Promise<Backend> {
  if (!config.kafka) {
    const disk = await openDisk(dataDir);
    defer(() => disk.close());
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
  defer(() => kafka.close());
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
      const disk = await openDisk(dataDir);
      defer(() => disk.close());
      return kafka.tables((shard) => disk.store(`mirror/${shard}`));
    },
  };
}
