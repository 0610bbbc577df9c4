import { SketchdError } from "@sketchd/core";
import { Client } from "./client/client.ts";
import type { Cluster } from "./client/cluster.ts";
import { check, REPLICATION_TIMEOUT_MS } from "./client/kafkajs.ts";

const DAY_MS = 24 * 3_600_000;
const MiB = 1024 * 1024;
/** Of a record that passes through a dedupe stage, or to a dead-letter topic. A broker takes requests of up to 100 MiB. */
export const PASSING_BYTES_MAX = 64 * MiB;
const SET_UP = { withinMs: 20_000 };
const TOPIC_RESOURCE = 2;
const TOPIC_ALREADY_EXISTS = 36;
/** A bad name, number or setting, or no permission: asking again won't help. */
const REFUSED_FOR_GOOD = [17, 29, 31, 37, 38, 40, 44];

type Settings = Readonly<Record<string, string>>;

interface InternalTopic {
  readonly name: string;
  readonly partitions: number;
  /** It is the user's, who may give it any number of partitions. */
  readonly isOutput?: true;
  /** Any other value loses data, or gives wrong answers. */
  readonly required: Settings;
  /** Given to a new topic; an operator may change them. */
  readonly initial: Settings;
}

const LOG_SETTINGS = {
  "cleanup.policy": "delete",
  "retention.ms": "-1",
  "retention.bytes": "-1",
  "message.timestamp.type": "LogAppendTime",
};

/** Kafka deletes and compacts closed segments only. */
const SMALL_SEGMENTS = { "segment.bytes": String(128 * MiB), "segment.ms": String(DAY_MS) };

/** For topics that whole events pass through. */
const LARGE_RECORDS = { "max.message.bytes": String(PASSING_BYTES_MAX + MiB) };
const ANY_TIMESTAMP = { "message.timestamp.after.max.ms": String(2n ** 63n - 1n) };

export function topicNames(prefix: string): Record<"deltas" | "state" | "catalog", string> {
  return { deltas: `${prefix}-deltas`, state: `${prefix}-state`, catalog: `${prefix}-catalog` };
}

function stateTopic(name: string, partitions: number, tombstonesKeptMs: number): InternalTopic {
  const initial = { ...SMALL_SEGMENTS, "delete.retention.ms": String(tombstonesKeptMs) };
  return { name, partitions, required: { "cleanup.policy": "compact" }, initial };
}

export function internalTopics(
  prefix: string,
  shards: number,
): Record<"deltas" | "state" | "catalog", InternalTopic> {
  const { deltas, state, catalog } = topicNames(prefix);
  return {
    deltas: { name: deltas, partitions: shards, required: LOG_SETTINGS, initial: SMALL_SEGMENTS },
    state: stateTopic(state, shards, 7 * DAY_MS),
    catalog: { name: catalog, partitions: 1, required: LOG_SETTINGS, initial: {} },
  };
}

/** `stem` starts the names of a dedupe stage's topics and groups. */
export function dedupeTopics(
  stem: string,
  partitions: number,
  output: string,
): Record<"routed" | "state" | "output", InternalTopic> {
  const keepsTimestamps = { "message.timestamp.type": "CreateTime" };
  return {
    routed: {
      name: `${stem}-routed`,
      partitions,
      required: LOG_SETTINGS,
      initial: { ...SMALL_SEGMENTS, ...LARGE_RECORDS },
    },
    // Every id leaves a tombstone, so they go sooner than a merger's.
    state: stateTopic(`${stem}-state`, partitions, DAY_MS),
    output: {
      name: output,
      partitions,
      isOutput: true,
      required: keepsTimestamps,
      initial: { ...LARGE_RECORDS, ...ANY_TIMESTAMP },
    },
  };
}

/** Compaction would refuse letters with no key, and drop all but the last of those that share one. */
export function deadLetterTopic(name: string, partitions: number): InternalTopic {
  const initial = { ...LARGE_RECORDS, ...ANY_TIMESTAMP, "message.timestamp.type": "CreateTime" };
  return { name, partitions, isOutput: true, required: { "cleanup.policy": "delete" }, initial };
}

/** Creates a topic unless it exists, and checks it either way: another process may have won the race. Returns its id. */
export async function ensureTopic(
  cluster: Cluster,
  topic: InternalTopic,
  replicas?: number,
): Promise<string> {
  const client = new Client(cluster, topic.name);
  const attempt = async (): Promise<string> => {
    const { brokers, topic: found } = await client.metadata();
    if (!found) await create(client, topic, replicas ?? Math.min(3, brokers.length));
    const { id, leaders } = await client.describe();
    verify(topic, leaders.length, await settingsOf(client));
    return id;
  };
  try {
    return await client.retry(`set up topic ${topic.name}`, attempt, SET_UP);
  } finally {
    client.close();
  }
}

export async function settingsOf(client: Client): Promise<Settings> {
  const { resources } = await client.send(client.cluster.guide, "DescribeConfigs", {
    resources: [{ type: TOPIC_RESOURCE, name: client.topic }],
  });
  return Object.fromEntries(resources[0].configEntries.map((entry) => [entry.configName, entry.configValue]));
}

async function create(client: Client, topic: InternalTopic, replicationFactor: number): Promise<void> {
  const settings = {
    // With three replicas or more, an acknowledged write outlives a broker, and writing goes on without one.
    "min.insync.replicas": replicationFactor >= 3 ? "2" : "1",
    "unclean.leader.election.enable": "false",
    "compression.type": "producer",
    "max.message.bytes": String(MiB),
    ...topic.initial,
    ...topic.required,
  };
  const configEntries = Object.entries(settings).map(([name, value]) => ({ name, value }));
  const { topicErrors } = await client.send(client.cluster.guide, "CreateTopics", {
    timeout: REPLICATION_TIMEOUT_MS,
    topics: [{ topic: topic.name, numPartitions: topic.partitions, replicationFactor, configEntries }],
  });
  const [{ errorCode, errorMessage }] = topicErrors;
  if (errorCode === TOPIC_ALREADY_EXISTS) return;
  if (REFUSED_FOR_GOOD.includes(errorCode)) {
    const asked = `${topic.partitions} partitions and kafka.replicationFactor ${replicationFactor}`;
    throw new SketchdError(
      "bad_config",
      `Kafka won't create topic ${topic.name} with ${asked}: ${errorMessage}`,
    );
  }
  check(errorCode);
  client.cluster.log.info({ partitions: topic.partitions, replicationFactor }, `Created topic ${topic.name}`);
}

function verify(
  { name, partitions, isOutput, required }: InternalTopic,
  found: number,
  settings: Settings,
): void {
  if (found !== partitions && !isOutput) {
    const fix = name.endsWith("-deltas") ? `set kafka.shards to ${found}, or start` : "start";
    const problem = `Topic ${name} has ${found} partitions and needs ${partitions}`;
    throw new SketchdError("bad_config", `${problem}; ${fix} afresh under another kafka.prefix`);
  }
  const wrong = Object.keys(required).filter((setting) => settings[setting] !== required[setting]);
  if (wrong.length === 0) return;
  const list = (values: Settings): string =>
    wrong.map((setting) => `${setting}=${values[setting]}`).join(",");
  const fix = `kafka-configs.sh --bootstrap-server BROKER --alter --topic ${name} --add-config ${list(required)}`;
  throw new SketchdError("bad_config", `Topic ${name} has ${list(settings)}; fix it with ${fix}`);
}
