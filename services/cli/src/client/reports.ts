// Answers as a person reads them.
import { REDIS_KEYS } from "@sketchd/core";
import { type ContainsAnswer, type CountAnswer, describeGap, type StatusAnswer } from "@sketchd/query";
import { dedupeProblems, dedupeTables } from "./dedupe-report.ts";
import { type Cell, formatNumber, printable, table } from "./text.ts";

const MiB = 2 ** 20;

function gapLine({ offsets, noticedAt }: NonNullable<CountAnswer["gap"]>): string {
  return `Kafka deleted ${formatNumber(offsets)} offsets before they were read (noticed ${noticedAt})`;
}

function coverage({ from, to, asOf, peers = {}, gaps = [] }: CountAnswer | ContainsAnswer): string[] {
  const range = [from && `from ${from}`, to && `to ${to}`, `as of ${asOf}`].filter(Boolean).join(", ");
  const regions = Object.entries(peers).map(([name, time]) =>
    printable(
      time ? `region ${name} as of ${time}` : `incomplete: nothing is known to be in from region ${name}`,
    ),
  );
  return [range, ...regions, ...gaps.map((gap) => printable(`incomplete: it lacks ${describeGap(gap)}`))];
}

/** With a zone, steps are labelled by its clocks: a day in Berlin would otherwise start on the date before. */
export function countReport(answer: CountAnswer, zone = "UTC"): string {
  const { count, lower, upper, exact, complete, rows = [] } = answer;
  const interval = exact ? "exact" : `95% interval ${formatNumber(lower)} to ${formatNumber(upper)}`;
  const hasInterval = !exact && (complete || lower < upper);
  const notes = [...(complete ? [] : ["incomplete"]), ...(exact || hasInterval ? [interval] : [])];
  const total = `${formatNumber(count)} distinct${rows.length > 0 ? " in all" : ""} (${notes.join("; ")})`;
  const [first] = rows;
  if (!first) return [total, ...coverage(answer)].join("\n");

  // Sweden writes dates as ISO 8601 does.
  const clock = new Intl.DateTimeFormat("sv-SE", { timeZone: zone, dateStyle: "short", timeStyle: "medium" });
  const head = [...(first.start ? [`start (${zone})`] : []), ...Object.keys(first.group ?? {})];
  const hasPartial = rows.some(({ partial }) => partial);
  const cells = rows.map(({ start, group = {}, count, lower, upper, partial }): Cell[] => [
    ...(start ? [clock.format(new Date(start))] : []),
    ...Object.values(group).map((value) => value ?? "(missing)"),
    count,
    ...(hasInterval ? [lower, upper] : []),
    ...(hasPartial ? [partial ? "partial" : ""] : []),
  ]);
  return [
    table(
      [...head, "count", ...(hasInterval ? ["lower", "upper"] : []), ...(hasPartial ? ["step"] : [])],
      cells,
    ),
    total,
    ...coverage(answer),
  ].join("\n");
}

export function containsReport(answer: ContainsAnswer, keys: readonly string[]): string {
  const [no, doubt] = answer.complete
    ? ["no", '"no" is certain']
    : ["unknown", 'a key that is "unknown" may be among the missing events'];
  const rows = keys.map((key, index) => [key, answer.present[index] ? "yes" : no]);
  const rate = Number(answer.errorRate.toPrecision(2));
  const odds = `${doubt}; the chance of "yes" for a key never seen is ${rate}`;
  return [table(["key", "seen"], rows), odds, ...coverage(answer)].join("\n");
}

function rejectionLine({
  partition,
  offset,
  noticedAt,
  reason,
}: NonNullable<StatusAnswer["sources"][string]["lastRejection"]>): string {
  return `last rejected offset ${offset} of partition ${partition} (noticed ${noticedAt}): ${reason}`;
}

export function statusReport(status: StatusAnswer): string {
  const { version, region, sources, sketches, redisKeys, peers, shards } = status;
  const counters = ["added", "filtered", "missingKey", "badKey", "expired"] as const;
  const tables = [
    table(
      ["source", "topic", "partitions", "rejected", "tombstone"],
      Object.entries(sources).map(([name, each]) => [
        name,
        each.topic,
        each.partitions,
        each.rejected,
        each.tombstone,
      ]),
    ),
    table(
      ["sketch", "as of", "lag", ...counters],
      Object.entries(sketches).map(([name, each]) => [
        name,
        each.asOf,
        each.lag,
        ...counters.map((c) => each[c]),
      ]),
    ),
    table(
      ["shard", "owner", "offset", "checkpoint", "memory (MiB)"],
      shards.map(({ shard, owner, offset = null, checkpointOffset = null, memoryBytes }) => {
        return [shard, owner, offset, checkpointOffset, memoryBytes === undefined ? null : memoryBytes / MiB];
      }),
    ),
    ...dedupeTables(status.dedupe),
  ];
  const regions = Object.entries(peers);
  if (regions.length > 0)
    tables.push(
      table(
        ["peer", "as of"],
        regions.map(([name, { asOf }]) => [name, asOf]),
      ),
    );
  const problems = [
    ...regions.flatMap(([name, peer]) => peer.problems.map((problem) => `peer ${name}: ${problem}`)),
    ...Object.entries(sources).map(([name, { error, warning, lastRejection }]) => {
      const problem = error ?? warning ?? (lastRejection && rejectionLine(lastRejection));
      return problem && `source ${name}: ${problem}`;
    }),
    ...Object.entries(sketches).flatMap(([name, { warning, gap, gaps }]) => [
      warning && `sketch ${name}: ${warning}`,
      ...gaps.map((each) => `sketch ${name}: it lacks ${describeGap(each)}`),
      gap && `sketch ${name}: ${gapLine(gap)}`,
    ]),
    ...(redisKeys?.gaps ?? []).map(
      (gap) =>
        `Redis clients' keys lack ${describeGap(gap)}, and are refused until "sketchd accept ${REDIS_KEYS} --yes"`,
    ),
    ...dedupeProblems(status.dedupe),
    ...shards.map(({ error }) => error),
  ].flatMap((problem) => (problem ? [`! ${printable(problem)}`] : []));
  return [printable(`sketchd ${version}, region ${region}`), ...tables, ...problems].join("\n");
}
