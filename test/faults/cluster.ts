// One installation of sketchd: its processes, and what an operator or an accident can do to them.
import { existsSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { apiAt, freePort, type Sketchd, startSketchd, tempDir, uniqueName, until } from "../support/index.ts";
import type { Brokers } from "./brokers.ts";
import type { Bundle, Trap } from "./bundle.ts";
import { SKETCHES } from "./events.ts";
import type { Random } from "./random.ts";

/** For what must happen once faults allow it. Several may come first, each costing a session. */
export const PATIENCE_MS = 120_000;
export const PARTITIONS = 4;

export type Role = "worker" | "merger" | "query";
export type Size = Record<Role | "shards", number>;

/** A port and a data directory, and the processes that have had them in turn. */
export class Node {
  readonly lives: Sketchd[] = [];
  readonly dataDir = tempDir();
  /** A fault has it, and others must leave it alone. */
  taken = true;
  /** False once its process has been told or made to end. */
  meantToRun = false;

  constructor(
    readonly cluster: Cluster,
    readonly role: Role,
    readonly port: number,
  ) {}

  get process(): Sketchd {
    return this.lives.at(-1)!;
  }

  /** Tries again, as a supervisor would: a process that finds Kafka down at its start exits. */
  async start(): Promise<void> {
    const { config, bundle, crashes } = this.cluster;
    const args = ["--port", `${this.port}`, "--log-level", "debug"];
    const options = { config, args, program: bundle.program, dataDir: this.dataDir, ready: false };
    const life = await until(() => startSketchd(this.role, options), `a ${this.role} to start`, PATIENCE_MS);
    this.lives.push(life);
    this.meantToRun = true;
    void life.exited.then((code) => {
      if (this.meantToRun && life === this.process)
        crashes.push(`a ${this.role} exited with ${code}: ${life.logs.at(-1)?.msg}`);
    });
  }

  async kill(): Promise<void> {
    this.meantToRun = false;
    await this.process?.kill();
  }

  async stop(): Promise<void> {
    this.meantToRun = false;
    const code = await this.process.stop();
    if (code !== 0) this.cluster.crashes.push(`a ${this.role} exited with ${code} on SIGTERM`);
  }

  wipe(): void {
    rmSync(this.dataDir, { recursive: true, force: true });
  }

  /** At once, or when it next comes to `trap`. */
  async pause(trap?: Trap): Promise<void> {
    if (!trap) return void process.kill(this.process.pid, "SIGSTOP");
    const file = this.cluster.bundle.trapFile(this.process.pid, trap);
    writeFileSync(file, "");
    await until(() => !existsSync(file), `a ${this.role} to pause ${trap}`, PATIENCE_MS);
  }

  resume(): void {
    process.kill(this.process.pid, "SIGCONT");
  }

  /** Resolves once its process has logged this, from now on if `from` is left out. */
  async logs(text: string, from = this.process.logs.length): Promise<void> {
    const logged = () => this.process.logs.slice(from).some(({ msg }) => `${msg}`.includes(text));
    await until(logged, `a ${this.role} to log "${text}"`, PATIENCE_MS);
  }
}

export class Cluster {
  readonly prefix = uniqueName("faults");
  readonly topic = `${this.prefix}-clicks`;
  readonly config;
  /** Retired ones too. */
  readonly nodes: Node[] = [];
  /** Exits that no fault asked for. */
  readonly crashes: string[] = [];

  constructor(
    readonly brokers: Brokers,
    readonly bundle: Bundle,
    readonly size: Size,
  ) {
    this.config = {
      kafka: {
        brokers: brokers.addresses,
        prefix: this.prefix,
        shards: size.shards,
        replicationFactor: brokers.addresses.length,
      },
      sources: { clicks: { topic: this.topic, time: "ts" } },
      sketches: SKETCHES,
    };
  }

  async start(): Promise<void> {
    const topics = [{ topic: this.topic, numPartitions: PARTITIONS }];
    await this.brokers.ask("the source topic", async (admin) => {
      await admin.createTopics({ topics, waitForLeaders: false });
      return admin.fetchTopicOffsets(this.topic);
    });
    const roles = (["merger", "worker", "query"] as const).flatMap((role) =>
      Array(this.size[role]).fill(role),
    );
    for (const node of await Promise.all(roles.map((role) => this.add(role)))) node.taken = false;
    await this.caughtUp();
  }

  /** The new node is taken by the caller. */
  async add(role: Role): Promise<Node> {
    const node = new Node(this, role, await freePort());
    this.nodes.push(node);
    await node.start();
    return node;
  }

  running(role: Role): Node[] {
    return this.nodes.filter((node) => node.role === role && node.meantToRun);
  }

  /** Waits for a node that no other fault has. */
  take(role: Role, random: Random): Promise<Node> {
    const takeFree = () => {
      const free = this.running(role).filter(({ taken }) => !taken);
      return free.length > 0 ? Object.assign(random.pick(free), { taken: true }) : undefined;
    };
    return until(takeFree, `a ${role} that no fault has`, PATIENCE_MS);
  }

  /** Of a query process, which may be down. */
  url(random?: Random): string {
    const queries = this.nodes.filter(({ role }) => role === "query");
    return `http://127.0.0.1:${(random?.pick(queries) ?? queries[0]).port}`;
  }

  caughtUp(): Promise<void> {
    return apiAt(this.url()).caughtUp(60_000);
  }

  /** Leaves the mergers with nothing but Kafka. */
  async wipeMergers(): Promise<void> {
    const mergers = this.running("merger");
    await Promise.all(mergers.map((node) => node.stop()));
    for (const node of mergers) node.wipe();
    await Promise.all(mergers.map((node) => node.start()));
    await this.caughtUp();
  }

  countLogged(text: string): number {
    const lines = this.nodes.flatMap(({ lives }) => lives.flatMap(({ logs }) => logs));
    return lines.filter(({ msg }) => `${msg}`.includes(text)).length;
  }

  saveLogs(directory: string): void {
    for (const { role, port, lives } of this.nodes) {
      const lines = lives.flatMap(({ logs }) => logs.map((line) => `${JSON.stringify(line)}\n`));
      writeFileSync(join(directory, `${role}-${port}.log`), lines.join(""));
    }
  }

  async stop(): Promise<void> {
    await Promise.all(this.nodes.map((node) => node.kill()));
  }
}
