import {
  type Change,
  decodePosition,
  type LossCause,
  type Position,
  type Rows,
  UNKNOWN_EPOCH,
} from "@sketchd/core";
import type { PackedEvent } from "@sketchd/fold";
import { pb } from "@sketchd/proto";
import { isPast, positionOf } from "../input-position.ts";
import { INPUT_KEYS, inputKey, inputOf } from "./row-keys.ts";
import { isSkipped, without } from "./skipped-offsets.ts";

/** Source offsets [from, to) that will never be deduplicated. The range is empty if their number is unknown. */
export interface Loss {
  readonly cause: LossCause;
  readonly region: string;
  readonly topic: string;
  readonly partition: number;
  readonly from: number;
  readonly to: number;
}

interface Entry {
  readonly input: pb.Input;
  readonly state: pb.InputState;
}

/**
 * Tracks the position and the watermark that one shard has reached in each input (source partition). This state
 * outlasts the routers' commits, so it can tell a loss from a first start.
 */
export class InputTracker {
  /** By topic id and partition, the input with the most restarts. */
  readonly #entries = new Map<string, Entry>();
  readonly #changed = new Set<Entry>();
  readonly #losses: Loss[] = [];
  #watermarkSequence = 0;

  static async restore(table: Rows): Promise<InputTracker> {
    const tracker = new InputTracker();
    for await (const page of table.range(...INPUT_KEYS)) {
      for (const [key, value] of page) {
        const [input, state] = [inputOf(key), pb.InputState.decode(value)];
        state.initialPartitions ??= state.watermark?.partitions;
        tracker.#watermarkSequence = Math.max(tracker.#watermarkSequence, state.watermarkSequence);
        const other = tracker.#entries.get(nameOf(input));
        if (!other || other.input.restarts < input.restarts)
          tracker.#entries.set(nameOf(input), { input, state });
      }
    }
    return tracker;
  }

  /**
   * Advances the batch's input, and returns the events that are delivered for the first time. A router's repeats are
   * recognized by their positions, so they are dropped even if they have no id, and however late they come.
   * So is what a reset reads again, except for the offsets that an earlier reset skipped.
   */
  admit(batch: pb.RoutedBatch, events: readonly PackedEvent[], appendTime: number): readonly PackedEvent[] {
    const { watermark, after } = batch;
    const input = new pb.Input(batch.input ?? {});
    const { partition } = input;
    const known = this.#entries.get(nameOf(input));
    // The batch is from a zombie router of format 1, and its offsets have since been reused.
    if (known && !batch.until && input.restarts < known.input.restarts) return [];
    const entry = known && input.restarts <= known.input.restarts ? known : this.#open(input, known);
    const { state } = entry;
    this.#changed.add(entry);
    if (watermark) {
      if (!state.watermark || state.watermark.subscription !== watermark.subscription)
        state.initialVersion = this.#initialVersion(watermark);
      state.initialPartitions ??= this.#initialPartitions(input, watermark, state.initialVersion);
    }

    const reached = positionOf(state);
    state.needsRewind = Boolean(after && isPast(decodePosition(after), reached));
    if (watermark) {
      // An input that waits for missing events must block expiry, so its times don't advance.
      const { time, idleAt } = state.watermark ?? {};
      state.watermark = state.needsRewind ? { ...watermark, time, idleAt } : watermark;
      state.watermarkSequence = ++this.#watermarkSequence;
      [state.heardAt, state.isRemoved] = [appendTime, false];
    }
    if (state.needsRewind) return [];

    const format1End = { offset: (events.at(-1)?.offset ?? -1) + 1, epoch: UNKNOWN_EPOCH };
    const until = batch.until ? decodePosition(batch.until) : format1End;
    if (batch.begins) {
      // A missing head is no loss if the input has just restarted, or is new and existed when the stage began.
      const isStart = entry !== known && (known !== undefined || partition < (state.initialPartitions ?? 0));
      const [from, to] = [isStart ? until.offset : Math.min(reached.offset, until.offset), until.offset];
      if (from < to || batch.maySkip) this.#noteLoss("deleted", partition, watermark, from, to);
    }
    if (batch.isReset && until.offset > reached.offset)
      state.skipped = [...state.skipped, { from: reached.offset, to: until.offset }];
    const { skipped } = state;
    if (after && until.offset > (after.offset ?? 0) && skipped.length > 0)
      state.skipped = without(skipped, after.offset ?? 0, until.offset);
    if (isPast(until, reached) || (reached.epoch === UNKNOWN_EPOCH && until.offset === reached.offset))
      [state.nextOffset, state.epoch] = [until.offset, until.epoch];
    const isUnread = ({ offset }: PackedEvent): boolean =>
      isPast({ offset: offset + 1, epoch: until.epoch }, reached);
    // The events are in order, so all that follow an unread one are unread too.
    if (events[0] && isUnread(events[0])) return events;
    return events.filter((event) => isUnread(event) || isSkipped(skipped, event.offset));
  }

