// Formats the output of `sketchd check`.
import {
  describeTopics,
  type Field,
  formatDuration,
  formatRetain,
  formatTopics,
  OUTCOMES,
  type OutputDefinition,
  partitionKey,
  type SketchDefinition,
  type SourceDefinition,
  type TopicPartition,
  windowOf,
} from "@sketchd/core";
import type { Config } from "@sketchd/runtime";
import { printable, table, tableOrNothing } from "../client/text.ts";
import { pathsIn } from "./paths.ts";
import { type Extraction, Probe } from "./probe.ts";
import type { Sample, Sampled } from "./sample.ts";

const VALUE_CHARS_MAX = 40;
const VALUES_MAX = 3;
const PATHS_MAX = 60;

/** `where` is the partition, with its topic if the source may have several. */
type Event = Sampled & Extraction & { readonly where: string };

export function configReport({ layout, kafka, sources, sketches, dedupes, outputs }: Config): string {
  const names = (fields: readonly Field[]): string | null =>
    [...new Set(fields.map(({ name }) => name))].join(", ") || null;
  const duration = (ms: number | undefined): string | null => (ms === undefined ? null : formatDuration(ms));
  const home = kafka
    ? `Kafka at ${kafka.brokers.join(", ")}, prefix ${kafka.prefix}, ${layout.shards} shards`
    : "standalone";
  const peers = layout.peers.length > 0 ? `, with peers ${layout.peers.join(", ")}` : "";
  return [
    printable(`region ${layout.region}${peers}; ${home}`),
    tableOrNothing(
      ["source", "topic", "format", "time", "deadLetter"],
      sources.map(({ name, topic, format, time, deadLetter }) => [
        name,
        topic ? formatTopics(topic) : null,
        format.name,
        time?.name ?? (topic && kafka ? "(the record's)" : "(arrival)"),
        deadLetter ?? null,
      ]),
    ),
    tableOrNothing(
      ["sketch", "source", "type", "key", "by", "where", "window", "retain"],
      sketches.map(({ name, source, type, key, by, where, windowMs, retainMs }) => [
        ...[name, source.name, type.name],
        ...[key, by, where.map(({ field }) => field)].map(names),
        duration(windowMs),
        retainMs === undefined ? null : formatRetain(retainMs),
      ]),
    ) || "no sketch is configured",
    tableOrNothing(
      ["dedupe", "topic", "key", "within", "output"],
      dedupes.map(({ name, topics, key, withinMs, output }) => [
        name,
        [...new Set(Array.from(topics.values(), formatTopics))].join("; "),
        names(key),
        duration(withinMs),
        output,
      ]),
    ),
    tableOrNothing(
      ["output", "sketch", "by", "where", "rows", "topic", "metrics"],
      outputs.map((output) => [
        output.name,
        output.sketch,
        output.by.join(", ") || null,
        [...output.where.keys()].join(", ") || null,
        describeRows(output),
        output.topic ?? null,
        output.metrics ? "/v1/metrics" : null,
      ]),
    ),
  ]
    .filter(Boolean)
    .join("\n");
}

function describeRows({ step, tz, rolling, overMs, min, top }: OutputDefinition): string {
  const stretch = overMs === undefined ? "all that is retained" : `the last ${formatDuration(overMs)}`;
  return [
    step ? `each ${step}${tz ? ` in ${tz}` : ""}` : stretch,
    ...(rolling ? [`rolling ${rolling}`] : []),
    ...(min === undefined ? [] : [`min ${min}`]),
    ...(top === undefined ? [] : [`top ${top}`]),
  ].join(", ");
}

export function sampleReport(
  source: SourceDefinition,
  sketches: readonly SketchDefinition[],
  sample: Sample,
): string {
  const [probe, now] = [new Probe(source, sketches), Date.now()];
  const placeOf = (each: TopicPartition): string =>
    typeof source.topic === "string" ? `${each.partition}` : partitionKey(each);
  const events = sample.events.map((event) => ({
    ...event,
    where: placeOf(event),
    ...probe.read(event.batch, now),
  }));
  const usable = events.filter(({ time }) => time !== undefined);
  const unusable = events.filter(({ time }) => time === undefined);
  const lines = [`source ${source.name}: ${headline(source, sample)}`];
  if (sample.stalled.length > 0) {
    const why = "a transaction may be open there, or a broker or the schema registry out of reach";
    lines.push(
      `! could not read to the end of partition ${sample.stalled.map(placeOf).join(", ")} in time: ${why}`,
    );
  }
  if (unusable.length > 0) {
    const rows = unusable.map((event) => [locationOf(event), whyUnusable(source, event)]);
    lines.push(table(["partition:offset", "no sketch takes it"], rows));
    const { time } = source;
    if (time) lines.push(...suggestPaths(source, [time], unusable.filter(isAboutTimeField)));
  }
  if (usable.length > 0) lines.push(...sketches.flatMap((sketch) => ["", ...sketchReport(sketch, usable)]));
  return lines.join("\n");
}

