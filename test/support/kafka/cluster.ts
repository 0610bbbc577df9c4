import { execFile } from "node:child_process";
import { randomBytes } from "node:crypto";
import { existsSync, readFileSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import { freePort, tempDir } from "../scratch.ts";
import { type ServerProcess, spawnServer } from "../server-process.ts";
import { brokerClasspath, kafkaClassArchive, kafkaClasspath, withTopicPolicy } from "./jars.ts";
import {
  type LinkPorts,
  type NodePorts,
  nodeSettings,
  type Settings,
  zooKeeperSettings,
} from "./settings.ts";
import { spawnZooKeeper } from "./zookeeper.ts";

const QUICK_START = ["-Xmx512m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1"];
const JVM_FLAGS = [
  "-Djava.net.preferIPv4Stack=true",
  "-Dorg.slf4j.simpleLogger.showDateTime=true",
  "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
  "-Dorg.slf4j.simpleLogger.log.kafka.server.KafkaRaftServer=info",
  "-Dorg.slf4j.simpleLogger.log.kafka.server.KafkaServer=info",
];

interface ClusterOptions {
  readonly brokers?: number;
  /** A release on Maven Central, such as "3.5.2". By default, the one in pom.xml. */
  readonly version?: string;
  /** Uses ZooKeeper instead of KRaft, which needs a version before 4. */
  readonly zooKeeper?: boolean;
  /** Enforces the rules in TopicPolicy.java. */
  readonly topicPolicy?: boolean;
  /** Each node's port for clients. Free ports by default. */
  readonly ports?: readonly number[];
  /** The port that each node advertises, if a proxy stands in front of it. */
  readonly advertisedPorts?: readonly number[];
  /** A second listener on each node, for clients that come through a proxy while the others don't. */
  readonly linkPorts?: readonly LinkPorts[];
  /** Further server.properties, for every node. */
  readonly settings?: Settings;
  /** Further arguments of kafka-storage.sh format, such as SCRAM users. */
  readonly formatWith?: readonly string[];
  /** The JVM's heap, collector and compiler flags. The default favours a quick start. */
  readonly jvm?: readonly string[];
  /** Java system properties, each as NAME=VALUE. */
  readonly systemProperties?: readonly string[];
  /** The loggers whose level is set to debug. */
  readonly debug?: readonly string[];
}

interface KafkaNode {
  /** Kafka's node id, counted from 1. */
  readonly id: number;
  /** The port for clients. */
  readonly port: number;
  /** The port for other brokers, which is always plain text. */
  readonly internalPort: number;
  /** The process id of the node's latest JVM. */
  pid(): number;
  /** The node's log since its latest start. */
  logged(): string;
  /** The node's log directory. */
  readonly home: string;
  /** `kill -9`. */
  kill(): Promise<void>;
  /** A controlled shutdown. */
  stop(): Promise<void>;
  /** Kills the node if it is running, and starts it on the same data and ports. Resolves only once a majority is up. */
  restart(): Promise<void>;
}

export interface KafkaCluster {
  /** The advertised addresses. */
  readonly brokers: string[];
  readonly nodes: readonly KafkaNode[];
  stop(): Promise<void>;
}

/** Starts a cluster for the caller alone, on the local JVM and on loopback. */
export async function startKafka(options: ClusterOptions = {}): Promise<KafkaCluster> {
  const ports = await choosePorts(options);
  const directory = tempDir();
  const clusterId = randomBytes(16).toString("base64url");
  const levels = (options.debug ?? []).map((logger) => `-Dorg.slf4j.simpleLogger.log.${logger}=debug`);
  const jars = options.version ? brokerClasspath(options.version) : kafkaClasspath();
  const jvm = options.jvm ?? (options.version ? QUICK_START : quickStart());
  const defines = (options.systemProperties ?? []).map((property) => `-D${property}`);
  const java = [
    ...jvm,
    ...JVM_FLAGS,
    ...levels,
    ...defines,
    "-cp",
    options.topicPolicy ? withTopicPolicy(jars) : jars,
  ];
  const zooKeeperPort = options.zooKeeper ? await freePort() : undefined;
  const zooKeeper = zooKeeperPort ? spawnZooKeeper(java, directory, zooKeeperPort) : undefined;

  async function formatNode({ client, internal }: NodePorts, at: number): Promise<KafkaNode> {
    const id = at + 1;
    const home = join(directory, `node-${id}`);
    const kraft = nodeSettings(id, ports);
    const settings = {
      ...kraft,
      ...(zooKeeperPort && zooKeeperSettings(kraft, zooKeeperPort)),
      ...(options.topicPolicy && { "create.topic.policy.class.name": "TopicPolicy" }),
      "log.dirs": home,
      ...options.settings,
    };
    const properties = `${home}.properties`;
    const lines = Object.entries(settings).map(([name, value]) =>
      value === undefined ? "" : `${name}=${value}\n`,
    );
    writeFileSync(properties, lines.join(""));
    const format = ["kafka.tools.StorageTool", "format", `--cluster-id=${clusterId}`, "-c", properties];
    if (!zooKeeper) await promisify(execFile)("java", [...java, ...format, ...(options.formatWith ?? [])]);

    let server: ServerProcess | undefined;
    return {
      id,
      home,
      port: client,
      internalPort: internal,
      pid: () => server!.pid,
      logged: () => readFileSync(`${home}.log`, "utf8"),
      kill: async () => server?.kill(),
      stop: async () => server?.kill("SIGTERM"),
      async restart() {
        await server?.kill();
        server = spawnServer(
          ["java", ...java, "kafka.Kafka", properties],
          `${home}.log`,
          zooKeeper ? `[KafkaServer id=${id}] started` : "Kafka Server started",
        );
        await server.ready;
      },
    };
  }

  let nodes: KafkaNode[] = [];
  async function stop() {
    await Promise.all([zooKeeper?.kill(), ...nodes.map((node) => node.kill())]);
    rmSync(directory, { recursive: true, force: true });
  }

  try {
    nodes = await Promise.all(ports.map(formatNode));
    await Promise.all([zooKeeper?.ready, ...nodes.map((node) => node.restart())]);
  } catch (error) {
    await stop();
    throw error;
  }
  return { brokers: ports.map(({ advertised }) => `127.0.0.1:${advertised}`), nodes, stop };
}

function quickStart(): string[] {
  const archive = kafkaClassArchive();
  return existsSync(archive) ? [...QUICK_START, `-XX:SharedArchiveFile=${archive}`] : QUICK_START;
}

/** Runs a broker once to archive the classes that it loads, which halves the CPU time of every later start. */
export async function archiveKafkaClasses(): Promise<void> {
  const archive = kafkaClassArchive();
  if (existsSync(archive)) return;
  const partial = `${archive}-partial-${process.pid}`;
  // A JVM that can't write archives refuses this flag, and its brokers just start more slowly.
  const jvm = [...QUICK_START, `-XX:ArchiveClassesAtExit=${partial}`];
  const cluster = await startKafka({ jvm }).catch(() => undefined);
  if (!cluster) return;
  // The tool that formatted the log directory has archived its own classes.
  rmSync(partial, { force: true });
  await cluster.nodes[0]!.stop();
  await cluster.stop();
  if (existsSync(partial)) renameSync(partial, archive);
}

function choosePorts({
  brokers = 1,
  ports,
  advertisedPorts,
  linkPorts,
}: ClusterOptions): Promise<NodePorts[]> {
  return Promise.all(
    Array.from({ length: brokers }, async (_, at) => {
      const client = ports?.[at] ?? (await freePort());
      const advertised = advertisedPorts?.[at] ?? client;
      return {
        client,
        advertised,
        internal: await freePort(),
        controller: await freePort(),
        link: linkPorts?.[at],
      };
    }),
  );
}
