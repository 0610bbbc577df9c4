import {
  decodePosition,
  type Gap,
  isAfter,
  ownGap,
  type PartitionBounds,
  type Position,
  type ReadReport,
  UNKNOWN_EPOCH,
} from "@sketchd/core";
import { pb } from "@sketchd/proto";

/** Earlier topics are remembered so that a paused worker's report of one is not mistaken for a new topic. */
const TOPICS_MAX = 8;
/** Producers' clocks and retries put the timestamps of neighbouring records out of order by up to this. */
const DISORDER_MS = 60_000;

interface PartitionProgress {
  readonly position: Position;
  /** The timestamp of the last record read. */
  readonly timestamp: number | undefined;
}

interface TopicProgress {
  readonly name: string;
  readonly id: string;
  /** The partitions below this were there when the sketch began. */
  readonly firstPartitions: number;
  readonly partitions: Map<number, PartitionProgress>;
}

/**
 * The positions that workers have reported to one shard for one sketch. A worker only says how far it has read, or
 * where it starts. The shard decides whether records were skipped, because its state outlives the workers' commits.
 */
export class ReportedPositions {
  /** Oldest first. */
  readonly #topics: TopicProgress[];

  constructor(stored: readonly pb.TopicProgress.$Properties[]) {
    this.#topics = stored.map((fields) => {
      const { name, id, firstPartitions, partitions } = new pb.TopicProgress(fields);
      const known = partitions.map(({ position, timestamp }) => ({
        position: decodePosition(position ?? {}),
        timestamp: timestamp ?? undefined,
      }));
      return {
        name,
        id,
        firstPartitions,
        partitions: new Map(known.map((each) => [each.position.partition, each])),
      };
    });
  }

  toStored(): pb.TopicProgress.$Properties[] {
    return this.#topics.map((topic) => ({ ...topic, partitions: [...topic.partitions.values()] }));
  }

  get hasFormerTopics(): boolean {
    return this.#topics.length > 1;
  }

  /** Kafka's id of the latest topic with that name, or empty. */
  idOf(name: string): string {
    return this.#latest(name)?.id ?? "";
  }

  /** Whether every non-empty partition has been reported, so that any gap within these bounds is known. */
  accountsFor(name: string, bounds: readonly PartitionBounds[]): boolean {
    const topic = this.#topics.find(({ id }) => id === bounds[0]?.topicId);
    if (!topic && this.#latest(name)) return false;
    return bounds.every(({ partition, end }) => end === 0 || topic?.partitions.has(partition));
  }

  /** Applies a report that was logged at `now`, and returns the gaps that it reveals. A duplicate reveals none. */
  apply(report: ReadReport, now: number, hasFormat1: boolean): Gap[] {
    const position = decodePosition(report.position);
    const timestamp = report.timestamp ?? undefined;
    const gaps: Gap[] = [];
    const firstLeft = report.isBeginning ? (timestamp ?? now) : now;

    let topic = this.#topics.find(({ id }) => id === position.topicId);
    if (!topic) {
      const former = this.#latest(report.topic);
      if (former) gaps.push(ownGap("recreated", ...between(slowest(former), firstLeft, now), now));
      const firstPartitions = former ? 0 : report.partitions;
      topic = { name: report.topic, id: position.topicId, firstPartitions, partitions: new Map() };
      if (this.#topics.push(topic) > TOPICS_MAX) this.#topics.shift();
    }

    const known = topic.partitions.get(position.partition);
    if (!report.isBeginning) {
      // If the start's report is missing, cells were lost with it. Only format 1, which has no epochs, sent none.
      const isUpgrade = position.epoch === UNKNOWN_EPOCH && (hasFormat1 || position.offset === 0);
      if (!known && !isUpgrade) gaps.push(ownGap("state_lost", -Infinity, now, now));
    } else if (!known && position.partition < topic.firstPartitions) {
      if (position.offset > 0) gaps.push(ownGap("before_start", -Infinity, firstLeft + 1, now));
    } else if (skipsRecords(known?.position, position)) {
      const offsets = Math.max(0, position.offset - (known?.position.offset ?? 0));
      gaps.push(
        ownGap("deleted", ...between(known?.timestamp ?? slowest(topic), firstLeft, now), now, offsets),
      );
    }

    if (!known || isNewer(position, known.position)) {
      const lastRead = report.isBeginning ? undefined : timestamp;
      topic.partitions.set(position.partition, { position, timestamp: lastRead ?? known?.timestamp });
    }
    return gaps;
  }

  #latest(name: string): TopicProgress | undefined {
    return this.#topics.findLast((topic) => topic.name === name);
  }
}

/** Whether a reader that starts at `beginning` misses records that come after `known`. */
function skipsRecords(known: Position | undefined, beginning: Position): boolean {
  if (beginning.offset === 0 || beginning.offset === known?.offset) return false;
  // At a lower offset and a later epoch, the partition was truncated and then trimmed past the point of divergence.
  return !known || isNewer(beginning, known);
}

function isNewer(position: Position, known: Position): boolean {
  const hasEpochs = position.epoch !== UNKNOWN_EPOCH && known.epoch !== UNKNOWN_EPOCH;
  return hasEpochs ? isAfter(position, known) : position.offset > known.offset;
}

/** The earliest of the partitions' last timestamps. */
function slowest({ partitions }: TopicProgress): number | undefined {
  const timestamps = [...partitions.values()].flatMap(({ timestamp }) => timestamp ?? []);
  return timestamps.length > 0 ? Math.min(...timestamps) : undefined;
}

/** The time range between two records, both included. If their timestamps run backwards, it has no known start. */
function between(lastRead = -Infinity, firstLeft: number, now: number): [from: number, to: number] {
  if (firstLeft < lastRead - DISORDER_MS) return [-Infinity, Math.max(lastRead, now) + 1];
  return [Math.min(lastRead, firstLeft), Math.max(lastRead, firstLeft) + 1];
}
