// A dedupe stage's status. Query processes can't call the stage, so they read the commits of its consumer groups.
import {
  decodeForwarderCommit,
  decodeRouterCommit,
  type DedupeGroups,
  LOSS_CAUSES,
  type LossCause,
  partitionKey,
  REPORT_INTERVAL_MS,
  type Source,
} from "@sketchd/core";
import { pb } from "@sketchd/proto";
import type { DedupeAnswer } from "../answers.ts";
import { formatTime } from "../questions/time/instants.ts";
import { report } from "./report.ts";

/** A shard with an older commit has no forwarder. This allows for a rebalance, and for a little clock skew. */
const COMMIT_AGE_MS_MAX = 6 * REPORT_INTERVAL_MS;

/** Never fails: whatever can't be reached is listed as a problem, and its figures are null. */
export async function dedupeStatus({ shards, inputs }: DedupeGroups): Promise<DedupeAnswer> {
  const ask = async <Value>(
    prefix: string,
    work: Promise<Value>,
  ): Promise<Value | { problems: string[] }> => {
    const { value, error } = await report("Kafka", work);
    return value ?? { problems: [`${prefix}${error}`] };
  };
  const [forwarders, ...routers] = await Promise.all([
    ask("", readForwarders(shards)),
    ...Array.from(inputs, ([region, source]) => ask(`in region ${region}: `, readRouters(source))),
  ]);
  const lags = routers.flatMap((each) => ("lag" in each ? each.lag : []));
  return {
    lag: lags.length === routers.length ? sum(lags) : null,
    ...{ routedLag: null, forwarded: null, duplicate: null, idless: null, lost: null, ids: null },
    ...forwarders,
    problems: [...new Set([forwarders, ...routers].flatMap(({ problems }) => problems))],
  };
}

async function readRouters(source: Source): Promise<Pick<DedupeAnswer, "problems"> & { lag: number }> {
  const [bounds, committed] = await Promise.all([source.bounds(), source.committed()]);
  const partitions = bounds.partitions.map((partition) => {
    const { topicId, start, end } = partition;
    const { offset = 0, metadata } = committed.get(partitionKey(partition)) ?? {};
    const commit = metadata ? decodeRouterCommit(metadata) : undefined;
    const isVoid = commit !== undefined && commit.input?.topicId !== topicId;
    return {
      lag: Math.max(0, end - Math.max(start, isVoid ? 0 : (commit?.offset ?? offset))),
      problem: commit?.problem,
    };
  });
  return {
    lag: sum(partitions.map(({ lag }) => lag)),
    problems: partitions.flatMap(({ problem }) => problem || []),
  };
}

async function readForwarders(group: DedupeGroups["shards"]): Promise<Omit<DedupeAnswer, "lag">> {
  const [bounds, committed] = await Promise.all([group.bounds(), group.committed()]);
  const shards = bounds.partitions.map(({ topicId, start, end, ...partition }) => {
    const text = committed.get(partitionKey(partition))?.metadata;
    const commit = text ? decodeForwarderCommit(text) : new pb.ForwarderCommit();
    const offset = commit.position?.topicId === topicId ? (commit.position.offset ?? 0) : start;
    return { commit, totals: new pb.DedupeTotals(commit.totals ?? {}), lag: Math.max(0, end - offset) };
  });
  // A total is null unless every shard has committed, since a low counter would look like lost events.
  const total = (read: (shard: (typeof shards)[number]) => number): number | null =>
    shards.every(({ commit }) => commit.position) ? sum(shards.map(read)) : null;
  const [latest] = shards.map(({ totals }) => totals).sort((a, b) => b.lostAt - a.lostAt);

  const problems = shards.flatMap(({ commit: { problem, rewinds } }) => [
    ...(problem ? [problem] : []),
    ...(rewinds.length > 0
      ? ["its routed topic has lost records, so it reads them from the source again"]
      : []),
  ]);
  const silent = shards.filter(({ commit }) => Date.now() - commit.reportedAt > COMMIT_AGE_MS_MAX).length;
  if (silent > 0)
    problems.push(
      `no process forwards ${silent} of its ${shards.length} shards; start "sketchd dedupe" or see its log`,
    );
  const cause = (latest?.lossCause || "deleted") as LossCause;
  return {
    routedLag: sum(shards.map(({ lag }) => lag)),
    forwarded: total(({ totals }) => totals.forwarded),
    duplicate: total(({ totals }) => totals.duplicate),
    idless: total(({ totals }) => totals.idless),
    lost: total(({ totals }) => totals.lost),
    ids: total(({ commit }) => commit.ids),
    lastLoss: latest?.lostAt
      ? { noticedAt: formatTime(latest.lostAt), cause, detail: LOSS_CAUSES[cause] }
      : undefined,
    problems,
  };
}

function sum(numbers: readonly number[]): number {
  return numbers.reduce((total, each) => total + each, 0);
}
