import { readdirSync, statSync } from "node:fs";
import { join } from "node:path";
import { isDeepStrictEqual } from "node:util";
import { Mutex, sleep } from "@sketchd/async";
import type { Admin } from "kafkajs";
import { SESSION_TIMEOUT_MS } from "../../../packages/kafka/src/group/session.ts";
import { flipBit, until } from "../../support/index.ts";
import { CHECKPOINT_TRAPS, type Fault, kill, pause, scale, wipe } from "../faults.ts";
import { type Node, WAIT_TIMEOUT_MS } from "../fleet.ts";
import type { Stage } from "./stage.ts";

/** Without this, concurrent runs that share the link would heal each other's outages. */
const linkOutage = new Mutex();

function onOneProcess(fault: Fault<Stage>): Fault<Stage> {
  return async (stage, random) => {
    await stage.outage.runExclusive(() => stage.processFaults++);
    await fault(stage, random).finally(() => stage.processFaults--);
  };
}

/** A fault of all processes, which first lets the faults of single processes finish. `end` must end every process. */
function onAllProcesses(end: (stage: Stage, nodes: Node[]) => Promise<void>): Fault<Stage> {
  return async (stage) => {
    async function attempt() {
      if (stage.processFaults > 0) return undefined;
      const nodes = stage.running("dedupe");
      await end(stage, nodes);
      await Promise.all(nodes.map((node) => node.start()));
      return true;
    }
    while (!(await stage.outage.runExclusive(attempt)))
      await until(() => stage.processFaults === 0, "the other faults", WAIT_TIMEOUT_MS);
  };
}

/** Moves every partition of these topics to the other broker. */
async function swapBrokers(admin: Admin, topics: string[]): Promise<void> {
  const assignmentsOf = async (reassign: (replicas: number[]) => number[]) =>
    (await admin.fetchTopicMetadata({ topics })).topics
      .map(({ name, partitions }) => ({
        topic: name,
        partitionAssignment: partitions
          .map(({ partitionId, replicas }) => ({ partition: partitionId, replicas: reassign(replicas) }))
          .sort((a, b) => a.partition - b.partition),
      }))
      .sort((a, b) => a.topic.localeCompare(b.topic));
  const wanted = await until(() => assignmentsOf(([broker]) => [broker === 1 ? 2 : 1]), "the partitions");
  await admin.alterPartitionReassignments({ topics: wanted });
  await until(
    async () => isDeepStrictEqual(await assignmentsOf((replicas) => replicas), wanted),
    "the move",
    WAIT_TIMEOUT_MS,
  );
}

export const DEDUPE_FAULTS = {
  "kill a process": onOneProcess(kill("dedupe")),
  "kill it in a transaction": onOneProcess(kill("dedupe", ["within a checkpoint"])),
  "kill it between a commit and its disk": onOneProcess(kill("dedupe", ["before the mirror"])),
  "kill it between routing and committing": onOneProcess(kill("dedupe", ["before committing"])),
  "pause a process": onOneProcess(pause("dedupe", [undefined, "before committing", ...CHECKPOINT_TRAPS])),
  "wipe a data directory": onOneProcess(wipe("dedupe")),
  "scale out and in": onOneProcess(scale("dedupe")),

  "flip bits on disk": onOneProcess(async (stage, random) => {
    const node = await stage.reserve("dedupe", random);
    await node.stop();
    const folder = join(node.dataDir, "leveldb");
    const files = readdirSync(folder)
      .filter((name) => /\.(ldb|log)$/.test(name))
      .map((name) => join(folder, name));
    for (const file of files.filter((each) => statSync(each).size > 0))
      flipBit(file, random.below(statSync(file).size * 8));
    await node.start();
    node.reserved = false;
  }),

  "delete the groups": onAllProcesses(async (stage, nodes) => {
    await Promise.all(nodes.map((node) => node.stop()));
    const { eu, us } = stage.regions;
    const groups = [
      ...stage.internalNames("forwarders").map((group) => [eu, group]),
      ...stage.internalNames("routers-eu").flatMap((group) => [
        [eu, group],
        [us, group],
      ]),
    ];
    // A member that could not leave its consumer group stays in it until its session times out.
    for (const [{ topics }, group] of groups)
      await until(() => topics.admin.deleteGroups([group]), `group ${group} to go`, WAIT_TIMEOUT_MS);
  }),

  "delete the routed topic": onAllProcesses(async (stage, nodes) => {
    for (const node of nodes) node.shouldRun = false;
    await stage.regions.eu.topics.admin.deleteTopics({ topics: stage.internalNames("routed") });
    await Promise.all(nodes.map(({ process }) => process.exited));
  }),

  "move the leaders": (stage) =>
    stage.outage.runExclusive(async () => {
      const { admin } = stage.regions.eu.topics;
      await swapBrokers(admin, [...stage.internalNames("routed"), ...stage.internalNames("state")]);
      // During a move the suite's producer would write some records twice, and those with no id would pass twice.
      await stage.betweenWrites(() => swapBrokers(admin, [stage.topic]));
    }),

  "cut the link": ({ regions: { us } }, random) =>
    linkOutage.runExclusive(async () => {
      if (random.below(2)) us.sever();
      else us.link.silent = true;
      await sleep(random.between(SESSION_TIMEOUT_MS / 2, SESSION_TIMEOUT_MS + 2000));
      us.heal();
    }),
} satisfies Record<string, Fault<Stage>>;
