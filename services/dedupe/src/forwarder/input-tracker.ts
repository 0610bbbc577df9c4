import {
  type Change,
  decodePosition,
  type GapCause,
  type Position,
  type Rows,
  UNKNOWN_EPOCH,
} from "@sketchd/core";
import type { PackedEvent } from "@sketchd/fold";
import { pb } from "@sketchd/proto";
import { type InputPosition, isPast } from "../input-position.ts";
import { INPUT_KEYS, inputKey, inputOf } from "./row-keys.ts";

/** Source offsets [from, to) that will never be deduplicated. The range is empty if their number is unknown. */
export interface Loss {
  readonly cause: Extract<GapCause, "deleted" | "recreated">;
  readonly region: string;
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
   */
  admit(batch: pb.RoutedBatch, events: readonly PackedEvent[]): PackedEvent[] {
    const { watermark, after } = batch;
    const input = new pb.Input(batch.input ?? {});
    const { partition } = input;
    const known = this.#entries.get(nameOf(input));
    // The batch is from a zombie router of format 1, and its offsets have since been reused.
    if (known && !batch.until && input.restarts < known.input.restarts) return [];
    const entry = known && input.restarts <= known.input.restarts ? known : this.#open(input, known);
    const { state } = entry;
    this.#changed.add(entry);
    if (watermark) state.initialPartitions ??= this.#initialPartitions(input, watermark);

    const reached = positionOf(state);
    state.needsRewind = Boolean(after && isPast(decodePosition(after), reached));
    if (watermark) {
      // An input that waits for missing events must block expiry, so its times don't advance.
      const { time, idleAt } = state.watermark ?? {};
      state.watermark = state.needsRewind ? { ...watermark, time, idleAt } : watermark;
      state.watermarkSequence = ++this.#watermarkSequence;
    }
    if (state.needsRewind) return [];

    const format1End = { offset: (events.at(-1)?.offset ?? -1) + 1, epoch: UNKNOWN_EPOCH };
    const until = batch.until ? decodePosition(batch.until) : format1End;
    if (batch.begins) {
      // A missing head is no loss if the input has just restarted, or is new and existed when the stage began.
      const isStart = entry !== known && (known !== undefined || partition < (state.initialPartitions ?? 0));
      const [from, to] = [isStart ? until.offset : Math.min(reached.offset, until.offset), until.offset];
      const region = watermark?.region ?? "";
      if (from < to || batch.maySkip) this.#losses.push({ cause: "deleted", region, partition, from, to });
    }
    if (isPast(until, reached) || (reached.epoch === UNKNOWN_EPOCH && until.offset === reached.offset))
      [state.nextOffset, state.epoch] = [until.offset, until.epoch];
    return events.filter(({ offset }) => isPast({ offset: offset + 1, epoch: until.epoch }, reached));
  }

  /** The watermark of the slowest partition in these regions, or 0 while any partition has not sent one. */
  minWatermark(regions: readonly string[]): number {
    const slowestIn = (region: string): number => {
      // If a topic was recreated, its partitions' newer states come last and replace the older ones in the map.
      const states = this.#entriesIn(region).map(({ state }) => state);
      const times = new Map(
        states.map(({ partition, watermark }) => [partition, watermark?.idleAt || watermark?.time]),
      );
      const length = states.at(-1)?.watermark?.partitions ?? 1;
      return Math.min(...Array.from({ length }, (_, partition) => times.get(partition) ?? 0));
    };
    return Math.min(...regions.map(slowestIn));
  }

  /** The positions from which the shard needs events again, in the current source topics of these regions. */
  rewinds(regions: readonly string[]): Position[] {
    return regions.flatMap((region) => {
      const entries = this.#entriesIn(region);
      const currentTopicId = entries.at(-1)?.input.topicId;
      return entries
        .filter(({ input, state }) => state.needsRewind && input.topicId === currentTopicId)
        .map(({ input: { topicId, partition }, state }) => ({ topicId, partition, ...positionOf(state) }));
    });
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

  /** For a new input, its topic's partition count when the stage began. That is 0 for a recreated topic. */
  #initialPartitions({ topicId, partition }: pb.Input, watermark: pb.InputWatermark.$Properties): number {
    const { region, topic, partitions } = new pb.InputWatermark(watermark);
    // Format 1 stored no topic name, and no topic id before a partition's first record.
    const others = this.#entriesIn(region).filter(
      ({ input, state }) => input.topicId !== "" && (state.watermark?.topic || topic) === topic,
    );
    if (others.length === 0 || topicId === "") return partitions;
    const sibling = others.find(({ input }) => input.topicId === topicId);
    if (!sibling) this.#losses.push({ cause: "recreated", region, partition, from: 0, to: 0 });
    return sibling?.state.initialPartitions ?? 0;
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

function positionOf({ nextOffset, epoch }: pb.InputState): InputPosition {
  return { offset: nextOffset, epoch: epoch ?? UNKNOWN_EPOCH };
}
