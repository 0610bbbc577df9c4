import { SketchdError } from "@sketchd/core";
import { Client } from "./client/client.ts";
import type { Cluster } from "./client/cluster.ts";
import { REPLICATION_TIMEOUT_MS } from "./client/codecs.ts";
import { errorFor, ERRORS } from "./client/errors.ts";
import type { KafkaSettings } from "./settings.ts";
import { shellLine } from "./shell.ts";

const DAY_MS = 24 * 3_600_000;
const MiB = 1024 * 1024;
/** The largest record that passes through dedupe or to a dead-letter topic. Brokers take requests of up to 100 MiB. */
export const FORWARDED_BYTES_MAX = 64 * MiB;
export const REPLICAS_DEFAULT = 3;
export const SETUP_RETRY = { withinMs: 20_000 };
const TOPIC_RESOURCE = 2;

export type TopicConfig = Readonly<Record<string, string>>;

type TopicRole = "deltas" | "state" | "catalog";

export type Operation = "Read" | "Write" | "Create" | "Delete" | "DescribeConfigs";

export interface InternalTopic {
  readonly name: string;
  readonly partitions: number;
  /** The topic belongs to the user, who may give it any number of partitions. */
  readonly isOutput?: true;
  /** The topic is written in transactions, whose transactional ids start with its name. */
  readonly isTable?: true;
  /** The ACL operations that sketchd needs on the topic. Trimming needs Delete. */
  readonly operations: readonly Operation[];
  /** Settings that are verified at every start, because other values lose data or give wrong answers. */
  readonly required: TopicConfig;
  /** Settings for a new topic, which an operator may change later. */
  readonly initial: TopicConfig;
}

/** Output topics get this too: their records keep old timestamps, so default retention would delete them at once. */
const NO_RETENTION = { "cleanup.policy": "delete", "retention.ms": "-1", "retention.bytes": "-1" };
const LOG_SETTINGS = { ...NO_RETENTION, "message.timestamp.type": "LogAppendTime" };

/** Kafka deletes and compacts closed segments only. */
const SMALL_SEGMENTS = { "segment.bytes": String(128 * MiB), "segment.ms": String(DAY_MS) };

/** For topics that whole events pass through. */
const LARGE_RECORDS = { "max.message.bytes": String(FORWARDED_BYTES_MAX + MiB) };
const ANY_TIMESTAMP = { "message.timestamp.after.max.ms": String(2n ** 63n - 1n) };
const OUTPUT_SETTINGS = { ...LARGE_RECORDS, ...ANY_TIMESTAMP, ...NO_RETENTION };
const CREATE_TIME = { "message.timestamp.type": "CreateTime" };

export function topicNames(prefix: string): Record<TopicRole, string> {
  return { deltas: `${prefix}-deltas`, state: `${prefix}-state`, catalog: `${prefix}-catalog` };
}

/** Whether the topic is one of the installation's internal topics, which no source's pattern matches. */
export function isOwnTopic(prefix: string, name: string): boolean {
  const rest = name.startsWith(`${prefix}-`) ? name.slice(prefix.length + 1) : "";
  return /^(deltas|state|catalog|dedupe-.+-(routed|state))$/.test(rest);
}

function stateTopic(name: string, partitions: number, tombstonesKeptMs: number): InternalTopic {
  const initial = { ...SMALL_SEGMENTS, "delete.retention.ms": String(tombstonesKeptMs) };
  const required = { "cleanup.policy": "compact" };
  return { name, partitions, isTable: true, operations: ["Read", "Write"], required, initial };
}

export function internalTopics(prefix: string, shards: number): Record<TopicRole, InternalTopic> {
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
  return {
    routed: {
      name: `${stem}-routed`,
      partitions,
      operations: ["Read", "Write", "Delete"],
      required: LOG_SETTINGS,
      initial: { ...SMALL_SEGMENTS, ...LARGE_RECORDS },
    },
    // Every id leaves a tombstone, so tombstones are kept for less time than in the mergers' state topic.
    state: stateTopic(`${stem}-state`, partitions, DAY_MS),
    output: {
      name: output,
      partitions,
      isOutput: true,
      operations: ["Write"],
      required: CREATE_TIME,
      initial: OUTPUT_SETTINGS,
    },
  };
}

