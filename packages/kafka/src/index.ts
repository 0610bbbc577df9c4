import { createHash } from "node:crypto";
import {
  type DeadLetters,
  type DedupeDefinition,
  type DedupeGroups,
  type DedupePorts,
  type Log,
  type Logger,
  type LogReader,
  messageOf,
  type OpenTable,
  type Owners,
  type Ownership,
  type Peer,
  SketchdError,
  type Source,
  type Store,
} from "@sketchd/core";
import { requireAcls, toRead, toUse } from "./acls.ts";
import { BRIEFLY, Client } from "./client/client.ts";
import { Cluster } from "./client/cluster.ts";
import { isDenial, refusalOf } from "./client/errors.ts";
import type { Address } from "./client/messages.ts";
import { Mismatch } from "./client/security.ts";
import { KafkaDeadLetters } from "./dead-letters.ts";
import { runMember } from "./group/member.ts";
import { GROUPS } from "./group/names.ts";
import { groupOwners } from "./group/owners.ts";
import { KafkaLog } from "./log.ts";
import { kafkaPeer } from "./peer.ts";
import type { KafkaSettings, Location } from "./settings.ts";
import { KafkaSource } from "./source.ts";
import { requireMirrorOf, type StateTopic } from "./table/mirror.ts";
import { openTable } from "./table/table.ts";
import { watchTopicIds } from "./topic-ids.ts";
import {
  deadLetterTopic,
  dedupeTopics,
  ensureTopic,
  type InternalTopic,
  internalTopics,
  PASSING_BYTES_MAX,
  SET_UP,
  topicNames,
} from "./topics.ts";

export { planKafka } from "./plan.ts";
export { headersOf } from "./records/headers.ts";
export type { KafkaSettings } from "./settings.ts";

const FIRST_CONTACT = { withinMs: 6000 };
/** Checkpointed deltas stay this long, for readers other than their merger. */
const DELTAS_KEPT_MS = 24 * 3_600_000;
const DESTINATION_CHARS = 10;

export interface KafkaPorts {
  /** Names the deltas and state topics by their ids. A commit that says "this is published" is void under another. */
  destination: string;
  /** Rejects once an internal topic has been deleted, and returns when `signal` aborts. */
  watchTopics(signal: AbortSignal): Promise<void>;
  /** One partition a shard. Releasing is cheap, and trims what is also a day old. */
  deltas: Log;
  /** One partition, kept for ever. */
  catalog: Log;
  /** The topic is never created: `run` waits for it, and picks up partitions that are added to it. */
  source(name: string, topic: string): Source;
  /** Creates or checks the topic that takes what source `name` rejects of its own. */
  deadLetters(name: string, topic: string, deadLetter: string): Promise<DeadLetters>;
  shardOwnership(advertise: string): Ownership;
  owners: Owners;
  /** Refuses mirrors of another state topic. */
  tables(mirrorOf: (shard: number) => Store): Promise<OpenTable>;
  /** By region. None is reached until it is used. */
  peers: ReadonlyMap<string, Peer>;
  /** For looking at a stage. It creates nothing, and connects only when asked something. */
  dedupeGroups(definition: DedupeDefinition, region: string): DedupeGroups;
  /** Creates or checks the stage's topics, its output included. `region` is this one's name. */
  dedupe(
    definition: DedupeDefinition,
    region: string,
    mirrorOf: (shard: number) => Store,
  ): Promise<DedupePorts>;
  /** Prompt, also with the brokers gone. Pending calls reject with `unavailable`. */
  close(): Promise<void>;
}