  /** The watermark of the slowest partition in these regions, or 0 while any partition has not sent one. */
  minWatermark(regions: readonly string[]): number {
    const times = regions.flatMap((region) => {
      const { entries, isWhole } = this.#currentIn(region);
      return isWhole
        ? entries.map(({ state: { watermark } }) => watermark?.idleAt || (watermark?.time ?? 0))
        : 0;
    });
    return Math.min(...times);
  }

  /** The positions from which the shard needs events again, in the current source topics of these regions. */
  rewinds(regions: readonly string[]): Position[] {
    return regions
      .flatMap((region) => this.#currentIn(region).entries)
      .filter(({ state }) => state.needsRewind)
      .map(({ input: { topicId, partition }, state }) => ({ topicId, partition, ...positionOf(state) }));
  }

  /**
   * Notes a probable loss for each partition whose topic has left the source. Routers see a change at different times,
   * so its own must also have been silent since `silentSince`.
   */
  noteRemovals(regions: readonly string[], silentSince: number): void {
    for (const region of regions) {
      const { unlisted, isWhole } = this.#currentIn(region);
      for (const entry of unlisted.filter(({ state }) => isWhole && state.heardAt < silentSince)) {
        entry.state.isRemoved = true;
        this.#changed.add(entry);
        this.#noteLoss("removed", entry.input.partition, entry.state.watermark);
      }
    }
  }

  takeLosses(): Loss[] {
    return this.#losses.splice(0);
  }

  takeChanges(): Change[] {
    const changes = Array.from(this.#changed, ({ input, state }): Change => [
      inputKey(input),
      pb.InputState.encode(state).finish(),
    ]);
    this.#changed.clear();
    return changes;
  }

  #open(input: pb.Input, former: Entry | undefined): Entry {
    const { initialPartitions } = former?.state ?? {};
    const entry = { input, state: new pb.InputState({ partition: input.partition, initialPartitions }) };
    this.#entries.set(nameOf(input), entry);
    return entry;
  }

  #initialVersion(watermark: pb.InputWatermark.$Properties): number {
    const { region, subscription, sourceVersion } = new pb.InputWatermark(watermark);
    const earlier = this.#entriesIn(region).find(
      ({ state }) => state.watermark?.subscription === subscription,
    );
    return earlier?.state.initialVersion ?? sourceVersion;
  }

  /** For a new input, its topic's partition count when the stage began. That is 0 if the topic was created later. */
  #initialPartitions(
    { topicId, partition }: pb.Input,
    watermark: pb.InputWatermark.$Properties,
    initialVersion: number,
  ): number {
    const { region, topic, partitions, sourceVersion } = new pb.InputWatermark(watermark);
    // Format 1 stored no topic name, and no topic id before a partition's first record.
    const others = this.#entriesIn(region).filter(
      ({ input, state }) =>
        input.topicId !== "" && !state.isRemoved && (state.watermark?.topic || topic) === topic,
    );
    if (others.length === 0 || topicId === "") return sourceVersion === initialVersion ? partitions : 0;
    const sibling = others.find(({ input }) => input.topicId === topicId);
    if (!sibling) this.#noteLoss("recreated", partition, watermark);
    return sibling?.state.initialPartitions ?? 0;
  }

  #noteLoss(cause: LossCause, partition: number, of: pb.InputState["watermark"], from = 0, to = 0): void {
    this.#losses.push({ cause, region: of?.region ?? "", topic: of?.topic ?? "", partition, from, to });
  }

  /**
   * `isWhole` says whether every partition of the region's source, as the latest router saw it, has reported that same
   * view. `entries` are those partitions and the `unlisted`, whose topics that view lacks but which are not yet removed.
   */
  #currentIn(region: string): { entries: Entry[]; unlisted: Entry[]; isWhole: boolean } {
    const all = this.#entriesIn(region);
    const latest = new pb.InputWatermark(all.at(-1)?.state.watermark ?? {});
    // Format 1 has no versions. If its topic was recreated, the newer states come last and replace the older ones.
    const current = new Map(
      all
        .filter(({ state }) => (state.watermark?.sourceVersion ?? 0) === latest.sourceVersion)
        .map((entry) => [`${entry.state.watermark?.topic ?? ""}/${entry.state.partition}`, entry]),
    );
    const names = new Set(Array.from(current.values(), ({ state }) => state.watermark?.topic));
    const unlisted = all.filter(
      ({ state: { watermark, isRemoved } }) => watermark?.topic && !names.has(watermark.topic) && !isRemoved,
    );
    const isWhole = current.size >= (latest.sourcePartitions || latest.partitions || 1);
    return { entries: [...current.values(), ...unlisted], unlisted, isWhole };
  }

  /** A region's inputs, in the order of their last watermarks. */
  #entriesIn(region: string): Entry[] {
    return [...this.#entries.values()]
      .filter(({ state }) => state.watermark?.region === region)
      .sort((a, b) => a.state.watermarkSequence - b.state.watermarkSequence);
  }
}

function nameOf({ topicId, partition }: pb.Input): string {
  return `${topicId}/${partition}`;
}
