export type Settings = Record<string, string | number | boolean>;

export interface NodePorts {
  readonly client: number;
  /** The port that is advertised to clients. */
  readonly advertised: number;
  readonly internal: number;
  readonly controller: number;
  readonly link?: LinkPorts;
}

/** A second listener for clients, since each listener advertises one address only. */
export interface LinkPorts {
  readonly port: number;
  readonly advertised: number;
}

/** The server.properties of node `id`, counted from 1. Each node is both a broker and a controller. */
export function nodeSettings(id: number, cluster: readonly NodePorts[], clientHost = "127.0.0.1"): Settings {
  const { client, advertised, internal, controller, link } = cluster[id - 1]!;
  const replicas = Math.min(cluster.length, 3);
  const majority = Math.floor(replicas / 2) + 1;
  const andLink = (port?: number) => (link ? `,LINK://127.0.0.1:${port}` : "");
  return {
    "node.id": id,
    "broker.rack": `rack-${id}`,
    "process.roles": "broker,controller",
    "controller.quorum.voters": cluster.map((node, at) => `${at + 1}@127.0.0.1:${node.controller}`).join(),
    // Brokers have a listener of their own, so that a proxy in front of the clients' cuts only clients off.
    listeners: `CLIENT://${clientHost}:${client},INTERNAL://127.0.0.1:${internal},CONTROLLER://127.0.0.1:${controller}${andLink(link?.port)}`,
    "advertised.listeners": `CLIENT://127.0.0.1:${advertised},INTERNAL://127.0.0.1:${internal}${andLink(link?.advertised)}`,
    "listener.security.protocol.map":
      "CLIENT:PLAINTEXT,INTERNAL:PLAINTEXT,CONTROLLER:PLAINTEXT,LINK:PLAINTEXT",
    "inter.broker.listener.name": "INTERNAL",
    "controller.listener.names": "CONTROLLER",

    "auto.create.topics.enable": false,
    "default.replication.factor": replicas,
    "min.insync.replicas": majority,
    "offsets.topic.replication.factor": replicas,
    "offsets.topic.num.partitions": 3,
    "transaction.state.log.replication.factor": replicas,
    "transaction.state.log.min.isr": majority,
    "transaction.state.log.num.partitions": 3,

    // Short delays and intervals, since tests wait for each of them.
    "group.initial.rebalance.delay.ms": 0,
    "group.min.session.timeout.ms": 1000,
    "broker.heartbeat.interval.ms": 500,
    "broker.session.timeout.ms": 6000,
    "transaction.abort.timed.out.transaction.cleanup.interval.ms": 1000,
    "log.cleaner.backoff.ms": 500,
    "log.retention.check.interval.ms": 1000,
    "log.initial.task.delay.ms": 1000,

    // Otherwise the next retention check would delete records that have old timestamps.
    "log.retention.hours": 100 * 365 * 24,
    // The default of 128 MB would take a quarter of the heap.
    "log.cleaner.dedupe.buffer.size": 16 * 1024 * 1024,
  };
}

/** What makes a node a broker of a ZooKeeper cluster instead. Settings that are undefined are left out. */
export function zooKeeperSettings(kraft: Settings, port: number): Partial<Settings> {
  return {
    "process.roles": undefined,
    "controller.quorum.voters": undefined,
    "controller.listener.names": undefined,
    listeners: String(kraft.listeners).replace(/,CONTROLLER:[^,]+/, ""),
    "zookeeper.connect": `127.0.0.1:${port}`,
    // ZooKeeper starts at the same time as the brokers.
    "zookeeper.connection.timeout.ms": 100_000,
  };
}
