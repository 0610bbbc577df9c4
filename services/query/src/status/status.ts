import { withTimeout } from "@sketchd/async";
import {
  addTally,
  type ConsumerGroup,
  type Cursors,
  decodeCommitted,
  decodeRejection,
  eventsIn,
  fromMetadata,
  hasCode,
  type Layout,
  messageOf,
  type PartitionBounds,
  REDIS_KEYS,
  type Rejection,
  type Sketch,
  SketchdError,
  type SourceDefinition,
  sourceProgressOf,
  type Tally,
  whyNothingAdded,
  whyRejected,
} from "@sketchd/core";
import { pb } from "@sketchd/proto";
import type { StatusAnswer } from "../answers.ts";
import { dedupeStatus } from "./dedupe.ts";
import { deletedOffsetsOf, gapsInStatus, showGap } from "../questions/gaps.ts";
import { everyShard, type QueryOptions } from "../options.ts";
import { asOfPeer, heardUpTo, peersOf } from "../questions/peers.ts";
import { formatTime } from "../questions/time/instants.ts";

/** Status is most wanted when something hangs. */
const PATIENCE_MS = 1500;

/** A healthy peer's `asOf` moves every two seconds. */
const PEER_LAG_MS_MAX = 10_000;

interface Report<Value> {
  readonly value?: Value;
  readonly error?: string;
}

interface Topic {
  readonly bounds: readonly PartitionBounds[];
  readonly committed: ReadonlyMap<number, Cursors>;
  readonly rejection?: Rejection & { readonly partition: number };
}

interface SketchReport {
  readonly status: StatusAnswer["sketches"][string];
  /** Unset if part of it is out of reach: a low counter would look like lost events. */
  readonly tally: Tally | undefined;
}

async function report<Value>(who: string, work: Promise<Value>): Promise<Report<Value>> {
  try {
    return { value: await withTimeout(PATIENCE_MS, who, work) };
  } catch (error) {
    return { error: messageOf(error) };
  }
}

async function readTopic({ topics }: QueryOptions, source: SourceDefinition): Promise<Topic> {
  const topic = topics.get(source.name);
  if (!topic) return { bounds: [], committed: new Map() };
  const [bounds, committed] = await Promise.all([topic.bounds(), topic.committed()]).catch(
    (error: unknown) => {
      if (!hasCode(error, "not_found")) throw error;
      throw new SketchdError(
        "not_found",
        `${error.message}; create it, or correct sources.${source.name}.topic`,
      );
    },
  );
  const rejections = Array.from(committed).flatMap(([partition, metadata]) => {
    const rejection = decodeRejection(metadata);
    return rejection ? { partition, ...rejection } : [];
  });
  const [rejection] = rejections.sort((one, other) => other.noticedAt - one.noticedAt);
  return { bounds, committed: decodeCommitted(committed), rejection };
}

/** What the replicators last said. */
async function problemsOf(replicators: Pick<ConsumerGroup, "committed">): Promise<string[]> {
  const { value, error } = await report("Kafka", replicators.committed());
  if (!value?.size) return [error ?? "no replicator has copied from it yet"];
  const commits = Array.from(value.values(), (text) =>
    fromMetadata(pb.ReplicatorCommit, text, "a replicator's commit"),
  );
  return [...new Set(commits.flatMap(({ problems }) => problems))];
}

/** A replicator that can't reach its peer has nothing to say, so the age of what it brought must tell. */
function latenessOf(
  peer: string,
  { sketches }: QueryOptions,
  shards: readonly Report<pb.ShardStatus>[],
): string[] {
  const heard = sketches.map((sketch) => heardUpTo(peer, heldBy(shards, sketch)));
  const asOf = Math.min(...heard.filter(Number.isFinite));
  if (Date.now() - asOf <= PEER_LAG_MS_MAX) return [];
  const problem = `it is unreachable or far behind: its events are in only up to ${formatTime(asOf)}`;
  return [`${problem}; check the link to it, the replicators here, and its own status`];
}

