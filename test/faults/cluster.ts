// One installation of sketchd's workers, mergers and query processes, with its clients.
import { Mutex } from "@sketchd/async";
import { apiAt, uniqueName, until } from "../support/index.ts";
import type { Brokers } from "./brokers.ts";
import { type Bundle, STANDBY_ANSWERED } from "./bundle.ts";
import { Checker } from "./checker.ts";
import { PARTITIONS, SKETCHES, type Source, SOURCES } from "./events.ts";
import { Fleet, type Node, type Role, WAIT_TIMEOUT_MS } from "./fleet.ts";
import { Load } from "./load.ts";
import { outputsOf } from "./outputs.ts";
import { Asker } from "./questions.ts";
import type { Random } from "./random.ts";

export const ROLES = ["query", "merger", "worker"] as const;

export type Size = Record<(typeof ROLES)[number] | "shards" | "standbys", number>;

type Sketches = Record<string, { source: string; retain?: string; [setting: string]: unknown }>;

export class Cluster extends Fleet {
  readonly prefix = uniqueName("faults");
  readonly topics = { clicks: `${this.prefix}-clicks`, intact: `${this.prefix}-intact` };
  readonly checker = new Checker();
  readonly asker: Asker;
  readonly load: Load;
  /** Every change replaces this object, so a node can tell by identity whether it has the latest configuration. */
  config;
  /** The topic of `clicks` may lack the events before this time. */
  trimmedBefore = -Infinity;
  /** Held from a fault's loss of records until its repair, so that each gap has one explanation. */
  readonly lossLock = new Mutex();
  /** Held while a fault has reserved every process of a role, so that no process is added. */
  readonly #membership = new Mutex();

  constructor(
    readonly brokers: Brokers,
    bundle: Bundle,
    readonly size: Size,
    random: Random,
  ) {
    super(bundle);
    const forUrls = random.fork();
    this.asker = new Asker(this.checker, () => this.url(forUrls));
    this.load = new Load(this, random);
    this.config = {
      kafka: {
        brokers: brokers.addresses,
        prefix: this.prefix,
        shards: size.shards,
        standbys: size.standbys,
        replicationFactor: brokers.addresses.length,
      },
      sources: Object.fromEntries(SOURCES.map((name) => [name, { topic: this.topics[name], time: "ts" }])),
      sketches: { ...SKETCHES, visitors: { ...SKETCHES.visitors, retain: "100y" } } as Sketches,
      outputs: outputsOf(this.prefix),
    };
  }

  async start(): Promise<void> {
    await Promise.all(SOURCES.map((source) => this.createTopic(source)));
    const roles = ROLES.flatMap((role) => Array(this.size[role]).fill(role));
    for (const node of await Promise.all(roles.map((role) => super.add(role)))) node.reserved = false;
    await this.caughtUp();
  }

  async createTopic(source: Source): Promise<void> {
    const topic = this.topics[source];
    // Segments roll by their records' times, which run fast here, and a truncation can cut only the last segment.
    const configEntries = [{ name: "segment.ms", value: `${Number.MAX_SAFE_INTEGER}` }];
    await this.brokers.ask(`topic ${topic}`, async (admin) => {
      await admin.createTopics({
        topics: [{ topic, numPartitions: PARTITIONS, configEntries }],
        waitForLeaders: false,
      });
      return admin.fetchTopicOffsets(topic);
    });
  }

  /** The URL of a query process, which may be down. */
  url(random?: Random): string {
    const queries = this.nodes.filter(({ role }) => role === "query");
    return `http://127.0.0.1:${(random?.pick(queries) ?? queries[0]).port}`;
  }

  caughtUp(timeoutMs = 60_000): Promise<void> {
    return apiAt(this.url()).caughtUp(timeoutMs);
  }

  sketchesOf(source: Source): string[] {
    const { sketches } = this.config;
    return Object.keys(sketches).filter((name) => sketches[name].source === source);
  }

  /** How many reads of a shard the standbys have answered. */
  get standbyAnswers(): number {
    return this.countLogged(STANDBY_ANSWERED);
  }

  override add(role: Role, linkedPorts?: readonly number[]): Promise<Node> {
    return this.#membership.runExclusive(() => super.add(role, linkedPorts));
  }

  protected override async link(): Promise<void> {
    if (this.size.standbys === 0) return;
    const [queries, mergers] = ["query", "merger"].map((role) =>
      this.nodes.filter((node) => node.role === role),
    );
    await Promise.all(queries.flatMap((query) => mergers.map(({ port }) => query.linkTo(port))));
  }

  /** Reserves all processes of these roles, once other faults release them. None is added until `act` has ended. */
  withAll<Result>(roles: readonly Role[], act: (nodes: Node[]) => Promise<Result>): Promise<Result> {
    return this.#membership.runExclusive(async () => {
      const held = new Set<Node>();
      const reserveRest = () => {
        const all = this.nodes.filter(({ role }) => roles.includes(role));
        for (const node of all.filter(({ reserved }) => !reserved))
          held.add(Object.assign(node, { reserved: true }));
        return held.size === all.length;
      };
      await until(reserveRest, `every ${roles.join(" and ")} to be free`, WAIT_TIMEOUT_MS);
      const result = await act([...held].filter(({ shouldRun }) => shouldRun));
      for (const node of held) node.reserved = false;
      return result;
    });
  }

  /** Restarts the mergers on empty disks, so that they restore from Kafka alone. */
  async wipeMergers(): Promise<void> {
    const mergers = this.running("merger");
    await Promise.all(mergers.map((node) => node.stop()));
    for (const node of mergers) node.wipe();
    await Promise.all(mergers.map((node) => node.start()));
    await this.caughtUp();
  }
}
