import { createHash } from "node:crypto";
import {
  type DeadLetters,
  type DedupeDefinition,
  type DedupeGroups,
  type DedupePorts,
  type Log,
  type Logger,
  type LogReader,
  type MergerGroup,
  messageOf,
  type OpenTable,
  type OutputDefinition,
  type OutputTopic,
  type Owners,
  type Peer,
  type ProcessStall,
  SketchdError,
  type SnapshotStore,
  type Source,
  type StandbyPorts,
  type Store,
  type Topics,
} from "@sketchd/core";
import { requireAcls, toRead, toRunOutput, toUse } from "./acls.ts";
import { Client, existingIn, SHORT_RETRY } from "./client/client.ts";
import { Cluster } from "./client/cluster.ts";
import { BrokerMismatch, KafkaError } from "./client/errors.ts";
import type { Address } from "./client/messages.ts";
import { KafkaDeadLetters } from "./dead-letters.ts";
import { MergerMember } from "./group/merger-member.ts";
import { GROUPS } from "./group/names.ts";
import { groupOwners } from "./group/owners.ts";
import { stallsIn } from "./group/stalls.ts";
import { KafkaLog } from "./log.ts";
import { KafkaOutputTopic } from "./output-topic.ts";
import { kafkaPeer, replayIfExists } from "./peer.ts";
import type { ClusterLocation, KafkaSettings } from "./settings.ts";
import { KafkaSource } from "./source/source.ts";
import { followTable } from "./table/follow.ts";
import { requireMirrorOf, snapshotOfTable, type StateTopic } from "./table/mirror.ts";
import { openTable } from "./table/table.ts";
import { watchTopicIds } from "./topic-ids.ts";
import { ensureTopic, SETUP_RETRY } from "./topic-setup.ts";
import {
  deadLetterTopic,
  dedupeTopics,
  FORWARDED_BYTES_MAX,
  type InternalTopic,
  internalTopics,
  outputTopic,
  topicNames,
} from "./topics.ts";

export { readMirrorPosition } from "./table/mirror.ts";
export { planKafka } from "./plan.ts";
export { headersOf } from "./records/headers.ts";
export type { KafkaSettings } from "./settings.ts";
export { isOwnTopic } from "./topics.ts";

const CONNECT_RETRY = { withinMs: 6000 };
/** Checkpointed deltas stay this long, for readers other than their merger. */
const DELTAS_KEPT_MS = 24 * 3_600_000;
const DESTINATION_CHARS = 10;

type MirrorOf = (shard: number) => Store;

export interface KafkaPorts {
  /** A hash of the deltas and state topics' ids. A worker's commit is void under another destination. */
  destination: string;
  /** Rejects once an internal topic has been deleted, and returns when `signal` aborts. */
  watchTopics(signal: AbortSignal): Promise<void>;
  /** One partition for each shard. `release` is cheap, and trims only records that are also a day old. */
  deltas: Log;
  /** One partition, kept for ever. */
  catalog: Log;
  /** Whether the state topic has any record. */
  hasCheckpoints(): Promise<boolean>;
  /** The topics are never created: `run` waits for them, and picks up the topics and partitions that appear. */
  source(name: string, topics: Topics): Source;
  /** Creates or verifies the topic `deadLetter`, which takes the events that source `name` rejects. */
  deadLetters(name: string, deadLetter: string): Promise<DeadLetters>;
  /** Creates or verifies the topics of those outputs that have one. The result is by the output's name. */
  outputs(definitions: readonly OutputDefinition[]): Promise<Map<string, OutputTopic>>;
  /** Returns a function that reads what stalls the mergers, the replicators, and the processes of these jobs. */
  stalls(
    sources: readonly string[],
    dedupes: readonly DedupeDefinition[],
    outputs: readonly OutputDefinition[],
    region: string,
  ): () => Promise<ProcessStall[]>;
  shardOwnership(advertise: string): MergerGroup;
  owners: Owners;
  /** Rejects if any mirror was built from another state topic. */
  tables(mirrorOf: MirrorOf): Promise<OpenTable>;
  /** Takes the same mirrors as `tables`, and clears `scratch`. */
  standbys(mirrorOf: (shard: number) => SnapshotStore, scratch: Store): Promise<StandbyPorts>;
  /** The peers, by region. None is contacted until it is used. */
  peers: ReadonlyMap<string, Peer>;
  /** For inspecting a dedupe stage. It creates nothing, and connects only on first use. */
  dedupeGroups(definition: DedupeDefinition, region: string): DedupeGroups;
  /** Creates or verifies the stage's topics, including its output. `region` is the local region's name. */
  dedupe(definition: DedupeDefinition, region: string, mirrorOf: MirrorOf): Promise<DedupePorts>;
  /** Returns promptly, even with the brokers down. Pending calls reject with `unavailable`. */
  close(): Promise<void>;
}