/** Reaches the cluster, tries the ACLs that every role needs, and creates or checks the internal topics. */
export async function connectKafka(settings: KafkaSettings, log: Logger): Promise<KafkaPorts> {
  const { prefix, shards } = settings;
  const cluster = new Cluster(settings.brokers, log, settings);
  const { deltas, state, catalog } = internalTopics(prefix, shards);
  const [peers, clusters] = [new Map<string, Peer>(), new Map<string, Cluster>()];
  for (const [name, peer] of settings.peers ?? []) {
    const theirs = new Cluster(peer.brokers, log, peer, name);
    const replicators = new KafkaSource(cluster, deltas.name, GROUPS.replicators(prefix, name));
    clusters.set(name, theirs);
    peers.set(name, kafkaPeer(theirs, peer.prefix, replicators));
  }
  const mergers = { groupId: GROUPS.mergers(prefix), topic: deltas.name };
  const ids = new Map<string, string>();
  const ensureInternal = async (topic: InternalTopic): Promise<void> =>
    void ids.set(topic.name, await ensureTopic(cluster, topic, settings));
  const idOf = ({ name }: InternalTopic): string => ids.get(name)!;
  const mirrored = async (topic: InternalTopic, mirrorOf: (shard: number) => Store): Promise<StateTopic> => {
    const found = { name: topic.name, id: idOf(topic) };
    for (let shard = 0; shard < shards; shard++) await requireMirrorOf(found, shard, mirrorOf(shard));
    return found;
  };
  try {
    await reach(cluster, deltas.name);
    const acls = [...[deltas, state, catalog].flatMap(toUse), toRead("group", mergers.groupId)];
    await requireAcls(cluster, acls, SET_UP);
    // In turn, so that a wrong shard count is refused before it shapes another topic.
    for (const topic of [deltas, state, catalog]) await ensureInternal(topic);
  } catch (error) {
    cluster.close();
    throw error;
  }

  const dedupeGroups: KafkaPorts["dedupeGroups"] = ({ name, topic, regions, output }, region) => {
    const { routed } = dedupeTopics(prefix, name, shards, output);
    const inputIn = (from: string): Source =>
      new KafkaSource(clusters.get(from) ?? cluster, topic, GROUPS.routers(prefix, name, region));
    return {
      inputs: new Map(regions.map((from) => [from, inputIn(from)])),
      shards: new KafkaSource(cluster, routed.name, GROUPS.forwarders(prefix, name)),
    };
  };

  return {
    destination: createHash("sha256")
      .update(idOf(deltas))
      .update(idOf(state))
      .digest("base64url")
      .slice(0, DESTINATION_CHARS),
    watchTopics: (signal) => watchTopicIds(cluster, ids, signal),
    deltas: new KafkaLog(cluster, deltas.name, { keepMs: DELTAS_KEPT_MS, topicId: idOf(deltas) }),
    catalog: new KafkaLog(cluster, catalog.name, { topicId: idOf(catalog) }),
    source: (name, topic) => workersSource(cluster, prefix, name, topic),
    async deadLetters(source, topic, deadLetter) {
      const letters = deadLetterTopic(deadLetter, shards);
      const ensure = (): Promise<string> => ensureTopic(cluster, letters, settings);
      await requireAcls(cluster, toUse(letters), SET_UP);
      await ensure();
      return new KafkaDeadLetters(cluster, deadLetter, { source, topic }, ensure);
    },
    shardOwnership: (url) => ({
      run: (work, signal) => runMember(cluster, { ...mergers, url }, work, signal),
    }),
    owners: groupOwners(cluster, mergers),
    async tables(mirrorOf) {
      const stateTopic = await mirrored(state, mirrorOf);
      return (lease) => openTable(cluster, stateTopic, lease, mirrorOf(lease.partition));
    },
    peers,
    dedupeGroups,
    async dedupe(definition, region, mirrorOf) {
      const { name, output } = definition;
      const topics = dedupeTopics(prefix, name, shards, output);
      await requireAcls(cluster, Object.values(topics).flatMap(toUse), SET_UP);
      for (const each of [topics.routed, topics.state]) await ensureInternal(each);
      await ensureTopic(cluster, topics.output, settings);
      const stateTopic = await mirrored(topics.state, mirrorOf);
      return {
        ...dedupeGroups(definition, region),
        stateId: stateTopic.id,
        routed: new KafkaLog(cluster, topics.routed.name, {
          keepMs: 0,
          valueBytesMax: PASSING_BYTES_MAX,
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
  /** Unset if its topic is yet to be made. Asks each broker once, and rejects with `unavailable` if none answers. */
  catalog(): Promise<LogReader | undefined>;
  close(): void;
}

/** For looking at sources and the catalog. It creates nothing, and connects only when asked something. */
export function inspectKafka(location: Location, log: Logger): Inspection {
  const { brokers, prefix } = location;
  const cluster = new Cluster(brokers, log, location);
  return {
    source: (name, topic) => workersSource(cluster, prefix, name, topic),
    reach: () => reach(cluster, topicNames(prefix).deltas),
    async catalog() {
      const topic = topicNames(prefix).catalog;
      await reach(cluster, topic, { withinMs: 0 });
      await requireAcls(cluster, [toRead("topic", topic)], BRIEFLY);
      const client = new Client(cluster, topic);
      const found = await client.retry(`look up topic ${topic}`, client.metadata, BRIEFLY);
      return found.topic && new KafkaLog(cluster, topic);
    },
    close: () => cluster.close(),
  };
}

function workersSource(cluster: Cluster, prefix: string, name: string, topic: string): Source {
  return new KafkaSource(cluster, topic, GROUPS.workers(prefix, name));
}

/** Asks all seeds at once, so that silent ones cost no time. */
async function reach(cluster: Cluster, topic: string, patience = FIRST_CONTACT): Promise<void> {
  const client = new Client(cluster, topic);
  const ask = async (seed: Address): Promise<Address> => {
    await client.send(seed, "Metadata", { topic }).catch((error: unknown) => {
      // An answer all the same. What is missing is told in full later.
      if (isDenial(error)) return;
      if (error instanceof Mismatch)
        throw new SketchdError("bad_config", `Can't connect to Kafka at ${error.message}`);
      const refusal = refusalOf(error);
      if (!refusal) throw error;
      throw new SketchdError("bad_config", `Kafka refuses topic ${topic} (${refusal}); check kafka.prefix`);
    });
    return seed;
  };
  const askAll = (): Promise<Address> =>
    Promise.any(cluster.seeds.map(ask)).catch(({ errors }: { errors: unknown[] }) => {
      throw (
        errors.find((error) => error instanceof SketchdError) ?? new Error(errors.map(messageOf).join("; "))
      );
    });
  try {
    cluster.learn(await client.retry("reach any of kafka.brokers", askAll, patience), []);
  } finally {
    client.close();
  }
}
