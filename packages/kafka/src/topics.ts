// The topics that sketchd writes, and the settings that each should have.
import type { OutputDefinition } from "@sketchd/core";

const DAY_MS = 24 * 3_600_000;
const MiB = 1024 * 1024;
/** The largest record that passes through dedupe or to a dead-letter topic. Brokers take requests of up to 100 MiB. */
export const FORWARDED_BYTES_MAX = 64 * MiB;
export const REPLICAS_DEFAULT = 3;

export type TopicConfig = Readonly<Record<string, string>>;

type TopicRole = "deltas" | "state" | "catalog";

export type Operation = "Read" | "Write" | "Create" | "Delete" | "DescribeConfigs";

export interface InternalTopic {
  readonly name: string;
  readonly partitions: number;
  /** The topic belongs to the user, who may give it any number of partitions. */
  readonly isOutput?: true;
  /** The topic is written in transactions, whose transactional ids start with its name. */
  readonly isTable?: true;
  /** The ACL operations that sketchd needs on the topic. Trimming needs Delete. */
  readonly operations: readonly Operation[];
  /** Settings that are verified at every start, because other values lose data or give wrong answers. */
  readonly required: TopicConfig;
  /** Settings for a new topic, which an operator may change later, and which a cluster may refuse. */
  readonly initial: TopicConfig;
  /** Set if whole events pass through the topic. It says what becomes of one that is over the topic's size limit. */
  readonly ifOversize?: string;
}

/** Output topics get this too: their records keep old timestamps, so default retention would delete them at once. */
const NO_RETENTION = { "cleanup.policy": "delete", "retention.ms": "-1", "retention.bytes": "-1" };
const LOG_SETTINGS = { ...NO_RETENTION, "message.timestamp.type": "LogAppendTime" };

/** Kafka deletes and compacts closed segments only. */
const SMALL_SEGMENTS = { "segment.bytes": String(128 * MiB), "segment.ms": String(DAY_MS) };

/** Otherwise Kafka compacts only once half of a partition is new, and a deleted row could stay for years. */
const TIMELY_COMPACTION = { "max.compaction.lag.ms": String(7 * DAY_MS) };

/** For topics that whole events pass through. */
const LARGE_RECORDS = { "max.message.bytes": String(FORWARDED_BYTES_MAX + MiB) };
/** The limit on future timestamps, which is an hour by default since Kafka 4. It has `oldName` before Kafka 3.6. */
export const ANY_TIMESTAMP = {
  name: "message.timestamp.after.max.ms",
  oldName: "message.timestamp.difference.max.ms",
};
const OUTPUT_SETTINGS = { ...LARGE_RECORDS, [ANY_TIMESTAMP.name]: String(2n ** 63n - 1n), ...NO_RETENTION };
const CREATE_TIME = { "message.timestamp.type": "CreateTime" };

export function topicNames(prefix: string): Record<TopicRole, string> {
  return { deltas: `${prefix}-deltas`, state: `${prefix}-state`, catalog: `${prefix}-catalog` };
}

/** Whether the topic is one of the installation's internal topics, which no source's pattern matches. */
export function isOwnTopic(prefix: string, name: string): boolean {
  const rest = name.startsWith(`${prefix}-`) ? name.slice(prefix.length + 1) : "";
  return /^(deltas|state|catalog|dedupe-.+-(routed|state))$/.test(rest);
}

function stateTopic(name: string, partitions: number, tombstonesKeptMs: number): InternalTopic {
  const initial = {
    ...SMALL_SEGMENTS,
    ...TIMELY_COMPACTION,
    "delete.retention.ms": String(tombstonesKeptMs),
  };
  const required = { "cleanup.policy": "compact" };
  return { name, partitions, isTable: true, operations: ["Read", "Write"], required, initial };
}

export function internalTopics(prefix: string, shards: number): Record<TopicRole, InternalTopic> {
  const { deltas, state, catalog } = topicNames(prefix);
  return {
    deltas: {
      name: deltas,
      partitions: shards,
      operations: ["Read", "Write", "Delete"],
      required: LOG_SETTINGS,
      initial: SMALL_SEGMENTS,
    },
    state: stateTopic(state, shards, 7 * DAY_MS),
    catalog: {
      name: catalog,
      partitions: 1,
      operations: ["Read", "Write"],
      required: LOG_SETTINGS,
      initial: {},
    },
  };
}

export function dedupeTopics(
  prefix: string,
  stage: string,
  partitions: number,
  output: string,
): Record<"routed" | "state" | "output", InternalTopic> {
  const stem = `${prefix}-dedupe-${stage}`;
  return {
    routed: {
      name: `${stem}-routed`,
      partitions,
      operations: ["Read", "Write", "Delete"],
      required: LOG_SETTINGS,
      initial: { ...SMALL_SEGMENTS, ...LARGE_RECORDS },
      ifOversize: "an event near or over that size holds up its source partition",
    },
    // Every block of ids leaves a tombstone, so tombstones are kept for less time than in the mergers' state topic.
    state: stateTopic(`${stem}-state`, partitions, DAY_MS),
    output: {
      name: output,
      partitions,
      isOutput: true,
      operations: ["Write"],
      required: CREATE_TIME,
      initial: OUTPUT_SETTINGS,
      ifOversize: "a larger event holds up its shard",
    },
  };
}

/** The topic can't be compacted: that would reject records with no key, and drop records that share one. */
export function deadLetterTopic(name: string, partitions: number): InternalTopic {
  const initial = { ...OUTPUT_SETTINGS, ...CREATE_TIME };
  const required = { "cleanup.policy": "delete" };
  const ifOversize = "the dead letter of a larger event has only its origin";
  return { name, partitions, isOutput: true, operations: ["Write"], required, initial, ifOversize };
}

/**
 * The topic `name`, which some of `outputs` write. Rows of steps are a table, so their topic is compacted. Crossings of
 * thresholds are events, and get the broker's retention. Read is needed to find the rows that no longer hold.
 */
export function outputTopic(
  name: string,
  partitions: number,
  outputs: readonly OutputDefinition[],
): InternalTopic {
  const hasSteps = outputs.some(({ topic, step }) => topic === name && step !== undefined);
  return {
    name,
    partitions,
    isOutput: true,
    operations: hasSteps ? ["Read", "Write"] : ["Write"],
    required: {},
    initial: hasSteps ? { "cleanup.policy": "compact", ...SMALL_SEGMENTS, ...TIMELY_COMPACTION } : {},
  };
}
