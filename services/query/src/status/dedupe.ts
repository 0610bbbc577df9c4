// A dedupe stage's status. Query processes can't call its processes, so all of it comes from its groups' commits.
import { withTimeout } from "@sketchd/async";
import {
  decodeForwarderCommit,
  decodeRouterCommit,
  type DedupeGroups,
  messageOf,
  REPORT_INTERVAL_MS,
  type Source,
} from "@sketchd/core";
import { pb } from "@sketchd/proto";
import type { DedupeAnswer } from "./dedupe-answer.ts";
import { formatTime } from "../questions/time/instants.ts";

/** Long enough for a rebalance, and for clocks that differ a little. */
const SILENCE_MS_MAX = 6 * REPORT_INTERVAL_MS;
const LOSS_CAUSES = {
  deleted: "Kafka deleted events before the stage had read them",
  recreated: "the source was deleted and created again, perhaps with events unread",
};

/** Never fails: what can't be reached within `patienceMs` is a problem, and leaves its figures null. */
export async function dedupeStatus(
  stages: ReadonlyMap<string, DedupeGroups>,
  patienceMs: number,
): Promise<Record<string, DedupeAnswer> | undefined> {
  const entries = Array.from(
    stages,
    async ([name, groups]) => [name, await readStage(groups, patienceMs)] as const,
  );
  return entries.length > 0 ? Object.fromEntries(await Promise.all(entries)) : undefined;
}

async function readStage(groups: DedupeGroups, patienceMs: number): Promise<DedupeAnswer> {
  const ask = <Value>(who: string, work: Promise<Value>): Promise<Value | { problems: string[] }> =>
    withTimeout(patienceMs, "Kafka", work).catch((error: unknown) => ({
      problems: [who + messageOf(error)],
    }));
  const [forwarders, ...routers] = await Promise.all([
    ask("", readForwarders(groups.shards)),
    ...Array.from(groups.inputs, ([region, source]) => ask(`in region ${region}: `, readRouters(source))),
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
  const routings = new Map(
    Array.from(committed, ([partition, text]) => [partition, decodeRouterCommit(text)]),
  );
  const lags = bounds.map(({ topicId, partition, start, end }) => {
    const routing = routings.get(partition);
    return Math.max(0, end - Math.max(start, routing?.input?.topicId === topicId ? routing.offset : 0));
  });
  return { lag: sum(lags), problems: [...routings.values()].flatMap(({ problem }) => problem || []) };
}

async function readForwarders(group: DedupeGroups["shards"]): Promise<Omit<DedupeAnswer, "lag">> {
  const [bounds, committed] = await Promise.all([group.bounds(), group.committed()]);
  const shards = bounds.map(({ partition, topicId, start, end }) => {
    const text = committed.get(partition);
    const report = text ? decodeForwarderCommit(text) : new pb.ForwarderCommit();
    const offset = report.position?.topicId === topicId ? (report.position.offset ?? 0) : start;
    return { report, totals: new pb.DedupeTotals(report.totals ?? {}), lag: Math.max(0, end - offset) };
  });
  // A low counter would look like lost events.
  const total = (read: (shard: (typeof shards)[number]) => number): number | null =>
    shards.every(({ report }) => report.position) ? sum(shards.map(read)) : null;
  const [latest] = shards.map(({ totals }) => totals).sort((a, b) => b.lostAt - a.lostAt);

  const problems = shards.flatMap(({ report: { problem, rewinds } }) => [
    ...(problem ? [problem] : []),
    ...(rewinds.length > 0
      ? ["its routed topic has lost records, so it reads them from the source again"]
      : []),
  ]);
  const silent = shards.filter(({ report }) => Date.now() - report.reportedAt > SILENCE_MS_MAX).length;
  if (silent > 0)
    problems.push(
      `no process forwards ${silent} of its ${shards.length} shards; start "sketchd dedupe" or see its log`,
    );
  const cause = latest?.lossCause === "recreated" ? "recreated" : "deleted";
  return {
    routedLag: sum(shards.map(({ lag }) => lag)),
    forwarded: total(({ totals }) => totals.forwarded),
    duplicate: total(({ totals }) => totals.duplicate),
    idless: total(({ totals }) => totals.idless),
    lost: total(({ totals }) => totals.lost),
    ids: total(({ report }) => report.ids),
    lastLoss: latest?.lostAt
      ? { noticedAt: formatTime(latest.lostAt), cause, detail: LOSS_CAUSES[cause] }
      : undefined,
    problems,
  };
}

function sum(numbers: readonly number[]): number {
  return numbers.reduce((total, each) => total + each, 0);
}
