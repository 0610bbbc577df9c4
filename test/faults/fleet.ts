// Processes of sketchd, and what an operator or an accident can do to them.
import { existsSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { sleep } from "@sketchd/async";
import type { FaultPoint } from "@sketchd/core";
import { startProxy } from "../kafka/proxy.ts";
import { freePort, type Sketchd, startSketchd, tempDir, until } from "../support/index.ts";
import { precompile } from "../support/precompile.ts";
import { buildBundle, type Bundle, type Patch } from "./bundle.ts";
import type { Random } from "./random.ts";

/** The timeout of every wait among faults. It must outlast two restarts of the only broker on a busy machine. */
export const WAIT_TIMEOUT_MS = 300_000;
/** Without a pause, restarting processes would starve the broker that they are waiting for. */
const RESTART_PAUSE_MS = 3000;

export type Link = Awaited<ReturnType<typeof startProxy>>;
export type Role = "worker" | "merger" | "query" | "dedupe";

/** Builds sketchd with the suite's traps and this mutation, and precompiles it, since a run starts it many times. */
export async function buildSketchd(mutation?: readonly Patch[]): Promise<Bundle> {
  const bundle = await buildBundle(mutation);
  const [node, script] = bundle.program;
  return { ...bundle, program: [node, await precompile(script)] };
}

/** A port and a data directory, and the successive processes that have used them. */
export class Node {
  readonly runs: Sketchd[] = [];
  readonly dataDir = tempDir();
  /** Set while a fault uses this node. Other faults must leave it alone. */
  reserved = true;
  /** False once the process has been stopped or killed on purpose. */
  shouldRun = false;
  /** The configuration of the latest start. */
  config: object | undefined;
  /** This node's own proxies, by the port that they lead to. */
  readonly links = new Map<number, Promise<Link>>();

  constructor(
    readonly fleet: Fleet,
    readonly role: Role,
    readonly port: number,
  ) {}

  get process(): Sketchd {
    return this.runs.at(-1)!;
  }

  /** Retries as a supervisor would, since a process exits if Kafka is down when it starts. */
  async start(): Promise<void> {
    const { bundle, crashes } = this.fleet;
    const args = ["--port", `${this.port}`, "--log-level", "debug"];
    const options = { args, program: bundle.program, dataDir: this.dataDir, ready: false };
    const attempt = () =>
      startSketchd(this.role, { ...options, config: (this.config = this.fleet.config) }).catch((error) =>
        sleep(RESTART_PAUSE_MS).then(() => Promise.reject(error)),
      );
    const run = await until(attempt, `a ${this.role} to start`, WAIT_TIMEOUT_MS);
    this.runs.push(run);
    this.shouldRun = true;
    void run.exited.then((code) => {
      if (this.shouldRun && run === this.process)
        crashes.push(`a ${this.role} exited with ${code}: ${run.logs.at(-1)?.msg}`);
    });
  }

  async kill(): Promise<void> {
    this.shouldRun = false;
    await this.process?.kill();
  }

  async stop(): Promise<void> {
    this.shouldRun = false;
    const code = await this.process.stop();
    if (code !== 0) this.fleet.crashes.push(`a ${this.role} exited with ${code} on SIGTERM`);
  }

  /** The proxy of this node's connections to `port`. Those that were opened before the first call bypass it. */
  linkTo(port: number): Promise<Link> {
    const open = async () => {
      const via = await freePort();
      const link = await startProxy(via, port);
      this.fleet.bundle.divert(this.port, port, via);
      return link;
    };
    return this.links.get(port) ?? this.links.set(port, open()).get(port)!;
  }

  wipe(): void {
    rmSync(this.dataDir, { recursive: true, force: true });
  }

  /** Stops the process with SIGSTOP: at once, or when it next reaches the fault point `trap`. */
  async pause(trap?: FaultPoint): Promise<void> {
    if (!trap) return void process.kill(this.process.pid, "SIGSTOP");
    const file = this.fleet.bundle.trapFile(this.process.pid, trap);
    writeFileSync(file, "");
    await until(() => !existsSync(file), `a ${this.role} to pause ${trap}`, WAIT_TIMEOUT_MS);
  }

  resume(): void {
    process.kill(this.process.pid, "SIGCONT");
  }

  hasLogged(text: string, from = 0): boolean {
    return this.process.logs.slice(from).some(({ msg }) => `${msg}`.includes(text));
  }

  /** Resolves once the process has logged `text`. By default, only lines after this call count. */
  async logs(text: string, from = this.process.logs.length): Promise<void> {
    await until(() => this.hasLogged(text, from), `a ${this.role} to log "${text}"`, WAIT_TIMEOUT_MS);
  }
}

/** The processes that share one configuration. */
export abstract class Fleet {
  abstract readonly config: object;
  /** All nodes, including those that were stopped for good. */
  readonly nodes: Node[] = [];
  /** The exits that no fault caused. */
  readonly crashes: string[] = [];

  constructor(readonly bundle: Bundle) {}

  /** Resolves once all that was written before this call has had its effect. */
  abstract caughtUp(): Promise<void>;

  /** Starts a new node, which is reserved for the caller. It reaches `linkedPorts` through proxies of its own. */
  async add(role: Role, linkedPorts: readonly number[] = []): Promise<Node> {
    const node = new Node(this, role, await freePort());
    this.nodes.push(node);
    await Promise.all([...linkedPorts.map((port) => node.linkTo(port)), this.link()]);
    await node.start();
    return node;
  }

  /** Opens the proxies between nodes, before each new node starts. */
  protected async link(): Promise<void> {}

  running(role: Role): Node[] {
    return this.nodes.filter((node) => node.role === role && node.shouldRun);
  }

  /** Waits for a node that no other fault uses, and reserves it. */
  reserve(role: Role, random: Random): Promise<Node> {
    const reserveFree = () => {
      const free = this.running(role).filter(({ reserved }) => !reserved);
      return free.length > 0 ? Object.assign(random.pick(free), { reserved: true }) : undefined;
    };
    return until(reserveFree, `a ${role} that no fault has reserved`, WAIT_TIMEOUT_MS);
  }

  countLogged(text: string): number {
    const lines = this.nodes.flatMap(({ runs }) => runs.flatMap(({ logs }) => logs));
    return lines.filter(({ msg }) => `${msg}`.includes(text)).length;
  }

  saveLogs(directory: string): void {
    for (const { role, port, runs } of this.nodes) {
      const lines = runs.flatMap(({ logs }) => logs.map((line) => `${JSON.stringify(line)}\n`));
      writeFileSync(join(directory, `${role}-${port}.log`), lines.join(""));
    }
  }

  async stop(): Promise<void> {
    await Promise.all(this.nodes.map((node) => node.kill()));
    const links = this.nodes.flatMap(({ links }) => [...links.values()]);
    await Promise.all(links.map(async (link) => (await link).stop()));
  }
}
