import { SketchdError } from "@sketchd/core";
import { Client } from "./client/client.ts";
import type { Cluster } from "./client/cluster.ts";
import { REPLICATION_TIMEOUT_MS } from "./client/codecs.ts";
import { check } from "./client/errors.ts";
import type { KafkaSettings } from "./settings.ts";
import { shellLine } from "./shell.ts";

const DAY_MS = 24 * 3_600_000;
const MiB = 1024 * 1024;
/** Of a record that passes through a dedupe stage, or to a dead-letter topic. A broker takes requests of up to 100 MiB. */
export const PASSING_BYTES_MAX = 64 * MiB;
export const REPLICAS_DEFAULT = 3;
export const SET_UP = { withinMs: 20_000 };
const TOPIC_RESOURCE = 2;
const TOPIC_ALREADY_EXISTS = 36;
const NOT_AUTHORIZED = [29, 31];
/** A bad name, number or setting: asking again won't help. */
const REFUSED_FOR_GOOD = [17, 37, 38, 40, 44];

type Settings = Readonly<Record<string, string>>;

export type Operation = "Read" | "Write" | "Create" | "Delete" | "DescribeConfigs";

export interface InternalTopic {
  readonly name: string;
  readonly partitions: number;
  /** It is the user's, who may give it any number of partitions. */
  readonly isOutput?: true;
  /** It is written in transactions, whose ids start with its name. */
  readonly isTable?: true;
  /** What sketchd does with its records. Trimming takes Delete. */
  readonly operations: readonly Operation[];
  /** Any other value loses data, or gives wrong answers. */
  readonly required: Settings;
  /** Given to a new topic; an operator may change them. */
  readonly initial: Settings;
}

/** Also for the user's topics: their records keep old timestamps, which the broker's retention would delete at once. */
const NO_RETENTION = { "cleanup.policy": "delete", "retention.ms": "-1", "retention.bytes": "-1" };
const LOG_SETTINGS = { ...NO_RETENTION, "message.timestamp.type": "LogAppendTime" };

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
  const required = { "cleanup.policy": "compact" };
  return { name, partitions, isTable: true, operations: ["Read", "Write"], required, initial };
}

export function internalTopics(
  prefix: string,
  shards: number,
): Record<"deltas" | "state" | "catalog", InternalTopic> {
  const { deltas, state, catalog } = topicNames(prefix);
  return {
    deltas: {
      name: deltas,
      partitions: shards,
      operations: ["Read", "Write", "Delete"],
      required: LOG_SETTINGS,
      initial: SMALL_SEGMENTS,
    },
    state: stateTopic(state, shards, 7 * DAY_MS),
    catalog: {
      name: catalog,
      partitions: 1,
      operations: ["Read", "Write"],
      required: LOG_SETTINGS,
      initial: {},
    },
  };
}

export function dedupeTopics(
  prefix: string,
  stage: string,
  partitions: number,
  output: string,
): Record<"routed" | "state" | "output", InternalTopic> {
  const stem = `${prefix}-dedupe-${stage}`;
  const keepsTimestamps = { "message.timestamp.type": "CreateTime" };
  return {
    routed: {
      name: `${stem}-routed`,
      partitions,
      operations: ["Read", "Write", "Delete"],
      required: LOG_SETTINGS,
      initial: { ...SMALL_SEGMENTS, ...LARGE_RECORDS },
    },
    // Every id leaves a tombstone, so they go sooner than a merger's.
    state: stateTopic(`${stem}-state`, partitions, DAY_MS),
    output: {
      name: output,
      partitions,
      isOutput: true,
      operations: ["Write"],
      required: keepsTimestamps,
      initial: { ...LARGE_RECORDS, ...ANY_TIMESTAMP, ...NO_RETENTION },
    },
  };
}

/** Compaction would refuse letters with no key, and drop all but the last of those that share one. */
export function deadLetterTopic(name: string, partitions: number): InternalTopic {
  const initial = {
    ...LARGE_RECORDS,
    ...ANY_TIMESTAMP,
    ...NO_RETENTION,
    "message.timestamp.type": "CreateTime",
  };
  const required = { "cleanup.policy": "delete" };
  return { name, partitions, isOutput: true, operations: ["Write"], required, initial };
}

/** Creates a topic unless it exists, and checks it either way: another process may have won the race. Returns its id. */
export async function ensureTopic(
  cluster: Cluster,
  topic: InternalTopic,
  { replicationFactor, createTopics = true }: Pick<KafkaSettings, "replicationFactor" | "createTopics"> = {},
): Promise<string> {
  const client = new Client(cluster, topic.name);
  const attempt = async (): Promise<string> => {
    const { brokers, topic: found } = await client.metadata();
    const replicas = replicationFactor ?? Math.min(REPLICAS_DEFAULT, brokers.length);
    if (!found && !createTopics) refuseMissing(topic, replicas);
    if (!found) await create(client, topic, replicas);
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

/** For kafka-topics.sh. */
export function creationArguments(topic: InternalTopic, replicationFactor: number): (string | number)[] {
  const settings = Object.entries(newSettings(topic, replicationFactor));
  return [
    ...["--create", "--if-not-exists", "--topic", topic.name],
    ...["--partitions", topic.partitions, "--replication-factor", replicationFactor],
    ...settings.flatMap(([name, value]) => ["--config", `${name}=${value}`]),
  ];
}

function refuseMissing(topic: InternalTopic, replicationFactor: number): never {
  const words = [
    "kafka-topics.sh",
    "--bootstrap-server",
    "BROKER",
    ...creationArguments(topic, replicationFactor),
  ];
  const problem = `Topic ${topic.name} does not exist, and kafka.createTopics is false`;
  const fix = `"sketchd check --plan" prints the commands for all topics, and this one is ${shellLine(words)}`;
  throw new SketchdError("bad_config", `${problem}; ${fix}`);
}

function newSettings(topic: InternalTopic, replicationFactor: number): Settings {
  return {
    // With three replicas or more, an acknowledged write outlives a broker, and writing goes on without one.
    "min.insync.replicas": replicationFactor >= 3 ? "2" : "1",
    "unclean.leader.election.enable": "false",
    "compression.type": "producer",
    "max.message.bytes": String(MiB),
    ...topic.initial,
    ...topic.required,
  };
}

async function create(client: Client, topic: InternalTopic, replicationFactor: number): Promise<void> {
  const settings = newSettings(topic, replicationFactor);
  const configEntries = Object.entries(settings).map(([name, value]) => ({ name, value }));
  const { topicErrors } = await client.send(client.cluster.guide, "CreateTopics", {
    timeout: REPLICATION_TIMEOUT_MS,
    topics: [{ topic: topic.name, numPartitions: topic.partitions, replicationFactor, configEntries }],
  });
  const [{ errorCode, errorMessage }] = topicErrors;
  if (errorCode === TOPIC_ALREADY_EXISTS) return;
  if (NOT_AUTHORIZED.includes(errorCode)) {
    const fix = `"sketchd check --plan" prints the commands that create it, or add the ACL`;
    throw new SketchdError("bad_config", `Kafka denies Create on topic ${topic.name}. ${fix}`);
  }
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
