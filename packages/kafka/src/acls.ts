// The ACLs that each job needs. `check --plan` prints them, and a process probes them before it starts the job.
import { isPattern, listedTopics, SketchdError, type Topics } from "@sketchd/core";
import { Client, type RetryPolicy } from "./client/client.ts";
import type { Cluster } from "./client/cluster.ts";
import { BrokerMismatch, check, ERRORS, KafkaError } from "./client/errors.ts";
import { type InternalTopic, type Operation, topicNames } from "./topics.ts";

/** Kafka's codes for ACL operations. Read, Write and Delete imply Describe, so it is never required on its own. */
const CODES = { Read: 3, Write: 4, Create: 5, Delete: 6, Describe: 8, DescribeConfigs: 10 };

export interface Acl {
  readonly resource: "topic" | "group" | "transactional-id";
  readonly name: string;
  /** Set if the ACL is for every name that starts with `name`. */
  readonly isPrefix?: boolean;
  readonly operations: readonly Operation[];
}

export function toRead(resource: "topic" | "group", name: string): Acl {
  return { resource, name, operations: ["Read"] };
}

export function toConsume(topics: Topics, groupId: string): Acl[] {
  const prefixed = isPattern(topics)
    ? [{ ...toRead("topic", prefixOf(topics.pattern)), isPrefix: true }]
    : [];
  return [
    ...listedTopics(topics).map((name) => toRead("topic", name)),
    ...prefixed,
    toRead("group", groupId),
  ];
}

/** The literal text with which every match of the pattern starts. It may be empty. */
function prefixOf(pattern: string): string {
  if (pattern.replace(/\([^()]*\)/g, "").includes("|")) return "";
  const [, literal = ""] = /^\^?((?:(?:[\w-]|\\[.-])(?![?*{]))*)/.exec(pattern)!;
  return literal.replaceAll("\\", "");
}

/** DescribeConfigs is needed to verify the topic's settings. */
export function toUse({ name, operations, isTable }: InternalTopic): Acl[] {
  const topic: Acl = { resource: "topic", name, operations: [...operations, "DescribeConfigs"] };
  return isTable
    ? [topic, { resource: "transactional-id", name: `${name}-`, isPrefix: true, operations: ["Write"] }]
    : [topic];
}

/** The ACLs that an output needs besides those of its topic. */
export function toRunOutput(groupId: string): Acl[] {
  return [toRead("group", groupId), { resource: "transactional-id", name: groupId, operations: ["Write"] }];
}

/** The ACLs that a replicator needs in the peer's cluster. */
export function toReplicate(prefix: string): Acl[] {
  return Object.values(topicNames(prefix)).map((name) => toRead("topic", name));
}

/** Rejects with `bad_config`, listing every ACL that is missing. It changes nothing in the cluster. */
export async function requireAcls(
  cluster: Cluster,
  acls: readonly Acl[],
  policy: RetryPolicy,
): Promise<void> {
  const client = new Client(cluster, "", policy.signal);
  const describe = async (acl: Acl): Promise<string[]> => {
    const denied = await deniedOperations(client, acl);
    const name = acl.isPrefix ? `${acl.name}*` : acl.name;
    return denied.length > 0 ? [`${denied.join(", ")} on ${acl.resource} ${name}`] : [];
  };
  const attempt = async (): Promise<void> => {
    const missing = await Promise.all(acls.map(describe)).catch((error: unknown) => {
      throw error instanceof BrokerMismatch ? new SketchdError("bad_config", error.message) : error;
    });
    if (missing.flat().length === 0) return;
    const problem = `${cluster.isPeer ? `The Kafka of ${cluster.security.section}` : "Kafka"} denies`;
    const fix = `"sketchd check --plan" prints the commands that add the ACLs`;
    throw new SketchdError("bad_config", `${problem} ${missing.flat().join("; ")}. ${fix}`);
  };
  const what = `reach ${cluster.security.section}.brokers`;
  await client.retry(what, attempt, { withinMs: policy.withinMs }).finally(() => client.close());
}

async function deniedOperations(client: Client, acl: Acl): Promise<readonly Operation[]> {
  const { resource, name, operations } = acl;
  const broker = client.cluster.metadataBroker;
  try {
    if (resource === "topic") {
      // A pattern's topics can't be known in advance. A fetch that is denied is logged as a stall.
      if (acl.isPrefix) return [];
      const metadata = await client.send(broker, "Metadata", { topics: [name], withOperations: true });
      const { errorCode, operations: bits } = metadata.topics[0]!;
      if (errorCode !== ERRORS.UNKNOWN_TOPIC_OR_PARTITION) check(errorCode);
      const allows = (operation: keyof typeof CODES): boolean => (bits & (1 << CODES[operation])) !== 0;
      // Describe has just succeeded, so a broker that omits it doesn't report authorized operations at all.
      return allows("Describe") ? operations.filter((operation) => !allows(operation)) : [];
    }
    // A broker checks the ACLs first, and only then finds that there is no such member or producer.
    if (resource === "group") {
      await client.send(broker, "Heartbeat", { groupId: name, memberId: "nobody", groupGenerationId: -1 });
    } else {
      const nobody = {
        transactionalId: acl.isPrefix ? `${name}0` : name,
        producerId: "-1",
        producerEpoch: -1,
      };
      await client.send(broker, "EndTxn", { ...nobody, transactionResult: false });
    }
  } catch (error) {
    if (!(error instanceof KafkaError)) throw error;
    if (error.isDenied) return operations;
  }
  return [];
}
