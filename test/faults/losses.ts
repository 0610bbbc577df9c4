// Faults that lose events. Each ends with an operator's repair, so that later answers must be complete again.
import { apiAt, truncatePartition, until } from "../support/index.ts";
import { outside } from "./checker.ts";
import { type Cluster, ROLES } from "./cluster.ts";
import { PARTITIONS, timeOf } from "./events.ts";
import type { Fault } from "./faults.ts";
import { WAIT_TIMEOUT_MS } from "./fleet.ts";
import { addSketch, nameOfNext, planTrim, recreateInternalTopic, trimBehind } from "./operations.ts";
import type { Random } from "./random.ts";

/** Enough events for every partition to get some. */
const SOME_EVENTS = 100;

/** Checks every answer while it has its gaps, resends the lost events within those gaps, and accepts the gaps. */
async function repairLoss(cluster: Cluster, sketches: readonly string[]): Promise<void> {
  const { asker, checker, load } = cluster;
  await cluster.caughtUp(WAIT_TIMEOUT_MS);
  await asker.survey();

  async function completeStatus() {
    const status = await apiAt(cluster.url()).status();
    return (
      status.shards.every(({ error }) => !error) &&
      sketches.every((name) => status.sketches[name].asOf) &&
      status
    );
  }
  const status = await until(completeStatus, "the status of every shard", WAIT_TIMEOUT_MS);
  const gapsOf = (name: string) => status.sketches[name].gaps ?? [];
  const outsideGaps = new Set(outside(sketches.flatMap(gapsOf), checker.events));
  // Events that are still in the topic are not resent: sketchd must read them again by itself.
  const gone = checker.events.filter(({ via, time }) => via === "post" || time < cluster.trimmedBefore);
  await load.resend(gone.filter((event) => !outsideGaps.has(event)));
  await cluster.caughtUp(WAIT_TIMEOUT_MS);

  for (const name of sketches.filter((each) => gapsOf(each).length > 0)) {
    const accept = async () =>
      (await fetch(`${cluster.url()}/v1/sketches/${name}/gaps`, { method: "DELETE" })).ok;
    await until(accept, `the gaps of ${name} to be accepted`, WAIT_TIMEOUT_MS);
  }
}

/** Runs `inject`, and repairs the loss. Until the repair is done, the sketches may have gaps of these causes. */
async function lose(
  cluster: Cluster,
  causes: string[],
  inject: () => Promise<void>,
  sketches = cluster.sketchesOf("clicks"),
) {
  const end = cluster.checker.allowGaps(sketches, causes);
  await inject();
  await repairLoss(cluster, sketches);
  end();
}

function whileWorkersPause<Result>(cluster: Cluster, act: () => Promise<Result>): Promise<Result> {
  return cluster.withAll(["worker"], async (workers) => {
    for (const worker of workers) await worker.pause();
    const result = await act();
    for (const worker of workers) worker.resume();
    return result;
  });
}

/**
 * Pauses the workers, so that events go unread, and then runs `inject`. None of those events is late, nor is the first
 * one after them: a gap reaches from the last record read to the first one left, and would not cover a late event.
 */
async function loseUnread(cluster: Cluster, inject: () => Promise<void>): Promise<void> {
  const { load } = cluster;
  load.onTime = true;
  await load.sends(SOME_EVENTS);
  await cluster.caughtUp(WAIT_TIMEOUT_MS);
  await whileWorkersPause(cluster, async () => {
    await load.sends(SOME_EVENTS);
    await inject();
    await load.sends(SOME_EVENTS);
  });
  load.onTime = false;
}

/** Resolves once `clicks` has grown past these end offsets, so that offsets alone don't reveal the loss. */
async function refilled({ brokers, topics }: Cluster, ends: readonly number[]): Promise<void> {
  const hasPassed = async () => (await brokers.ends(topics.clicks)).every((end, at) => end > ends[at]);
  await until(hasPassed, "the topic to be as long as it was", WAIT_TIMEOUT_MS);
}

