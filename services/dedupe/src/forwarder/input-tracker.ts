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

/** Source offsets [from, to) that will never be judged. The range is empty where their number is not known. */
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

/** What one shard has heard from each source partition. It outlasts the routers' commits, and so tells a loss from a start. */
export class InputTracker {
  /** By topic id and partition, the input with the most restarts. */
  readonly #entries = new Map<string, Entry>();
  readonly #changed = new Set<Entry>();
  readonly #losses: Loss[] = [];
  #heard = 0;

  static async restore(table: Rows): Promise<InputTracker> {
    const inputs = new InputTracker();
    for await (const page of table.range(...INPUT_KEYS)) {
      for (const [key, value] of page) {
        const [input, state] = [inputOf(key), pb.InputState.decode(value)];
        state.firstPartitions ??= state.pace?.partitions;
        inputs.#heard = Math.max(inputs.#heard, state.heard);
        const other = inputs.#entries.get(nameOf(input));
        if (!other || other.input.restarts < input.restarts)
          inputs.#entries.set(nameOf(input), { input, state });
      }
    }
    return inputs;
  }

  /**
   * Notes the parcel, and returns those of its events that come for the first time. A router's repeats are told by
   * their positions, so they are caught with no id, and however late they come.
   */
  admit(parcel: pb.RoutedBatch, events: readonly PackedEvent[]): PackedEvent[] {
    const { pace, after } = parcel;
    const input = new pb.Input(parcel.input ?? {});
    const known = this.#entries.get(nameOf(input));
    // A zombie of format 1, whose offsets mean other records by now.
    if (known && !parcel.until && input.restarts < known.input.restarts) return [];
    const entry = known && input.restarts <= known.input.restarts ? known : this.#open(input, known);
    const { state } = entry;
    this.#changed.add(entry);
    if (pace) state.firstPartitions ??= this.#firstPartitions(input, pace);

    const judged = cursorOf(state);
    state.needsRewind = Boolean(after && isPast(decodePosition(after), judged));
    if (pace) {
      // An input that waits for missing events must hold expiry up.
      state.pace = state.needsRewind ? { ...pace, time: state.pace?.time, idleAt: state.pace?.idleAt } : pace;
      state.heard = ++this.#heard;
    }
    if (state.needsRewind) return [];

    const formatOneEnd = { offset: (events.at(-1)?.offset ?? -1) + 1, epoch: UNKNOWN_EPOCH };
    const until = parcel.until ? decodePosition(parcel.until) : formatOneEnd;
    if (parcel.begins) {
      const isStart =
        entry !== known && (known !== undefined || input.partition < (state.firstPartitions ?? 0));
      const [from, to] = [isStart ? until.offset : Math.min(judged.offset, until.offset), until.offset];
      if (from < to || parcel.maySkip)
        this.#losses.push({
          cause: "deleted",
          region: pace?.region ?? "",
          partition: input.partition,
          from,
          to,
        });
    }
    if (isPast(until, judged) || (judged.epoch === UNKNOWN_EPOCH && until.offset === judged.offset))
      [state.next, state.epoch] = [until.offset, until.epoch];
    return events.filter(({ offset }) => isPast({ offset: offset + 1, epoch: until.epoch }, judged));
  }

  /** The time of the slowest partition in these regions; 0 while any has yet to be heard from. */
  slowest(regions: readonly string[]): number {
    const slowestIn = (region: string): number => {
      // The latest last, so that it stands for a partition whose topic was made anew.
      const states = this.#heardIn(region).map(({ state }) => state);
      const times = new Map(states.map(({ partition, pace }) => [partition, pace?.idleAt || pace?.time]));
      const length = states.at(-1)?.pace?.partitions ?? 1;
      return Math.min(...Array.from({ length }, (_, partition) => times.get(partition) ?? 0));
    };
    return Math.min(...regions.map(slowestIn));
  }

  /** From where the shard needs events again, in the topics that these regions now have. */
  rewinds(regions: readonly string[]): Position[] {
    return regions.flatMap((region) => {
      const entries = this.#heardIn(region);
      const topicId = entries.at(-1)?.input.topicId;
      return entries
        .filter(({ input, state }) => state.needsRewind && input.topicId === topicId)
        .map(({ input, state }) => ({
          topicId: input.topicId,
          partition: input.partition,
          ...cursorOf(state),
        }));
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
    const { partition } = input;
    const state = new pb.InputState({ partition, firstPartitions: former?.state.firstPartitions });
    const entry = { input, state };
    this.#entries.set(nameOf(input), entry);
    return entry;
  }

  /** Of an input that is new to the shard. A topic that has replaced another had none when the stage began. */
  #firstPartitions({ topicId, partition }: pb.Input, pace: pb.InputWatermark.$Properties): number {
    const { region, topic, partitions } = new pb.InputWatermark(pace);
    // Format 1 knew no topic's name, and no id before a partition's first record.
    const others = this.#heardIn(region).filter(
      ({ input, state }) => input.topicId !== "" && (state.pace?.topic || topic) === topic,
    );
    if (others.length === 0 || topicId === "") return partitions;
    const sibling = others.find(({ input }) => input.topicId === topicId);
    if (!sibling) this.#losses.push({ cause: "recreated", region, partition, from: 0, to: 0 });
    return sibling?.state.firstPartitions ?? 0;
  }

  #heardIn(region: string): Entry[] {
    return [...this.#entries.values()]
      .filter(({ state }) => state.pace?.region === region)
      .sort((a, b) => a.state.heard - b.state.heard);
  }
}

function nameOf({ topicId, partition }: pb.Input): string {
  return `${topicId}/${partition}`;
}

function cursorOf({ next, epoch }: pb.InputState): InputPosition {
  return { offset: next, epoch: epoch ?? UNKNOWN_EPOCH };
}
