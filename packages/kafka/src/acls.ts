// The ACLs that each job needs. `check --plan` prints them, and a process tries them before it starts the job.
import { SketchdError } from "@sketchd/core";
import { Client, type Patience } from "./client/client.ts";
import type { Cluster } from "./client/cluster.ts";
import { isDenial, refusalOf } from "./client/errors.ts";
import { Mismatch } from "./client/security.ts";
import { type InternalTopic, type Operation, topicNames } from "./topics.ts";

/** Kafka's codes. Describe comes with Read, Write or Delete, so it is never asked for. */
const CODES = { Read: 3, Write: 4, Create: 5, Delete: 6, Describe: 8, DescribeConfigs: 10 };

export interface Acl {
  /** The name of a `transactional-id` is a prefix, which the shard's number completes. */
  readonly resource: "topic" | "group" | "transactional-id";
  readonly name: string;
  readonly operations: readonly Operation[];
}

export function toRead(resource: "topic" | "group", name: string): Acl {
  return { resource, name, operations: ["Read"] };
}

export function toConsume(topic: string, groupId: string): Acl[] {
  return [toRead("topic", topic), toRead("group", groupId)];
}

/** DescribeConfigs is for checking its settings. */
export function toUse({ name, operations, isTable }: InternalTopic): Acl[] {
  const topic: Acl = { resource: "topic", name, operations: [...operations, "DescribeConfigs"] };
  return isTable
    ? [topic, { resource: "transactional-id", name: `${name}-`, operations: ["Write"] }]
    : [topic];
}

/** In the peer's cluster. */
export function toReplicate(prefix: string): Acl[] {
  return Object.values(topicNames(prefix)).map((name) => toRead("topic", name));
}

/** Rejects with `bad_config` and all of `acls` that are missing. It changes nothing in the cluster. */
export async function requireAcls(
  cluster: Cluster,
  acls: readonly Acl[],
  patience: Patience & { signal?: AbortSignal },
): Promise<void> {
  const client = new Client(cluster, "", patience.signal);
  const describe = async (acl: Acl): Promise<string[]> => {
    const lacking = await lackingOf(client, acl);
    const name = acl.resource === "transactional-id" ? `${acl.name}*` : acl.name;
    return lacking.length > 0 ? [`${lacking.join(", ")} on ${acl.resource} ${name}`] : [];
  };
  const attempt = async (): Promise<void> => {
    const missing = await Promise.all(acls.map(describe)).catch((error: unknown) => {
      throw error instanceof Mismatch ? new SketchdError("bad_config", error.message) : error;
    });
    if (missing.flat().length === 0) return;
    const problem = `${cluster.isPeer ? `The Kafka of ${cluster.security.section}` : "Kafka"} denies`;
    const fix = `"sketchd check --plan" prints the commands that add the ACLs`;
    throw new SketchdError("bad_config", `${problem} ${missing.flat().join("; ")}. ${fix}`);
  };
  try {
    await client.retry(`reach ${cluster.security.section}.brokers`, attempt, patience);
  } finally {
    client.close();
  }
}

async function lackingOf(client: Client, { resource, name, operations }: Acl): Promise<readonly Operation[]> {
  const { guide } = client.cluster;
  try {
    if (resource === "topic") {
      const { operations: bits } = await client.send(guide, "Metadata", {
        topic: name,
        withOperations: true,
      });
      const allows = (operation: keyof typeof CODES): boolean => (bits & (1 << CODES[operation])) !== 0;
      // It has just been described, so a broker that leaves that out keeps no such list.
      return allows("Describe") ? operations.filter((operation) => !allows(operation)) : [];
    }
    // Any broker looks at the ACLs first, and only then finds that there is no such member or producer.
    if (resource === "group") {
      await client.send(guide, "Heartbeat", { groupId: name, memberId: "nobody", groupGenerationId: -1 });
    } else {
      const nobody = { transactionalId: `${name}0`, producerId: "-1", producerEpoch: -1 };
      await client.send(guide, "EndTxn", { ...nobody, transactionResult: false });
    }
  } catch (error) {
    if (isDenial(error)) return operations;
    if (!refusalOf(error)) throw error;
  }
  return [];
}
