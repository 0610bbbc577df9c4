// An installation whose processes are replaced as Kubernetes replaces the chart's pods.
import { setTimeout as sleep } from "node:timers/promises";
import { apiAt, freePort, type Sketchd, startSketchd, tempDir, until } from "../../support/index.ts";

const SIZE = { merger: 3, worker: 2, query: 2 };
/** The chart's preStop hook gives clients five times as long. */
const PRE_STOP_MS = 1000;

type Role = keyof typeof SIZE;

export interface Pod extends Sketchd {
  role: Role;
  port: number;
  redisPort: number;
  dataDir: string;
}

export class Installation {
  /** The pods that are ready and have not been told to go. */
  readonly #ready = new Set<Pod>();
  readonly #all: Pod[] = [];
  #connections = 0;

  constructor(readonly config: { kafka: { standbys: number } }) {}

  async start(): Promise<void> {
    const roles = Object.entries(SIZE).flatMap(([role, count]) => Array(count).fill(role));
    await Promise.all(roles.map((role) => this.#start(role)));
    await this.settled();
    await this.api.caughtUp();
  }

  pods(role: Role): Pod[] {
    return [...this.#ready].filter((pod) => pod.role === role);
  }

  /** Where a Service would send a new connection. Connections that are open stay where they are. */
  endpoint(): Pod {
    const queries = this.pods("query");
    return queries[this.#connections++ % queries.length];
  }

  get api() {
    return apiAt(this.pods("query")[0].url);
  }

  /** Resolves once the ready mergers share the shards evenly, and each shard has its standbys among them. */
  async settled(): Promise<void> {
    const urls = this.pods("merger").map(({ url }) => url);
    const isSettled = async () => {
      await sleep(200);
      const { shards } = await this.api.status();
      const isServed = ({ error, standbys = [] }) =>
        !error &&
        standbys.length === this.config.kafka.standbys &&
        standbys.every((url) => urls.includes(url));
      const hasShare = (url) =>
        shards.filter(({ owner }) => owner === url).length === shards.length / urls.length;
      return shards.every(isServed) && urls.every(hasShare);
    };
    await until(isSettled, "the shards to settle", 60_000);
  }

  /** Kills a merger, and starts it again only once the others have taken its shards over. */
  async crashMerger(): Promise<void> {
    const [pod] = this.pods("merger");
    this.#ready.delete(pod);
    await pod.kill();
    await this.settled();
    await this.#start("merger", pod);
    await this.settled();
  }

  /** Like `helm upgrade`, this rolls all roles at once, each one pod at a time. */
  async rollOut(): Promise<void> {
    const roll = async (role: Role) => {
      for (const pod of this.pods(role)) {
        // A Deployment starts the new pod first. A StatefulSet's pod keeps its name and its volume, so it can't.
        if (role !== "merger") await this.#start(role);
        await this.#terminate(pod);
        if (role === "merger") await this.#start(role, pod);
      }
    };
    await Promise.all([roll("merger"), roll("worker"), roll("query")]);
    await this.settled();
  }

  async stop(): Promise<void> {
    await Promise.all(this.#all.map((pod) => pod.kill()));
  }

  /** All processes' logs, in the order of their times. */
  logs(): string {
    const lines = this.#all.flatMap(({ role, port, logs }) => logs.map((line) => ({ role, port, ...line })));
    lines.sort((a, b) => new Date(a.time).getTime() - new Date(b.time).getTime());
    return lines.map((line) => `${JSON.stringify(line)}\n`).join("");
  }

  async #start(role: Role, former?: Pod): Promise<void> {
    const { port, redisPort, dataDir } = former ?? {
      port: await freePort(),
      redisPort: await freePort(),
      dataDir: tempDir(),
    };
    const args = ["--port", `${port}`, ...(role === "query" ? ["--redis-port", `${redisPort}`] : [])];
    const pod = {
      ...(await startSketchd(role, { config: this.config, args, dataDir })),
      role,
      port,
      redisPort,
      dataDir,
    };
    this.#all.push(pod);
    this.#ready.add(pod);
  }

  async #terminate(pod: Pod): Promise<void> {
    this.#ready.delete(pod);
    if (pod.role === "query") await sleep(PRE_STOP_MS);
    const code = await pod.stop();
    if (code !== 0) throw new Error(`A ${pod.role} exited with ${code} on SIGTERM`);
  }
}
