// Formats the output of `sketchd status`.
import { MEMORY_USES } from "@sketchd/async";
import { REDIS_KEYS } from "@sketchd/core";
import { describeGap, describePending, type StatusAnswer } from "@sketchd/query";
import { formatNumber, printable, table, tableOrNothing } from "./text.ts";

const MiB = 2 ** 20;
const SOURCE_COLUMNS = ["topic", "partitions", "rejected", "tombstone"] as const;
const SKETCH_COLUMNS = ["lag", "added", "filtered", "missingKey", "badKey", "expired"] as const;
const DEDUPE_COLUMNS = ["forwarded", "duplicate", "idless", "lost", "ids"] as const;

export function statusReport(status: StatusAnswer): string {
  const title = printable(`sketchd ${status.version}, region ${status.region}`);
  const problems = problemsOf(status).map((problem) => `! ${printable(problem)}`);
  return [title, ...tablesOf(status), ...problems].join("\n");
}

function tablesOf({
  sources,
  sketches,
  shards,
  dedupe = {},
  outputs = {},
  peers,
  memory = [],
}: StatusAnswer): string[] {
  return [
    table(
      ["source", ...SOURCE_COLUMNS],
      Object.entries(sources).map(([name, each]) => [name, ...pick(each, SOURCE_COLUMNS)]),
    ),
    table(
      ["sketch", "as of", ...SKETCH_COLUMNS],
      Object.entries(sketches).map(([name, each]) => [name, each.asOf, ...pick(each, SKETCH_COLUMNS)]),
    ),
    shardTable(shards),
    tableOrNothing(
      ["memory (MiB)", "budget", "resident", ...MEMORY_USES],
      memory.map(({ process, budgetBytes, residentBytes, uses }) => [
        process,
        ...[budgetBytes, residentBytes, ...MEMORY_USES.map((use) => uses[use] ?? 0)].map(
          (bytes) => bytes / MiB,
        ),
      ]),
    ),
    tableOrNothing(
      ["dedupe", "lag", "routed lag", ...DEDUPE_COLUMNS],
      Object.entries(dedupe).map(([name, each]) => [
        name,
        ...pick(each, ["lag", "routedLag", ...DEDUPE_COLUMNS]),
      ]),
    ),
    tableOrNothing(
      ["output", "topic", "owner", "sent until"],
      Object.entries(outputs).map(([name, { topic, owner, sentUntil }]) => [name, topic, owner, sentUntil]),
    ),
    tableOrNothing(
      ["peer", "as of"],
      Object.entries(peers).map(([name, { asOf }]) => [name, asOf]),
    ),
  ].filter(Boolean);
}

function shardTable(shards: StatusAnswer["shards"]): string {
  const hasStandbys = shards.some(({ standbys }) => standbys);
  return table(
    ["shard", "owner", ...(hasStandbys ? ["standbys"] : []), "offset", "checkpoint", "memory (MiB)"],
    shards.map(({ shard, owner, standbys, offset = null, checkpointOffset = null, memoryBytes }) => [
      shard,
      owner,
      ...(hasStandbys ? [standbys?.join(", ") ?? null] : []),
      offset,
      checkpointOffset,
      memoryBytes === undefined ? null : memoryBytes / MiB,
    ]),
  );
}

function pick<Row, Key extends keyof Row>(row: Row, keys: readonly Key[]): Row[Key][] {
  return keys.map((key) => row[key]);
}

function problemsOf(status: StatusAnswer): string[] {
  const { stalls = [], peers, sources, sketches, redisKeys, dedupe = {}, shards } = status;
  const problems = stalls.map(({ process, problem }) => `process ${process} is stalled: ${problem}`);
  for (const [name, peer] of Object.entries(peers))
    problems.push(...peer.problems.map((problem) => `peer ${name}: ${problem}`));
  for (const [name, { error, warning, lastRejection: last }] of Object.entries(sources)) {
    const rejection =
      last &&
      `last rejected offset ${last.offset} of partition ${last.partition}${last.topic ? ` of topic ${last.topic}` : ""} (noticed ${last.noticedAt}): ${last.reason}`;
    const problem = error ?? warning ?? rejection;
    if (problem) problems.push(`source ${name}: ${problem}`);
  }
  for (const [name, { warning, gap, gaps, deleting }] of Object.entries(sketches)) {
    if (warning) problems.push(`sketch ${name}: ${warning}`);
    if (deleting)
      problems.push(`sketch ${name}: its last deletion is not confirmed by ${describePending(deleting)}`);
    problems.push(...gaps.map((each) => `sketch ${name}: it lacks ${describeGap(each)}`));
    const deleted = gap && `Kafka deleted ${formatNumber(gap.offsets)} offsets before they were read`;
    if (gap) problems.push(`sketch ${name}: ${deleted} (noticed ${gap.noticedAt})`);
  }
  const remedy = `are refused until "sketchd accept ${REDIS_KEYS} --yes"`;
  for (const gap of redisKeys?.gaps ?? [])
    problems.push(`Redis clients' keys lack ${describeGap(gap)}, and ${remedy}`);
  for (const [name, { problems: own, lastLoss }] of Object.entries(dedupe)) {
    problems.push(...own.map((problem) => `dedupe ${name}: ${problem}`));
    if (lastLoss) problems.push(`dedupe ${name}: ${lastLoss.detail} (noticed ${lastLoss.noticedAt})`);
  }
  for (const [name, { problem }] of Object.entries(status.outputs ?? {}))
    if (problem) problems.push(`output ${name}: ${problem}`);
  for (const { shard, error, readable } of shards) {
    if (readable) problems.push(`a standby answers for shard ${shard}, which takes no writes: ${error}`);
    else if (error) problems.push(error);
  }
  return problems;
}
