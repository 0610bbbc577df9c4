import { reportMemory } from "@sketchd/async";
import {
  absentInBoth,
  addTally,
  type ConsumerGroup,
  type Cursors,
  decodeCommitted,
  decodeRejection,
  describeTopics,
  eventsIn,
  everyShard,
  formatTopics,
  fromMetadata,
  hasCode,
  listedTopics,
  NO_EVENT_YET,
  type PartitionBounds,
  REDIS_KEYS,
  type Rejection,
  type Sketch,
  SketchdError,
  type SourceDefinition,
  sourceProgressOf,
  type Tally,
  type TopicPartition,
  whyMostLackKey,
  whyNothingAdded,
  whyRejected,
  whyUngrouped,
} from "@sketchd/core";
import { pb } from "@sketchd/proto";
import type { StatusAnswer } from "../answers.ts";
import type { QueryOptions } from "../options.ts";
import { deletedOffsetsOf, gapsInStatus, showGap } from "../questions/gaps.ts";
import { asOfPeer, peersOf, peerWatermark } from "../questions/peers.ts";
import { formatTime } from "../questions/time/instants.ts";
import { dedupeStatus } from "./dedupe.ts";
import { pendingOf } from "./deletions.ts";
import { outputsStatus } from "./outputs.ts";
import { report } from "./report.ts";
import { reportShard } from "./shards.ts";

/** A peer whose watermark is older than this is reported. A healthy peer's advances every two seconds. */
const PEER_LAG_MS_MAX = 10_000;

/** The status of each shard, or undefined for one that can't be reached. */
type ShardStatuses = readonly (pb.ShardStatus | undefined)[];

interface Topic {
  readonly bounds: readonly PartitionBounds[];
  readonly committed: ReadonlyMap<string, Cursors>;
  readonly rejection?: Rejection & Omit<TopicPartition, "topic"> & { readonly topic: string | undefined };
}

interface SketchSummary {
  readonly status: StatusAnswer["sketches"][string];
  /** Unset if a shard or the topic can't be reached, since a low counter would look like lost events. */
  readonly tally: Tally | undefined;
}

async function readTopic({ topics }: QueryOptions, source: SourceDefinition): Promise<Topic> {
  const topic = topics.get(source.name);
  if (!topic) return { bounds: [], committed: new Map() };
  const [{ partitions: bounds }, committed] = await Promise.all([topic.bounds(), topic.committed()]).catch(
    (error: unknown) => {
      if (!hasCode(error, "not_found")) throw error;
      throw new SketchdError(
        "not_found",
        `${error.message}; create it, or correct sources.${source.name}.topic`,
      );
    },
  );
  const rejections = [...committed.values()].flatMap(({ topic: name, partition, metadata }) => {
    const rejection = decodeRejection(metadata);
    return rejection
      ? { topic: typeof source.topic === "string" ? undefined : name, partition, ...rejection }
      : [];
  });
  const [rejection] = rejections.sort((one, other) => other.noticedAt - one.noticedAt);
  return { bounds, committed: decodeCommitted(committed), rejection };
}

/** The problems that a peer's replicators recorded in their latest commits. */
async function replicatorProblems(replicators: Pick<ConsumerGroup, "committed">): Promise<string[]> {
  const { value, error } = await report("Kafka", replicators.committed());
  if (!value?.size) return [error ?? "no replicator has copied from it yet"];
  const commits = [...value.values()].flatMap(({ metadata }) =>
    metadata ? fromMetadata(pb.ReplicatorCommit, metadata, "a replicator's commit") : [],
  );
  return [...new Set(commits.flatMap(({ problems }) => problems))];
}

/** A replicator that can't reach its peer reports nothing, so the age of the peer's watermark must show it. */
function lagProblems(peer: string, sketches: readonly Sketch[], shards: ShardStatuses): string[] {
  const watermarks = sketches.map((sketch) => peerWatermark(peer, statusesOf(shards, sketch)));
  const asOf = Math.min(...watermarks.filter(Number.isFinite));
  if (Date.now() - asOf <= PEER_LAG_MS_MAX) return [];
  const problem = `it is unreachable or far behind: its events are in only up to ${formatTime(asOf)}`;
  return [`${problem}; check the link to it, the replicators here, and its own status`];
}

