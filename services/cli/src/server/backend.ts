// Opens the ports that the roles run on. Only this file knows whether sketchd runs on Kafka or standalone.
import {
  type DeadLetters,
  type DedupeDefinition,
  type DedupeGroups,
  type DedupePorts,
  type Layout,
  type Log,
  type Logger,
  type MergerGroup,
  type OpenTable,
  type OutputTopic,
  type Owners,
  type Peer,
  type ProcessStall,
  type Source,
  type SourceDefinition,
  type StandbyPorts,
  type Store,
  throttled,
} from "@sketchd/core";
import { decoded } from "@sketchd/formats";
import { connectKafka } from "@sketchd/kafka";
import type { Config } from "@sketchd/runtime";
import { type Disk, openMirrorDisk } from "@sketchd/store";
import type { Lifetime } from "./lifetime.ts";
import { openStandalone, useDisk } from "./standalone-backend.ts";

export interface Backend {
  /** Standalone, the shard count is the catalog's. It is 1 unless a restore has brought Bloom filters from Kafka. */
  readonly layout: Layout;
  readonly dataDir: string;
  readonly deltas: Log;
  /** Identifies the deltas and state topics, and changes when either is recreated. */
  readonly destination: string;
  /** Rejects once an internal topic has been deleted, and returns when `signal` aborts. */
  watchTopics(signal: AbortSignal): Promise<void>;
  readonly catalog: Log;
  /** Whether the tables hold anything. Unset in standalone mode, where they can't outlive the catalog. */
  readonly hasCheckpoints?: () => Promise<boolean>;
  /** The topics of the sources that have sketches, by source name. */
  readonly topics: ReadonlyMap<string, Source>;
  /** Locates each shard's merger. Unset in standalone mode. */
  readonly owners: Owners | undefined;
  readonly peers: ReadonlyMap<string, Peer>;
  /** The consumer groups of each dedupe stage, by stage name. */
  readonly dedupeGroups: ReadonlyMap<string, DedupeGroups>;
  /** What keeps each process from making progress. */
  readonly stalls: () => Promise<ProcessStall[]>;
  /** Resolves with undefined if the source has no dead-letter topic. */
  deadLetters(source: SourceDefinition): Promise<DeadLetters | undefined>;
  /** The topics of the outputs that have one, by output name. */
  outputs(): Promise<ReadonlyMap<string, OutputTopic>>;
  ownership(advertise: string): MergerGroup;
  // On Kafka only these need the data directory, so it is opened on demand.
  tables(): Promise<OpenTable>;
  /** Unset in standalone mode. */
  standbys?(): Promise<StandbyPorts>;
  dedupe(definition: DedupeDefinition): Promise<DedupePorts>;
}

/** A mirror for a table that is only written. */
const NO_MIRROR: Store = {
  get: (keys) => Promise.resolve(keys.map(() => undefined)),
  range: async function* () {},
  write: () => Promise.resolve(),
  clear: () => Promise.resolve(),
};

/** With `hasMirrors` false, tables on Kafka can only be written, and `dataDir` is left alone. */
export async function openBackend(
  config: Config,
  dataDir: string,
  log: Logger,
  lifetime: Lifetime,
  { hasMirrors = true } = {},
): Promise<Backend> {
  if (!config.kafka) return openStandalone(config, dataDir, log, lifetime);

  const kafka = await connectKafka({ ...config.kafka, peers: config.peers }, log);
  lifetime.defer(() => kafka.close());
  let opening: Promise<Disk> | undefined;
  const openedDisk = (): Promise<Disk> => (opening ??= useDisk(openMirrorDisk(dataDir, log), lifetime));
  const mirrors = async (folder: string): Promise<(shard: number) => Store> => {
    if (!hasMirrors) return () => NO_MIRROR;
    const disk = await openedDisk();
    return (shard) => disk.store(`${folder}/${shard}`);
  };
  const topics = new Map<string, Source>();
  for (const { name, topic, format } of new Set(config.sketches.map(({ source }) => source))) {
    if (topic) topics.set(name, await decoded(kafka.source(name, topic), { name, format }, throttled(log)));
  }
  return {
    layout: config.layout,
    dataDir,
    deltas: kafka.deltas,
    catalog: kafka.catalog,
    hasCheckpoints: () => kafka.hasCheckpoints(),
    destination: kafka.destination,
    watchTopics: (signal) => kafka.watchTopics(signal),
    topics,
    owners: kafka.owners,
    deadLetters: async ({ name, deadLetter }) =>
      deadLetter ? kafka.deadLetters(name, deadLetter) : undefined,
    stalls: kafka.stalls([...topics.keys()], config.dedupes, config.outputs, config.layout.region),
    outputs: () => kafka.outputs(config.outputs),
    ownership: (advertise) => kafka.shardOwnership(advertise),
    peers: kafka.peers,
    dedupeGroups: new Map(
      config.dedupes.map((stage) => [stage.name, kafka.dedupeGroups(stage, config.layout.region)]),
    ),
    tables: async () => kafka.tables(await mirrors("mirror")),
    async standbys() {
      const disk = await openedDisk();
      return kafka.standbys((shard) => disk.store(`mirror/${shard}`), disk.store("scratch"));
    },
    async dedupe(stage) {
      const ports = await kafka.dedupe(stage, config.layout.region, await mirrors(`dedupe/${stage.name}`));
      const inputs = new Map<string, Source>();
      for (const [region, source] of ports.inputs)
        inputs.set(region, await decoded(source, stage, throttled(log)));
      return { ...ports, inputs };
    },
  };
}
