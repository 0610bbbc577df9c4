// Processes of sketchd, and what an operator or an accident can do to them.
import { existsSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import type { FaultPoint } from "@sketchd/core";
import { freePort, type Sketchd, startSketchd, tempDir, until } from "../support/index.ts";
import type { Bundle } from "./bundle.ts";
import type { Random } from "./random.ts";

/** For what must happen once faults allow it. Two restarts of the only broker may come first, on a busy machine. */
export const PATIENCE_MS = 300_000;
/** Processes that start over and over would starve the broker that they are waiting for. */
const RESTART_PAUSE_MS = 3000;

export type Role = "worker" | "merger" | "query" | "dedupe";

/** A port and a data directory, and the processes that have had them in turn. */
export class Node {
  readonly lives: Sketchd[] = [];
  readonly dataDir = tempDir();
  /** A fault has it, and others must leave it alone. */
  taken = true;
  /** False once its process has been told or made to end. */
  meantToRun = false;
  /** The configuration that it last started with. */
  config: object | undefined;

  constructor(
    readonly fleet: Fleet,
    readonly role: Role,
    readonly port: number,
  ) {}

  get process(): Sketchd {
    return this.lives.at(-1)!;
  }

  /** Tries again, as a supervisor would: a process that finds Kafka down at its start exits. */
  async start(): Promise<void> {
    const { bundle, crashes } = this.fleet;
    const args = ["--port", `${this.port}`, "--log-level", "debug"];
    const options = { args, program: bundle.program, dataDir: this.dataDir, ready: false };
    const attempt = () =>
      startSketchd(this.role, { ...options, config: (this.config = this.fleet.config) }).catch((error) =>
        sleep(RESTART_PAUSE_MS).then(() => Promise.reject(error)),
      );
    const life = await until(attempt, `a ${this.role} to start`, PATIENCE_MS);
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
    if (code !== 0) this.fleet.crashes.push(`a ${this.role} exited with ${code} on SIGTERM`);
  }

  wipe(): void {
    rmSync(this.dataDir, { recursive: true, force: true });
  }

  /** At once, or when it next comes to `trap`. */
  async pause(trap?: FaultPoint): Promise<void> {
    if (!trap) return void process.kill(this.process.pid, "SIGSTOP");
    const file = this.fleet.bundle.trapFile(this.process.pid, trap);
    writeFileSync(file, "");
    await until(() => !existsSync(file), `a ${this.role} to pause ${trap}`, PATIENCE_MS);
  }

  resume(): void {
    process.kill(this.process.pid, "SIGCONT");
  }

  hasLogged(text: string, from = 0): boolean {
    return this.process.logs.slice(from).some(({ msg }) => `${msg}`.includes(text));
  }

  /** Resolves once its process has logged this, from now on if `from` is left out. */
  async logs(text: string, from = this.process.logs.length): Promise<void> {
    await until(() => this.hasLogged(text, from), `a ${this.role} to log "${text}"`, PATIENCE_MS);
  }
}

/** The processes that share one configuration. */
export abstract class Fleet {
  abstract readonly config: object;
  /** Retired ones too. */
  readonly nodes: Node[] = [];
  /** Exits that no fault asked for. */
  readonly crashes: string[] = [];

  constructor(readonly bundle: Bundle) {}

  /** Resolves once all that was written before this call has had its effect. */
  abstract caughtUp(): Promise<void>;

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