export const trimUnread: Fault<Cluster> = (cluster) =>
  lose(cluster, ["deleted"], () => loseUnread(cluster, async () => (await planTrim(cluster))()));

export async function recreateSource(
  cluster: Cluster,
  _random: Random,
  { refill = false } = {},
): Promise<void> {
  const { brokers, checker, load, topics } = cluster;
  async function recreate() {
    const ends = await brokers.ends(topics.clicks);
    await load.whileIdle(async () => {
      cluster.trimmedBefore = timeOf(checker.events.length);
      await brokers.outage.runExclusive(() => brokers.deleteTopic(topics.clicks));
      await cluster.createTopic("clicks");
    });
    if (refill) await refilled(cluster, ends);
  }
  await lose(cluster, ["recreated"], () => loseUnread(cluster, recreate));
  // A later fault may make sketchd read the source again, and the new topic doesn't show that it lacks older events.
  await load.resend(
    checker.events.filter(({ via, time }) => via === "topic" && time < cluster.trimmedBefore),
  );
  cluster.trimmedBefore = -Infinity;
}

/** A power cut on every broker removes records that the workers have read. This must leave no gap. */
export const truncateSource: Fault<Cluster> = async (cluster, random) => {
  const { brokers, checker, load, topics } = cluster;
  const partition = random.below(PARTITIONS);
  const [kept, first] = await load.whileIdle(async () => [
    (await brokers.ends(topics.clicks))[partition],
    checker.events.length,
  ]);
  await load.sends(SOME_EVENTS);
  await cluster.caughtUp(WAIT_TIMEOUT_MS);

  async function cutPower() {
    const ends = await brokers.ends(topics.clicks);
    const cut = checker.events
      .slice(first)
      .filter((event) => event.via === "topic" && event.partition === partition);
    checker.withdrawn(cut);
    await Promise.all(brokers.nodes.map((node) => node.kill()));
    for (const { home } of brokers.nodes) truncatePartition(home, topics.clicks, partition, kept);
    await Promise.all(brokers.nodes.map((node) => node.restart()));
    await brokers.inSync();
    const end = (await brokers.ends(topics.clicks))[partition];
    if (end !== kept) throw new Error(`Partition ${partition} was cut at ${kept}, and ends at ${end}`);
    return { ends, cut };
  }
  const cut = await whileWorkersPause(cluster, async () => {
    const { ends, cut } = await load.whileIdle(() => brokers.outage.runExclusive(cutPower));
    await refilled(cluster, ends);
    return cut;
  });
  await load.resend(cut);
  checker.acknowledged(cut);
  await cluster.caughtUp(WAIT_TIMEOUT_MS);
  await cluster.asker.survey();
};

/**
 * Recreates an internal topic. sketchd then reads the source again, which may bring back the gaps of earlier losses.
 */
function recreate(suffix: "deltas" | "state"): Fault<Cluster> {
  return (cluster) => {
    const trims = cluster.trimmedBefore > -Infinity ? ["before_start", "deleted"] : [];
    return lose(cluster, ["state_lost", "recreated", ...trims], () =>
      cluster.withAll(ROLES, (nodes) => recreateInternalTopic(cluster, nodes, suffix)),
    );
  };
}

async function addSketchToTrimmed(cluster: Cluster): Promise<void> {
  await trimBehind(cluster);
  const name = nameOfNext(cluster);
  await lose(cluster, ["before_start"], () => addSketch(cluster, "clicks", name), [name]);
}

const exclusively =
  (fault: Fault<Cluster>): Fault<Cluster> =>
  (cluster, random) =>
    cluster.lossLock.runExclusive(() => fault(cluster, random));

export const LOSSES = {
  "recreate the deltas": exclusively(recreate("deltas")),
  "recreate the state": exclusively(recreate("state")),
  "recreate the source": exclusively(recreateSource),
  "trim unread events": exclusively(trimUnread),
  "truncate the source": exclusively(truncateSource),
  "add a sketch to a trimmed topic": exclusively(addSketchToTrimmed),
};