/**
 * Connects to the cluster, probes the ACLs that every role needs, and creates or verifies the internal topics. If `log`
 * is a `Stalls`, this process announces those to the others.
 */
export async function connectKafka(settings: KafkaSettings, log: Logger): Promise<KafkaPorts> {
  const { prefix, shards } = settings;
  const cluster = new Cluster(settings.brokers, log, settings);
  const { deltas, state, catalog } = internalTopics(prefix, shards);
  const [peers, clusters] = [new Map<string, Peer>(), new Map<string, Cluster>()];
  for (const [name, peer] of settings.peers ?? []) {
    const peerCluster = new Cluster(peer.brokers, log, peer, name);
    const replicators = new KafkaSource(cluster, deltas.name, GROUPS.replicators(prefix, name));
    clusters.set(name, peerCluster);
    peers.set(name, kafkaPeer(peerCluster, peer.prefix, replicators));
  }
  const mergers = { groupId: GROUPS.mergers(prefix), topics: deltas.name };
  const ids = new Map<string, string>();
  const ensureInternal = async (topic: InternalTopic): Promise<void> =>
    void ids.set(topic.name, await ensureTopic(cluster, topic, settings));
  const idOf = ({ name }: InternalTopic): string => ids.get(name)!;
  const verifyMirrors = async (topic: InternalTopic, mirrorOf: MirrorOf): Promise<StateTopic> => {
    const found = { name: topic.name, id: idOf(topic) };
    for (let shard = 0; shard < shards; shard++) await requireMirrorOf(found, shard, mirrorOf(shard));
    return found;
  };
  try {
    await reach(cluster, deltas.name);
    const acls = [...[deltas, state, catalog].flatMap(toUse), toRead("group", mergers.groupId)];
    await requireAcls(cluster, acls, SETUP_RETRY);
    // One at a time, so that a wrong shard count is refused before another topic is created with it.
    for (const topic of [deltas, state, catalog]) await ensureInternal(topic);
  } catch (error) {
    cluster.close();
    throw error;
  }

  const dedupeGroups: KafkaPorts["dedupeGroups"] = ({ name, topics, output }, region) => {
    const { routed, state } = dedupeTopics(prefix, name, shards, output);
    const inputs = Array.from(topics, ([from, own]): [string, Source] => [
      from,
      new KafkaSource(clusters.get(from) ?? cluster, own, GROUPS.routers(prefix, name, region)),
    ]);
    return {
      inputs: new Map(inputs),
      shards: new KafkaSource(cluster, routed.name, GROUPS.forwarders(prefix, name)),
      changelog: (shard, signal, tail) =>
        replayIfExists(new Client(cluster, state.name, signal), shard, tail),
    };
  };

  const catalogLog = new KafkaLog(cluster, catalog.name, { topicId: idOf(catalog), needsLeader: true });

  return {
    destination: createHash("sha256")
      .update(idOf(deltas))
      .update(idOf(state))
      .digest("base64url")
      .slice(0, DESTINATION_CHARS),
    watchTopics: (signal) => watchTopicIds(cluster, ids, signal),
    deltas: new KafkaLog(cluster, deltas.name, {
      keepMs: DELTAS_KEPT_MS,
      topicId: idOf(deltas),
      needsLeader: true,
    }),
    catalog: catalogLog,
    async hasCheckpoints() {
      const ends = await new KafkaLog(cluster, state.name).ends([...Array(shards).keys()]);
      return ends.some((end) => end > 0);
    },
    source: (name, topics) => new KafkaSource(cluster, topics, GROUPS.workers(prefix, name)),
    async deadLetters(source, deadLetter) {
      const letters = deadLetterTopic(deadLetter, shards);
      const ensure = (): Promise<string> => ensureTopic(cluster, letters, settings);
      await requireAcls(cluster, toUse(letters), SETUP_RETRY);
      await ensure();
      return new KafkaDeadLetters(cluster, deadLetter, source, ensure);
    },
    async outputs(definitions) {
      const opened = new Map<string, OutputTopic>();
      for (const { name, topic } of definitions) {
        if (topic === undefined) continue;
        const [wanted, groupId] = [outputTopic(topic, shards, definitions), GROUPS.output(prefix, name)];
        const ensure = (): Promise<string> => ensureTopic(cluster, wanted, settings);
        await requireAcls(cluster, [...toUse(wanted), ...toRunOutput(groupId)], SETUP_RETRY);
        await ensure();
        const shared = { catalog: { topic: catalog.name, log: catalogLog }, ensureTopic: ensure };
        opened.set(name, new KafkaOutputTopic(cluster, { topic, groupId, ...shared }));
      }
      return opened;
    },
    shardOwnership: (url) => new MergerMember(cluster, { ...mergers, url }, settings.standbys ?? 0),
    owners: groupOwners(cluster, mergers.groupId),
    stalls: (sources, dedupes, outputs, region) =>
      stallsIn(cluster, [
        mergers.groupId,
        ...sources.map((name) => GROUPS.workers(prefix, name)),
        ...dedupes.flatMap(({ name, topics }) => [
          // A stage that reads only peers has no routers' group here, and no ACL for one.
          ...(topics.has(region) ? [GROUPS.routers(prefix, name, region)] : []),
          GROUPS.forwarders(prefix, name),
        ]),
        ...outputs.flatMap(({ name, topic }) => (topic ? GROUPS.output(prefix, name) : [])),
        ...Array.from(peers.keys(), (name) => GROUPS.replicators(prefix, name)),
      ]),
    async tables(mirrorOf) {
      const stateTopic = await verifyMirrors(state, mirrorOf);
      return (lease) => openTable(cluster, stateTopic, lease, mirrorOf(lease.partition));
    },
    async standbys(mirrorOf, scratch) {
      const stateTopic = await verifyMirrors(state, mirrorOf);
      await scratch.clear();
      return {
        deltas: new KafkaLog(cluster, deltas.name, { topicId: idOf(deltas), needsLeader: true }),
        scratch,
        snapshot: (shard) => snapshotOfTable(mirrorOf(shard)),
        followTable: (shard, signal) => followTable(cluster, stateTopic, shard, mirrorOf(shard), signal),
      };
    },
    peers,
    dedupeGroups,
    async dedupe(definition, region, mirrorOf) {
      const { name, output } = definition;
      const topics = dedupeTopics(prefix, name, shards, output);
      await requireAcls(cluster, Object.values(topics).flatMap(toUse), SETUP_RETRY);
      for (const each of [topics.routed, topics.state]) await ensureInternal(each);
      await ensureTopic(cluster, topics.output, settings);
      const stateTopic = await verifyMirrors(topics.state, mirrorOf);
      return {
        ...dedupeGroups(definition, region),
        stateId: stateTopic.id,
        routed: new KafkaLog(cluster, topics.routed.name, {
          keepMs: 0,
          valueBytesMax: FORWARDED_BYTES_MAX,
          topicId: idOf(topics.routed),
        }),
        openTable: (lease) => openTable(cluster, stateTopic, lease, mirrorOf(lease.partition), output),
      };
    },
    close: () => Promise.resolve([cluster, ...clusters.values()].forEach((each) => each.close())),
  };
}

