// What a configuration needs of Kafka, as a shell script for whoever administers it.
import { X509Certificate } from "node:crypto";
import type { DedupeDefinition, OutputDefinition, SourceDefinition } from "@sketchd/core";
import { type Acl, toConsume, toRead, toReplicate, toRunOutput, toUse } from "./acls.ts";
import { GROUPS } from "./group/names.ts";
import type { ClusterLocation, KafkaSettings } from "./settings.ts";
import { shellLine } from "./shell.ts";
import { creationCommand } from "./topic-creation.ts";
import {
  ANY_TIMESTAMP,
  deadLetterTopic,
  dedupeTopics,
  type InternalTopic,
  internalTopics,
  outputTopic,
  REPLICAS_DEFAULT,
} from "./topics.ts";

interface Jobs {
  readonly region: string;
  /** The sources that workers read. */
  readonly sources: readonly SourceDefinition[];
  readonly dedupes: readonly DedupeDefinition[];
  readonly outputs: readonly OutputDefinition[];
}

export function planKafka(settings: KafkaSettings, jobs: Jobs): string {
  const { region } = jobs;
  const { prefix, replicationFactor = REPLICAS_DEFAULT, createTopics = true } = settings;
  const topics = topicsOf(settings, jobs);
  const peers = [...(settings.peers ?? [])];
  const toRouteIn = (home: string): Acl[] =>
    jobs.dedupes.flatMap(({ name, topics }) =>
      topics.has(home) ? toConsume(topics.get(home)!, GROUPS.routers(prefix, name, region)) : [],
    );
  const acls = [
    ...topics.flatMap(toUse),
    ...(createTopics
      ? topics.map(({ name }): Acl => ({ resource: "topic", name, operations: ["Create"] }))
      : []),
    toRead("group", GROUPS.mergers(prefix)),
    ...jobs.sources.flatMap(({ name, topic }) =>
      topic ? toConsume(topic, GROUPS.workers(prefix, name)) : [],
    ),
    ...toRouteIn(region),
    ...jobs.dedupes.map(({ name }) => toRead("group", GROUPS.forwarders(prefix, name))),
    ...jobs.outputs.flatMap(({ name, topic }) => (topic ? toRunOutput(GROUPS.output(prefix, name)) : [])),
    ...peers.map(([name]) => toRead("group", GROUPS.replicators(prefix, name))),
  ];

  const admin = adminArguments(settings, "admin.properties");
  return [
    `# What region ${region} needs of Kafka. Its sources' topics are not made here.`,
    ...([settings, ...peers.map(([, peer]) => peer)].some(isSecured)
      ? ["# A --command-config file holds the client settings of that cluster's administrator."]
      : []),
    "",
    `# Topics${createTopics ? ". sketchd makes them itself, unless kafka.createTopics is false" : ""}`,
    ...(settings.replicationFactor
      ? []
      : [`# With fewer than ${REPLICAS_DEFAULT} brokers, set kafka.replicationFactor.`]),
    ...(topics.some(({ initial }) => ANY_TIMESTAMP.name in initial)
      ? [
          "# The command after || is for Kafka before 3.6, where a setting has another name.",
          "# If the cluster caps max.message.bytes, lower it to the cap.",
        ]
      : []),
    ...topics.map((topic) => creationCommand(topic, replicationFactor, admin)),
    "",
    "# ACLs",
    ...principalNotes(settings),
    ...aclCommands(acls, admin, principalOf(settings)),
    ...peers.flatMap(([name, peer]) => [
      "",
      `# ACLs in the cluster of peer ${name}`,
      ...principalNotes(peer),
      ...aclCommands(
        [...toReplicate(peer.prefix), ...toRouteIn(name)],
        adminArguments(peer, `admin-${name}.properties`),
        principalOf(peer),
      ),
    ]),
  ].join("\n");
}

function topicsOf({ prefix, shards }: KafkaSettings, { sources, dedupes, outputs }: Jobs): InternalTopic[] {
  const all = [
    ...Object.values(internalTopics(prefix, shards)),
    ...sources.flatMap(({ deadLetter }) => (deadLetter ? deadLetterTopic(deadLetter, shards) : [])),
    ...dedupes.flatMap(({ name, output }) => Object.values(dedupeTopics(prefix, name, shards, output))),
    ...outputs.flatMap(({ topic }) => (topic ? outputTopic(topic, shards, outputs) : [])),
  ];
  // Sources may share a dead-letter topic, and stages or outputs the topic that they write.
  return all.filter((topic, at) => all.findIndex(({ name }) => name === topic.name) === at);
}

function isSecured({ ssl, sasl }: ClusterLocation): boolean {
  return Boolean(ssl ?? sasl);
}

function adminArguments(location: ClusterLocation, file: string): string[] {
  const config = isSecured(location) ? ["--command-config", file] : [];
  return ["--bootstrap-server", location.brokers.join(), ...config];
}

/**
 * The principal that a broker derives for this client, unless the broker has its own mapping rules. For a token, that is
 * its subject, which the configuration doesn't hold. Many issuers use the client's id.
 */
function principalOf({ ssl, sasl }: ClusterLocation): string {
  if (sasl && "username" in sasl) return `User:${sasl.username}`;
  if (sasl) return `User:${"clientId" in sasl ? sasl.clientId : "TOKEN_SUBJECT"}`;
  if (!ssl?.cert) return "User:ANONYMOUS";
  return `User:${new X509Certificate(ssl.cert).subject.split("\n").reverse().join()}`;
}

function principalNotes(location: ClusterLocation): string[] {
  const mechanism = location.sasl?.mechanism;
  if (mechanism === "aws-iam") return ["# MSK ignores ACLs for IAM logins. Grant the same in an IAM policy."];
  return mechanism === "oauthbearer" ? ["# Edit the principal if it is not the subject of your tokens."] : [];
}

/** Returns one command for each resource, though several jobs may use it. */
function aclCommands(acls: readonly Acl[], admin: readonly string[], principal: string): string[] {
  const merged = new Map<string, Acl>();
  for (const acl of acls) {
    const key = `${acl.resource} ${acl.name} ${acl.isPrefix}`;
    const operations = new Set([...(merged.get(key)?.operations ?? []), ...acl.operations]);
    merged.set(key, { ...acl, operations: [...operations] });
  }
  return Array.from(merged.values(), ({ resource, name, isPrefix, operations }) =>
    name === ""
      ? `# A topic pattern has no literal prefix. Allow ${principal} to read each topic that it should match.`
      : shellLine([
          ...["kafka-acls.sh", ...admin, "--add", "--allow-principal", principal, `--${resource}`, name],
          ...(isPrefix ? ["--resource-pattern-type", "prefixed"] : []),
          ...operations.flatMap((operation) => ["--operation", operation]),
        ]),
  );
}
