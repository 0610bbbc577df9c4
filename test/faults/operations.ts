// Actions of operators, brokers and disks that lose no event. None of them may leave a gap.
import { readdirSync, statSync } from "node:fs";
import { join } from "node:path";
import { sleep } from "@sketchd/async";
import { flipBit, until } from "../support/index.ts";
import { type Cluster, ROLES } from "./cluster.ts";
import { FIRST_WINDOW, SMALL_CELLS, type Source, SOURCES, timeOf } from "./events.ts";
import { type Fault, killOrStop, onNode } from "./faults.ts";
import { type Node, type Role, WAIT_TIMEOUT_MS } from "./fleet.ts";

/** A worker's positions reach the shards at most this long after it commits them. */
const REPORTED_WITHIN_MS = 10_000;
const DAY_MS = 86_400_000;

/** A rolling restart of the processes that lack the latest configuration. Other faults' restarts count too. */
async function rollOut(cluster: Cluster, roles: readonly Role[]): Promise<void> {
  async function restartAll(role: Role) {
    for (;;) {
      const stale = () =>
        cluster.nodes.filter(
          (node) => node.role === role && node.config !== cluster.config && (node.shouldRun || node.reserved),
        );
      const reserveNext = () => {
        const free = stale().find(({ reserved }) => !reserved);
        return free ? [Object.assign(free, { reserved: true })] : stale().length === 0 && [];
      };
      const [node] = (await until(reserveNext, `a ${role} to restart`, WAIT_TIMEOUT_MS)) as Node[];
      if (!node) return;
      await node.stop();
      await node.start();
      node.reserved = false;
    }
  }
  await Promise.all(roles.map(restartAll));
}

function configure(cluster: Cluster, name: string, sketch: Cluster["config"]["sketches"][string]): void {
  cluster.config = { ...cluster.config, sketches: { ...cluster.config.sketches, [name]: sketch } };
}

export const nameOfNext = ({ config }: Cluster) => `added-${Object.keys(config.sketches).length}`;

/** Query processes restart first, so the sketch is queried while workers and mergers still lack it. */
export async function addSketch(cluster: Cluster, source: Source, name = nameOfNext(cluster)): Promise<void> {
  configure(cluster, name, { source, ...SMALL_CELLS, where: { via: "topic" } });
  await rollOut(cluster, ["query"]);
  cluster.asker.added.push(name);
  await rollOut(cluster, ROLES);
}

/** Deletes an internal topic. Every process must exit, and the first to restart recreates the topic. */
export async function recreateInternalTopic(cluster: Cluster, nodes: Node[], suffix: string): Promise<void> {
  const { brokers, prefix } = cluster;
  for (const node of nodes) node.shouldRun = false;
  await brokers.outage.runExclusive(() => brokers.deleteTopic(`${prefix}-${suffix}`));
  await Promise.all(
    nodes.map(async (node) => {
      let code: number | null | undefined;
      void node.process.exited.then((exitCode) => (code = exitCode));
      await until(
        () => code !== undefined,
        `a ${node.role} to exit without its ${suffix} topic`,
        WAIT_TIMEOUT_MS,
      );
      if (code !== 1 || !node.hasLogged(`${prefix}-${suffix}`))
        cluster.crashes.push(
          `without its ${suffix} topic, a ${node.role} exited with ${code}: ${node.process.logs.at(-1)?.msg}`,
        );
      // A mirror of the deleted topic would be refused.
      if (suffix === "state") node.wipe();
      // Other processes may still be running with the deleted topic's id.
      await node.start();
    }),
  );
}

/**
 * Chooses the records of `clicks` to delete: in each partition, all before the first record that is as new as the next
 * event. Returns the function that deletes them.
 */
export async function planTrim(cluster: Cluster): Promise<() => Promise<void>> {
  const { brokers, checker, load } = cluster;
  const topic = cluster.topics.clicks;
  const time = timeOf(checker.events.length);
  await load.sends(1);
  const partitions = await brokers.ask("a new record in every partition", async (admin) => {
    const ends = await admin.fetchTopicOffsets(topic);
    const firsts = await admin.fetchTopicOffsetsByTimestamp(topic, time);
    const endOf = (at: number) => Number(ends.find(({ partition }) => partition === at)!.high);
    return firsts.every(({ partition, offset }) => Number(offset) < endOf(partition)) ? firsts : undefined;
  });
  return async () => {
    cluster.trimmedBefore = time;
    await brokers.ask(`${topic} to be trimmed`, async (admin) => {
      await admin.fetchTopicOffsets(topic);
      await admin.deleteTopicRecords({ topic, partitions });
      return true;
    });
  };
}

