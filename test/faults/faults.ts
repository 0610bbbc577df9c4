// Each fault breaks something, and resolves once it has undone the damage. Recovering is up to sketchd.
import { execFile } from "node:child_process";
import { promisify } from "node:util";
import { sleep } from "@sketchd/async";
import { SESSION_TIMEOUT_MS } from "../../packages/kafka/src/group/session.ts";
import type { Brokers } from "./brokers.ts";
import type { FaultPoint } from "./bundle.ts";
import type { Cluster } from "./cluster.ts";
import { compactState } from "./compaction.ts";
import type { Fleet, Node, Role } from "./fleet.ts";
import type { Random } from "./random.ts";
import { partition } from "./standbys.ts";

export type Fault<Target = Fleet> = (target: Target, random: Random) => Promise<void>;

export const CHECKPOINT_TRAPS: FaultPoint[] = [
  "before a checkpoint",
  "within a checkpoint",
  "before the mirror",
];
const FLUSH_TRAPS: FaultPoint[] = ["before publishing", "before committing"];

export function onNode(role: Role, inject: (node: Node, random: Random) => Promise<void>): Fault {
  return async (cluster, random) => {
    const node = await cluster.reserve(role, random);
    await inject(node, random);
    node.reserved = false;
  };
}

export function kill(role: Role, traps?: FaultPoint[]): Fault {
  return onNode(role, async (node, random) => {
    if (traps) await node.pause(random.pick(traps));
    await node.kill();
    await sleep(random.below(1500));
    await node.start();
  });
}

export function pause(role: Role, traps: (FaultPoint | undefined)[]): Fault {
  return onNode(role, async (node, random) => {
    await node.pause(random.pick(traps));
    await sleep(SESSION_TIMEOUT_MS + random.between(1000, 4000));
    node.resume();
  });
}

export function scale(role: Role): Fault {
  return async (cluster, random) => {
    const added = await cluster.add(role);
    await added.logs("Assigned", 0);
    added.reserved = false;
    await sleep(random.below(3000));
    await onNode(role, (node) => node.stop())(cluster, random);
  };
}

function killBroker(
  choose: (cluster: Cluster, random: Random) => ReturnType<Brokers["leader"]>,
): Fault<Cluster> {
  return (cluster, random) =>
    cluster.brokers.outage.runExclusive(async () => {
      const broker = await choose(cluster, random);
      await broker.kill();
      await sleep(random.below(3000));
      await broker.restart();
      await cluster.brokers.inSync();
    });
}

export const killOrStop = (node: Node, random: Random) => (random.below(2) ? node.kill() : node.stop());

async function startEmpty(node: Node, random: Random): Promise<void> {
  await killOrStop(node, random);
  node.wipe();
  await node.start();
}

export const wipe = (role: Role): Fault => onNode(role, startEmpty);

export const FAULTS = {
  "kill a worker": kill("worker"),
  "kill a worker in a flush": kill("worker", FLUSH_TRAPS),
  "kill a merger": kill("merger"),
  "kill a merger in a checkpoint": kill("merger", CHECKPOINT_TRAPS),
  "kill a query process": kill("query"),
  "pause a worker": pause("worker", [undefined, ...FLUSH_TRAPS]),
  "pause a merger": pause("merger", [undefined, ...CHECKPOINT_TRAPS]),
  "pause a query process": pause("query", [undefined]),
  "wipe a data directory": wipe("merger"),
  "scale workers out and in": scale("worker"),
  "scale mergers out and in": scale("merger"),

  "kill a partition's leader": killBroker(({ brokers, prefix }, random) =>
    brokers.leader(`${prefix}-${random.pick(["clicks", "deltas", "state"])}`, random.below),
  ),

  "kill a coordinator": killBroker(({ brokers, prefix, size }, random) =>
    random.below(3) === 0
      ? brokers.coordinator("transaction", `${prefix}-state-${random.below(size.shards)}`)
      : brokers.coordinator("group", `${prefix}-${random.pick(["mergers", "workers-clicks"])}`),
  ),

  async "cut connections"({ brokers }, random) {
    for (let cuts = random.between(1, 5); cuts > 0; cuts--) {
      for (const proxy of brokers.proxies) proxy.cut();
      await sleep(random.below(500));
    }
  },

  async "silence a broker"({ brokers }, random) {
    const proxy = random.pick(brokers.proxies);
    proxy.silent = true;
    await sleep(random.between(1000, SESSION_TIMEOUT_MS + 2000));
    proxy.silent = false;
    // The connections have lost bytes, which real TCP never does, so they can't be used again.
    proxy.cut();
  },

  "partition a query process from a merger": partition,

  "fail a store's writes": onNode("merger", async (node) => {
    node.shouldRun = false;
    await promisify(execFile)("prlimit", ["--pid", `${node.process.pid}`, "--fsize=1"]);
    await node.logs("File too large", 0);
    await node.process.exited;
    await node.start();
  }),

  // The merger is reserved first, since no fault deletes the state topic while another fault has a process.
  "compact the state, then wipe": (cluster, random) =>
    onNode("merger", async (node) => {
      await compactState(cluster);
      await startEmpty(node, random);
    })(cluster, random),
} satisfies Record<string, Fault<Cluster>>;
