// The schemas of the API's responses. The TypeScript types and the OpenAPI document both come from them.
import { z } from "zod";

const time = z.string().meta({ format: "date-time" });
const natural = z.int().min(0);

const gap = z
  .object({ offsets: natural, noticedAt: time })
  .describe("Kafka deleted this many offsets before they were read, so their events are missing.");

const shownGap = z.object({
  from: time.nullable().describe("Null if it has no known start."),
  to: time,
  cause: z.string().describe("A word such as `before_start`, `deleted`, `recreated` or `expired`."),
  region: z.string().optional().describe("The peer whose events are missing. Unset for this region."),
});
export type ShownGap = z.output<typeof shownGap>;

const gaps = z.array(shownGap).describe("The times in which events are known, or likely, to be missing.");

const peers = z
  .record(z.string(), time.nullable())
  .describe("The same for each other region; null until it has been heard from.");

const freshness = z.object({
  complete: z.boolean().describe("False if events of the range that was asked for may be missing."),
  gaps: gaps.optional().describe("If it is not complete: the times in the range whose events are missing."),
  asOf: time.describe("Every event that was in the source at this time is included."),
  peers: peers.optional(),
  gap: gap.optional(),
});
export type Freshness = z.output<typeof freshness>;

const covered = z.object({
  from: time.nullable().describe("The start of what was covered; null if the question left it out."),
  to: time.nullable().describe("The end of what was covered; null if the question left it out."),
});
export type Covered = z.output<typeof covered>;

const estimate = {
  count: z.number(),
  lower: z.number().describe("The lower end of a 95% interval."),
  upper: z.number().describe("The upper end of a 95% interval."),
};

export const countAnswer = z.object({
  ...estimate,
  exact: z.boolean().describe("Never true unless it is complete."),
  ...covered.shape,
  ...freshness.shape,
  rows: z
    .array(
      z.object({
        group: z.record(z.string(), z.string().nullable()).optional().describe("With `by`."),
        start: time.optional().describe("With `step`."),
        ...estimate,
        partial: z
          .literal(true)
          .optional()
          .describe("The range or a gap cuts its step, or that has not ended."),
      }),
    )
    .optional()
    .describe("With `by` or `step`: by start, then by count descending."),
});
export type CountAnswer = z.output<typeof countAnswer>;

export const compareAnswer = countAnswer.omit({ rows: true }).extend({
  sets: z.array(z.object({ ...estimate, ...covered.shape })).describe("Each set's own count, in order."),
});
export type CompareAnswer = z.output<typeof compareAnswer>;

export const containsAnswer = z.object({
  present: z.array(z.boolean()).describe("In the keys' order. False is certain if the answer is complete."),
  errorRate: z.number().describe("The chance that a key never added is reported present."),
  ...covered.partial().shape,
  ...freshness.shape,
});
export type ContainsAnswer = z.output<typeof containsAnswer>;

export const mergeAnswer = z.object({
  group: z.record(z.string(), z.string().nullable()),
  window: time.nullable().describe("The start of the cell's window; null for a sketch with none."),
});
export type MergeAnswer = z.output<typeof mergeAnswer>;

export const acceptAnswer = z.object({ accepted: gaps.describe("The gaps that were forgotten.") });
export type AcceptAnswer = z.output<typeof acceptAnswer>;

const pending = z.object({
  shards: z.array(natural).describe("The shards that have yet to apply it, or could not be asked."),
  regions: z.array(z.string()).describe("The peers that are not yet known to have applied it."),
});
export type Pending = z.output<typeof pending>;

const chosenCells = z.object({
  from: time.nullable().describe("The start of the first window; null if the request left it out."),
  to: time.nullable().describe("The end of the last window; null if the request left it out."),
  where: z.record(z.string(), z.array(z.string().nullable())).describe("The values of the groups, by field."),
});
export type ChosenCells = z.output<typeof chosenCells>;

export const cellsAnswer = chosenCells.extend({
  count: z
    .number()
    .optional()
    .describe("The distinct keys in those cells, if the sketch can count and has caught up."),
  held: z
    .object({ from: time, to: time })
    .optional()
    .describe("Without `where`: from the first to the last of those windows that have data."),
});
export type CellsAnswer = z.output<typeof cellsAnswer>;

export const deleteAnswer = chosenCells.extend({
  pending: pending.optional().describe("Set in a 202. The deletion is stored, and finishes by itself."),
});
export type DeleteAnswer = z.output<typeof deleteAnswer>;

export const postAnswer = z.object({
  accepted: natural,
  rejected: natural,
  errors: z
    .array(z.object({ line: natural, reason: z.string() }))
    .describe("The first 100; lines start at 1."),
  sketches: z.record(
    z.string(),
    z.object({ added: natural, filtered: natural, missingKey: natural, badKey: natural, expired: natural }),
  ),
});
export type PostAnswer = z.output<typeof postAnswer>;