export async function trimBehind(cluster: Cluster): Promise<void> {
  const trim = await planTrim(cluster);
  await cluster.caughtUp(WAIT_TIMEOUT_MS);
  // Until the shards have the workers' reports, deleting the workers' consumer groups would leave a gap.
  await sleep(REPORTED_WITHIN_MS);
  await cluster.caughtUp(WAIT_TIMEOUT_MS);
  await trim();
}

function deleteGroups(role: Role, suffixes: string[]): Fault<Cluster> {
  return (cluster, random) =>
    // Kafka deletes only a group that has no members.
    cluster.withAll([role], async (nodes) => {
      await Promise.all(nodes.map((node) => killOrStop(node, random)));
      for (const suffix of suffixes) {
        const group = `${cluster.prefix}-${suffix}`;
        const isGone = (error) =>
          error.groups?.[0]?.error?.type === "GROUP_ID_NOT_FOUND" || Promise.reject(error);
        await cluster.brokers.ask(`${group} to be deleted`, (admin) =>
          admin.deleteGroups([group]).catch(isGone),
        );
      }
      await Promise.all(nodes.map((node) => node.start()));
    });
}

export const OPERATIONS = {
  "delete the workers' groups": deleteGroups(
    "worker",
    SOURCES.map((source) => `workers-${source}`),
  ),
  "delete the mergers' group": deleteGroups("merger", ["mergers"]),
  "recreate the catalog": (cluster) =>
    cluster.withAll(ROLES, (nodes) => recreateInternalTopic(cluster, nodes, "catalog")),
  "add a sketch": (cluster) => addSketch(cluster, "intact"),

  "trim behind the workers": (cluster) => cluster.lossLock.runExclusive(() => trimBehind(cluster)),

  /** Makes `retain` longer or shorter, but always at least a day longer than the age of the first event. */
  async "change retain"(cluster, random) {
    const { visitors } = cluster.config.sketches;
    const days = Math.ceil((Date.now() - FIRST_WINDOW) / DAY_MS) + random.pick([1, 2, 30, 400, 9000]);
    configure(cluster, "visitors", { ...visitors, retain: `${days}d`, retainWas: visitors.retain });
    await rollOut(cluster, ROLES);
  },

  /** Removes each partition's leader from its replicas, and adds it back as the last one. Needs three brokers. */
  "move leaders": ({ brokers, prefix }, random) =>
    brokers.outage.runExclusive(async () => {
      const topic = `${prefix}-${random.pick([...SOURCES, "deltas", "state", "catalog"])}`;
      const describe = async (admin) =>
        (await admin.fetchTopicMetadata({ topics: [topic] })).topics[0].partitions;
      const before = await brokers.ask(`the leaders of ${topic}`, async (admin) => {
        const partitions = await describe(admin);
        return partitions.every(({ leader }) => leader >= 0) && partitions;
      });
      for (const isBack of [false, true]) {
        const partitionAssignment = before.map(({ partitionId, leader, replicas }) => ({
          partition: partitionId,
          replicas: [...replicas.filter((id) => id !== leader), ...(isBack ? [leader] : [])],
        }));
        await brokers.ask(`new replicas for ${topic}`, async (admin) => {
          await admin.alterPartitionReassignments({ topics: [{ topic, partitionAssignment }] });
          const wanted = partitionAssignment[0].replicas.length;
          return (await describe(admin)).every(
            ({ replicas, isr }) => replicas.length === wanted && isr.length === wanted,
          );
        });
      }
    }),

  "flip a bit on disk": onNode("merger", async (node, random) => {
    const folder = join(node.dataDir, "leveldb");
    // The merger exits if it finds the damage while it is running.
    node.shouldRun = false;
    function flip() {
      const files = readdirSync(folder).filter((name) => /\.(ldb|log)$|^MANIFEST/.test(name));
      const file = join(folder, random.pick(files));
      const { size } = statSync(file);
      if (size > 0) flipBit(file, random.below(size * 8));
      return size > 0;
    }
    await until(flip, "a file to damage");
    await Promise.race([node.process.exited, sleep(random.below(3000))]);
    await node.kill();
    await node.start();
  }),
} satisfies Record<string, Fault<Cluster>>;