export interface Inspection extends Pick<KafkaPorts, "source"> {
  /** Rejects with `unavailable` if no broker answers. */
  reach(): Promise<void>;
  /** Undefined if the topic doesn't exist yet. Tries each broker once, and rejects with `unavailable` if all fail. */
  catalog(): Promise<LogReader | undefined>;
  close(): void;
}

/** For inspecting sources and the catalog. It creates nothing, and connects only on first use. */
export function inspectKafka(location: ClusterLocation, log: Logger): Inspection {
  const { brokers, prefix } = location;
  const cluster = new Cluster(brokers, log, location);
  return {
    source: (name, topics) => new KafkaSource(cluster, topics, GROUPS.workers(prefix, name)),
    reach: () => reach(cluster, topicNames(prefix).deltas),
    async catalog() {
      const topic = topicNames(prefix).catalog;
      await reach(cluster, topic, { withinMs: 0 });
      await requireAcls(cluster, [toRead("topic", topic)], SHORT_RETRY);
      const client = new Client(cluster, topic);
      const found = await client.retry(`look up topic ${topic}`, client.metadata, SHORT_RETRY);
      return found.topic && new KafkaLog(cluster, topic);
    },
    close: () => cluster.close(),
  };
}

/** Contacts all seed brokers at once, so that unresponsive ones cost no time. */
async function reach(cluster: Cluster, topic: string, policy = CONNECT_RETRY): Promise<void> {
  const client = new Client(cluster, topic);
  const ask = async (seed: Address): Promise<Address> => {
    await client
      .send(seed, "Metadata", { topics: [topic] })
      .then(existingIn)
      .catch((error: unknown) => {
        if (error instanceof BrokerMismatch)
          throw new SketchdError("bad_config", `Can't connect to Kafka at ${error.message}`);
        if (!(error instanceof KafkaError)) throw error;
        // Any other error still shows that the broker is reachable. `requireAcls` lists all missing ACLs later.
        if (!error.isInvalid) return;
        const problem = `Kafka refuses topic ${topic} (${error.type})`;
        throw new SketchdError("bad_config", `${problem}; check kafka.prefix`);
      });
    return seed;
  };
  const askAll = (): Promise<Address> =>
    Promise.any(cluster.seeds.map(ask)).catch(({ errors }: { errors: unknown[] }) => {
      const fatal = errors.find((error) => error instanceof SketchdError);
      throw fatal ?? new Error(errors.map(messageOf).join("; "));
    });
  const responder = client.retry("reach any of kafka.brokers", askAll, policy);
  cluster.updateBrokers(await responder.finally(() => client.close()), []);
}