function headline({ topic }: SourceDefinition, { partitions, events, stalled }: Sample): string {
  if (events.length === 0)
    return stalled.length > 0
      ? `no event was read from ${describeTopics(topic!)}`
      : `${describeTopics(topic!)} is empty`;
  const read = new Set(events.map(partitionKey)).size;
  const count = events.length === 1 ? "1 recent event" : `${events.length} recent events`;
  return `${count} of ${describeTopics(topic!)}, from ${read} of its ${partitions} partitions`;
}

function sketchReport(sketch: SketchDefinition, events: readonly Event[]): string[] {
  const { name, key, by, windowMs } = sketch;
  const having = (outcome: string): Event[] => events.filter((event) => event.outcomeFor(sketch) === outcome);
  const counts = OUTCOMES.flatMap((each) =>
    having(each).length > 0 ? `${having(each).length} ${each}` : [],
  );
  const head = [
    "partition:offset",
    ...key.map((field) => `key ${field.name}`),
    "time (UTC)",
    ...(windowMs ? ["window"] : []),
    ...by.map((field) => `by ${field.name}`),
    "outcome",
  ];
  const rows = events.map((event) => [
    locationOf(event),
    ...key.map((field) => show(event, field)),
    formatTime(event.time!),
    ...(windowMs ? [formatTime(windowOf(sketch, event.time!)).replace(/(:00)?\.000$/, "")] : []),
    ...by.map((field) => show(event, field)),
    explainOutcome(sketch, event),
  ]);
  return [
    `sketch ${name}: ${counts.join(", ")}`,
    table(head, rows),
    ...suggestPaths(sketch.source, key, having("missingKey")),
  ];
}

function explainOutcome(sketch: SketchDefinition, event: Event): string {
  const { type, key, by, where, retainMs } = sketch;
  const outcome = event.outcomeFor(sketch);
  if (outcome === "expired") return `expired: older than retain (${formatRetain(retainMs!)})`;
  if (outcome === "filtered") {
    const { field } = where.find((filter) => !event.passes(filter))!;
    return `filtered: ${field.name} is ${show(event, field)}`;
  }
  if (outcome !== "badKey") return outcome;
  const unreadable = [...key, ...by].find((field) => event.valuesOf(field).length === 0);
  if (unreadable) return `badKey: ${unreadable.name} is unusable`;
  return `badKey: ${type.keys === "ids" ? "not a whole number from 0 to 2^64 - 1" : "a fraction, or past a limit"}`;
}

function isAboutTimeField({ reason }: Event): boolean {
  return reason?.startsWith("the time field") ?? false;
}

function whyUnusable({ time }: SourceDefinition, event: Event): string {
  if (event.reason === undefined) return "tombstone";
  const rejected = `rejected: ${event.reason}`;
  if (time && isAboutTimeField(event))
    return isMissing(event, time) ? rejected : `${rejected}: ${show(event, time)}`;
  const start = Buffer.from(event.record.value?.subarray(0, 4 * VALUE_CHARS_MAX) ?? []).toString();
  return `${rejected}; the value is ${quote(start)}`;
}

/** For each of these fields that some events lack, lists the paths that those events do have. */
function suggestPaths(
  { each }: SourceDefinition,
  fields: readonly Field[],
  events: readonly Event[],
): string[] {
  return fields.flatMap((field) => {
    const lacking = events.filter((event) => isMissing(event, field));
    if (lacking.length === 0) return [];
    const paths = listOf([...new Set(lacking.flatMap((event) => pathsIn(event, each)))], PATHS_MAX, (path) =>
      truncate(path, 200),
    );
    return printable(
      `! events with no "${field.name}" have ${paths ? `these paths: ${paths}` : "no fields"}`,
    );
  });
}

function isMissing(event: Event, field: Field): boolean {
  const values = event.valuesOf(field);
  return values.length === 1 && values[0] === null;
}

function show(event: Event, field: Field): string {
  const values = event.valuesOf(field);
  if (values.length === 0) return "(object, binary or too long)";
  if (isMissing(event, field)) return "(missing)";
  return listOf(
    values.filter((value) => value !== null),
    VALUES_MAX,
    quote,
  );
}

function listOf(texts: readonly string[], most: number, format: (text: string) => string): string {
  const shown = texts.slice(0, most).map(format).join(", ");
  return texts.length > most ? `${shown} and ${texts.length - most} more` : shown;
}

function quote(text: string): string {
  return JSON.stringify(truncate(text, VALUE_CHARS_MAX));
}

function truncate(text: string, chars: number): string {
  return text.length > chars ? `${text.slice(0, chars).replace(/\p{Cs}$/u, "")}…` : text;
}

function locationOf({ where, record }: Event): string {
  return `${where}:${record.offset}`;
}

function formatTime(time: number): string {
  return new Date(time).toJSON()?.replace("T", " ").slice(0, -1) ?? `${time} ms`;
}