/** Never fails: whatever can't be reached is reported as an error within the answer. */
export async function status(options: QueryOptions): Promise<StatusAnswer> {
  const { layout, sources, version } = options;
  const [topics, shardReports, owners, dedupe, peers, stalls, outputs] = await Promise.all([
    Promise.all(sources.map((source) => report("Kafka", readTopic(options, source)))),
    Promise.all(everyShard(layout).map((shard) => reportShard(options, shard))),
    options.owners && report("Kafka", options.owners.locate()),
    readEach(options.dedupes, dedupeStatus),
    readEach(options.replicators, replicatorProblems),
    options.stalls && report("Kafka", options.stalls()),
    outputsStatus(options),
  ]);
  const shards = shardReports.map(({ value }) => value);

  const bySource = sources.map((source, index) => {
    const { value: topic, error } = topics[index] ?? {};
    const sketches = options.sketches
      .filter((sketch) => sketch.source.name === source.name)
      .map((sketch) => ({ name: sketch.name, ...summarizeSketch(options, sketch, topic, shards) }));
    // Every sketch counts its source's rejected records, so take the count of the one that has read the most.
    const most = (outcome: keyof Tally): number | null =>
      sketches.some(({ tally }) => !tally)
        ? null
        : Math.max(0, ...sketches.map(({ tally }) => tally?.[outcome] ?? 0));
    const [fullest] = sketches
      .flatMap(({ tally }) => tally ?? [])
      .sort((one, other) => eventsIn(other) - eventsIn(one));
    const rejection = topic?.rejection;
    const status = {
      topic: source.topic ? formatTopics(source.topic) : null,
      partitions: topic && options.topics.has(source.name) ? topic.bounds.length : null,
      rejected: most("rejected"),
      tombstone: most("tombstone"),
      lastRejection: rejection && { ...rejection, noticedAt: formatTime(rejection.noticedAt) },
      warning: topic && (missingTopics(source, topic) ?? (fullest && warningOf(source, topic, fullest))),
      error,
    };
    return { name: source.name, status, sketches };
  });

  const statuses = options.sketches.flatMap((sketch) => statusesOf(shards, sketch));
  const redisGaps = gapsInStatus(shards, REDIS_KEYS);
  return {
    version,
    region: layout.region,
    stalls: stalls?.value?.length ? stalls.value : undefined,
    sources: Object.fromEntries(bySource.map(({ name, status }) => [name, status])),
    sketches: Object.fromEntries(
      bySource.flatMap((each) => each.sketches.map(({ name, status }) => [name, status])),
    ),
    redisKeys: redisGaps.length > 0 ? { gaps: redisGaps.map(showGap) } : undefined,
    peers: Object.fromEntries(
      peers.map(([name, problems]) => [
        name,
        {
          asOf: asOfPeer(name, statuses),
          problems: [...problems, ...lagProblems(name, options.sketches, shards)],
        },
      ]),
    ),
    dedupe: dedupe.length > 0 ? Object.fromEntries(dedupe) : undefined,
    outputs,
    shards: shardReports.map(({ value, error, readable }, shard) => {
      const { owner = null, standbys = [] } = owners?.value?.get(shard) ?? {};
      const { offset, checkpointOffset, memoryBytes } = value ?? {};
      const followers = standbys.length > 0 ? [...standbys] : undefined;
      return { shard, owner, standbys: followers, offset, checkpointOffset, memoryBytes, error, readable };
    }),
    memory: memoryOf(shards),
  };
}

function memoryOf(shards: ShardStatuses): StatusAnswer["memory"] {
  const mergers = shards.flatMap((shard) => (shard?.merger ? new pb.ProcessMemory(shard.merger) : []));
  const byProcess = new Map([reportMemory(), ...mergers].map((each) => [each.process, each]));
  return Array.from(byProcess.values(), ({ process, budgetBytes, residentBytes, uses }) => {
    return { process, budgetBytes, residentBytes, uses };
  });
}

