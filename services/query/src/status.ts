import {
  addTally,
  decodeCommitted,
  fromMetadata,
  type Group,
  type Layout,
  messageOf,
  type PartitionBounds,
  type Progress,
  type Sketch,
  type SourceDefinition,
  standingOf,
  type Tally,
} from "@sketchd/core";
import { pb } from "@sketchd/proto";
import type { StatusAnswer } from "./answers.ts";
import { within } from "./deadline.ts";
import { everyShard, type QueryOptions } from "./options.ts";
import { asOfPeer, gapOf, peersOf } from "./peers.ts";
import { formatTime } from "./time/instants.ts";

/** Status is most wanted when something hangs. */
const PATIENCE_MS = 1500;

interface Report<Value> {
  readonly value?: Value;
  readonly error?: string;
}

interface Topic {
  readonly bounds: readonly PartitionBounds[];
  readonly committed: ReadonlyMap<number, Progress>;
}

interface SketchReport {
  readonly status: StatusAnswer["sketches"][string];
  /** Unset if part of it is out of reach: a low counter would look like lost events. */
  readonly tally: Tally | undefined;
}

async function report<Value>(who: string, work: Promise<Value>): Promise<Report<Value>> {
  try {
    return { value: await within(PATIENCE_MS, who, work) };
  } catch (error) {
    return { error: messageOf(error) };
  }
}

async function readTopic({ topics }: QueryOptions, source: SourceDefinition): Promise<Topic> {
  const topic = topics.get(source.name);
  if (!topic) return { bounds: [], committed: new Map() };
  const [bounds, committed] = await Promise.all([topic.bounds(), topic.committed()]);
  return { bounds, committed: decodeCommitted(committed) };
}

/** What the replicators last said. */
async function problemsOf(replicators: Pick<Group, "committed">): Promise<string[]> {
  const { value, error } = await report("Kafka", replicators.committed());
  if (!value?.size) return [error ?? "no replicator has copied from it yet"];
  const commits = Array.from(value.values(), (text) =>
    fromMetadata(pb.Replication, text, "a replicator's commit"),
  );
  return [...new Set(commits.flatMap(({ problems }) => problems))];
}

/** Never fails: what can't be reached is reported as such. */
export async function status(options: QueryOptions): Promise<StatusAnswer> {
  const { layout, sources, version } = options;
  const [topics, shards, owners, peers] = await Promise.all([
    Promise.all(sources.map((source) => report("Kafka", readTopic(options, source)))),
    Promise.all(everyShard(layout).map((shard) => report(`shard ${shard}`, options.shards.status(shard)))),
    options.owners && report("Kafka", options.owners.locate()),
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
    const status = {
      topic: source.topic ?? null,
      partitions: topic && options.topics.has(source.name) ? topic.bounds.length : null,
      rejected: most("rejected"),
      tombstone: most("tombstone"),
      error,
    };
    return { name: source.name, status, sketches };
  });

  const held = options.sketches.flatMap((sketch) => heldBy(shards, sketch));
  return {
    version,
    region: layout.region,
    sources: Object.fromEntries(bySource.map(({ name, status }) => [name, status])),
    sketches: Object.fromEntries(
      bySource.flatMap((each) => each.sketches.map(({ name, status }) => [name, status])),
    ),
    peers: Object.fromEntries(
      peers.map(([name, problems]) => [name, { asOf: asOfPeer(name, held), problems }]),
    ),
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
  const standing = topic && standingOf(sketch, topic.bounds, topic.committed);
  const tally =
    standing && shards.every(({ value }) => value)
      ? held.reduce((sum, each) => addTally(sum, each?.posted), standing.tally)
      : undefined;
  const status = {
    asOf: asOf === -Infinity ? null : formatTime(asOf),
    ...peersOf(layout, held),
    lag: standing?.lag ?? null,
    ...gapOf(layout, standing ? [standing] : [], held),
    added: tally?.added ?? null,
    filtered: tally?.filtered ?? null,
    missingKey: tally?.missingKey ?? null,
    badKey: tally?.badKey ?? null,
    expired: tally?.expired ?? null,
    warning: tally && warningOf(sketch, tally),
  };
  return { status, tally };
}

function warningOf({ key }: Sketch, { added, missingKey }: Tally): string | undefined {
  if (added > 0 || missingKey === 0) return undefined;
  return `no event has had its key (${key.map((field) => field.name).join(", ")}); check the field's path`;
}
