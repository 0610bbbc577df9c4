import { execFile } from "node:child_process";
import { randomBytes } from "node:crypto";
import { readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import { freePort, tempDir } from "../scratch.ts";
import { spawnServer, type ServerProcess } from "../server-process.ts";
import { kafkaClasspath } from "./jars.ts";
import { type LinkPorts, nodeSettings, type NodePorts, type Settings } from "./settings.ts";

const QUICK_START = ["-Xmx512m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1"];
const JVM_FLAGS = [
  "-Djava.net.preferIPv4Stack=true",
  "-Dorg.slf4j.simpleLogger.showDateTime=true",
  "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
  "-Dorg.slf4j.simpleLogger.log.kafka.server.KafkaRaftServer=info",
];

interface ClusterOptions {
  readonly brokers?: number;
  /** Where each node listens for clients. Free ports by default. */
  readonly ports?: readonly number[];
  /** Where each node tells clients to find it, if a proxy stands in front. */
  readonly advertisedPorts?: readonly number[];
  /** A second listener on each node, for clients that come through a proxy while the others don't. */
  readonly linkPorts?: readonly LinkPorts[];
  /** Further server.properties, for every node. */
  readonly settings?: Settings;
  /** Further arguments of kafka-storage.sh format, such as SCRAM users. */
  readonly formatWith?: readonly string[];
  /** Heap, collector and compiler. By default, those that start soonest. */
  readonly jvm?: readonly string[];
  /** Loggers to turn up to debug. */
  readonly debug?: readonly string[];
}

interface KafkaNode {
  /** Kafka's node id, counted from 1. */
  readonly id: number;
  /** Where it listens for clients. */
  readonly port: number;
  /** Where it listens for other brokers, always in plain text. */
  readonly internalPort: number;
  /** Of the JVM that it last started. */
  pid(): number;
  /** What it has logged since it last started. */
  logged(): string;
  /** The folder of its log segments. */
  readonly home: string;
  /** `kill -9`. */
  kill(): Promise<void>;
  /** Kills it if it runs, and starts it on the same data and ports. It is ready only once a majority runs. */
  restart(): Promise<void>;
}

interface KafkaCluster {
  /** The advertised addresses. */
  readonly brokers: string[];
  readonly nodes: readonly KafkaNode[];
  stop(): Promise<void>;
}

/** A cluster of one's own, on the local JVM and on loopback. */
export async function startKafka(options: ClusterOptions = {}): Promise<KafkaCluster> {
  const ports = await choosePorts(options);
  const directory = tempDir();
  const clusterId = randomBytes(16).toString("base64url");
  const levels = (options.debug ?? []).map((logger) => `-Dorg.slf4j.simpleLogger.log.${logger}=debug`);
  const java = [...(options.jvm ?? QUICK_START), ...JVM_FLAGS, ...levels, "-cp", kafkaClasspath()];

  async function formatNode({ client, internal }: NodePorts, at: number): Promise<KafkaNode> {
    const id = at + 1;
    const home = join(directory, `node-${id}`);
    const settings = { ...nodeSettings(id, ports), "log.dirs": home, ...options.settings };
    const properties = `${home}.properties`;
    const lines = Object.entries(settings).map(([name, value]) => `${name}=${value}\n`);
    writeFileSync(properties, lines.join(""));
    const format = ["kafka.tools.StorageTool", "format", `--cluster-id=${clusterId}`, "-c", properties];
    await promisify(execFile)("java", [...java, ...format, ...(options.formatWith ?? [])]);

    let server: ServerProcess | undefined;
    return {
      id,
      home,
      port: client,
      internalPort: internal,
      pid: () => server!.pid,
      logged: () => readFileSync(`${home}.log`, "utf8"),
      kill: async () => server?.kill(),
      async restart() {
        await server?.kill();
        server = spawnServer(
          ["java", ...java, "kafka.Kafka", properties],
          `${home}.log`,
          "Kafka Server started",
        );
        await server.ready;
      },
    };
  }

  let nodes: KafkaNode[] = [];
  async function stop() {
    await Promise.all(nodes.map((node) => node.kill()));
    rmSync(directory, { recursive: true, force: true });
  }

  try {
    nodes = await Promise.all(ports.map(formatNode));
    await Promise.all(nodes.map((node) => node.restart()));
  } catch (error) {
    await stop();
    throw error;
  }
  return { brokers: ports.map(({ advertised }) => `127.0.0.1:${advertised}`), nodes, stop };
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