function readEach<From, To>(
  map: ReadonlyMap<string, From>,
  read: (value: From) => Promise<To>,
): Promise<[string, To][]> {
  return Promise.all(
    Array.from(map, async ([name, value]): Promise<[string, To]> => [name, await read(value)]),
  );
}

function statusesOf(shards: ShardStatuses, sketch: Sketch): (pb.SketchStatus.$Properties | undefined)[] {
  return shards.map((shard) => shard?.sketches.find(({ id }) => id === sketch.id));
}

function summarizeSketch(
  { layout, catalog }: QueryOptions,
  sketch: Sketch,
  topic: Topic | undefined,
  shards: ShardStatuses,
): SketchSummary {
  const statuses = statusesOf(shards, sketch);
  const asOf = Math.min(...statuses.map((each) => each?.asOf ?? -Infinity));
  const progress = topic && sourceProgressOf(sketch, topic.bounds, topic.committed);
  const tally =
    progress && !shards.includes(undefined)
      ? statuses.reduce((sum, each) => addTally(sum, each?.posted), progress.tally)
      : undefined;
  const gaps = gapsInStatus(shards, sketch);
  const deletion = catalog?.deletionsAfter(0).findLast(({ sketchId }) => sketchId === sketch.id);
  const status = {
    asOf: asOf === -Infinity ? null : formatTime(asOf),
    ...peersOf(layout, statuses),
    lag: progress?.lag ?? null,
    ...deletedOffsetsOf(gaps),
    gaps: gaps.map(showGap),
    added: tally?.added ?? null,
    filtered: tally?.filtered ?? null,
    missingKey: tally?.missingKey ?? null,
    badKey: tally?.badKey ?? null,
    expired: tally?.expired ?? null,
    deleting: deletion && pendingOf(deletion, layout, shards),
    warning: tally && sketchWarning(sketch, tally, statuses),
  };
  return { status, tally };
}

function sketchWarning(
  sketch: Sketch,
  tally: Tally,
  statuses: ReturnType<typeof statusesOf>,
): string | undefined {
  if (tally.added === 0) return whyNothingAdded(sketch, tally);
  const absentFields = statuses.map((each) => each?.absentFields ?? NO_EVENT_YET).reduce(absentInBoth);
  const warnings = [whyMostLackKey(sketch, tally), whyUngrouped(sketch, absentFields)];
  return warnings.filter(Boolean).join(". Also, ") || undefined;
}

function missingTopics({ name, topic = [] }: SourceDefinition, { bounds }: Topic): string | undefined {
  const missing = listedTopics(topic).filter((listed) => !bounds.some((each) => each.topic === listed));
  if (missing.length === 0 || bounds.length === 0) return undefined;
  return `there is no topic ${missing.join(" or ")}; if there should be, create it or correct sources.${name}.topic`;
}

/** Explains why no events reach a source's sketches. `tally` belongs to the sketch that has read the most. */
function warningOf(
  source: SourceDefinition,
  { bounds, committed, rejection }: Topic,
  tally: Tally,
): string | undefined {
  const { name } = source;
  const topic = source.topic && describeTopics(source.topic);
  const events = eventsIn(tally);
  if (events > tally.tombstone) return whyRejected(source, tally, rejection?.reason);
  const fix = `if events should be there, correct sources.${name}.topic`;
  if (events > 0) return `${topic} has had only tombstones, which are records with no value; ${fix}`;
  if (!topic) return `it has no topic, and no event has been posted to /v1/sources/${name}/events`;
  if (bounds.length === 0)
    return `${topic} is not read, since the configuration has no kafka section, and no event has been posted`;
  if (bounds.every(({ start, end }) => start === end)) return `${topic} is empty; ${fix}`;
  if (committed.size === 0)
    return `no worker has read ${topic} yet; if this stays, start "sketchd worker" or see its log`;
  return undefined;
}