/** Never fails: what can't be reached is reported as such. */
export async function status(options: QueryOptions): Promise<StatusAnswer> {
  const { layout, sources, version } = options;
  const [topics, shards, owners, dedupe, peers] = await Promise.all([
    Promise.all(sources.map((source) => report("Kafka", readTopic(options, source)))),
    Promise.all(everyShard(layout).map((shard) => report(`shard ${shard}`, options.shards.status(shard)))),
    options.owners && report("Kafka", options.owners.locate()),
    dedupeStatus(options.dedupes, PATIENCE_MS),
    Promise.all(
      Array.from(options.replicators, async ([name, group]) => [name, await problemsOf(group)] as const),
    ),
  ]);

  const bySource = sources.map((source, index) => {
    const { value: topic, error } = topics[index] ?? {};
    const sketches = options.sketches
      .filter((sketch) => sketch.source.name === source.name)
      .map((sketch) => ({ name: sketch.name, ...reportSketch(layout, sketch, topic, shards) }));
    // Every sketch counts its source's rejects, and the one that has read most knows best.
    const most = (outcome: keyof Tally): number | null =>
      sketches.some(({ tally }) => !tally)
        ? null
        : Math.max(0, ...sketches.map(({ tally }) => tally?.[outcome] ?? 0));
    const [fullest] = sketches
      .flatMap(({ tally }) => tally ?? [])
      .sort((one, other) => eventsIn(other) - eventsIn(one));
    const rejection = topic?.rejection;
    const status = {
      topic: source.topic ?? null,
      partitions: topic && options.topics.has(source.name) ? topic.bounds.length : null,
      rejected: most("rejected"),
      tombstone: most("tombstone"),
      lastRejection: rejection && { ...rejection, noticedAt: formatTime(rejection.noticedAt) },
      warning: topic && fullest && warningOf(source, topic, fullest),
      error,
    };
    return { name: source.name, status, sketches };
  });

  const held = options.sketches.flatMap((sketch) => heldBy(shards, sketch));
  const redisGaps = gapsInStatus(
    shards.map(({ value }) => value),
    REDIS_KEYS,
  );
  return {
    version,
    region: layout.region,
    sources: Object.fromEntries(bySource.map(({ name, status }) => [name, status])),
    sketches: Object.fromEntries(
      bySource.flatMap((each) => each.sketches.map(({ name, status }) => [name, status])),
    ),
    redisKeys: redisGaps.length > 0 ? { gaps: redisGaps.map(showGap) } : undefined,
    peers: Object.fromEntries(
      peers.map(([name, problems]) => [
        name,
        { asOf: asOfPeer(name, held), problems: [...problems, ...latenessOf(name, options, shards)] },
      ]),
    ),
    dedupe,
    shards: shards.map(({ value, error }, shard) => ({
      shard,
      owner: owners?.value?.get(shard) ?? null,
      offset: value?.offset,
      checkpointOffset: value?.checkpointOffset,
      memoryBytes: value?.memoryBytes,
      error,
    })),
  };
}

function heldBy(
  shards: readonly Report<pb.ShardStatus>[],
  sketch: Sketch,
): (pb.SketchStatus.$Properties | undefined)[] {
  return shards.map(({ value }) => value?.sketches.find(({ id }) => id === sketch.id));
}

function reportSketch(
  layout: Layout,
  sketch: Sketch,
  topic: Topic | undefined,
  shards: readonly Report<pb.ShardStatus>[],
): SketchReport {
  const held = heldBy(shards, sketch);
  const asOf = Math.min(...held.map((each) => each?.asOf ?? -Infinity));
  const standing = topic && sourceProgressOf(sketch, topic.bounds, topic.committed);
  const tally =
    standing && shards.every(({ value }) => value)
      ? held.reduce((sum, each) => addTally(sum, each?.posted), standing.tally)
      : undefined;
  const gaps = gapsInStatus(
    shards.map(({ value }) => value),
    sketch,
  );
  const status = {
    asOf: asOf === -Infinity ? null : formatTime(asOf),
    ...peersOf(layout, held),
    lag: standing?.lag ?? null,
    ...deletedOffsetsOf(gaps),
    gaps: gaps.map(showGap),
    added: tally?.added ?? null,
    filtered: tally?.filtered ?? null,
    missingKey: tally?.missingKey ?? null,
    badKey: tally?.badKey ?? null,
    expired: tally?.expired ?? null,
    warning: tally && whyNothingAdded(sketch, tally),
  };
  return { status, tally };
}

/** What keeps events from all of a source's sketches. `tally` is of the one that has seen most. */
function warningOf(
  source: SourceDefinition,
  { bounds, committed, rejection }: Topic,
  tally: Tally,
): string | undefined {
  const { name, topic } = source;
  const events = eventsIn(tally);
  if (events > tally.tombstone) return whyRejected(source, tally, rejection?.reason);
  const fix = `if events should be there, correct sources.${name}.topic`;
  if (events > 0) return `topic ${topic} has had only tombstones, which are records with no value; ${fix}`;
  if (!topic) return `it has no topic, and no event has been posted to /v1/sources/${name}/events`;
  if (bounds.length === 0)
    return `topic ${topic} is not read, since the configuration has no kafka section, and no event has been posted`;
  if (bounds.every(({ start, end }) => start === end)) return `topic ${topic} is empty; ${fix}`;
  if (committed.size === 0)
    return `no worker has read topic ${topic} yet; if this stays, start "sketchd worker" or see its log`;
  return undefined;
}
