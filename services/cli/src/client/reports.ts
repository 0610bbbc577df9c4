// Formats the answers to `count` and `contains` for a terminal.
import {
  type ContainsAnswer,
  type CountAnswer,
  type Covered,
  describeGap,
  type Freshness,
} from "@sketchd/query";
import { formatNumber, printable, table, type TableCell } from "./text.ts";

function coverage({
  from,
  to,
  asOf,
  peers = {},
  gaps = [],
}: Omit<Freshness, "complete"> & Partial<Covered>): string[] {
  const range = [from && `from ${from}`, to && `to ${to}`, `as of ${asOf}`].filter(Boolean).join(", ");
  const regions = Object.entries(peers).map(([name, time]) =>
    printable(
      time ? `region ${name} as of ${time}` : `incomplete: nothing is known to be in from region ${name}`,
    ),
  );
  return [range, ...regions, ...gaps.map((gap) => printable(`incomplete: it lacks ${describeGap(gap)}`))];
}

/** The lines that say what an answer lacks. A complete one has none. */
export function incompleteness({ complete, gaps, peers, asOf }: Freshness): string[] {
  const lines = complete ? [] : coverage({ gaps, peers, asOf });
  return lines.filter((line) => line.startsWith("incomplete"));
}

function clockIn(zone: string): (time: Date) => string {
  // Intl is slow to start, and UTC needs none of it.
  if (zone === "UTC") return (time) => time.toISOString().slice(0, 19).replace("T", " ");
  // The Swedish locale formats dates as ISO 8601 does.
  const clock = new Intl.DateTimeFormat("sv-SE", { timeZone: zone, dateStyle: "short", timeStyle: "medium" });
  return (time) => clock.format(time);
}

/** Steps are labelled in the time zone `zone`. In UTC, a day in Berlin would start on the previous date. */
export function countReport(answer: CountAnswer, zone = "UTC"): string {
  const { count, lower, upper, exact, complete, rows = [] } = answer;
  const interval = exact ? "exact" : `95% interval ${formatNumber(lower)} to ${formatNumber(upper)}`;
  const hasInterval = !exact && (complete || lower < upper);
  const notes = [...(complete ? [] : ["incomplete"]), ...(exact || hasInterval ? [interval] : [])];
  const total = `${formatNumber(count)} distinct${rows.length > 0 ? " in all" : ""} (${notes.join("; ")})`;
  const [first] = rows;
  if (!first) return [total, ...coverage(answer)].join("\n");

  const clock = clockIn(first.start ? zone : "UTC");
  const head = [...(first.start ? [`start (${zone})`] : []), ...Object.keys(first.group ?? {})];
  const hasPartial = rows.some(({ partial }) => partial);
  const cells = rows.map(({ start, group = {}, count, lower, upper, partial }): TableCell[] => [
    ...(start ? [clock(new Date(start))] : []),
    ...Object.values(group).map((value) => value ?? "(missing)"),
    count,
    ...(hasInterval ? [lower, upper] : []),
    ...(hasPartial ? [partial ? "partial" : ""] : []),
  ]);
  head.push("count", ...(hasInterval ? ["lower", "upper"] : []), ...(hasPartial ? ["step"] : []));
  return [table(head, cells), total, ...coverage(answer)].join("\n");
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
