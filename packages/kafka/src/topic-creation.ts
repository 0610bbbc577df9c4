// Creates a topic with as many of its settings as the cluster takes. An older Kafka lacks some, and a hosted one has a
// policy that caps or locks others. A policy's message is free text, so dry runs find out which settings it refuses.
import { SketchdError } from "@sketchd/core";
import type { Client } from "./client/client.ts";
import { REPLICATION_TIMEOUT_MS } from "./client/codecs.ts";
import { errorFor, ERRORS } from "./client/errors.ts";
import { shellLine } from "./shell.ts";
import { ANY_TIMESTAMP, type InternalTopic, type TopicConfig } from "./topics.ts";

const MiB = 1024 * 1024;
const LOWER_SIZES = [64, 32, 16, 8, 4, 2, 1].map((size) => size * MiB);

/** Resolves with the broker's reason if it refuses these settings. */
type DryRun = (settings: TopicConfig) => Promise<string | undefined>;

interface Outcome {
  readonly isNew: boolean;
  /** The broker's reason for refusing the settings. */
  readonly refusal?: string;
}

/** The command that creates the topic. `admin` is the arguments with which Kafka's tools reach the cluster. */
export function creationCommand(topic: InternalTopic, replicas: number, admin: readonly string[]): string {
  const commandWith = (settings: TopicConfig): string =>
    shellLine([
      ...["kafka-topics.sh", ...admin, "--create", "--if-not-exists", "--topic", topic.name],
      ...["--partitions", topic.partitions, "--replication-factor", replicas],
      ...pairsOf(settings).flatMap((pair) => ["--config", pair]),
    ]);
  const wanted = wantedSettings(topic, replicas);
  const { [ANY_TIMESTAMP.name]: limit, ...others } = wanted;
  if (!limit) return commandWith(wanted);
  return `${commandWith(wanted)} || ${commandWith({ ...others, [ANY_TIMESTAMP.oldName]: limit })}`;
}

/** Does nothing if another process has created the topic meanwhile. */
export async function createTopic(client: Client, topic: InternalTopic, replicas: number): Promise<void> {
  // With ZooKeeper, no other broker creates topics.
  const { controller } = await client.list([]);
  if (!controller) throw new Error("the cluster has no controller");

  const ask = async (settings: TopicConfig, validateOnly = false): Promise<Outcome> => {
    const configEntries = Object.entries(settings).map(([name, value]) => ({ name, value }));
    const { topicErrors } = await client.send(controller, "CreateTopics", {
      timeout: REPLICATION_TIMEOUT_MS,
      validateOnly,
      topics: [
        { topic: topic.name, numPartitions: topic.partitions, replicationFactor: replicas, configEntries },
      ],
    });
    return outcomeOf(topic, replicas, topicErrors[0]);
  };

  const { log } = client.cluster;
  const wanted = wantedSettings(topic, replicas);
  let { isNew, refusal } = await ask(wanted);
  if (refusal !== undefined) {
    const settings = await negotiate(topic, replicas, async (tried) => (await ask(tried, true)).refusal);
    // This is logged first, since a request that times out may still create the topic.
    const changes = changesIn(settings, wanted).join("; ");
    if (changes) log.warn({}, `Kafka refuses settings of topic ${topic.name}: ${changes}`);
    ({ isNew, refusal } = await ask(settings));
  }
  if (refusal !== undefined) throw wontCreate(topic, replicas, refusal);
  if (isNew)
    log.info({ partitions: topic.partitions, replicationFactor: replicas }, `Created topic ${topic.name}`);
}

function wantedSettings(topic: InternalTopic, replicas: number): TopicConfig {
  return {
    // With three replicas or more, losing one broker neither loses an acknowledged write nor stops writing.
    "min.insync.replicas": replicas >= 3 ? "2" : "1",
    "unclean.leader.election.enable": "false",
    "compression.type": "producer",
    "max.message.bytes": String(MiB),
    ...topic.initial,
    ...topic.required,
  };
}

/** Starts from the required settings, and adds each other one, or its best substitute, that the cluster accepts. */
async function negotiate(topic: InternalTopic, replicas: number, dryRun: DryRun): Promise<TopicConfig> {
  const wanted = wantedSettings(topic, replicas);
  const reasons = new Set<string>();
  const firstAccepted = async (choices: readonly TopicConfig[]): Promise<TopicConfig | undefined> => {
    for (const choice of choices) {
      const reason = await dryRun(choice);
      if (reason === undefined) return choice;
      reasons.add(reason);
    }
    return undefined;
  };

  // Some policies insist on min.insync.replicas, and others lock it.
  const durable = { ...topic.required, "min.insync.replicas": wanted["min.insync.replicas"]! };
  let accepted = await firstAccepted([durable, topic.required]);
  if (!accepted) {
    const needs = `The topic needs ${pairsOf(topic.required).join(", ")}`;
    throw wontCreate(topic, replicas, `${[...reasons].join("; ").replace(/\.$/, "")}. ${needs}`);
  }
  for (const [name, value] of Object.entries(wanted)) {
    if (name in durable) continue;
    const base: TopicConfig = accepted;
    accepted = (await firstAccepted(choicesFor(name, value).map((each) => ({ ...base, ...each })))) ?? base;
  }
  return accepted;
}

/** A setting and its substitutes, best first. */
function choicesFor(name: string, value: string): TopicConfig[] {
  if (name === ANY_TIMESTAMP.name) return [{ [name]: value }, { [ANY_TIMESTAMP.oldName]: value }];
  const lower = name === "max.message.bytes" ? LOWER_SIZES.filter((size) => size < Number(value)) : [];
  return [value, ...lower].map((each) => ({ [name]: String(each) }));
}

function changesIn(settings: TopicConfig, wanted: TopicConfig): string[] {
  return Object.entries(wanted).flatMap(([name, value]) => {
    const found =
      settings[name] ?? (name === ANY_TIMESTAMP.name ? settings[ANY_TIMESTAMP.oldName] : undefined);
    return found === value ? [] : `${name} is ${found ?? "the broker's default"} instead of ${value}`;
  });
}

/** Throws every error that other settings can't avoid. */
function outcomeOf(
  topic: InternalTopic,
  replicas: number,
  { errorCode, errorMessage }: { errorCode: number; errorMessage: string | null },
): Outcome {
  if (errorCode === 0 || errorCode === ERRORS.TOPIC_ALREADY_EXISTS) return { isNew: errorCode === 0 };
  const error = errorFor(errorCode);
  const reason = errorMessage ?? error.message;
  if (errorCode === ERRORS.INVALID_CONFIG || errorCode === ERRORS.POLICY_VIOLATION)
    return { isNew: false, refusal: reason };
  if (error.isDenied) {
    const fix = `"sketchd check --plan" prints the commands that create it, or add the ACL`;
    throw new SketchdError("bad_config", `Kafka denies Create on topic ${topic.name}. ${fix}`);
  }
  throw error.isInvalid ? wontCreate(topic, replicas, reason) : error;
}

function wontCreate({ name, partitions }: InternalTopic, replicas: number, reason: string): SketchdError {
  const asked = `${partitions} partitions and kafka.replicationFactor ${replicas}`;
  return new SketchdError("bad_config", `Kafka won't create topic ${name} with ${asked}: ${reason}`);
}

function pairsOf(settings: TopicConfig): string[] {
  return Object.entries(settings).map(([name, value]) => `${name}=${value}`);
}