export const sketchesAnswer = z.object({
  sketches: z.array(
    z.object({
      name: z.string(),
      type: z.string(),
      source: z.string(),
      key: z.array(z.string()),
      by: z.array(z.string()),
      window: z.string().nullable(),
      retain: z.string().nullable(),
      settings: z.unknown().describe("Those that only this type has."),
      questions: z.array(z.enum(["count", "contains"])),
      formats: z.array(z.string()).describe("For export and merge."),
    }),
  ),
});
export type SketchesAnswer = z.output<typeof sketchesAnswer>;

export const sourcesAnswer = z.object({
  sources: z.array(
    z.object({
      name: z.string(),
      reads: z
        .array(z.array(z.string()).readonly())
        .readonly()
        .describe("The paths that its sketches read, name by name."),
      each: z.string().optional().describe("The array whose elements are its events."),
    }),
  ),
});
export type SourcesAnswer = z.output<typeof sourcesAnswer>;

const counter = natural.nullable().describe("Null while a shard or the topic can't be asked.");

const dedupeCounter = z.int().nullable();

const dedupeAnswer = z.object({
  lag: dedupeCounter.describe("Offsets of the source, in all its regions, still to be routed."),
  routedLag: dedupeCounter.describe("Records of the routed topic still to be deduplicated."),
  forwarded: dedupeCounter,
  duplicate: dedupeCounter,
  idless: dedupeCounter,
  lost: dedupeCounter.describe("Source offsets that Kafka deleted before they were read."),
  ids: dedupeCounter.describe("Ids held."),
  lastLoss: z
    .object({
      noticedAt: z.iso.datetime(),
      cause: z.enum(["deleted", "recreated", "removed"]),
      detail: z.string(),
    })
    .optional()
    .describe("The output lacks events, or is likely to."),
  problems: z.array(z.string()).describe("Why some or all of the stage waits."),
});
export type DedupeAnswer = z.output<typeof dedupeAnswer>;

const outputAnswer = z.object({
  topic: z.string(),
  owner: z.string().nullable().describe("The host and process id of the query process that runs it."),
  sentUntil: time.nullable().describe("The end of the last step that was sent. Null for a threshold."),
  problem: z.string().optional(),
});
export type OutputAnswer = z.output<typeof outputAnswer>;

export const statusAnswer = z.object({
  version: z.string(),
  region: z.string(),
  stalls: z
    .array(z.object({ process: z.string(), problem: z.string() }))
    .optional()
    .describe("What has kept a process from making progress for some seconds, with the cause."),
  sources: z.record(
    z.string(),
    z.object({
      topic: z.string().nullable().describe("A name, several with commas between them, or a /pattern/."),
      partitions: natural.nullable(),
      rejected: counter,
      tombstone: counter,
      lastRejection: z
        .object({
          topic: z.string().optional().describe("Set if the source has a list or a pattern."),
          partition: natural,
          offset: natural,
          noticedAt: time,
          reason: z.string(),
        })
        .optional()
        .describe("The source's latest rejected record."),
      warning: z
        .string()
        .optional()
        .describe("Why few or none of its events reach its sketches, and the fix."),
      error: z.string().optional(),
    }),
  ),
  sketches: z.record(
    z.string(),
    z.object({
      asOf: time.nullable().describe("Null until it has first caught up, and while a shard is down."),
      peers: peers.optional(),
      lag: natural.nullable().describe("Offsets of the topic still to be read."),
      gap: gap.optional(),
      gaps,
      added: counter,
      filtered: counter,
      missingKey: counter,
      badKey: counter,
      expired: counter,
      deleting: pending.optional().describe("Set until its last deletion has been applied everywhere."),
      warning: z
        .string()
        .optional()
        .describe("Why it adds few or no events, or can't group them, and the fix."),
    }),
  ),
  redisKeys: z
    .object({ gaps })
    .optional()
    .describe("Set while writes of Redis clients are lost, and commands on their keys are refused."),
  peers: z.record(
    z.string(),
    z.object({
      asOf: time.nullable().describe("The earliest of all sketches."),
      problems: z
        .array(z.string())
        .describe("Why some or all of its sketches are not copied, or are far behind."),
    }),
  ),
  dedupe: z.record(z.string(), dedupeAnswer).optional(),
  outputs: z.record(z.string(), outputAnswer).optional().describe("The outputs that write to topics."),
  shards: z.array(
    z.object({
      shard: natural,
      owner: z.string().nullable().describe("The merger's URL; null when standalone or unowned."),
      standbys: z.array(z.string()).optional().describe("The URLs of the mergers that follow it, if any."),
      offset: natural.optional(),
      checkpointOffset: natural.optional(),
      memoryBytes: natural.optional(),
      error: z.string().optional().describe("Why its owner gave no status."),
      readable: z.boolean().optional().describe("True with an error if a standby answers its questions."),
    }),
  ),
  memory: z
    .array(
      z.object({
        process: z.string().describe("Its host and process id."),
        budgetBytes: natural.describe("Its --memory."),
        residentBytes: natural,
        uses: z.record(z.string(), natural).describe("The bytes that each use of the budget holds."),
      }),
    )
    .describe("The process that answers, and then each other merger that owns a shard."),
});
export type StatusAnswer = z.output<typeof statusAnswer>;
