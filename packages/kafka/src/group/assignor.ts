import { listAt, partitionKey, type TopicPartition } from "@sketchd/core";
import type { MemberInfo } from "./protocol.ts";

interface MemberPartitions {
  /** Partitions that the member still works on. */
  readonly owned: readonly number[];
  /** The member's previous assignment, which it gets back where possible. */
  readonly former: readonly number[];
}

/**
 * A cooperative sticky assignor: it balances partitions and moves as few as it can. Returns one list for each member,
 * in order. A partition that must move goes to nobody in this rebalance. Its owner sees it missing, releases it and
 * rejoins, and the next rebalance assigns it. So no member gets a partition while another still works on it.
 */
export function assign(members: readonly MemberPartitions[], partitionCount: number): number[][] {
  const owners = new Map<number, number>();
  for (const partition of members.flatMap(({ owned }) => owned)) {
    owners.set(partition, (owners.get(partition) ?? 0) + 1);
  }
  const free = new Set(Array.from({ length: partitionCount }, (_, partition) => partition));
  for (const partition of owners.keys()) free.delete(partition);

  const shares = members.map(({ owned, former }) => ({
    partitions: owned.filter((one) => one < partitionCount && owners.get(one) === 1).sort((a, b) => a - b),
    wanted: former.filter((one) => free.has(one)),
    quota: Math.floor(partitionCount / members.length),
  }));

  // The remainder goes to the members that would otherwise have to give up a partition.
  const largestFirst = shares.toSorted(
    (a, b) => b.partitions.length - a.partitions.length || b.wanted.length - a.wanted.length,
  );
  for (const share of largestFirst.slice(0, partitionCount % members.length)) share.quota++;

  const fill = ({ partitions, quota }: (typeof shares)[number], offered: Iterable<number>): void => {
    for (const partition of offered) {
      if (partitions.length >= quota) return;
      if (free.delete(partition)) partitions.push(partition);
    }
  };
  for (const share of shares) fill(share, share.wanted);
  for (const share of shares) fill(share, free);
  return shares.map(({ partitions, quota }) => partitions.slice(0, quota));
}

/**
 * Assigns several topics, given their partition counts. While a change of configuration rolls out, members subscribe to
 * different topics, so the topics that have the same subscribers are assigned together, among those.
 */
export function assignTopics(
  members: readonly Pick<MemberInfo, "topics" | "owned" | "former">[],
  partitionCounts: ReadonlyMap<string, number>,
): TopicPartition[][] {
  const subscribersOf = (topic: string): number[] =>
    members.flatMap(({ topics }, index) => (topics.includes(topic) ? index : []));
  const bySubscribers = new Map<string, TopicPartition[]>();
  for (const [topic, count] of partitionCounts) {
    const partitions = listAt(bySubscribers, subscribersOf(topic).join());
    for (let partition = 0; partition < count; partition++) partitions.push({ topic, partition });
  }

  const shares = members.map((): TopicPartition[] => []);
  for (const partitions of bySubscribers.values()) {
    // `assign` hands out runs of neighbours. In this order a run has some of every topic, however busy each is.
    partitions.sort((a, b) => a.partition - b.partition);
    const indexes = new Map(partitions.map((each, index) => [partitionKey(each), index]));
    const indexesOf = (keys: readonly string[]): number[] => keys.flatMap((key) => indexes.get(key) ?? []);
    const subscribers = subscribersOf(partitions[0]!.topic);
    const claims = subscribers.map((index) => members[index]!);
    const assigned = assign(
      claims.map(({ owned, former }) => ({ owned: indexesOf(owned), former: indexesOf(former) })),
      partitions.length,
    );
    for (const [at, index] of subscribers.entries())
      for (const each of assigned[at]!) shares[index]!.push(partitions[each]!);
  }
  return shares;
}
