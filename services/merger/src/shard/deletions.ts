import type { SourceBounds } from "@sketchd/core";

/** A topic that had no new record for this long before it was deleted is unlikely to have had one at the last moment. */
const QUIET_MS_MIN = 5000;
/** Long enough for any shard that is being restored. One that comes later assumes the worst. */
const REMEMBERED_MS = 3_600_000;

/** A topic that has gone from a source while the source's other topics go on. */
export interface Deletion {
  readonly topic: string;
  readonly topicId: string;
  /** The time of the first sample without the topic. */
  readonly noticedAt: number;
  readonly hadRecords: boolean;
  /** If its producers had stopped, the time of the first sample that had all its records. Otherwise Infinity. */
  readonly completeAt: number;
}

interface Activity {
  readonly topic: string;
  readonly records: number;
  readonly changedAt: number;
}

/** Watches a source's samples for topics that go, and remembers whether each was still being written to. */
export class Deletions {
  #activity = new Map<string, Activity>();
  #deletions: readonly Deletion[] = [];
  #sampledAt = -Infinity;

  /** Returns all the deletions up to this sample. */
  observe({ time, partitions }: SourceBounds): readonly Deletion[] {
    const current = new Map<string, Activity>();
    for (const { topic, topicId, end } of partitions)
      current.set(topicId, { topic, records: end + (current.get(topicId)?.records ?? 0), changedAt: time });

    const found: Deletion[] = [];
    for (const [topicId, known] of this.#activity) {
      const { topic, records, changedAt } = known;
      if (current.get(topicId)?.records === records) current.set(topicId, known);
      if (current.has(topicId)) continue;
      const wasQuiet = this.#sampledAt - changedAt >= Math.max(QUIET_MS_MIN, time - this.#sampledAt);
      const completeAt = wasQuiet ? changedAt : Infinity;
      found.push({ topic, topicId, noticedAt: time, hadRecords: records > 0, completeAt });
    }
    [this.#activity, this.#sampledAt] = [current, time];
    const recent = this.#deletions.filter(({ noticedAt }) => time - noticedAt < REMEMBERED_MS);
    return (this.#deletions = [...recent, ...found]);
  }
}