/** The topic can't be compacted: that would reject records with no key, and drop records that share one. */
export function deadLetterTopic(name: string, partitions: number): InternalTopic {
  const initial = { ...OUTPUT_SETTINGS, ...CREATE_TIME };
  const required = { "cleanup.policy": "delete" };
  return { name, partitions, isOutput: true, operations: ["Write"], required, initial };
}

/** Creates a missing topic, and verifies it either way, since another process may have won the race. Returns its id. */
export function ensureTopic(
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
  return client.retry(`set up topic ${topic.name}`, attempt, SETUP_RETRY).finally(() => client.close());
}

export async function settingsOf(client: Client): Promise<TopicConfig> {
  const { resources } = await client.send(client.cluster.metadataBroker, "DescribeConfigs", {
    resources: [{ type: TOPIC_RESOURCE, name: client.topic }],
  });
  return Object.fromEntries(resources[0].configEntries.map((entry) => [entry.configName, entry.configValue]));
}

/** The arguments with which kafka-topics.sh creates the topic. */
export function creationArguments(topic: InternalTopic, replicationFactor: number): (string | number)[] {
  const settings = Object.entries(newSettings(topic, replicationFactor));
  return [
    ...["--create", "--if-not-exists", "--topic", topic.name],
    ...["--partitions", topic.partitions, "--replication-factor", replicationFactor],
    ...settings.flatMap(([name, value]) => ["--config", `${name}=${value}`]),
  ];
}

function refuseMissing(topic: InternalTopic, replicas: number): never {
  const command = `kafka-topics.sh --bootstrap-server BROKER ${shellLine(creationArguments(topic, replicas))}`;
  const problem = `Topic ${topic.name} does not exist, and kafka.createTopics is false`;
  const fix = `"sketchd check --plan" prints the commands for all topics, and this one is ${command}`;
  throw new SketchdError("bad_config", `${problem}; ${fix}`);
}

function newSettings(topic: InternalTopic, replicationFactor: number): TopicConfig {
  return {
    // With three replicas or more, losing one broker neither loses an acknowledged write nor stops writing.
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
  const { topicErrors } = await client.send(client.cluster.metadataBroker, "CreateTopics", {
    timeout: REPLICATION_TIMEOUT_MS,
    topics: [{ topic: topic.name, numPartitions: topic.partitions, replicationFactor, configEntries }],
  });
  const [{ errorCode, errorMessage }] = topicErrors;
  if (errorCode === ERRORS.TOPIC_ALREADY_EXISTS) return;
  const error = errorCode === 0 ? undefined : errorFor(errorCode);
  if (error?.isDenied) {
    const fix = `"sketchd check --plan" prints the commands that create it, or add the ACL`;
    throw new SketchdError("bad_config", `Kafka denies Create on topic ${topic.name}. ${fix}`);
  }
  if (error?.isInvalid) {
    const asked = `${topic.partitions} partitions and kafka.replicationFactor ${replicationFactor}`;
    const problem = `Kafka won't create topic ${topic.name} with ${asked}: ${errorMessage}`;
    throw new SketchdError("bad_config", problem);
  }
  if (error) throw error;
  client.cluster.log.info({ partitions: topic.partitions, replicationFactor }, `Created topic ${topic.name}`);
}

function verify(topic: InternalTopic, found: number, settings: TopicConfig): void {
  const { name, partitions, isOutput, required } = topic;
  if (found !== partitions && !isOutput) {
    const fix = name.endsWith("-deltas") ? `set kafka.shards to ${found}, or start` : "start";
    const problem = `Topic ${name} has ${found} partitions and needs ${partitions}`;
    throw new SketchdError("bad_config", `${problem}; ${fix} afresh under another kafka.prefix`);
  }
  const wrong = Object.keys(required).filter((setting) => settings[setting] !== required[setting]);
  if (wrong.length === 0) return;
  const list = (values: TopicConfig): string =>
    wrong.map((setting) => `${setting}=${values[setting]}`).join(",");
  const fix = `kafka-configs.sh --bootstrap-server BROKER --alter --topic ${name} --add-config ${list(required)}`;
  throw new SketchdError("bad_config", `Topic ${name} has ${list(settings)}; fix it with ${fix}`);
}
